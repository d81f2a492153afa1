"""Exact distances from each pixel of one surface to the nearest pixel of another.

Small surfaces compare all pairs of points. Large ones use a distance transform that is taken one axis at a
time, only where a point needs it, and only as far as a search radius, which grows until every point has found
its neighbour. Most points of a good prediction find it at once.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from rfseg.metrics.label_maps import CHUNK, coordinates
from rfseg.metrics.surfaces import Surface

# Costs are in units of one compared pair.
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
        squared = torch.empty(len(indices), dtype=torch.float32, device=indices.device)
        pending = torch.arange(len(indices), device=indices.device)
        points = coordinates(indices, self.outlines.shape)
        radius = _FIRST_RADIUS * min(self.spacing)
        while len(pending):
            reach = [int(radius / step) for step in self.spacing]
            # Once the window is as wide as the target, nothing is saved by limiting it.
            last = all(2 * reach[axis] + 1 >= self.stops[axis] - self.starts[axis] for axis in (1, 2))
            if last:
                reach = list(self.outlines.shape)
            if self._pairs_are_cheaper(points, reach):
                squared[pending] = self._compare_pairs(points)
                break
            found = self._transform(points, reach)
            squared[pending] = found
            if last:
                break
            beyond = min((pixels + 1) * step for pixels, step in zip(reach, self.spacing, strict=True))
            unsure = (found > beyond**2).nonzero()[:, 0]
            pending, points = pending[unsure], points[:, unsure]
            radius *= _GROWTH
        return squared

    def _pairs_are_cheaper(self, points: Tensor, reach: Sequence[int]) -> bool:
        pairs = (points.shape[1] + _POINT_COST) * len(self.target.indices)
        if pairs < _TRANSFORM_OVERHEAD:
            return True
        depth, height, width = (side.stop - side.start for side in self._crop(points, reach))
        rows = 1 + int(points[:2].diff(dim=1).any(0).sum())
        window = rows * min(height, 2 * reach[1] + 1) * width
        return pairs < _TRANSFORM_OVERHEAD + 3 * depth * height * width + window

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
        """Squared distances to the nearest target pixel within `reach` along each axis; else larger ones."""
        box = self._crop(points, reach)
        columns = _along_first_axis(self.outlines[box], self.target.label, self.spacing[0])
        _, height, width = columns.shape
        x, y, z = (points[axis] - box[axis].start for axis in range(3))
        _, row_of, counts = (points[0] * self.outlines.shape[1] + points[1]).unique_consecutive(
            return_inverse=True, return_counts=True
        )
        heads = counts.cumsum(0) - counts
        y_first, y_squares = _windows(height, reach[1], self.spacing[1], y[heads])
        z_first, z_squares = _windows(width, reach[2], self.spacing[2], z)
        y_size, z_size = y_squares.size, z_squares.size
        sheets = columns.view(-1).unfold(0, y_size * width, width)
        sheet_of = x[heads] * height + y_first

        found = columns.new_empty(len(z))
        block = _block_size(points)
        rows = max(1, block // (y_size * width))
        edges = [*heads[::rows].tolist(), len(z)]
        for row, (start, stop) in zip(range(0, len(heads), rows), pairwise(edges), strict=True):
            some_rows = slice(row, row + rows)
            sheet = sheets.index_select(0, sheet_of[some_rows]).view(-1, y_size, width)
            lines = sheet.add_(y_squares[some_rows].unsqueeze(2)).amin(1).view(-1).unfold(0, z_size, 1)
            for first in range(start, stop, max(1, block // z_size)):
                some = slice(first, min(stop, first + max(1, block // z_size)))
                line = lines.index_select(0, (row_of[some] - row) * width + z_first[some])
                torch.amin(line.add_(z_squares[some]), 1, out=found[some])
        return found


class _Squares:
    """Squared lengths from each position to the pixels of its window, looked up a block at a time."""

    def __init__(self, offsets: Tensor, size: int, step: float) -> None:
        lowest, highest = int(offsets.min()), int(offsets.max())
        lengths = torch.arange(lowest, highest + size, dtype=torch.float64, device=offsets.device) * step
        self.table = lengths.square().float().unfold(0, size, 1)
        self.rows = offsets - lowest
        self.size = size

    def __getitem__(self, some: slice) -> Tensor:
        return self.table.index_select(0, self.rows[some])


def _windows(length: int, reach: int, step: float, positions: Tensor) -> tuple[Tensor, _Squares]:
    size = min(length, 2 * reach + 1)
    first = (positions - reach).clamp_(0, length - size)
    return first, _Squares(first - positions, size, step)


def _along_first_axis(outlines: Tensor, label: int, step: float) -> Tensor:
    """Squared distance from every pixel to the nearest `label` in its own column; infinite if none is."""
    pixels = torch.where(outlines == label, *torch.tensor([0, math.inf], dtype=torch.float32))
    planes = pixels.unbind()
    one = pixels.new_ones(())
    for before, plane in (*pairwise(planes), *pairwise(planes[::-1])):
        torch.minimum(plane, before + one, out=plane)
    return pixels.mul_(step).square_()


def _block_size(points: Tensor) -> int:
    """Elements in one step's temporary: small enough for a CPU's cache, large enough to fill a GPU."""
    return 1 << 18 if points.device.type == "cpu" else 1 << 25
