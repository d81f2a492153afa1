"""Dice against field: scoring a sample of pixels, and finding where a curve stops rising."""

import numpy as np
from numpy.typing import ArrayLike

SATURATION_TOLERANCE = 0.01


def best_dice(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    """Dice at the best threshold on `scores`, where each pixel stands for `weights` pixels."""
    order = np.argsort(-scores)
    hits, marked = np.cumsum((weights * truth)[order]), np.cumsum(weights[order])
    last_of_a_tie = np.append(np.diff(scores[order]) != 0, True)
    return float((2 * hits / (marked + hits[-1]))[last_of_a_tie].max())


def first_saturated(dice: ArrayLike) -> int:
    """The index of the first score within `SATURATION_TOLERANCE` of the best."""
    scores = np.asarray(dice)
    return int(np.argmax(scores >= scores.max() - SATURATION_TOLERANCE))


def saturating_field(fields: np.ndarray, dice: np.ndarray) -> float:
    """Where a curve first comes within the tolerance of its best, between its rising `fields`."""
    index = first_saturated(dice)
    step = slice(max(index - 1, 0), index + 1)
    return float(np.exp(np.interp(dice.max() - SATURATION_TOLERANCE, dice[step], np.log(fields[step]))))
