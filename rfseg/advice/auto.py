"""The grid, the patch and the U-Net for a data set, from its training split, each with its reason."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfseg.advice.design_axis import field_and_reach
from rfseg.advice.grid import MOST_DICE_LOST, coarsest_faithful, could_be_coarser, surviving_dice
from rfseg.advice.recommendation import SMALLEST_FIELD
from rfseg.advice.source import Source
from rfseg.bundle_file import unet_definition
from rfseg.data.preparation import ANATOMICAL_AXES, patch_within
from rfseg.errors import RfsegError
from rfseg.settings import Settings, per_axis

FIELD_MARGIN = 2
"""A trained network weighs mostly the middle of its field, so the field is larger than the need."""
MOST_PIXELS_IN_A_PATCH = {2: 256**2, 3: 96**3}
_SIZES = ((8, 1), (16, 1), (16, 2), (24, 2), (32, 2), (32, 4))
"""The top level's width, and how many times the pixels of the coarsest faithful grid."""
_ENOUGH_STEPS, _PLENTY_OF_STEPS = 300, 2000
"""With fewer than enough, smaller patches pay; with plenty, a wider network or a finer grid."""
_WIDEST = 8  # Times the top level.
_SHALLOWEST = 2
_SMALLEST_LEVEL = 4
_SMALLEST_PATCH = {2: 96, 3: 32}
_FEWEST_SLICES = 8


@dataclass(frozen=True)
class Choice:
    """A network and its settings.

    Attributes:
        cost: In proportion to the arithmetic of a step.
        fewest_steps: What a time budget must buy of it, or a cheaper choice learns more.
        usual: Whether it is the one to take when there is no budget.
    """

    network_def: dict[str, Any]
    settings: dict[str, Any]
    reasons: list[str]
    cost: float
    fewest_steps: int
    usual: bool


def choices(source: Source, given: Settings) -> Iterator[Choice]:
    """What suits the data, from the cheapest up. Settings that the user has given are kept."""
    needs = source.needs()
    need = max(found.field or 0 for found in needs)
    if not need:
        raise RfsegError("The training split shows no label. Check the masks and the split with rfseg check.")
    need = max(math.ceil(need), SMALLEST_FIELD)
    axes, slicing, why_axes = _axes(source, need, given)
    fixed = _given_pixel(source, axes, given)
    fewest = None if fixed is not None else coarsest_faithful(source, [found.dice for found in needs])
    # A top level far narrower than the output could not keep the classes apart.
    narrowest = min(8 * math.ceil((len(needs) + 1) / 16), _SIZES[-1][0])

    for rank, (width, finer) in enumerate(_SIZES):
        if fixed is None:
            pixel, grid, why_grid = _grid(source, axes, fewest and fewest * finer)
        else:
            pixel, grid, why_grid = fixed, {}, "The grid is the one that was set."
        shape, width = np.rint((source.pixel * source.shape)[axes] / pixel), max(width, narrowest)
        network_def, patch, why_field = _network(pixel, shape, need, width)
        networks = [(network_def, patch, [why_field])]
        part = None if rank or given.patch_size else _halved(patch)
        while part:
            network_def, patch, why_field = _network(pixel, np.array(part), need, width)
            cut = f"Patches are cut to {_text(patch)}, so that the time buys enough steps."
            if min(pixel * patch) < need:
                cut += " That shows less than the labels need, and more minutes would allow more."
            networks.insert(0, (network_def, patch, [why_field, cut]))
            part = _halved(part)
        for network_def, patch, reasons in networks:
            yield Choice(
                network_def,
                {**slicing, **grid, "patch_size": patch},
                [why_axes, why_grid, *reasons],
                math.prod(patch) * width**2,
                _PLENTY_OF_STEPS if rank else _ENOUGH_STEPS,
                usual=rank == 1,
            )


def _network(
    pixel: np.ndarray, shape: np.ndarray, need: int, width: int
) -> tuple[dict[str, Any], list[int], str]:
    """The U-Net for images of `shape`, its patch, and the reason."""
    kernels, strides, field = _levels(pixel, shape, FIELD_MARGIN * need)
    patch = _patch(shape, field, np.prod(strides, axis=0) if strides else np.ones(len(shape)))
    widths = [width * min(2**level, _WIDEST) for level in range(len(kernels))]
    pooling = {} if all(set(stride) == {2} for stride in strides) else {"strides": strides}
    kernel_size = 3 if all(set(kernel) == {3} for kernel in kernels) else kernels
    verdict = (
        f"at least {FIELD_MARGIN} times the need, as its edge counts for little"
        if (field * pixel).min() >= FIELD_MARGIN * need
        else "its input leaves no room for more"
    )
    reason = (
        f"The labels need a field of {need} source pixels (see rfseg recommend). The network's "
        f"{len(kernels)} levels see {_text(field * pixel)}: {verdict}."
    )
    return unet_definition(len(shape), widths, kernel_size, **pooling), patch, reason


