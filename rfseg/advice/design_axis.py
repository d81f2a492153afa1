"""Kernels and pooling factors that give a U-Net a chosen field along one axis."""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

FIELD_TOLERANCE = 0.05
_DEEPEST = 10
_FREE_LEVELS = 3  # Above the bottleneck. Their kernels set the field finely enough; higher ones keep 3.
_CENTRED, _LOPSIDED = 1 / 3, 1 / 6  # The least share of the field that every pixel sees on both sides.
_LAST_RESORT = 4


class AxisPlan(NamedTuple):
    """A kernel for each level, a pooling factor between levels, and the largest field that they give."""

    oddity: int
    """0 for a usual U-Net; more if it pools by 3, is off-centre, or has a level that sees nothing."""
    kernels: tuple[int, ...]
    strides: tuple[int, ...]
    field: int

    def deepened(self, depth: int, thick: bool) -> "AxisPlan":
        """The same field in a deeper network whose top levels skip this axis, as suits a thick one."""
        idle = (1,) * (depth - len(self.strides))
        oddity = self.oddity + (0 if thick else _LAST_RESORT * len(idle))
        return AxisPlan(oddity, idle + self.kernels, idle + self.strides, self.field)


def axis_plans(field: float, most_per_depth: int, thick: bool) -> list[AxisPlan]:
    """Plans within the tolerance of `field` pixels or, where none is, the nearest. Usual ones come first.

    A `thick` axis spans fewer pixels than another. It need not pool, and may take a last resort: no centred
    plan spans just 8 slices, say, and the finer axes still see properly.
    """
    # A field is never smaller than the pooling grid, nor many times larger.
    depths = [depth for depth in range(not thick, _DEEPEST + 1) if field / 64 <= 2**depth <= max(field, 2)]
    levels = [
        [plan for plan in _plans(depth) if thick or plan.oddity < _LAST_RESORT]
        for depth in depths or [_DEEPEST]
    ]
    least = min(abs(plan.field - field) for plans in levels for plan in plans)
    allowed = max(least, 0.999 * FIELD_TOLERANCE * field)
    near = ([plan for plan in plans if abs(plan.field - field) <= allowed] for plans in levels)
    return [plan for plans in near for plan in plans[:most_per_depth]]


@cache
def _plans(depth: int) -> list[AxisPlan]:
    plans = []
    for kernels, strides in _schedules(depth):
        field, reach = field_and_reach(kernels, strides)
        share = (reach + 0.5) / field
        faults = {
            1: 3 in strides,
            2: share < _CENTRED or 1 in kernels[:-1],
            _LAST_RESORT: share < _LOPSIDED or (depth > 0 and kernels[0] < 3),
        }
        oddity = sum(weight for weight, found in faults.items() if found)
        plans.append(AxisPlan(oddity, kernels, strides, field))
    return sorted(plans)


def _schedules(depth: int) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    free = min(depth, _FREE_LEVELS)
    # Pooling by 2 alone cannot give some small fields, such as 24 and 32.
    poolings = [(2,) * (depth - 1) + (last,) for last in (2, 3)] if depth else [()]
    kernels = itertools.product(*[[3]] * (depth - free), *[range(1, 6)] * free, range(1, 8))
    return itertools.product(kernels, poolings)


def field_and_reach(kernels: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, int]:
    """The largest field over output pixels, and the least distance that any of them sees backwards."""
    cells, step, encoders, reach = 1, 1, 0, 0
    for kernel, stride in zip(kernels, strides, strict=False):
        # What the decoder reads here covers the most cells of the next level when it straddles them.
        cells = (cells + 2 * (kernel - 1) + stride - 2) // stride + 1
        encoders += 2 * (kernel - 1) * step
        reach += 4 * ((kernel - 1) // 2) * step
        step *= stride
    bottleneck = kernels[-1] - 1
    return (cells + 2 * bottleneck) * step + encoders, reach + 2 * (bottleneck // 2) * step
