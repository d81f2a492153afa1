"""The field that a label needs: the smallest window that tells its pixels apart as well as any does."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rfseg.advice.baseline import sizes_and_contrasts
from rfseg.advice.curves import best_dice, saturating_field
from rfseg.advice.learner import held_out_scores
from rfseg.advice.sampling import Example, choose_pixels, patient_folds
from rfseg.advice.surroundings import describe

SAMPLED_PIXELS = 32_000
LEAST_DICE = 0.5
"""A classifier that is wrong more often than right says little about what a network needs."""

Basis = Literal["evidence", "not_learned", "one_patient", "absent"]


@dataclass(frozen=True)
class Need:
    """What one label needs. Lengths are in the unit of `Example.pixel`.

    Attributes:
        basis: `evidence` where the field is read from `dice`. Where the classifier stays under `LEAST_DICE`
            (`not_learned`) or cannot be tested (`one_patient`), it shows the whole structure to each of its
            pixels instead. An `absent` label has no field.
        dice: Held-out Dice for each window, if it could be tested.
        size: The mean over connected objects of the longest side of their boxes.
        contrast: The mean over images, as in `sizes_and_contrasts`.
    """

    basis: Basis
    field: float | None = None
    dice: tuple[float, ...] = ()
    size: float | None = None
    contrast: float | None = None


def find_needs(examples: Iterable[Example], count: int, labels: int, windows: np.ndarray) -> list[Need]:
    """A `Need` for each class from 1 to `labels`. The `count` examples are read once, and none is kept."""
    rng = np.random.default_rng(0)
    features, classes, weights, patients = [], [], [], []
    sizes: list[list[float]] = [[] for _ in range(labels)]
    contrasts: list[list[float]] = [[] for _ in range(labels)]
    numbers: dict[str, int] = {}
    for example in examples:
        points, areas = choose_pixels(example, SAMPLED_PIXELS // count, rng)
        features.append(describe(example.image, example.pixel, points, windows))
        classes.append(example.classes[tuple(points.T)])
        weights.append(areas)
        patients.append(np.full(len(points), numbers.setdefault(example.patient, len(numbers))))
        for value, found, contrast in sizes_and_contrasts(
            example.image.mean(0), example.classes, example.pixel
        ):
            sizes[value - 1] += found
            contrasts[value - 1].append(contrast)

    truth = np.concatenate(classes)[:, None] == np.arange(1, labels + 1)
    curves = _dice_curves(np.hstack(features), truth, np.concatenate(weights), np.concatenate(patients))
    return [_need(windows, *facts) for facts in zip(curves, sizes, contrasts, strict=True)]


def _dice_curves(
    features: np.ndarray, truth: np.ndarray, weights: np.ndarray, patients: np.ndarray
) -> list[tuple[float, ...]]:
    scores = np.zeros((len(features), *truth.shape), np.float32)
    scored = np.zeros(len(truth), bool)
    for held_out in patient_folds(patients, truth):
        scores[:, held_out] = held_out_scores(features, truth, held_out)
        scored |= held_out
    return [
        tuple(best_dice(ring[scored, label], inside[scored], weights[scored]) for ring in scores)
        if len(np.unique(patients[inside])) > 1
        else ()
        for label, inside in enumerate(truth.T)
    ]


def _need(windows: np.ndarray, dice: tuple[float, ...], sizes: list[float], contrasts: list[float]) -> Need:
    if not sizes:
        return Need("absent")
    facts = dice, float(np.mean(sizes)), float(np.mean(contrasts))
    if dice and max(dice) >= LEAST_DICE:
        return Need("evidence", saturating_field(windows, np.array(dice)), *facts)
    # Weighted by size, so that specks do not shrink it.
    whole = min(2 * float(np.average(sizes, weights=sizes)), float(windows[-1]))
    return Need("not_learned" if dice else "one_patient", whole, *facts)
