"""The advice as users get it: numbers in pixels and millimetres, and reasons in words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rfseg.advice.baseline import paper_rule
from rfseg.advice.curves import SATURATION_TOLERANCE
from rfseg.advice.design import Design, nearest_design
from rfseg.advice.needs import LEAST_DICE, Need
from rfseg.advice.source import Source
from rfseg.errors import RfsegError

SMALLEST_FIELD = 10
"""No U-Net that rfseg designs sees less."""
_SIZES = (1_000_000, 300_000, 100_000, 30_000)
_MOST_FLOPS = {2: 100_000, 3: 300_000}  # For each pixel.


@dataclass(frozen=True)
class LabelAdvice:
    """The advice for one label. Lengths are in source pixels, and None where they are not defined.

    Attributes:
        basis: As in `Need`, like `dice`, `object_size` and `contrast`.
        paper_rule_trf: The baseline: what the rule of Loos et al. makes of that size and contrast.
    """

    label: int
    name: str
    trf: int | None
    trf_mm: float | None
    basis: str
    reason: str
    dice: tuple[float, ...]
    object_size: float | None
    contrast: float | None
    paper_rule_trf: int | None


@dataclass(frozen=True)
class Measurement:
    """Equally large networks, trained. Their `fields` and the `saturation` are in source pixels.

    Attributes:
        dice: The best validation Dice of each.
        saturation: The smallest of the fields whose Dice is within the tolerance of the best.
        grid: The usual size of the images that they were trained on.
        folder: Where their runs are.
    """

    fields: tuple[float, ...]
    dice: tuple[float, ...]
    saturation: float
    parameters: int
    grid: tuple[int, ...]
    folder: str


@dataclass(frozen=True)
class Recommendation:
    """The field that a data set needs.

    Attributes:
        trf: The most that any label needs, in pixels of images of `image_size` and `spacing`. Where their
            pixels are not square, it is along the finest axis, and `trf_per_axis` has the others.
        image_size: The median over training images. Volumes are in RAS order, at their median spacing.
        windows: The window of each `dice` of a label, in source pixels.
        cases: How many training images were studied.
        network: A U-Net that has the field on that grid; its `trf` is in pixels.
        bundle: Where it was written, if it was; `figure` is the picture of the advice.
    """

    dataset: str
    trf: int
    trf_mm: float | None
    trf_per_axis: tuple[int, ...]
    image_size: tuple[int, ...]
    spacing: tuple[float, ...] | None
    labels: tuple[LabelAdvice, ...]
    windows: tuple[float, ...]
    cases: int
    network: Design
    measured: Measurement | None = None
    bundle: str | None = None
    figure: str | None = None

    @property
    def deciding(self) -> LabelAdvice:
        """The label that needs the most."""
        return max(self.labels, key=lambda label: label.trf or 0)


def advise(dataset: str, source: Source, names: Mapping[int, str]) -> Recommendation:
    """Study the sample. `names` holds the name of each label's value."""
    needs = source.needs()
    labels = [_label_advice(*label, need, source) for label, need in zip(names.items(), needs, strict=True)]
    trf = max(label.trf or 0 for label in labels)
    if not trf:
        raise RfsegError(
            f"The training split of {dataset} shows no label, so there is nothing to advise on. "
            "Check the masks and the split with rfseg check."
        )
    per_axis = tuple(max(round(trf / step), 1) for step in source.pixel.tolist())
    return Recommendation(
        dataset=dataset,
        trf=trf,
        trf_mm=_millimetres(trf, source),
        trf_per_axis=per_axis,
        image_size=source.shape,
        spacing=source.spacing,
        labels=tuple(labels),
        windows=tuple(source.windows().round(1).tolist()),
        cases=len(source.cases),
        network=_affordable(per_axis, source),
    )


def network_for(fields: Sequence[float], parameters: int, source: Source) -> Design:
    """The U-Net nearest to `fields`, in pixels per axis, for this data's channels and labels."""
    return nearest_design(fields, parameters, len(fields), None, **source.preparation.network_channels)


def _affordable(fields: Sequence[float], source: Source) -> Design:
    """A small field leaves no coarse level on which parameters are cheap, so it gets fewer."""
    for parameters in _SIZES:
        if (network := network_for(fields, parameters, source)).flops <= _MOST_FLOPS[len(fields)]:
            break
    return network


def _label_advice(value: int, name: str, need: Need, source: Source) -> LabelAdvice:
    if need.field is None or need.size is None or need.contrast is None:
        reason = "No advice: it is in no training image, or is too small for the grid that was studied."
        return LabelAdvice(value, name, None, None, need.basis, reason, (), None, None, None)
    trf = max(math.ceil(need.field), SMALLEST_FIELD)
    baseline = paper_rule(need.size, need.contrast, source.side)
    return LabelAdvice(
        label=value,
        name=name,
        trf=trf,
        trf_mm=_millimetres(trf, source),
        basis=need.basis,
        reason=_reason(need, trf, need.size, source.windows()),
        dice=tuple(round(score, 4) for score in need.dice),
        object_size=round(need.size, 1),
        contrast=round(need.contrast, 4),
        paper_rule_trf=None if baseline is None else round(baseline),
    )


def _reason(need: Need, trf: int, size: float, windows: np.ndarray) -> str:
    if need.basis != "evidence":
        cause = (
            f"a small classifier never passed Dice {LEAST_DICE} (its best was {max(need.dice):.2f})"
            if need.dice
            else "only one training patient has it, so nothing could be tested on another"
        )
        return (
            f"A cautious guess: {cause}. This field shows the whole structure, about {size:.0f} pixels long, "
            "to each of its pixels. Check it with --measure."
        )
    best, close = max(need.dice), need.dice[0]
    if trf == SMALLEST_FIELD or close >= best - SATURATION_TOLERANCE:
        return (
            f"Local appearance decides it: a small classifier comes within {SATURATION_TOLERANCE} of its "
            f"best Dice, {best:.2f}, from a window of {math.ceil(need.field or 0)} pixels."
        )
    if trf < size / 2:
        meaning = "nearby appearance is enough"
    elif trf <= 1.5 * size:
        meaning = "a pixel must see much of its shape"
    else:
        meaning = "a pixel must also see what lies around it"
    return (
        f"From a window of {windows[0]:.0f} pixels a small classifier reaches Dice {close:.2f}. It gains "
        f"until {trf} pixels, where it is within {SATURATION_TOLERANCE} of its best, {best:.2f}. "
        f"The structure is about {size:.0f} pixels long, so {meaning}."
    )


def _millimetres(trf: int, source: Source) -> float | None:
    return float(f"{trf * min(source.spacing):.4g}") if source.spacing else None
