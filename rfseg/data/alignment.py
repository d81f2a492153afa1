"""Putting a mask on an image's grid, or refusing to guess."""

from dataclasses import replace

import numpy as np

from rfseg.data.scan import Geometry, Scan
from rfseg.errors import RfsegError

# What rounding in a header can explain: the first voxel's offset, and the error of each step, in voxels.
_OFFSET_TOLERANCE = 0.25
_STEP_TOLERANCE = 0.002


def align_mask(mask: Scan, onto: Geometry, trust_image_header: bool = False) -> Scan:
    """The mask on the grid `onto`.

    Args:
        mask: From `read_mask`.
        onto: The grid of the image, or of the reference mask.
        trust_image_header: Lay a mask of the same shape on the image voxel for voxel, where its own
            header is blank or puts it elsewhere.
    """
    pixels, notes = _aligned(mask, onto, trust_image_header)
    return replace(mask, pixels=pixels, geometry=onto, notes=mask.notes + notes)


def same_grid(first: Geometry, second: Geometry) -> bool:
    """Whether two grids have one shape and, as far as both say, lie in one place."""
    to_first = _index_map(first, second)
    return first.shape == second.shape and (to_first is None or _close(to_first, np.eye(4)))


def describe(geometry: Geometry) -> str:
    text = " x ".join(map(str, geometry.shape)) + " pixels"
    if geometry.spacing:
        text += " of " + " x ".join(f"{size:.4g}" for size in geometry.spacing) + " mm"
    if matrix := geometry.affine or geometry.plane:
        text += ", starting at (" + ", ".join(f"{row[3] + 0:.5g}" for row in matrix[:3]) + ")"
    return text


def _aligned(mask: Scan, onto: Geometry, trusting: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    def refusal(cause: str, remedy: str) -> RfsegError:
        return RfsegError(
            f"{mask.source or 'The mask'} {cause}: it has {describe(mask.geometry)}, and its image has "
            f"{describe(onto)}. {remedy}"
        )

    pixels = mask.pixels
    if pixels.ndim == 3 and mask.geometry.frames != onto.frames:
        pixels = pixels.swapaxes(0, 1)  # frames are (rows, columns), and a volume file's slices the reverse
    to_mask = _index_map(mask.geometry, onto) if pixels.ndim == len(onto.shape) else None
    if to_mask is not None and (turned := _reoriented(pixels, to_mask, onto.shape)) is not None:
        unchanged = _close(to_mask, np.eye(4))
        return turned, () if unchanged else (
            "The label was turned to its image's axis order and directions.",
        )
    if pixels.shape == onto.shape:
        if to_mask is None and onto.affine is None:
            return pixels, ()
        if trusting:
            return pixels, ("The label's header was ignored, and its image's used.",)
        raise refusal(
            "has a header with no orientation" if to_mask is None else "has a header that puts it elsewhere",
            "If it was drawn on this image voxel for voxel, set trust_image_header to true; if not, mend its "
            "header or pair it with the right image.",
        )
    remedy = "Check that the two belong together, and save the mask on its image's grid."
    if to_mask is None or pixels.ndim == 2:
        raise refusal("has another size than its image", remedy)
    if not _covers_same_anatomy(mask, to_mask, onto):
        raise refusal("has another size than its image, and does not cover the same anatomy", remedy)
    from scipy import ndimage

    # The nudge settles ties upwards, as ITK does, whatever the rounding of the headers.
    offset = to_mask[:3, 3] + 1e-4
    resampled = ndimage.affine_transform(
        pixels, to_mask[:3, :3], offset, onto.shape, order=0, mode="grid-constant"
    )
    return resampled, (
        "The label lay on another grid, and was resampled onto its image's by nearest neighbour.",
    )


def _index_map(own: Geometry, other: Geometry) -> np.ndarray | None:
    """The matrix from an index of `other` to an index of `own`, if both are placed in the body."""
    mine, theirs = own.affine or own.plane, other.affine or other.plane
    if mine is None or theirs is None:
        return None
    matrix = np.linalg.solve(np.array(mine), np.array(theirs))
    if len(own.shape) == 2:
        matrix[:3, 2] = 0, 0, 1  # a slice's thickness and the side it faces move no pixel
    return matrix


def _close(first: np.ndarray, second: np.ndarray) -> bool:
    error = np.abs(first - second)
    return bool(error[:3, :3].max() <= _STEP_TOLERANCE and error[:3, 3].max() <= _OFFSET_TOLERANCE)


def _reoriented(pixels: np.ndarray, to_mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """The pixels transposed and flipped, if that alone puts them on the grid."""
    order = np.abs(to_mask[: pixels.ndim, : pixels.ndim]).argmax(axis=0).tolist()
    if len(set(order)) < pixels.ndim or tuple(pixels.shape[axis] for axis in order) != shape:
        return None
    flipped = [axis for axis, own in enumerate(order) if to_mask[own, axis] < 0]
    exact = np.eye(4)[:, [*order, *range(pixels.ndim, 4)]]
    for axis in flipped:
        exact[order[axis], [axis, 3]] = -1, shape[axis] - 1
    if not _close(to_mask, exact):
        return None
    turned = pixels.transpose(order)
    return np.flip(turned, tuple(flipped)).copy(order="K") if flipped else turned


def _covers_same_anatomy(mask: Scan, to_mask: np.ndarray, onto: Geometry) -> bool:
    """Whether the mask's grid holds the image's, or is a part of it with all the labelled voxels."""
    own = mask.pixels.shape
    # A Slicer file is always placed with care, and may be cropped to its segments.
    if not mask.segment_names:
        # The image's header on another shape, or its shape in another place, is a mix-up and no new grid.
        same_steps = np.allclose(np.abs(to_mask[:3, :3]).max(axis=0), 1, atol=_STEP_TOLERANCE)
        if _close(to_mask, np.eye(4)) or (same_steps and sorted(own) == sorted(onto.shape)):
            return False
    if _share_inside(_lattice(onto.shape), to_mask, own) >= 0.9:
        return True
    to_image = np.linalg.inv(to_mask)
    if _share_inside(_lattice(own), to_image, onto.shape) < 0.5:
        return False
    if not mask.segment_names and np.allclose(mask.geometry.affine or 0, np.eye(4)):
        return False  # a blank header that happens to fall inside the image
    labelled = np.flatnonzero(mask.pixels)
    sample = np.array(np.unravel_index(labelled[:: len(labelled) // 100_000 + 1], own))
    return not len(labelled) or _share_inside(sample, to_image, onto.shape) >= 0.99


def _lattice(shape: tuple[int, ...]) -> np.ndarray:
    """Indices `(3, n)` spread evenly through a grid."""
    fractions = (np.indices((32, 32, 32)).reshape(3, -1) + 0.5) / 32
    return fractions * np.array(shape)[:, None] - 0.5


def _share_inside(indices: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...]) -> float:
    mapped = matrix[:3, :3] @ indices + matrix[:3, 3:]
    return float(((mapped >= -1) & (mapped <= np.array(shape)[:, None])).all(axis=0).mean())
