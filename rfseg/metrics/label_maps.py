"""What every metric does first to a label map: check it, crop it and number its labels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rfseg.errors import RfsegError

Box = tuple[slice, ...]

CHUNK = 1 << 21
"""Pixels handled at once wherever each one costs several 8-byte temporaries."""


def as_label_map(values: Tensor) -> Tensor:
    """`values` as a plain tensor of an integer type that torch can compute with."""
    values = torch.as_tensor(values).detach().as_subclass(Tensor)
    if values.device.type == "mps":  # It has no float64.
        values = values.cpu()
    if values.dtype == torch.bool:
        return values.view(torch.uint8)
    if (values.is_signed() and not values.is_floating_point()) or values.dtype == torch.uint8:
        return values
    whole = values.int() if values.dtype == torch.uint16 else values.long()
    if values.is_floating_point() and not torch.equal(whole.to(values.dtype), values):
        raise RfsegError("A label map must hold whole numbers. Threshold it or take the argmax first.")
    return whole


def check_labels(labels: Sequence[int]) -> list[int]:
    values = [int(label) for label in labels]
    if 0 in values or len(set(values)) < len(values):
        raise RfsegError(f"labels is {values}. List each label once, and leave out the background, 0.")
    return values


def labels_in(label_map: Tensor) -> list[int]:
    """The values other than 0 that a label map holds, in ascending order."""
    label_map = as_label_map(label_map)
    values = label_map[foreground_box(label_map)].permute(memory_order(label_map)).flatten()
    found = {value for some in values.split(CHUNK) for value in some.unique_consecutive().unique().tolist()}
    return sorted(found - {0})


def label_positions(values: Tensor, labels: Sequence[int]) -> Tensor:
    """Where each value stands in `labels`, or `len(labels)` for a value that is not there."""
    known, order = torch.tensor(labels, device=values.device).sort()
    values = values.long()
    nearest = torch.searchsorted(known[:-1], values)
    return torch.where(known[nearest] == values, order[nearest], len(labels))


def differs(first: Tensor, second: Tensor | int) -> Tensor:
    """`first != second` as bytes. On a CPU, a comparison is vectorised only if it keeps its type."""
    return torch.ne(first, second, out=torch.empty_like(first)).to(torch.uint8)


def memory_order(values: Tensor) -> list[int]:
    """The axes from the outermost in memory to the innermost. NIfTI files store them last to first."""
    return sorted(range(values.ndim), key=values.stride, reverse=True)


def foreground_box(*label_maps: Tensor) -> Box:
    """The smallest box around every non-zero pixel of the maps, or their first pixel if there is none."""
    axes = memory_order(label_maps[0])
    masks = [each if each.dtype == torch.uint8 else each.bool().view(torch.uint8) for each in label_maps]
    masks = [mask.permute(axes) for mask in masks]
    box = [slice(0, 1)] * len(axes)
    for axis in axes:
        planes = torch.stack([mask.reshape(len(mask), -1).amax(1) for mask in masks])
        used = planes.amax(0).nonzero()[:, 0].tolist()
        if not used:
            break
        box[axis] = slice(used[0], used[-1] + 1)
        masks = [mask[box[axis]].amax(0) for mask in masks]
    return tuple(box)


def coordinates(indices: Tensor, shape: Sequence[int]) -> Tensor:
    """Coordinates `(axes, N)` of flat indices. `torch.unravel_index` would import SymPy."""
    axes = []
    for size in shape[:0:-1]:
        outer = indices.div(size, rounding_mode="trunc")
        axes.append(indices - outer * size)
        indices = outer
    return torch.stack([indices, *axes[::-1]])