def _halved(patch: list[int]) -> list[int] | None:
    """A patch of at most half the pixels, unless it is small already."""
    pixels, fewest = math.prod(patch), _SMALLEST_PATCH[len(patch)] ** len(patch)
    if pixels <= fewest:
        return None
    return patch_within(np.array(patch), np.minimum(patch, 16), max(pixels // 2, fewest))


def _axes(source: Source, need: float, given: Settings) -> tuple[list[int], dict[str, Any], str]:
    """The source's axes that the network sees."""
    if len(source.shape) == 2:
        return [0, 1], {}, "The images are 2D, and so is the network."
    thickest, shortest = int(source.pixel.argmax()), int(np.argmin(source.shape))
    if given.slice_axis is not None:
        across = ANATOMICAL_AXES[given.slice_axis] if isinstance(given.slice_axis, str) else given.slice_axis
        cause = "slice_axis is set"
    elif source.shape[shortest] < _FEWEST_SLICES:
        across, cause = shortest, f"the volumes have only {source.shape[shortest]} of them"
    elif source.pixel[thickest] > need / 2:
        across, cause = thickest, "they are so thick that the next one lies outside the field that is needed"
    else:
        return (
            [0, 1, 2],
            {},
            "The network is 3D, since neighbouring slices lie within the field that is needed.",
        )
    axes = [axis for axis in range(3) if axis != across]
    return axes, {"slice_axis": across}, f"The network is 2D and takes slices, since {cause}."


def _given_pixel(source: Source, axes: list[int], given: Settings) -> np.ndarray | None:
    if given.image_size:
        return np.divide(
            (source.pixel * source.shape)[axes], per_axis("image_size", given.image_size, len(axes))
        )
    if given.spacing:
        return np.divide(per_axis("spacing", given.spacing, len(axes)), min(source.spacing or (1,)))
    return None


def _grid(source: Source, axes: list[int], most_pixels: int | None) -> tuple[np.ndarray, dict[str, Any], str]:
    """The pixel of the grid in source pixels, the setting that gives it, and the reason."""
    whole = source.coarse_pixel(most_pixels) if most_pixels else source.pixel
    pixel, extent = whole[axes], (source.pixel * source.shape)[axes]
    if np.array_equal(pixel, source.pixel[axes]):
        lost = MOST_DICE_LOST[len(source.shape)]
        cause = f"a coarser one would cost a label over {lost} Dice, or blur what tells it apart"
        if most_pixels or not could_be_coarser(source):
            cause = "a coarser one would save little"
        return (
            pixel,
            {},
            f"The scans keep their own grid, about {_text(extent / pixel)}: {cause}.",
        )
    geometries = [case.geometry for case in source.cases]
    one_size = (
        len(source.shape) == 2 and len({geometry.shape for geometry in geometries}) <= len(geometries) / 4
    )
    if source.spacing and all(geometry.spacing for geometry in geometries) and not one_size:
        spacing = [float(f"{step:.3g}") for step in pixel * min(source.spacing)]
        setting: dict[str, Any] = {"spacing": spacing}
    else:
        size = np.maximum(16 * np.rint(extent / pixel / 16), 16)
        pixel, setting = extent / size, {"image_size": size.astype(int).tolist()}
    return (
        pixel,
        setting,
        f"The scans go from about {_text(extent / source.pixel[axes])} to {_text(extent / pixel)}, the "
        "cheapest way to a larger field. The masks survive that with Dice "
        f"{surviving_dice(source, whole):.3f}, and a small classifier still tells the labels apart.",
    )


def _levels(
    pixel: np.ndarray, shape: np.ndarray, wanted: float
) -> tuple[list[list[int]], list[list[int]], np.ndarray]:
    """Kernels and pooling factors for each level, and their field. A thick axis waits for the others."""
    kernels: list[list[int]] = []
    strides: list[list[int]] = []
    scale = np.ones(len(pixel))
    while True:
        fine = pixel * scale < 2 * (pixel * scale).min()
        kernels.append(np.where(fine, 3, 1).tolist())
        field = np.array(
            [
                field_and_reach(*(tuple(row[axis] for row in rows) for rows in (kernels, strides)))[0]
                for axis in range(len(pixel))
            ]
        )
        pools = fine & (shape / scale >= 2 * _SMALLEST_LEVEL)
        short = (field * pixel < wanted) & (shape / scale >= 2 * _SMALLEST_LEVEL)
        if not pools.any() or (len(strides) >= _SHALLOWEST and not short.any()):
            return kernels, strides, field
        strides.append(np.where(pools, 2, 1).tolist())
        scale *= strides[-1]


def _patch(shape: np.ndarray, field: np.ndarray, step: np.ndarray) -> list[int]:
    """The usual image, or a part that holds the field."""
    size = np.minimum(shape, np.maximum(field, _SMALLEST_PATCH[len(shape)]))
    return patch_within(size, step, MOST_PIXELS_IN_A_PATCH[len(size)])


def _text(sizes: Sequence[float] | np.ndarray) -> str:
    return "x".join(f"{size:.0f}" for size in sizes)
