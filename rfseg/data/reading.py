"""Reading an image or a mask from any supported file. docs/formats.md gives the conventions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from rfseg.data.alignment import describe, same_grid
from rfseg.data.formats import blaming, load
from rfseg.data.formats.stored import Grid, Stored, Unusable, grey
from rfseg.data.masks import label_values
from rfseg.data.scan import Geometry, Scan
from rfseg.errors import RfsegError

Spacing = float | Sequence[float] | None

MAX_SHEAR_DEGREES = 35  # a CT gantry tilts by up to 30


def read_image(paths: Path | Sequence[Path], spacing: Spacing = None) -> Scan:
    """Read finite pixels `(channels, *shape)`, in an integer type of up to 16 bits or in float32.

    Args:
        paths: A file or the folder of a DICOM series, or one for each channel. Colour becomes grey.
        spacing: Millimetres a pixel, as one number or one for each axis of `shape`, instead of the file's.
    """
    files = [paths] if isinstance(paths, str | Path) else paths
    first, *others = (_read_channels(Path(path).expanduser()) for path in files)
    for other in others:
        if not same_grid(other.geometry, first.geometry):
            raise RfsegError(
                f"{other.source} ({describe(other.geometry)}) and {first.source} "
                f"({describe(first.geometry)}) are channels of one scan, but lie on different grids. "
                "Resample one onto the other."
            )
    if others:
        scans = [first, *others]
        notes = tuple(dict.fromkeys(note for scan in scans for note in scan.notes))
        first = replace(first, pixels=_compact(np.concatenate([scan.pixels for scan in scans])), notes=notes)
    return with_spacing(first, spacing)


def read_mask(path: Path, segments: Mapping[str, int] | None = None, highest_label: int = 0) -> Scan:
    """Read whole numbers `(*shape)` in the user's own values, as uint8, int16 or int32.

    Args:
        path: A file or the folder of a DICOM series.
        segments: The value for each named segment of a Slicer file, or for each `#rrggbb` colour of an
            RGB mask; 0 leaves one out. Without it, a Slicer file's names are in `segment_names`.
        highest_label: Values up to this are known to be labels, however scattered. A poor prediction of
            many labels would otherwise be taken for an image.
    """
    path = Path(path).expanduser()
    with blaming(path):
        stored, geometry = _arranged(load(path, as_mask=True))
        pixels, names, notes = label_values(stored, segments, highest_label)
    return Scan(pixels, geometry, stored.notes + notes, names, path)


def with_spacing(scan: Scan, spacing: Spacing) -> Scan:
    """The scan with the spacing that the user gave. Its affine stays the file's, which its label shares."""
    if spacing is None:
        return scan
    dims = len(scan.geometry.shape)
    sizes = np.ravel(spacing).astype(float)
    if len(sizes) not in (1, dims) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise RfsegError(
            f"The spacing {spacing} does not fit {scan.source}, which has {dims} axes. "
            f"Give one positive number of millimetres, or {dims}."
        )
    return replace(scan, geometry=replace(scan.geometry, spacing=tuple(np.resize(sizes, dims).tolist())))


def _read_channels(path: Path) -> Scan:
    with blaming(path):
        stored, geometry = _arranged(load(path, as_mask=False))
        pixels = _compact(grey(stored.pixels) if stored.colour else stored.pixels)
        notes = stored.notes
        if pixels.dtype.kind == "f" and not (finite := np.isfinite(pixels)).all():
            if not finite.any():
                raise Unusable("holds nothing but NaN or infinite values. Export it again.")
            low, high = pixels.min(where=finite, initial=np.inf), pixels.max(where=finite, initial=-np.inf)
            pixels = np.nan_to_num(pixels, copy=False, nan=low, neginf=low, posinf=high)
            notes += ("NaN became the scan's lowest value, and infinities its lowest or highest.",)
    return Scan(pixels, geometry, notes, source=path)


def _arranged(stored: Stored) -> tuple[Stored, Geometry]:
    """Put a file's axes in a scan's order."""
    if stored.pixels.dtype.kind not in "buif":
        raise Unusable(f"holds {stored.pixels.dtype} values. Save real numbers, such as the magnitude.")
    grid = stored.grid
    shape = tuple(int(grid.shape[axis]) for axis in grid.axes)
    pixels = stored.pixels.transpose(0, *(axis + 1 for axis in grid.order)).reshape(-1, *shape)
    spacing = tuple(float(grid.spacing[axis]) for axis in grid.axes) if grid.spacing else None
    notes = stored.notes + _shear_notes(grid)
    if spacing and not all(0 < size < math.inf for size in spacing):
        if grid.frames and min(spacing[:2]) > 0:
            notes += (
                f"Pixels measure {spacing[0]:.6g} x {spacing[1]:.6g} mm, but the distance between frames is "
                "unknown, so sizes are in pixels. Give a spacing to get millimetres.",
            )
        spacing = None
    matrix = None if grid.affine is None else grid.affine[:, [*(*grid.order, 2)[:3], 3]].tolist()
    if len(shape) == 2:
        geometry = Geometry(shape, spacing, plane=matrix)
    else:
        geometry = Geometry(shape, spacing, matrix, frames=grid.frames)
    return replace(stored, pixels=pixels, notes=notes), geometry


def _shear_notes(grid: Grid) -> tuple[str, ...]:
    if grid.affine is None:
        return ()
    directions = [grid.affine[:3, axis] / np.linalg.norm(grid.affine[:3, axis]) for axis in grid.axes]
    degrees = math.degrees(math.asin(min(1, max(abs(a @ b) for a, b in combinations(directions, 2)))))
    if degrees > MAX_SHEAR_DEGREES:
        raise Unusable(
            f"has axes that are sheared by {degrees:.0f} degrees, so its voxel size has no meaning (the "
            f"limit is {MAX_SHEAR_DEGREES}). Mend its header, or resample it onto a square grid."
        )
    if degrees > 1:
        return (f"The axes are sheared by {degrees:.0f} degrees; sizes are measured as if they were square.",)
    return ()


def _compact(pixels: np.ndarray) -> np.ndarray:
    """A writable array in this machine's byte order, with forward strides, of at most 32 bits."""
    dtype = pixels.dtype.newbyteorder("=")
    if dtype.kind == "b":
        dtype = np.dtype(np.uint8)
    elif dtype.kind == "f":
        dtype = np.dtype(np.float32)
    elif dtype.itemsize > 2:
        low, high = pixels.min(), pixels.max()
        ranges = (np.iinfo(np.uint8), np.iinfo(np.int16), np.iinfo(np.uint16))
        dtype = next(
            (kind.dtype for kind in ranges if kind.min <= low <= high <= kind.max), np.dtype(np.float32)
        )
    with np.errstate(over="ignore"):
        return pixels.astype(dtype, copy=not pixels.flags.writeable or min(pixels.strides) < 0)
