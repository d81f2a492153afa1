"""The theoretical receptive field (TRF): the box of input pixels that can change an output pixel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import nn

from rfseg.receptive_field.errors import FieldError
from rfseg.receptive_field.modules import unwrapped
from rfseg.receptive_field.output import Box, Output, field_sizes
from rfseg.receptive_field.tracer import Step, Trace, trace

MAX_SIDE = 2**20
_ENLARGEMENTS = 4
# Positions to follow on an enlarged image: a transformer's grow with its area, and would take minutes.
_ALLOWANCE = 2**23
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
    _output: Output = field(repr=False, compare=False)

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
    centre_size = tuple(
        (output if output.spares_centre(axis) else wide_output).centre_size(axis)
        for axis in range(len(shape))
    )
    sizes = []
    for array, side, centre in zip(wide_output.hull.arrays, wide.input_shape, centre_size, strict=False):
        uncut = field_sizes(array, side)
        sizes.append([centre, *uncut, *([] if roomy else field_sizes(array, None)[-1:])])
    return TheoreticalField(
        input_shape=shape,
        output_shape=output.shape,
        largest=tuple(map(max, sizes)),
        smallest=tuple(map(min, sizes)),
        centre_size=centre_size,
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
        grids = [2 * period if output.regular else 2 ** period.bit_length() for period in output.period]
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
            larger = [side + extra for side, extra in zip(shape, growth, strict=True)]
            traced = trace(network, larger, channels, allowance=_ALLOWANCE)
            output = Output(traced)
        except FieldError:
            break
    return None


def _layers(given: Trace, wide: Trace) -> tuple[Layer, ...]:
    """A row for each module that calls no other or does work of its own, and one for the whole network."""
    same_steps = [step.name for step in given.steps] == [step.name for step in wide.steps]
    source = wide if same_steps else given

    def largest(step: Step) -> tuple[int, ...] | None:
        def along(axis: int, side: int | None) -> int:
            return max(
                (size for t in step.reach.terms for size in field_sizes(t.arrays[axis], side)), default=0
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
