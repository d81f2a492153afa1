"""The theoretical receptive field (TRF): the box of input pixels that can change an output pixel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from torch import nn

from rfseg.receptive_field.errors import FieldError
from rfseg.receptive_field.reach import EDGE, LAST, MINUS_FIRST, Reach, Term
from rfseg.receptive_field.tracer import Step, Trace, trace, unwrapped

Box = tuple[tuple[int, int], ...]
MAX_SIDE = 2**20
_ENLARGEMENTS = 4
# Divisors of a side that a network may rely on. An enlarged image keeps those that the given one has.
_LIKELY_GRIDS = 2**6 * 3**4 * 5**2 * 7


@dataclass(frozen=True)
class Layer:
    """A row of the table: one call of a module. `largest` is None where the output has no local field."""

    name: str
    kind: str
    output_shape: tuple[int, ...]
    parameters: int
    flops: int
    largest: tuple[int, ...] | None
    is_global: bool


@dataclass(frozen=True)
class TheoreticalField:
    """The field of a network for images of one shape. Sizes are per axis, in pixels, ends included.

    Attributes:
        input_shape: The image's shape, without batch and channels.
        output_shape: The output's shape, likewise.
        largest: The largest field of any output pixel, not cut by the image's edge.
        smallest: The smallest. The two differ because pixels fall at different places in the pooling grid.
        centre_size: The field of output pixel `output_shape // 2`, not cut by the image's edge.
        period: The shift of the image that keeps the pooling grid.
        global_layers: Layers that see the whole image, or a whole axis of it, such as instance norm.
            They make the field the whole image in principle. All sizes and boxes leave that out.
        parameters: The number of weights.
        flops: Of convolutions and matrix products, forward, for one image, at 2 per multiply-add.
        layers: The field after each layer.
        limited_by_image: True if the field reaches this image's edge and no larger image gave room for
            it, because the network takes one size only or its field grows with the image. The sizes are
            then those within this image.
    """

    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    largest: tuple[int, ...]
    smallest: tuple[int, ...]
    centre_size: tuple[int, ...]
    period: tuple[int, ...]
    global_layers: tuple[str, ...]
    parameters: int
    flops: int
    layers: tuple[Layer, ...] = field(repr=False)
    limited_by_image: bool
    _output: "Output" = field(repr=False, compare=False)

    @property
    def centre_position(self) -> tuple[int, ...]:
        return self._output.centre

    @property
    def centre(self) -> Box:
        """The box of the centre output pixel."""
        return self.box(self.centre_position)

    def box(self, position: Sequence[int]) -> Box:
        """The first and last pixel of the image, per axis, that can change the output at `position`."""
        return self._output.box(position)


class Output:
    """The reach of a trace's output, over all its channels."""

    def __init__(self, traced: Trace) -> None:
        axes, step = len(traced.input_shape), traced.output
        if len(step.shape) != axes + 2:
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
        self.term = reduce(Term.merge, reach.terms)
        self.operations, self.regular = traced.operations, traced.regular
        self.period = tuple(_period(traced, axis) for axis in range(axes))

    def _at(self, position: Sequence[int]) -> list[np.ndarray]:
        return [np.broadcast_to(a, (3, 1, 1, *self.shape))[:, 0, 0, *position] for a in self.term.arrays]

    def box(self, position: Sequence[int]) -> Box:
        inside = [0 <= index < side for index, side in zip(position, self.shape, strict=False)]
        if len(position) != len(self.shape) or not all(inside):
            raise FieldError(f"Position {tuple(position)} is outside the output, of shape {self.shape}.")
        columns = self._at(position)
        if any(column[LAST] < 0 for column in columns):
            raise FieldError(f"The output at {tuple(position)} depends on no pixel of the image.")
        return tuple((-int(column[MINUS_FIRST]), int(column[LAST])) for column in columns[:-1])

    def has_room(self, axis: int) -> bool:
        """Whether the edge spares the centre pixel's field, and enough others to show every size."""
        side = self.input_shape[axis]
        firsts = _interior(self.term.arrays[axis], side)[MINUS_FIRST]
        centre = self._at(self.centre)[axis][:, None]
        return bool(_interior(centre, side).size and np.ptp(firsts) >= 3 * self.period[axis])


