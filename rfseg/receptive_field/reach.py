"""Which pixels of the image each element of a tensor depends on.

A `Reach` is a union of `Term`s. A term holds one array for each axis of the image, of shape
`(3, *sizes)`, where `sizes` broadcasts to the tensor's shape. An array usually varies along a single
dimension, which is why the analysis costs almost nothing however large the image is.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfseg.receptive_field.errors import FieldError
from rfseg.receptive_field.taps import Taps

# The rows of an array. The first pixel is negated, so that every union is an element-wise maximum.
# EDGE is 1 where the element read something past the end of a feature map, such as padding.
MINUS_FIRST, LAST, EDGE = range(3)
NOTHING = np.array([-(2**30), -1, 0], dtype=np.int32)
MAX_POSITIONS = 2**23
_MAX_TERMS = 32


def check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_POSITIONS:
        raise FieldError(
            f"The network rearranges more than {MAX_POSITIONS:,} positions at once, which is more than "
            "the analysis follows. Give a smaller shape."
        )


def nothing(ndim: int) -> np.ndarray:
    """An array whose elements depend on no pixel."""
    return NOTHING.reshape(3, *[1] * ndim)


def without(array: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """`array`, with the elements in `gaps` depending on no pixel."""
    check_size(np.broadcast_shapes(array.shape[1:], gaps.shape))
    emptied = np.where(gaps, nothing(gaps.ndim), array)
    emptied[EDGE] = array[EDGE]
    return emptied


@dataclass(frozen=True, eq=False)
class Term:
    """A box of pixels for each element. Where any array has a gap (`LAST` < 0), the box is empty.

    After the axes' arrays comes one that holds only gaps, along dimensions such as the channels.
    """

    arrays: tuple[np.ndarray, ...]

    @cached_property
    def has_gaps(self) -> bool:
        return any(array[LAST].min() < 0 for array in self.arrays)

    @cached_property
    def size(self) -> int:
        return sum(array[LAST].size for array in self.arrays)

    def varying(self, dims: Iterable[int]) -> list[int]:
        """Which arrays vary along any of `dims`, which count from the end."""
        dims = list(dims)
        return [i for i, array in enumerate(self.arrays) if any(array.shape[dim] > 1 for dim in dims)]

    def sharing_gaps(self, chosen: Sequence[int]) -> "Term":
        """The same boxes, with each chosen array holding the gaps of all, so that it can be united alone."""
        if len(chosen) < 2 or not self.has_gaps:
            return self
        gapped = [self.arrays[i] for i in chosen if self.arrays[i][LAST].min() < 0]

        def shared(array: np.ndarray) -> np.ndarray:
            for other in gapped:
                array = without(array, other[LAST] < 0)
                array[EDGE] |= other[EDGE] * (other[LAST] < 0)
            return array

        return Term(tuple(shared(array) if i in chosen else array for i, array in enumerate(self.arrays)))

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Term":
        return Term(tuple(map(function, self.arrays)))

    def gather(self, dim: int, taps: Taps) -> "Term":
        chosen = self.varying([dim])
        if not chosen and (taps.sources < 0).all(axis=0).any():
            chosen = [len(self.arrays) - 1]
        term = self.sharing_gaps(chosen) if len(taps.sources) > 1 else self
        return Term(tuple(_gather(a, dim, taps) if i in chosen else a for i, a in enumerate(term.arrays)))

    def reduce(self, dims: Sequence[int]) -> "Term":
        chosen = self.varying(dims)
        if not chosen:
            return self
        return self.sharing_gaps(chosen).map(lambda array: array.max(axis=tuple(dims), keepdims=True))

    def merge(self, other: "Term") -> "Term":
        every = range(len(self.arrays))
        pairs = list(zip(self.sharing_gaps(every).arrays, other.sharing_gaps(every).arrays, strict=True))
        for ours, theirs in pairs:
            check_size(np.broadcast_shapes(ours.shape, theirs.shape)[1:])
        return Term(tuple(compact(np.maximum(ours, theirs)) for ours, theirs in pairs))

    def merges_cheaply(self, other: "Term") -> bool:
        shapes = [np.maximum(a.shape, b.shape)[1:] for a, b in zip(self.arrays, other.arrays, strict=True)]
        if self.has_gaps or other.has_gaps:
            shapes = [np.max(shapes, axis=0)] * len(shapes)
        return sum(math.prod(shape.tolist()) for shape in shapes) <= 2 * (self.size + other.size)


@dataclass(frozen=True)
class Reach:
    """The pixels behind each element of a tensor. With no terms, the tensor does not depend on the image."""

    terms: tuple[Term, ...] = ()

    @staticmethod
    def of_image(shape: Sequence[int]) -> "Reach":
        """Each pixel of a `(batch, channels, *shape)` image depends on itself."""
        arrays = []
        for axis, side in enumerate(shape):
            pixels = np.arange(side, dtype=np.int32)
            sizes = [side if dim == axis + 2 else 1 for dim in range(len(shape) + 2)]
            arrays.append(np.stack([-pixels, pixels, 0 * pixels]).reshape(3, *sizes))
        return Reach((Term((*arrays, np.zeros((3, 1, 1, *[1] * len(shape)), dtype=np.int32))),))

    @staticmethod
    def union(reaches: Iterable["Reach"]) -> "Reach":
        """Unite reaches, aligned at their last dimensions. Terms stay apart where merging would be large."""
        terms = list(dict.fromkeys(term for reach in reaches for term in reach.terms))
        if len(terms) < 2:
            return Reach(tuple(terms))
        rank = max(term.arrays[0].ndim for term in terms) - 1
        kept: list[Term] = []
        for term in Reach(tuple(terms)).with_rank(rank).terms:
            partner = next((i for i, other in enumerate(kept) if other.merges_cheaply(term)), None)
            if partner is None and len(kept) < _MAX_TERMS:
                kept.append(term)
            else:
                kept[partner or 0] = kept[partner or 0].merge(term)
        return Reach(tuple(kept))

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Reach":
        return Reach(tuple(term.map(function) for term in self.terms))

    def with_rank(self, rank: int) -> "Reach":
        """Add leading dimensions, as broadcasting does."""
        if all(term.arrays[0].ndim == rank + 1 for term in self.terms):
            return self
        return self.map(lambda array: array.reshape(3, *[1] * (rank + 1 - array.ndim), *array.shape[1:]))

    def gather(self, dim: int, taps: Taps) -> "Reach":
        """Along `dim`, which counts from the end, each new element unites those that its taps name."""
        return Reach(tuple(term.gather(dim, taps) for term in self.terms))

    def reduce(self, dims: Sequence[int]) -> "Reach":
        """Unite all elements along `dims`, which count from the end and are kept with size 1."""
        return Reach.union(Reach((term.reduce(dims),)) for term in self.terms)

    def varies_in_space(self, dim: int) -> bool:
        return any(array.shape[dim] > 1 for term in self.terms for array in term.arrays[:-1])


def compact(array: np.ndarray) -> np.ndarray:
    """Shrink to 1 each dimension along which nothing changes, if the array has several."""
    varying = [dim for dim in range(1, array.ndim) if array.shape[dim] > 1]
    if len(varying) < 2:
        return array
    for dim in varying:
        head = array.take([0], axis=dim)
        if np.array_equal(head, array.take([-1], axis=dim)) and (array == head).all():
            array = head
    return array


def _gather(array: np.ndarray, dim: int, taps: Taps) -> np.ndarray:
    lines = np.moveaxis(array, dim, -1)
    check_size([*lines.shape[1:-1], taps.sources.shape[1]])
    # Tap -1 reads this extra element.
    extra = np.broadcast_to(nothing(lines.ndim - 1), (*lines.shape[:-1], 1))
    sources = taps.sources if lines.shape[-1] > 1 else np.minimum(taps.sources, 0)
    lines = np.concatenate([lines, extra], axis=-1)
    result = lines.take(sources[0], axis=-1)
    for tap in sources[1:]:
        np.maximum(result, lines.take(tap, axis=-1), out=result)
    result[EDGE] |= taps.edge
    return np.moveaxis(result, -1, dim)
