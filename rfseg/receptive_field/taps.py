"""Which input elements each output element of an operation reads, along one dimension."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

# A source this close to a whole element falls on it, and its neighbours' weights are zero.
_ROUNDING = 1e-9


class Taps(NamedTuple):
    """`sources` is `(taps, outputs)`, with -1 for no source. `edge` marks outputs that reach past an end."""

    sources: np.ndarray
    edge: np.ndarray


def _bounded(wanted: np.ndarray, size: int, used: np.ndarray | bool = True, mode: str = "constant") -> Taps:
    """Taps from the positions that an operation wants, with those outside the input padded by `mode`."""
    outside = (wanted < 0) | (wanted >= size)
    if mode == "constant":
        sources = np.where(outside, -1, wanted)
    elif mode == "replicate":
        sources = wanted.clip(0, size - 1)
    elif mode == "reflect":
        sources = size - 1 - abs(size - 1 - abs(wanted))
    else:
        sources = wanted % size
    return Taps(np.where(used, sources, -1), np.asarray((outside & used).any(axis=0)))


def picked(sources: np.ndarray) -> Taps:
    return Taps(np.atleast_2d(sources), np.zeros(sources.shape[-1], dtype=bool))


def placed(size: int, outputs: int, start: int) -> Taps:
    """The input as one piece of a longer output."""
    return picked(shifted(size, outputs, start, "constant").sources)


def shifted(size: int, outputs: int, start: int, mode: str) -> Taps:
    """The input moved to `start`, and padded by `mode`."""
    return _bounded(np.arange(outputs)[None] - start, size, mode=mode)


def window(size: int, outputs: int, kernel: int, stride: int, padding: int, dilation: int) -> Taps:
    """Convolution and pooling."""
    return _bounded(np.arange(outputs) * stride - padding + np.arange(kernel)[:, None] * dilation, size)


def transposed(size: int, outputs: int, kernel: int, stride: int, padding: int, dilation: int) -> Taps:
    """Transposed convolution."""
    wanted, rest = np.divmod(np.arange(outputs) + padding - np.arange(kernel)[:, None] * dilation, stride)
    return _bounded(wanted, size, rest == 0)


def adaptive(size: int, outputs: int) -> Taps:
    """Adaptive pooling, and interpolation by area."""
    index = np.arange(outputs)
    start, stop = index * size // outputs, -(-(index + 1) * size // outputs)
    return picked(np.minimum(start + np.arange((stop - start).max())[:, None], stop - 1))


def nearest(size: int, outputs: int, factor: float | None, mode: str) -> Taps:
    """Nearest-neighbour interpolation. PyTorch's own rounding decides, so it resamples the indices."""
    indices = torch.arange(size, dtype=torch.float32, device="cpu")[None, None]
    resampled = functional.interpolate(indices, None if factor else outputs, factor, mode)
    return picked(resampled[0, 0].long().numpy())


def interpolated(
    size: int, outputs: int, factor: float | None, align_corners: bool, radius: int, antialias: bool
) -> Taps:
    """Linear (`radius` 1) or cubic (`radius` 2) interpolation."""
    index = np.arange(outputs)
    if align_corners:
        scale = (size - 1) / max(outputs - 1, 1) * (outputs > 1)
    else:
        scale = 1 / factor if factor else size / outputs
    # PyTorch's antialiased kernels keep the half-pixel shift even when corners are aligned.
    centres = scale * index if align_corners and not antialias else scale * (index + 0.5) - 0.5
    if size == outputs and (radius == 1 or antialias):
        return picked(index)
    stretch = max(scale, 1) if antialias else 1
    span = int(np.ceil(radius * stretch))
    wanted = np.floor(centres).astype(int) + np.arange(-span, span + 1)[:, None]
    distance = abs(wanted - centres) / stretch
    # Both kernels are zero at every whole distance but 0.
    used = (distance < radius - _ROUNDING) & (abs(distance - 1) > _ROUNDING)
    return _bounded(wanted, size, used, "constant" if antialias else "replicate")
