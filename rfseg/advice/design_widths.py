"""The widths that spend a U-Net's parameter budget on the least arithmetic."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

NARROWEST = 8
MOST_GROWTH = 3
_WIDEST = 2**15
_CLOSE_ENOUGH = 0.005
# Changes to the three deepest widths, from the bottleneck up, among which one lands on the budget.
_NUDGES = np.mgrid[-6:2, :8, :4].reshape(3, -1)


@dataclass(frozen=True)
class Skeleton:
    """A U-Net without its widths: the pixels in each level's kernel, and in each pooling window."""

    kernels: Sequence[int]
    windows: Sequence[int]
    in_channels: int
    out_channels: int

    def cost(self, widths: Sequence[Any]) -> tuple[Any, Any]:
        """Parameters, and forward FLOPs per input pixel. Each width is a number or an array of them."""
        weights = widths[0] * self.out_channels
        parameters, flops = weights + self.out_channels, 2.0 * weights
        inputs, pixels = self.in_channels, 1
        for level, (width, kernel) in enumerate(zip(widths, self.kernels, strict=True)):
            # A convolution comes with three numbers a channel: its bias and those of its batch norm.
            weights, others = kernel * width * (inputs + width), 6 * width
            if level:
                window = self.windows[level - 1]
                weights, others = weights + window * width * inputs, others + inputs
                pixels *= window
            if level < len(self.windows):
                weights, others = weights + kernel * width * 3 * width, others + 6 * width
            parameters, flops = parameters + weights + others, flops + 2 * weights / pixels
            inputs = width
        return parameters, flops

    def widths_for(self, budget: int) -> list[int]:
        """Widths that never shrink with depth and come as near to `budget` parameters as they can.

        A weight costs less the deeper it lies, so each level is as narrow as the one below allows.
        """
        bottom = bisect.bisect(range(_WIDEST), budget, NARROWEST, key=lambda w: self.cost(self._taper(w))[0])
        nudges = iter(_NUDGES)
        widths = [np.maximum(bottom + next(nudges), NARROWEST)]
        for _ in self.windows:
            least = np.maximum(-(-widths[0] // MOST_GROWTH), NARROWEST)
            widths.insert(0, np.minimum(least + next(nudges, 0), widths[0]))
        parameters, flops = self.cost(widths)
        best = np.lexsort((flops, np.maximum(abs(parameters / budget - 1), _CLOSE_ENOUGH)))[0]
        return [int(width[best]) for width in widths]

    def _taper(self, bottom: int) -> list[int]:
        heights = reversed(range(len(self.kernels)))
        return [max(-(-bottom // MOST_GROWTH**height), NARROWEST) for height in heights]
