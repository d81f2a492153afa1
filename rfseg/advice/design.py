"""Designing the U-Net that has a given receptive field and size, and is the cheapest to run."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfseg.advice.design_axis import FIELD_TOLERANCE, AxisPlan, axis_plans
from rfseg.advice.design_widths import Skeleton
from rfseg.bundle_file import unet_definition
from rfseg.errors import RfsegError
from rfseg.settings import per_axis

PARAMETER_TOLERANCE = 0.02
MOST_PARAMETERS = 2_000_000_000
# Plans tried per axis and depth, by the number of axes that differ: their combinations multiply.
_PLANS_TRIED = {1: 200, 2: 8, 3: 3}
_ROUNDING = 1e-9

PerAxis = float | Sequence[float]


@dataclass(frozen=True)
class Design:
    """A network, and what it measures.

    Attributes:
        network_def: The network, for `rfseg.bundle_file.bundle_text`.
        trf: Its largest field over output pixels, per axis: in mm if designed with a spacing, else pixels.
        parameters: Its trainable numbers.
        flops: Its convolutions' forward operations per input pixel; a multiply-add counts as two.
    """

    network_def: dict[str, Any]
    trf: tuple[float, ...]
    parameters: int
    flops: float


def design_network(
    trf: PerAxis,
    parameters: int,
    spatial_dims: int = 2,
    spacing: PerAxis | None = None,
    in_channels: int = 1,
    out_channels: int = 1,
) -> Design:
    """The cheapest sane U-Net with a field within 5% of `trf` and a size within 2% of `parameters`.

    Args:
        trf: The largest field over output pixels: one for all axes, or one for each.
        parameters: The budget of trainable numbers.
        spatial_dims: 2 or 3.
        spacing: Millimetres per pixel, for all axes or for each. With it, `trf` is in mm.
        in_channels: Channels of the image.
        out_channels: Channels of the output.

    Raises:
        RfsegError: No such network exists. The message names the nearest request that can be met.
    """
    design = nearest_design(trf, parameters, spatial_dims, spacing, in_channels, out_channels)
    wanted = _positive("trf", trf, spatial_dims)
    field_error = max(abs(got / asked - 1) for got, asked in zip(design.trf, wanted, strict=True))
    size_error = abs(design.parameters / parameters - 1)
    if field_error > FIELD_TOLERANCE + _ROUNDING or size_error > PARAMETER_TOLERANCE:
        raise RfsegError(
            f"No U-Net has a field within {FIELD_TOLERANCE:.0%} of {axes_text(wanted)} "
            f"{'pixels' if spacing is None else 'mm'} and a size within {PARAMETER_TOLERANCE:.0%} of "
            f"{parameters:,} parameters. The nearest possible request is "
            f"--trf {axes_text(design.trf)} --parameters {design.parameters}."
        )
    return design


def design_family(
    fields: Sequence[float],
    parameters: int,
    spatial_dims: int = 2,
    spacing: PerAxis | None = None,
    in_channels: int = 1,
    out_channels: int = 1,
) -> list[Design]:
    """A design for each of `fields`, all of one size, so that an experiment varies the field alone."""
    return [
        design_network(trf, parameters, spatial_dims, spacing, in_channels, out_channels) for trf in fields
    ]


def nearest_design(
    trf: PerAxis,
    parameters: int,
    spatial_dims: int = 2,
    spacing: PerAxis | None = None,
    in_channels: int = 1,
    out_channels: int = 1,
) -> Design:
    """As `design_network`, but a request that cannot be met gets the nearest field, then the nearest size."""
    if spatial_dims not in (2, 3):
        raise RfsegError(f"spatial_dims cannot be {spatial_dims}. Give 2 for pictures or 3 for volumes.")
    if parameters < 1:
        raise RfsegError(f"parameters cannot be {parameters}. Give a positive number, such as 500000.")
    budget = min(parameters, MOST_PARAMETERS)
    steps = _positive("spacing", 1 if spacing is None else spacing, spatial_dims)
    fields = [size / step for size, step in zip(_positive("trf", trf, spatial_dims), steps, strict=True)]

    def ranked(axes: list[AxisPlan]) -> tuple[tuple[float, int, float], Design]:
        kernels = list(zip(*(axis.kernels for axis in axes), strict=True))
        strides = list(zip(*(axis.strides for axis in axes), strict=True))
        skeleton = Skeleton([*map(math.prod, kernels)], [*map(math.prod, strides)], in_channels, out_channels)
        widths = skeleton.widths_for(budget)
        size, flops = skeleton.cost(widths)
        pooling = {} if all(set(stride) == {2} for stride in strides) else {"strides": _per_level(strides)}
        network_def = unet_definition(spatial_dims, widths, _per_level(kernels), **pooling)
        field = tuple(round(axis.field * step, 9) for axis, step in zip(axes, steps, strict=True))
        rank = max(abs(size / budget - 1), PARAMETER_TOLERANCE), sum(axis.oddity for axis in axes), flops
        return rank, Design(network_def, field, size, flops)

    return min(map(ranked, _layouts(fields)), key=lambda candidate: candidate[0])[1]


def axes_text(values: Sequence[float]) -> str:
    """Values per axis as a user would type them: once if they are all equal."""
    return ",".join(f"{value:g}" for value in (values if len(set(values)) > 1 else values[:1]))


def _layouts(fields: list[float]) -> Iterator[list[AxisPlan]]:
    """Ways to give each axis its field in pixels. Axes with equal fields are treated alike."""
    distinct = sorted(set(fields))
    choices = [axis_plans(field, _PLANS_TRIED[len(distinct)], field < distinct[-1]) for field in distinct]
    for plans in itertools.product(*choices):
        depth = max(len(plan.strides) for plan in plans)
        yield [plans[distinct.index(field)].deepened(depth, field < distinct[-1]) for field in fields]


def _per_level(sizes: list[tuple[int, ...]]) -> list[int | list[int]]:
    return [list(size) if len(set(size)) > 1 else size[0] for size in sizes]


def _positive(name: str, value: PerAxis, axes: int) -> tuple[float, ...]:
    values = per_axis(name, tuple(np.ravel(value).tolist()), axes)
    if not all(0 < number < math.inf for number in values):
        raise RfsegError(f"{name} cannot be {axes_text(values)}. Give positive numbers.")
    return values
