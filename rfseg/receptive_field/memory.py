"""Reaches kept by storage, so that views and in-place writes need no rules of their own."""

import math
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from rfseg.receptive_field.errors import FieldError
from rfseg.receptive_field.reach import LAST, Reach, Term, check_size, compact, nothing, without


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    item_bytes: int

    @staticmethod
    def of(tensor: torch.Tensor) -> "Layout":
        return Layout(
            tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()), tensor.element_size()
        )

    def fills(self, count: int) -> bool:
        """Whether this addresses each of the first `count` places in a storage exactly once."""
        expected = 1
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride != expected:
                return False
            expected *= size
        return self.offset == 0 and expected == count


class Memory:
    """The reach of every tensor that has been written, as laid out in its storage."""

    def __init__(self) -> None:
        # Keeping the storage as a key stops its identity from being reused.
        self._stored: dict[torch.UntypedStorage, tuple[Layout, Reach]] = {}

    def holds(self, tensor: torch.Tensor) -> bool:
        return tensor.untyped_storage() in self._stored

    def read(self, tensor: torch.Tensor) -> Reach:
        if not self.holds(tensor) or not tensor.numel():
            return Reach()
        base, reach = self._stored[tensor.untyped_storage()]
        view = Layout.of(tensor)
        if view == base:
            return reach
        coordinate = cache(lambda dim: _coordinate(view, base, dim))
        origin = np.zeros([1] * len(view.shape), dtype=int)

        def seen(array: np.ndarray) -> np.ndarray:
            index = [coordinate(dim) if size > 1 else origin for dim, size in enumerate(array.shape[1:])]
            check_size(np.broadcast_shapes(*(part.shape for part in index)))
            rows: list[Any] = [slice(None), *index]
            return compact(array[tuple(rows)] if index else array.reshape(3, *origin.shape))

        return reach.map(seen)

    def write(self, tensor: torch.Tensor, reach: Reach) -> None:
        if not tensor.numel():
            return
        storage, view = tensor.untyped_storage(), Layout.of(tensor)
        count = storage.nbytes() // tensor.element_size()
        reach = reach.with_rank(tensor.ndim)
        if view.fills(count):
            self._stored[storage] = view, reach
            return
        base, old = self._stored.get(storage) or (_enclosing(view, count), Reach())
        self._stored[storage] = base, _overwritten(old, base, reach, view)


def _coordinate(view: Layout, base: Layout, dim: int) -> np.ndarray:
    """Where each element of `view` lies along `dim` of `base`, with size 1 where that does not change."""
    if view.item_bytes != base.item_bytes:
        raise FieldError("The field of a view as another type, such as 'view_as_complex', is not known.")
    size, stride = base.shape[dim], base.strides[dim]
    moving = [d for d, step in enumerate(view.strides) if view.shape[d] > 1 and step % (size * stride)]
    # The finest dimensions do not matter if together they never carry over into the coarser ones.
    moving.sort(key=lambda d: view.strides[d])
    for count in range(len(moving), 0, -1):
        unit = math.gcd(stride, *(view.strides[d] for d in moving[count:]))
        if view.offset % unit + sum((view.shape[d] - 1) * view.strides[d] for d in moving[:count]) < unit:
            del moving[:count]
            break
    shape = [side if d in moving else 1 for d, side in enumerate(view.shape)]
    check_size(shape)
    places = np.full(shape, view.offset)
    for index, step in zip(np.indices(shape, sparse=True), view.strides, strict=True):
        places += index * step
    return places // stride % size


def _enclosing(view: Layout, count: int) -> Layout:
    """A layout that fills a storage of which only `view` is known, with the same dimensions if it can."""
    strides = [count]
    for stride in sorted({*view.strides, 1} - {0}, reverse=True):
        if strides[-1] % stride == 0:
            strides.append(stride)
    shape = tuple(outer // inner for outer, inner in pairwise(strides))
    return Layout(shape, tuple(strides[1:]), 0, view.item_bytes)


def _overwritten(old: Reach, base: Layout, new: Reach, view: Layout) -> Reach:
    """`old`, with the part that `view` addresses replaced by `new`."""
    dims = [dim for dim, size in enumerate(base.shape) if size > 1]
    coordinates = {dim: _coordinate(view, base, dim) for dim in dims}
    # A dimension that the view spans whole, by one dimension of its own, need not be spelled out.
    whole = [
        d for d in dims if (base.shape[d], base.strides[d]) in zip(view.shape, view.strides, strict=True)
    ]

    def scattered(array: np.ndarray, needed: list[int]) -> np.ndarray:
        shape = [size if dim in needed else 1 for dim, size in enumerate(base.shape)]
        check_size(shape)
        index: list[Any] = [coordinates[dim] if dim in needed else 0 for dim in range(len(shape))]
        *index, _ = np.broadcast_arrays(*index, array[0])
        result = np.broadcast_to(nothing(len(shape)), (3, *shape)).copy()
        result[:, *index] = array  # type: ignore[index]
        return result

    def moved(array: np.ndarray) -> np.ndarray:
        varying = np.array(array.shape[1:]) > 1
        # Coordinates that change together are spelled out together.
        for _ in range(len(dims) + 1):
            needed = [dim for dim in dims if (varying & (np.array(coordinates[dim].shape) > 1)).any()]
            varying = np.max([varying, *(np.array(coordinates[dim].shape) > 1 for dim in needed)], axis=0)
        return scattered(array, needed)

    written = scattered(np.zeros_like(nothing(len(view.shape))), [dim for dim in dims if dim not in whole])
    untouched = written[LAST] < 0
    kept = [Term((*term.arrays[:-1], without(term.arrays[-1], ~untouched))) for term in old.terms]
    added = [Term((*t.arrays[:-1], without(t.arrays[-1], untouched))) for t in new.map(moved).terms]
    return Reach.union([Reach(tuple(kept + added))])
