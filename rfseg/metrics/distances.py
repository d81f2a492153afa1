"""Exact distances from each pixel of one surface to the nearest pixel of another.

Small surfaces compare all pairs of points. Large ones use a distance transform that is taken one axis at a
time, only where a point needs it, and only as far as a search radius, which grows until every point has found
its neighbour. Most points of a good prediction find it at once.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from rfseg.metrics.label_maps import CHUNK, coordinates
from rfseg.metrics.surfaces import Surface

# Costs are in units of one compared pair, and radii in units of the finest spacing.
_TRANSFORM_OVERHEAD = 1_000_000
_POINT_COST = 30
_FIRST_RADIUS = 3
_GROWTH = 3


def nearest_distances(source: Surface, target: Surface, spacing: Sequence[float]) -> Tensor:
    """Float32 distances in the units of `spacing`, one for each of `source.indices`."""
    # A picture is searched as a volume whose middle axis is one pixel long.
    flat = len(spacing) == 2
    search = _Search(
        target.outlines.unsqueeze(1) if flat else target.outlines,
        target,
        (target.box[0], slice(0, 1), target.box[1]) if flat else target.box,
        (spacing[0], max(spacing), spacing[1]) if flat else spacing,
    )
    distances = torch.zeros(len(source.indices), dtype=torch.float32, device=source.indices.device)
    for indices, found in zip(source.indices.split(CHUNK), distances.split(CHUNK), strict=True):
        apart = (target.outlines.flatten().index_select(0, indices) != target.label).nonzero()[:, 0]
        found[apart] = search.squared_distances(indices[apart])
    return distances.sqrt_()


class _Search:
    """Finds squared distances to one surface. Points are `(3, N)` coordinates, in row-major order."""

    def __init__(
        self, outlines: Tensor, target: Surface, box: Sequence[slice], spacing: Sequence[float]
    ) -> None:
        self.outlines = outlines
        self.target = target
        self.starts = [side.start for side in box]
        self.stops = [side.stop for side in box]
        self.spacing = spacing

    def squared_distances(self, indices: Tensor) -> Tensor:
        points = coordinates(indices, self.outlines.shape)
        if self._cost_of_pairs(points) < _TRANSFORM_OVERHEAD:
            return self._compare_pairs(points)
        squared = torch.empty_like(indices, dtype=torch.float32)
        pending = torch.ones_like(indices, dtype=torch.bool)
        for reach in self._reaches():
            near = pending.clone()
            for along, start, stop, pixels in zip(points, self.starts, self.stops, reach, strict=True):
                near &= (along >= start - pixels) & (along < stop + pixels)
            chosen = near.nonzero()[:, 0]
            if not len(chosen):
                continue
            some = points[:, chosen]
            if self._cost_of_pairs(some) < self._cost_of_transform(some, reach):
                squared[chosen], pending[chosen] = self._compare_pairs(some), False
            else:
                found = self._transform(some, reach)
                beyond = min((pixels + 1) * step for pixels, step in zip(reach, self.spacing, strict=True))
                squared[chosen], pending[chosen] = found, found > beyond**2
            if not pending.any():
                break
        return squared

    def _reaches(self) -> Iterator[Sequence[int]]:
        """Growing radii, in pixels along each axis. Once one spans the target, a limit saves nothing."""
        radius = _FIRST_RADIUS * min(self.spacing)
        while any(2 * radius / self.spacing[axis] < self.stops[axis] - self.starts[axis] for axis in (1, 2)):
            yield [int(radius / step) for step in self.spacing]
            radius *= _GROWTH
        yield [2**24] * 3

    def _cost_of_pairs(self, points: Tensor) -> int:
        return (points.shape[1] + _POINT_COST) * len(self.target.indices)

    def _cost_of_transform(self, points: Tensor, reach: Sequence[int]) -> int:
        depth, height, width = (side.stop - side.start for side in self._crop(points, reach))
        rows = 1 + int(points[:2].diff(dim=1).any(0).sum())
        window = rows * min(height, 2 * reach[1] + 1) * width
        return _TRANSFORM_OVERHEAD + 3 * depth * height * width + window

    def _compare_pairs(self, points: Tensor) -> Tensor:
        # |p - t|^2 = |p|^2 + |t|^2 - 2 p.t cancels badly in float32, and worse in TF32, but not in float64.
        scale = torch.tensor(self.spacing, dtype=torch.float64, device=points.device)[:, None]
        sources, targets = points * scale, coordinates(self.target.indices, self.outlines.shape) * scale
        norms = targets.square().sum(0)
        step = max(8, _block_size(points) // len(norms))
        nearest = sources.new_empty(sources.shape[1])
        for block, out in zip(sources.T.split(step), nearest.split(step), strict=True):
            torch.amin(torch.addmm(norms, block, targets, alpha=-2), 1, out=out)
        return (nearest + sources.square().sum(0)).float()

    def _crop(self, points: Tensor, reach: Sequence[int]) -> tuple[slice, ...]:
        """The part of the target's box within reach of the points; along the first axis, their planes too."""
        lowest, highest = points.amin(1).tolist(), points.amax(1).tolist()
        box = []
        for axis, (start, stop) in enumerate(zip(self.starts, self.stops, strict=True)):
            start = min(max(start, lowest[axis] - reach[axis]), stop - 1)
            box.append(slice(start, max(min(stop, highest[axis] + reach[axis] + 1), start + 1)))
        return slice(min(box[0].start, lowest[0]), max(box[0].stop, highest[0] + 1)), box[1], box[2]

    def _transform(self, points: Tensor, reach: Sequence[int]) -> Tensor:
        """Squared distances that are exact where the nearest pixel is within `reach`, and else too large."""
        box = self._crop(points, reach)
        columns = _along_first_axis(self.outlines[box], self.target.label, self.spacing[0])
        _, height, width = columns.shape
        x, y, z = (points[axis] - box[axis].start for axis in range(3))

        # The second axis is searched once for each row that holds a point, and the third once for each point.
        row_numbers = points[0] * self.outlines.shape[1] + points[1]
        _, row_of, counts = row_numbers.unique_consecutive(return_inverse=True, return_counts=True)
        heads = counts.cumsum(0) - counts
        across = _Windows(y[heads], height, reach[1], self.spacing[1])
        along = _Windows(z, width, reach[2], self.spacing[2])
        sheets = columns.view(-1).unfold(0, across.size * width, width)
        sheet_of = x[heads] * height + across.first

        found = columns.new_empty(len(z))
        rows_at_once = max(1, _block_size(points) // (across.size * width))
        points_at_once = max(1, _block_size(points) // along.size)
        line_of = row_of % rows_at_once * width + along.first
        edges = [*heads[::rows_at_once].tolist(), len(z)]
        for block, (start, stop) in enumerate(pairwise(edges)):
            rows = slice(block * rows_at_once, (block + 1) * rows_at_once)
            sheet = sheets.index_select(0, sheet_of[rows]).view(-1, across.size, width)
            lines = _least(sheet.add_(across.squares(rows).unsqueeze(2))).view(-1).unfold(0, along.size, 1)
            for first in range(start, stop, points_at_once):
                some = slice(first, min(stop, first + points_at_once))
                found[some] = _least(lines.index_select(0, line_of[some]).add_(along.squares(some)))
        return found


class _Windows:
    """The pixels within reach of each position along one axis: `size` of them, from `first` on."""

    def __init__(self, positions: Tensor, length: int, reach: int, step: float) -> None:
        self.size = min(length, 2 * reach + 1)
        self.first = (positions - reach).clamp_(0, length - self.size)
        offsets = self.first - positions
        lowest, highest = int(offsets.min()), int(offsets.max())
        lengths = torch.arange(lowest, highest + self.size, dtype=torch.float64, device=offsets.device) * step
        self._table = lengths.square().float().unfold(0, self.size, 1)
        self._rows = offsets - lowest

    def squares(self, some: slice) -> Tensor:
        """Squared lengths from some of the positions to the pixels of their windows."""
        return self._table.index_select(0, self._rows[some])


def _least(squares: Tensor) -> Tensor:
    """The minimum along axis 1. Floats from 0 up sort as their bits do, and integers need no test for NaN."""
    return squares.view(torch.int32).amin(1).view(torch.float32)


def _along_first_axis(outlines: Tensor, label: int, step: float) -> Tensor:
    """Squared distance from every pixel to the nearest `label` in its own column; infinite if none is."""
    here, nowhere = outlines.new_tensor([0, math.inf], dtype=torch.float32)
    pixels = torch.where(outlines == label, here, nowhere)
    planes = pixels.unbind()
    one = pixels.new_ones(())
    for before, plane in (*pairwise(planes), *pairwise(planes[::-1])):
        torch.minimum(plane, before + one, out=plane)
    return pixels.mul_(step).square_()


def _block_size(points: Tensor) -> int:
    """Elements in one step's temporary: small enough for a CPU's cache, large enough to fill a GPU."""
    return 1 << 18 if points.device.type == "cpu" else 1 << 25
