"""Cutting boxes out of images, with zeros where a box leaves the image."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional


def cut(images: torch.Tensor, corner: Sequence[int], size: Sequence[int]) -> torch.Tensor:
    """The box of `size` at `corner` along the last axes. It is a view when it lies inside the image."""
    inside: list[Any] = [...]
    padding: list[int] = []
    for start, length, side in zip(corner, size, images.shape[-len(size) :], strict=True):
        inside.append(slice(max(start, 0), start + length))
        padding = [max(-start, 0), max(start + length - side, 0), *padding]
    box = images[tuple(inside)]
    return functional.pad(box, padding) if any(padding) else box


def centred_corner(shape: Sequence[int], size: Sequence[int]) -> list[int]:
    """Where a box of `size` starts when its centre pixel is the image's."""
    return [side // 2 - length // 2 for side, length in zip(shape, size, strict=True)]


def cut_centre(images: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    """Crop or pad to `size` around the centre pixel. Going back to the old size undoes a padding."""
    return cut(images, centred_corner(images.shape[-len(size) :], size), size)


def grown(size: Sequence[int], margin: Sequence[int], times: int = 1) -> tuple[int, ...]:
    """A size with `times` the margin added at both ends of each axis."""
    return tuple(side + 2 * times * edge for side, edge in zip(size, margin, strict=True))
