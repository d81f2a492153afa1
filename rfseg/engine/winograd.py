"""Winograd's 2D convolution: a wide layer with a fraction of the multiplications, as three matrix products.

The image is cut into overlapping tiles. In a basis where a tile is a polynomial's values at a few points,
convolving it takes one product a point.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_POINTS = (0, 1, -1, 1 / 2, -2, 2, -1 / 2)
"""With infinity, where the polynomials are evaluated. More points would lose too much to rounding."""
_MOST_OUTPUTS = 4
_TILES_AT_ONCE = 256
# Measured, in a direct convolution's FLOPs: a matrix product's FLOP, and moving a tile's or weight's float.
_PRODUCT_COST, _TILE_COST, _WEIGHT_COST = 1.25, 60, 70


@dataclass(frozen=True)
class Tiling:
    """How one convolution is cut up.

    Attributes:
        shape: The input's height and width.
        kernel: The kernel's side.
        outputs: The side of what one tile gives.
    """

    shape: tuple[int, ...]
    padding: tuple[int, ...]
    kernel: int
    outputs: int

    @property
    def inputs(self) -> int:
        return self.outputs + self.kernel - 1

    @property
    def result(self) -> list[int]:
        return [
            side + 2 * edge - self.kernel + 1 for side, edge in zip(self.shape, self.padding, strict=True)
        ]

    @property
    def counts(self) -> list[int]:
        return [math.ceil(side / self.outputs) for side in self.result]

    @property
    def excess(self) -> list[int]:
        """What whole tiles add to the result."""
        return [-side % self.outputs for side in self.result]

    def cost(self, batch: int, sources: int, targets: int) -> float:
        """Given the channels. With one output a tile, that of the direct convolution."""
        tiles, weights = batch * math.prod(self.counts), sources * targets
        if self.outputs == 1:
            return 2.0 * tiles * weights * self.kernel**2
        flops = 2 * (weights + sources * self.inputs**2 + targets * self.outputs**2)
        each = _PRODUCT_COST * flops + _TILE_COST * (sources + targets)
        return self.inputs**2 * (tiles * each + weights * (2 * self.kernel**2 + _WEIGHT_COST))

    def padded(self, features: Tensor) -> Tensor:
        (top, left), (below, right) = self.padding, self.excess
        return functional.pad(features, [0, 0, left, left + right, top, top + below])

    def tiles(self, features: Tensor, side: int) -> Tensor:
        """Of `(batch, height, width, channels)`, a view `(batch, row, column, side, side, channels)`."""
        return features.unfold(1, side, self.outputs).unfold(2, side, self.outputs).movedim(3, -1)

    def blocks(self, batch: int) -> Iterator[tuple[slice, ...]]:
        """Indices into `tiles`, for equal parts that are small enough to stay in the cache."""
        room, spans = _TILES_AT_ONCE, []
        for size in reversed([batch, *self.counts]):
            step = math.ceil(size / math.ceil(size / max(room, 1)))
            spans.append([slice(start, start + step) for start in range(0, size, step)])
            room //= size
        return product(*reversed(spans))


def cheapest_tiling(features: Tensor, weight: Tensor, padding: Sequence[int]) -> Tiling | None:
    """For a convolution with no stride, dilation or groups; None where the direct one is cheaper."""
    (batch, sources, *shape), (targets, wanted, kernel, width) = features.shape, weight.shape
    # The products alone would not repay the tiles' way in and out.
    if kernel != width or sources != wanted or min(sources, targets) < 32:
        return None
    sides = [side for side in range(2, _MOST_OUTPUTS + 1) if side + kernel - 2 <= len(_POINTS)]
    tilings = (Tiling(tuple(shape), tuple(padding), kernel, side) for side in (1, *sides))
    best = min(tilings, key=lambda tiling: tiling.cost(batch, sources, targets))
    return best if best.outputs > 1 and min(best.result) > 0 else None


def convolve(features: Tensor, weight: Tensor, bias: Tensor | None, tiling: Tiling) -> Tensor:
    """What `conv2d` gives, to within rounding, and channels-last."""
    _, kernel_basis, _ = _bases(tiling.outputs, tiling.kernel, weight.dtype)
    kernels = weight.permute(2, 3, 0, 1).reshape(tiling.kernel**2, -1)
    filters = (kernel_basis @ kernels).view(-1, *weight.shape[:2])
    result: Tensor = _TiledProducts.apply(features.movedim(1, -1), filters, tiling)
    below, right = tiling.excess
    result = functional.pad(result, [0, 0, 0, -right, 0, -below]) if below or right else result
    return (result if bias is None else result.add_(bias)).movedim(-1, 1)


class _TiledProducts(torch.autograd.Function):
    """Works on a few tiles at a time, and keeps none of them for the gradient."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, filters: Tensor, tiling: Tiling) -> Tensor:
        """`features` is channels-last, and `filters` is `(points, output channels, input channels)`."""
        ctx.save_for_backward(features, filters)
        ctx.tiling = tiling
        input_basis, _, output_basis = _bases(tiling.outputs, tiling.kernel, features.dtype)
        covered = (count * tiling.outputs for count in tiling.counts)
        result = features.new_empty(len(features), *covered, filters.shape[1])
        sources = tiling.tiles(tiling.padded(features), tiling.inputs)
        targets = tiling.tiles(result, tiling.outputs)
        for block in tiling.blocks(len(features)):
            products = _to_points(input_basis, sources[block]).bmm(filters.mT)
            targets[block] = _to_tiles(output_basis, products, targets[block].shape)
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, result_gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (features, filters), tiling = ctx.saved_tensors, ctx.tiling
        input_basis, _, output_basis = _bases(tiling.outputs, tiling.kernel, features.dtype)
        padded = tiling.padded(features)
        padded_gradient, filter_gradient = padded.new_zeros(padded.shape), torch.empty_like(filters)
        sources, sinks = tiling.tiles(padded, tiling.inputs), tiling.tiles(padded_gradient, tiling.inputs)
        targets = tiling.tiles(result_gradient.contiguous(), tiling.outputs)
        apart = [slice(start, start + tiling.outputs) for start in range(0, tiling.inputs, tiling.outputs)]
        for number, block in enumerate(tiling.blocks(len(features))):
            gradient, sink = _to_points(output_basis, targets[block]), sinks[block]
            filter_gradient.baddbmm_(
                gradient.mT, _to_points(input_basis, sources[block]), beta=min(number, 1)
            )
            tiles = _to_tiles(input_basis, gradient.bmm(filters), sink.shape)
            for part in product(apart, apart):  # Tiles overlap, and these parts of them do not.
                sink[..., *part, :].add_(tiles[..., *part, :])
        (top, left), (height, width) = tiling.padding, tiling.shape
        return padded_gradient[:, top : top + height, left : left + width], filter_gradient, None


