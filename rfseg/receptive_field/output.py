"""Reading boxes, sizes and the period off a trace."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from rfseg.receptive_field.errors import FieldError
from rfseg.receptive_field.reach import EDGE, LAST, MINUS_FIRST, Reach, Term
from rfseg.receptive_field.tracer import Trace

Box = tuple[tuple[int, int], ...]
_LONGEST_PATTERN = 64


class Output:
    """The reach of a trace's output, over all its channels."""

    def __init__(self, traced: Trace) -> None:
        axes, step = len(traced.input_shape), traced.output
        if len(step.shape) != axes + 2 or 0 in step.shape:
            raise FieldError(
                f"The network's output has shape {step.shape}. A field needs a map with a batch, channels "
                f"and {axes} more dimension(s), like the image."
            )
        reach = step.reach.reduce([-axes - 2, -axes - 1])
        if not reach.terms and not traced.global_layers:
            raise FieldError("The network's output does not depend on the image.")
        if not reach.terms:
            reach = Reach.of_image(traced.input_shape).reduce(range(-axes, 0))
        self.input_shape, self.shape = traced.input_shape, step.shape[2:]
        self.centre = tuple(side // 2 for side in self.shape)
        self.terms = reach.terms
        # What sizes are read from. Padding is of no interest there, and its gaps make merging costly.
        self.hull = reduce(Term.merge, reach.map(_padding_filled).terms)
        self.operations, self.regular = traced.operations, traced.regular
        self.period = tuple(_period(traced, axis) for axis in range(axes))

    def _at(self, term: Term, position: Sequence[int]) -> np.ndarray:
        """`(3, arrays)`: one column from each of the term's arrays."""
        whole = (np.broadcast_to(array, (3, 1, 1, *self.shape)) for array in term.arrays)
        index: tuple[Any, ...] = (slice(None), 0, 0, *position)
        return np.stack([array[index] for array in whole], axis=1)

    def box(self, position: Sequence[int]) -> Box:
        inside = [0 <= index < side for index, side in zip(position, self.shape, strict=False)]
        if len(position) != len(self.shape) or not all(inside):
            raise FieldError(f"Position {tuple(position)} is outside the output, of shape {self.shape}.")
        boxes = [box for term in self.terms if (box := self._at(term, position))[LAST].min() >= 0]
        if not boxes:
            raise FieldError(f"The output at {tuple(position)} depends on no pixel of the image.")
        minus_firsts, lasts, _ = np.max(boxes, axis=0)[:, :-1]
        return tuple(zip((-minus_firsts).tolist(), lasts.tolist(), strict=True))

    def reads_padding(self, position: Sequence[int]) -> list[bool]:
        """For each axis, and last for the other dimensions."""
        return [bool(flag) for flag in self._at(self.hull, position)[EDGE]]

    def centre_size(self, axis: int) -> int:
        first, last = self.box(self.centre)[axis]
        return last - first + 1

    def spares_centre(self, axis: int) -> bool:
        return bool(_interior(self._at(self.hull, self.centre)[:, [axis]], self.input_shape[axis]).size)

    def has_room(self, axis: int) -> bool:
        """Whether the edge spares the centre pixel's field, and enough others to show every size."""
        firsts = _interior(self.hull.arrays[axis], self.input_shape[axis])[MINUS_FIRST]
        return self.spares_centre(axis) and bool(np.ptp(firsts) >= 3 * self.period[axis])


def field_sizes(array: np.ndarray, side: int | None) -> list[int]:
    """The distinct sizes of the fields that the edge spares, given the image's side, or else of all."""
    columns = _interior(array, side) if side else array[:, array[LAST] + array[MINUS_FIRST] >= 0]
    sizes: list[int] = np.unique(columns[LAST] + columns[MINUS_FIRST] + 1).tolist()
    return sizes


def _padding_filled(array: np.ndarray) -> np.ndarray:
    filled = array.copy()
    filled[LAST] = np.where(array[EDGE], array[LAST].clip(min=0), array[LAST])
    return filled


def _interior(array: np.ndarray, side: int) -> np.ndarray:
    """The columns of the elements whose field the edge does not touch."""
    minus_first, last, edge = array
    return array[:, (edge == 0) & (minus_first < 0) & (last >= 0) & (last < side - 1)]


def _period(traced: Trace, axis: int) -> int:
    """The smallest shift that maps the fields of each feature map onto one another.

    Where there is no such shift, as after resizing with aligned corners, it is the coarsest stride.
    """
    periods = {1}
    for array in {id(term.arrays[axis]): term.arrays[axis] for term in traced.terms}.values():
        interior = _interior(array, traced.input_shape[axis])
        firsts, counts = np.unique(interior[MINUS_FIRST], return_counts=True)
        if len(firsts) < 2:
            continue
        steps = np.diff(firsts)
        # The outermost fields are left out, because the edge may have taken some of their elements.
        pattern = np.stack([steps, counts[:-1]])[:, 1:]
        lengths = range(1, min(len(steps) // 2, _LONGEST_PATTERN) if traced.regular else 0)
        repeat = next((n for n in lengths if np.array_equal(pattern[:, n:], pattern[:, :-n])), None)
        periods.add(int(steps[1 : repeat + 1].sum() if repeat else np.sort(steps)[len(steps) // 2]))
    return math.lcm(*periods) if traced.regular else max(periods)
