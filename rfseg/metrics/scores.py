"""Every score of one case, a row for each label."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import torch
from torch import Tensor

from rfseg.errors import RfsegError
from rfseg.metrics.distances import nearest_distances
from rfseg.metrics.label_maps import CHUNK, as_label_map, check_labels, foreground_box, memory_order
from rfseg.metrics.overlap import overlap_counts
from rfseg.metrics.regions import count_isolated_regions
from rfseg.metrics.surfaces import Surface, find_surfaces

Status = Literal["ok", "missed", "spurious", "absent"]
Unit = Literal["mm", "px"]


@dataclass(frozen=True)
class LabelScore:
    """The scores of one label in one case. What is not defined is NaN.

    Attributes:
        status: `ok` if both maps hold the label, `missed` if only the reference does, `spurious` if only the
            prediction does, and `absent` if neither does.
        assd: The mean distance from each surface's pixels to the other surface, both directions pooled.
        hd95: The larger of the two directions' 95th percentiles.
        surface_dice: The share of both surfaces' pixels that lie within the tolerance of the other surface.
        unit: Of every length; areas and volumes are in its square and cube.
        reference_volume: An area in 2D, like `predicted_volume`.
        isolated_regions: Predicted regions that share no pixel with the label in the reference.
        reference_surface: The area of the reference's open pixel faces; in 2D, their length.
    """

    label: int
    status: Status
    dice: float
    jaccard: float
    sensitivity: float
    specificity: float
    precision: float
    accuracy: float
    assd: float
    hd95: float
    surface_dice: float
    unit: Unit
    reference_volume: float
    predicted_volume: float
    isolated_regions: int
    reference_surface: float


SCORE_COLUMNS = tuple(field.name for field in fields(LabelScore))
MEASURES = SCORE_COLUMNS[SCORE_COLUMNS.index("dice") : SCORE_COLUMNS.index("unit")]
"""The columns that say how good a prediction is, and are averaged over cases."""


def score_labels(
    prediction: Tensor,
    reference: Tensor,
    labels: Sequence[int],
    spacing: Sequence[float] | None = None,
    tolerance: float = 1.0,
) -> list[LabelScore]:
    """Score one 2D or 3D case, on the prediction's device.

    Args:
        prediction: A label map, with no batch or channel axis.
        reference: The true label map, on the same grid.
        labels: The values to score, in the order of the result. Other values count as background.
        spacing: Millimetres per pixel along each axis. Without it, lengths are in pixels.
        tolerance: How far apart two surfaces may lie and still agree, for surface Dice, in the same unit.
    """
    prediction, labels = as_label_map(prediction), check_labels(labels)
    reference = as_label_map(reference).to(prediction.device)
    steps = [1.0] * reference.ndim if spacing is None else [float(step) for step in spacing]
    _check_case(prediction, reference, steps, tolerance)
    if not labels:
        return []
    pixels = reference.numel()
    diagonal = math.hypot(*(size * step for size, step in zip(reference.shape, steps, strict=True)))

    # No score depends on the order of the axes, so take them as they lie in memory.
    order = memory_order(reference)
    steps = [steps[axis] for axis in order]
    prediction, reference = _cropped(prediction.permute(order), reference.permute(order))

    isolated = count_isolated_regions(prediction, reference, labels)
    counts = overlap_counts(prediction, reference, labels).tolist()
    predicted_surfaces, true_surfaces = find_surfaces(prediction, labels), find_surfaces(reference, labels)
    unit: Unit = "px" if spacing is None else "mm"
    scores = []
    for label, (both, predicted, true), regions in zip(labels, counts, isolated, strict=True):
        score = absent_score(label, unit)
        if predicted or true:
            distances = (diagonal, diagonal, 0.0)
            if predicted and true:
                distances = _compare_surfaces(
                    predicted_surfaces[label], true_surfaces[label], steps, tolerance
                )
            measures: dict[str, Any] = dict(
                zip(MEASURES, _overlap(both, predicted, true, pixels) + distances, strict=True)
            )
            score = replace(
                score,
                status=("ok" if predicted else "missed") if true else "spurious",
                reference_volume=true * math.prod(steps),
                predicted_volume=predicted * math.prod(steps),
                isolated_regions=regions,
                reference_surface=true_surfaces[label].area(steps) if true else 0.0,
                **measures,
            )
        scores.append(score)
    return scores


def absent_score(label: int, unit: Unit) -> LabelScore:
    """The row of a label that neither map holds."""
    return LabelScore(
        label=label,
        status="absent",
        unit=unit,
        reference_volume=0.0,
        predicted_volume=0.0,
        isolated_regions=0,
        reference_surface=0.0,
        **dict.fromkeys(MEASURES, math.nan),
    )


def check_tolerance(tolerance: float) -> None:
    if not 0 <= tolerance < math.inf:
        raise RfsegError(f"tolerance is {tolerance}. Give a distance of 0 or more.")


def _check_case(prediction: Tensor, reference: Tensor, spacing: Sequence[float], tolerance: float) -> None:
    if prediction.shape != reference.shape or reference.ndim not in (2, 3) or not reference.numel():
        raise RfsegError(
            f"The prediction has shape {tuple(prediction.shape)} and the reference {tuple(reference.shape)}. "
            "Give two 2D or 3D label maps of one shape, with no batch or channel axis."
        )
    if len(spacing) != reference.ndim or not all(0 < step < math.inf for step in spacing):
        raise RfsegError(f"spacing is {spacing}. Give one positive number for each of {reference.ndim} axes.")
    check_tolerance(tolerance)


def _cropped(*label_maps: Tensor) -> list[Tensor]:
    """The maps cut to their foreground, contiguous, and in the narrowest type that holds their values."""
    box = foreground_box(*label_maps)
    crops = [each[box].contiguous() for each in label_maps]
    ends = [int(end) for crop in crops if crop.dtype != torch.uint8 for end in crop.aminmax()]
    dtype = next(
        dtype
        for dtype in (torch.uint8, torch.int16, torch.int32, torch.int64)
        if all(torch.iinfo(dtype).min <= end <= torch.iinfo(dtype).max for end in ends)
    )
    return [crop.to(dtype) for crop in crops]


def _overlap(both: int, predicted: int, true: int, pixels: int) -> tuple[float, ...]:
    """Dice, Jaccard, sensitivity, specificity, precision and accuracy, where either map holds the label."""
    either = predicted + true - both
    neither = pixels - either
    return (
        2 * both / (predicted + true),
        both / either,
        both / true if true else math.nan,
        neither / (pixels - true) if true < pixels else math.nan,
        both / predicted if predicted else 0.0,  # NaN would take a miss out of the mean, and so raise it.
        (both + neither) / pixels,
    )


def _compare_surfaces(
    first: Surface, second: Surface, spacing: Sequence[float], tolerance: float
) -> tuple[float, float, float]:
    """ASSD, HD95 and surface Dice."""
    total, within, percentiles = 0.0, 0, []
    for source, target in (first, second), (second, first):
        distances = nearest_distances(source, target, spacing)
        for some in distances.split(CHUNK):
            total += float(some.sum(dtype=torch.float64))
            # Five steps of 0.2 mm are within 1 mm, however a header or float32 has rounded them.
            within += int((some <= tolerance * (1 + 1e-6)).count_nonzero())
        percentiles.append(_percentile_95(distances))
    points = len(first.indices) + len(second.indices)
    return total / points, max(percentiles), within / points


def _percentile_95(values: Tensor) -> float:
    """Interpolated as `torch.quantile` does, which sorts everything and stops at 16 million values."""
    rank = 0.95 * (len(values) - 1)
    count = len(values) - int(rank)
    largest = values[:0]
    for some in values.split(max(count, CHUNK)):
        largest = torch.cat([largest, some]).topk(count, sorted=False).values
    neighbours = largest.topk(min(2, count), largest=False).values.tolist()
    return neighbours[0] + (rank % 1) * (neighbours[-1] - neighbours[0])