def _to_points(basis: Tensor, tiles: Tensor) -> Tensor:
    """`(points, tiles, channels)`."""
    pixels = tiles.reshape(-1, basis.shape[1], tiles.shape[-1])
    return basis.expand(len(pixels), -1, -1).bmm(pixels).transpose(0, 1)


def _to_tiles(basis: Tensor, values: Tensor, shape: Sequence[int]) -> Tensor:
    return basis.T.expand(values.shape[1], -1, -1).bmm(values.transpose(0, 1)).view(shape)


@cache
def _bases(outputs: int, kernel: int, dtype: torch.dtype) -> list[Tensor]:
    """Toom and Cook's matrices, each `(points, pixels)`, for squares of inputs, weights and outputs."""
    points = np.array(_POINTS[: outputs + kernel - 2], float)

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(points, count, increasing=True), np.arange(count) == count - 1])

    others = [np.delete(points, index) for index in range(len(points))]
    # Lagrange's denominators go to the weights, so that float32 holds the other two matrices exactly.
    numerators = np.array([*([*np.poly(rest)[::-1], 0] for rest in others), np.poly(points)[::-1]])
    denominators = np.array([*(np.prod(point - rest) for point, rest in zip(points, others, strict=True)), 1])
    matrices = numerators, powers(kernel) / denominators[:, None], powers(outputs)
    with torch.inference_mode(False):  # They are kept, and may serve a gradient later.
        return [torch.from_numpy(np.kron(matrix, matrix)).to(dtype) for matrix in matrices]