def theoretical_field(network: nn.Module, shape: Sequence[int], in_channels: int = 1) -> TheoreticalField:
    """The exact field of `network`, as in evaluation mode, for images of `shape` (1 to 3 sides).

    Nothing is computed and nothing is changed, so the network may be on any device, `meta` included.
    If it returns several tensors, the first counts.

    Raises:
        FieldError: The network cannot take this shape, or uses an operation whose field is not known.
    """
    shape = tuple(map(int, shape))
    if not 1 <= len(shape) <= 3 or not all(1 <= side <= MAX_SIDE for side in shape):
        raise FieldError(f"A shape needs 1 to 3 sides, each from 1 to {MAX_SIDE:,} pixels, not {shape}.")
    network = unwrapped(network)
    given = trace(network, shape, in_channels)
    output = Output(given)
    roomy = _with_room(network, given, output, in_channels)
    wide, wide_output = roomy or (given, output)
    # On a small image, a window can cover a whole feature map and pass for a global layer.
    if local := set(given.global_layers) - set(wide.global_layers):
        given = trace(network, shape, in_channels, local)
        output = Output(given)
    output.box(output.centre)
    sizes = [
        _sizes(array, side if roomy else None)
        for array, side in zip(wide_output.term.arrays, wide.input_shape, strict=False)
    ]
    return TheoreticalField(
        input_shape=shape,
        output_shape=output.shape,
        largest=tuple(int(found.max()) for found in sizes),
        smallest=tuple(int(found.min()) for found in sizes),
        centre_size=tuple(last - first + 1 for first, last in wide_output.box(wide_output.centre)),
        period=wide_output.period,
        global_layers=wide.global_layers,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        flops=sum(step.flops for step in given.steps),
        layers=_layers(given, wide),
        limited_by_image=roomy is None,
        _output=output,
    )


def _with_room(
    network: nn.Module, traced: Trace, output: Output, channels: int
) -> tuple[Trace, Output] | None:
    """The trace of the given image if its edge spares the field, or else of a larger one that does."""
    shape = traced.input_shape
    growth = [0] * len(shape)
    for attempt in range(_ENLARGEMENTS + 1):
        # Growing by an even number of periods keeps the centre pixel's place in the pooling grid.
        grids = [2 * period if output.regular else 2 for period in output.period]
        short = [axis for axis, grid in enumerate(grids) if growth[axis] % grid or not output.has_room(axis)]
        if not short:
            return traced, output
        if attempt == _ENLARGEMENTS:
            break
        for axis in short:
            step = math.lcm(grids[axis], 64, 2 * math.gcd(shape[axis], _LIKELY_GRIDS))
            wanted = max(4 * growth[axis], 128 if len(shape) == 3 else 512)
            growth[axis] = -(-wanted // step) * step
        try:
            traced = trace(
                network, [side + extra for side, extra in zip(shape, growth, strict=True)], channels
            )
            output = Output(traced)
        except FieldError:
            break
    return None


def _interior(array: np.ndarray, side: int) -> np.ndarray:
    """The columns of the elements whose field the edge does not touch."""
    return array[
        :, (array[EDGE] == 0) & (array[MINUS_FIRST] < 0) & (array[LAST] >= 0) & (array[LAST] < side - 1)
    ]


def _sizes(array: np.ndarray, side: int | None) -> np.ndarray:
    """The sizes of the elements' fields: those that the edge spares, given the image's side, or else all."""
    columns = _interior(array, side) if side else array[:, array[LAST] >= 0]
    return columns[LAST] + columns[MINUS_FIRST] + 1


def _period(traced: Trace, axis: int) -> int:
    """The smallest shift that maps the fields of every feature map onto one another."""
    periods = {1}
    for array in {id(term.arrays[axis]): term.arrays[axis] for term in traced.terms}.values():
        firsts, counts = np.unique(
            _interior(array, traced.input_shape[axis])[MINUS_FIRST], return_counts=True
        )
        if len(firsts) < 2:
            continue
        steps = np.diff(firsts)
        pattern = np.stack([steps, counts[:-1]])[:, 1:]
        lengths = range(1, min(len(steps) // 2, 64))
        repeat = next((n for n in lengths if np.array_equal(pattern[:, n:], pattern[:, :-n])), None)
        periods.add(int(steps[1 : repeat + 1].sum() if repeat and traced.regular else np.median(steps)))
    return math.lcm(*periods) if traced.regular else max(periods)


def _layers(given: Trace, wide: Trace) -> tuple[Layer, ...]:
    """A row for each module that calls no other or does work of its own, and one for the whole network."""
    same_steps = [step.name for step in given.steps] == [step.name for step in wide.steps]
    source = wide if same_steps else given

    def largest(step: Step) -> tuple[int, ...] | None:
        def along(axis: int, side: int | None) -> int:
            return max(
                (int(_sizes(t.arrays[axis], side).max(initial=0)) for t in step.reach.terms), default=0
            )

        sizes = tuple(along(axis, side) or along(axis, None) for axis, side in enumerate(source.input_shape))
        return sizes if all(sizes) else None

    counted: set[nn.Parameter] = set()
    rows = []
    for step, uncut in zip(given.steps, source.steps, strict=True):
        own = set(step.module.parameters(recurse=step.is_leaf)) - counted
        counted |= own
        if step.is_leaf or own or step.flops or uncut.is_global or step is given.output:
            kind, parameters = type(step.module).__name__, sum(parameter.numel() for parameter in own)
            rows.append(
                Layer(
                    step.name, kind, step.shape[1:], parameters, step.flops, largest(uncut), uncut.is_global
                )
            )
    return tuple(rows)
