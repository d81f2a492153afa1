"""How scans become a network's input: decided once from the training split, then applied to every scan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from nibabel.orientations import io_orientation
from pydantic import BaseModel, ConfigDict

from rfseg.data.scan import Geometry
from rfseg.data.survey import DecodedCase
from rfseg.errors import RfsegError
from rfseg.settings import per_axis

LARGEST_GRID = 2**29
"""The most pixels that one scan may have on the network's grid."""
ANATOMICAL_AXES = {"sagittal": 0, "coronal": 1, "axial": 2}
_CT_SAMPLES_PER_CASE = 10_000


@dataclass(frozen=True)
class Placement:
    """Where one scan lies on the network's grid, as a stack of images: its slices, or itself alone.

    Attributes:
        axes: The source's axes in the order of the stack; the slicing axis, if any, comes first.
        flips: The source's axes that run against RAS+.
        native: The size of one image of the stack before resampling.
        shape: Its size on the network's grid.
        spacing: Millimetres per pixel on that grid, if known.
    """

    source_shape: tuple[int, ...]
    axes: tuple[int, ...]
    flips: tuple[int, ...]
    native: tuple[int, ...]
    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None

    @property
    def sliced(self) -> bool:
        return len(self.axes) > len(self.shape)

    @property
    def images(self) -> int:
        return self.source_shape[self.axes[0]] if self.sliced else 1

    def locate(self, point: Sequence[int]) -> tuple[int, tuple[int, ...]]:
        """The image of the stack, and the pixel in it, that hold a pixel of the source."""
        turned = [self.source_shape[a] - 1 - point[a] if a in self.flips else point[a] for a in self.axes]
        image = turned.pop(0) if self.sliced else 0
        scaled = zip(turned, self.native, self.shape, strict=True)
        return image, tuple(int((at + 0.5) * new / old) for at, old, new in scaled)


class Preparation(BaseModel):
    """The same for every scan of a run. Sizes and spacings have one entry per axis of the network."""

    model_config = ConfigDict(frozen=True)

    source_dims: int
    channels: int
    labels: tuple[int, ...]
    """The user's value for each class from 1 up."""
    intensity: Literal["range", "zscore", "ct"]
    ct_windows: tuple[tuple[float, float, float, float], ...] = ()
    """For each channel: the lowest and highest value kept, then the mean and the standard deviation."""
    slice_axis: int | None = None
    image_size: tuple[int, ...] | None = None
    spacing: tuple[float, ...] | None = None

    @property
    def network_channels(self) -> dict[str, int]:
        """A bundle's `in_channels` and `out_channels`. One label needs no channel for the background."""
        labels = len(self.labels)
        return {"in_channels": self.channels, "out_channels": 1 if labels == 1 else labels + 1}

    def place(self, geometry: Geometry) -> Placement:
        axes, flips = _ras_order(geometry)
        if self.slice_axis is not None:
            axes.insert(0, axes.pop(self.slice_axis))
        seen = axes if self.slice_axis is None else axes[1:]
        native = np.array([geometry.shape[axis] for axis in seen])
        extent = native * np.take(geometry.spacing, seen) if geometry.spacing else None
        shape = np.array(self.image_size or native)
        if self.spacing and extent is not None:
            shape = np.maximum(np.rint(extent / self.spacing), 1).astype(int)
        spacing = None if extent is None else tuple((extent / shape).tolist())
        placement = Placement(
            geometry.shape, tuple(axes), flips, tuple(native.tolist()), tuple(shape.tolist()), spacing
        )
        if placement.images * math.prod(placement.shape) > LARGEST_GRID:
            raise RfsegError(
                f"A scan of size {geometry.shape} would have over {LARGEST_GRID:,} pixels on the network's "
                "grid. Check its pixel spacing, or set a smaller image_size or a larger spacing."
            )
        return placement


