"""Numbers that sum up an effective field: its rate and its radius."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch

_BINS_PER_BANDWIDTH = 16
_KERNEL_BANDWIDTHS = 5
# A second mode holds this share of the pixels, and rises this many times above the trough before it.
_MODE_SHARE = 0.05
_MODE_RISE = 1.25
# The density has stopped falling once it falls at less than this share of its steepest slope.
_FLAT_SLOPE = 0.01


class ErfDensity(NamedTuple):
    """The `density` of an effective field's magnitudes at `values`, and the threshold that it gives."""

    values: torch.Tensor
    density: torch.Tensor
    threshold: float
    bimodal: bool


def erf_density(magnitudes: torch.Tensor) -> ErfDensity:
    """The Gaussian kernel density of magnitudes from 0 to 1, with bandwidth `1.06 * sigma * n^(-1/5)`.

    The threshold is the trough between two modes, if there is one: a minimum with at least 5% of the
    pixels on each side, and a peak on each side at least 1.25 times as high. Of several, the deepest
    relative to its lower peak counts. With one mode, it is where the density stops falling: the first
    point past the steepest descent where the slope is under 1% of that descent. If all magnitudes are
    equal, or the only mode lies in the upper half of the range, no pixels stand apart as not
    contributing, and the threshold is 0.
    """
    samples = magnitudes.detach().flatten().float()
    bandwidth = 1.06 * float(samples.std()) * len(samples) ** -0.2 if len(samples) > 1 else 0.0
    if not bandwidth > 1e-7:
        ends = torch.linspace(0, 1, 2, device=samples.device)
        return ErfDensity(ends, torch.zeros_like(ends), 0.0, False)
    values, density, below = _binned_density(samples, bandwidth)
    trough = _trough(density, below)
    if trough is not None:
        return ErfDensity(values, density, float(values[trough]), True)
    mode = int(density.argmax())
    if values[mode] > (values[-1] / 2):
        return ErfDensity(values, density, 0.0, False)
    fall = -density[mode:].diff()
    steepest = int(fall.argmax())
    flat = (fall[steepest:] < _FLAT_SLOPE * fall[steepest]).nonzero()
    stop = mode + steepest + int(flat[0]) if len(flat) else len(values) - 2
    return ErfDensity(values, density, float(values[stop]), False)


def _binned_density(samples: torch.Tensor, bandwidth: float) -> tuple[torch.Tensor, ...]:
    """A grid from 0 to the largest sample, the density on it, and the share of samples up to each point."""
    top = float(samples.max())
    bins = min(max(math.ceil(top / bandwidth * _BINS_PER_BANDWIDTH), 256), 2**20)
    step = top / bins
    # Each sample is shared between its two neighbouring grid points, in integers so that the sums repeat.
    scaled = samples / step
    lower = scaled.long().clamp(0, bins - 1)
    upper_share = ((scaled - lower) * 2**16).long()
    counts = torch.zeros(bins + 1, dtype=torch.long, device=samples.device)
    counts.index_add_(0, lower, 2**16 - upper_share).index_add_(0, lower + 1, upper_share)
    shares = counts.float() / (2**16 * len(samples))
    radius = math.ceil(_KERNEL_BANDWIDTHS * bandwidth / step)
    offsets = torch.arange(-radius, radius + 1, device=samples.device) * (step / bandwidth)
    kernel = torch.exp(-0.5 * offsets**2) / (bandwidth * math.sqrt(2 * math.pi))
    # Unlike a convolution, a transform is untouched by autocast and by TF32.
    length = bins + 2 * radius + 1
    spectrum = torch.fft.rfft(shares, length) * torch.fft.rfft(kernel, length)
    density = torch.fft.irfft(spectrum, length)[radius : radius + bins + 1].clamp(min=0)
    return torch.linspace(0, top, bins + 1, device=samples.device), density, shares.cumsum(0)


def _trough(density: torch.Tensor, below: torch.Tensor) -> int | None:
    peaks = torch.minimum(density.cummax(0).values, density.flip(0).cummax(0).values.flip(0))
    # The floor makes an empty stretch level, and its start the trough, whatever the rounding.
    rise = peaks / density.clamp(min=1e-5 * float(density.max()))
    rise = rise.where((below >= _MODE_SHARE) & (below <= 1 - _MODE_SHARE), 0)
    return int(rise.argmax()) if rise.max() >= _MODE_RISE else None


def erf_rate(magnitudes: torch.Tensor) -> float:
    """The ERF rate of Loos et al.: the sum of `1 + magnitude` above the threshold, over the box's size.

    `magnitudes` is one field from `effective_fields`. The rate lies from 0, for no gradient, to 2.
    """
    samples = magnitudes.detach().float()
    return float(((samples > erf_density(samples).threshold) * (1 + samples)).mean())


def erf_radius(
    magnitudes: torch.Tensor,
    centre: Sequence[float],
    spacing: Sequence[float] | None = None,
    share: float = 0.95,
) -> float:
    """The radius of the smallest ball around `centre` that holds `share` of the summed magnitudes.

    Unlike the rate, this needs no threshold and does not depend on the size of the TRF box.

    Args:
        magnitudes: One field from `effective_fields`.
        centre: The output pixel's place, as an index into `magnitudes`.
        spacing: The size of a pixel per axis, which gives the radius its unit; by default pixels.
        share: From 0 to 1.
    """
    sizes = spacing or [1.0] * magnitudes.ndim
    offsets = [
        (torch.arange(side, device=magnitudes.device) - index) * float(size)
        for side, index, size in zip(magnitudes.shape, centre, sizes, strict=True)
    ]
    distances, order = torch.stack(torch.meshgrid(offsets, indexing="ij")).norm(dim=0).flatten().sort()
    held = magnitudes.detach().float().flatten()[order].cumsum(0)
    return float(distances[(held >= share * held[-1]).int().argmax()]) if held[-1] > 0 else 0.0