def plan_preparation(
    training: Sequence[DecodedCase],
    labels: Sequence[int],
    spatial_dims: int,
    intensity: Literal["range", "zscore", "ct"],
    image_size: tuple[int, ...] | None = None,
    spacing: tuple[float, ...] | None = None,
    slice_axis: str | int | None = None,
) -> Preparation:
    """Settle what is left open. Volumes with no size or spacing given take the median spacing."""
    geometries = [case.geometry for case in training]
    source_dims = len(geometries[0].shape)
    if source_dims < spatial_dims:
        raise RfsegError("The network is 3D and the images are 2D. Use a 2D bundle, such as unet_trf204.")
    if image_size and spacing:
        raise RfsegError("image_size and spacing each decide the grid. Set only one of them.")
    if spacing and not all(geometry.spacing for geometry in geometries):
        raise RfsegError("The setting spacing needs scans whose pixel size is known. Set image_size instead.")
    preparation = Preparation(
        source_dims=source_dims,
        channels=training[0].channels,
        labels=tuple(labels),
        intensity=intensity,
        ct_windows=_ct_windows(training) if intensity == "ct" else (),
        slice_axis=_slice_axis(geometries, slice_axis) if source_dims > spatial_dims else None,
    )
    if image_size:
        return preparation.model_copy(update={"image_size": per_axis("image_size", image_size, spatial_dims)})
    if spacing is None and source_dims == 3:
        spacing = _median_spacing([preparation.place(geometry).spacing for geometry in geometries])
    return preparation.model_copy(update={"spacing": spacing and per_axis("spacing", spacing, spatial_dims)})


def patch_within(size: np.ndarray, step: np.ndarray, most_pixels: int) -> list[int]:
    """`size` in whole steps, with its longest sides cut until it has at most `most_pixels`."""
    # Rounding up instead would spend almost half of a small volume's steps on padding.
    size = step * np.maximum(np.rint(size / step), 1)
    while size.prod() > most_pixels and (size > step).any():
        longest = np.argmax(np.where(size > step, size, 0))
        size[longest] -= step[longest]
    return list(size.astype(int).tolist())


def size_and_spacing(geometry: Geometry) -> dict[str, list[float] | None]:
    """A scan's size and spacing along the RAS axes, to compare it with the training scans."""
    axes = _ras_order(geometry)[0]
    both = {"size": geometry.shape, "spacing": geometry.spacing}
    return {name: [values[axis] for axis in axes] if values else None for name, values in both.items()}


def _ras_order(geometry: Geometry) -> tuple[list[int], tuple[int, ...]]:
    if geometry.affine is None:
        return list(range(len(geometry.shape))), ()
    targets, directions = io_orientation(np.array(geometry.affine)).T
    return np.argsort(targets).tolist(), tuple(np.flatnonzero(directions < 0).tolist())


def _median_spacing(spacings: Sequence[Sequence[float] | None]) -> tuple[float, ...] | None:
    known = [spacing for spacing in spacings if spacing]
    return tuple(np.median(known, axis=0).round(6).tolist()) if known else None


def _slice_axis(geometries: Sequence[Geometry], wanted: str | int | None) -> int:
    oriented = all(geometry.affine is not None for geometry in geometries)
    if isinstance(wanted, str) and not oriented:
        raise RfsegError(
            f"These volumes state no orientation, so they have no {wanted} axis. Set slice_axis to 0, 1 or 2."
        )
    if wanted is not None:
        return ANATOMICAL_AXES[wanted] if isinstance(wanted, str) else wanted
    spacing = _median_spacing([size_and_spacing(geometry)["spacing"] for geometry in geometries])
    # Slice as the scanner did where the voxels show it; otherwise axially, or along a clip's frames.
    thickest = int(np.argmax(spacing)) if oriented and spacing else 2
    return thickest if spacing and spacing[thickest] > 1.2 * spacing[2] else 2


def _ct_windows(training: Sequence[DecodedCase]) -> tuple[tuple[float, float, float, float], ...]:
    """CT values are absolute, so one window around the labelled tissue serves every scan."""
    samples = []
    for case in training:
        inside = case.image()[:, case.label() != 0]
        samples.append(inside[:, :: inside.shape[1] // _CT_SAMPLES_PER_CASE + 1].astype(np.float64))
    windows = []
    for values in np.concatenate(samples, axis=1):
        low, high = np.percentile(values, [0.5, 99.5])
        # Room on both sides keeps the edge visible around a structure of nearly one value.
        room = max(0.25 * (high - low), 50.0)
        windows.append((low - room, high + room, values.mean(), max(values.std(), room / 2)))
    return tuple(windows)
