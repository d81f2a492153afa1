"""The coarsest grid that keeps both the structures and the evidence for them."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from rfseg.advice.needs import LEAST_DICE, Need
from rfseg.advice.source import MOST_PIXELS, Source
from rfseg.data.transforms import resample, resample_nearest

_COARSEST_SIDE = {2: 96, 3: 48}
"""Below this a step is cheap anyway."""
MOST_DICE_LOST = {2: 0.01, 3: 0.03}
"""To the grid itself. A volume is allowed more, since a finer grid costs it the cube."""
_LEAST_EVIDENCE = 0.95  # Of the Dice that the classifier reaches on the source grid.
_CASES_RESAMPLED = 8


def coarsest_faithful(source: Source, curves: Sequence[Sequence[float]]) -> int | None:
    """The fewest pixels for an image, or None if it takes them all.

    `curves` holds the classifier's Dice for each label and window on the source grid, as in `Need`.
    """
    axes = len(source.shape)
    most_pixels: int = _COARSEST_SIDE[axes] ** axes
    while could_be_coarser(source, most_pixels):
        if surviving_dice(source, source.coarse_pixel(most_pixels)) < 1 - MOST_DICE_LOST[axes]:
            most_pixels *= 2
        elif most_pixels >= MOST_PIXELS or _keeps_evidence(source.needs(most_pixels), curves):
            return most_pixels
        else:
            most_pixels *= 4
    return None


def could_be_coarser(source: Source, most_pixels: int | None = None) -> bool:
    """Whether a grid, by default the coarsest, saves a third of the pixels. Less is not worth its blur."""
    axes = len(source.shape)
    return bool(1.5 * (most_pixels or _COARSEST_SIDE[axes] ** axes) < math.prod(source.shape))


def surviving_dice(source: Source, pixel: np.ndarray) -> float:
    """The worst label's mean Dice after its masks go to a grid of `pixel` and back, as in training."""
    scores = []
    for label in source.preparation.labels:
        holders = [case for case in source.cases if label in case.label_counts][:_CASES_RESAMPLED]
        found = []
        for case in holders:
            placement = source.preparation.place(case.geometry)
            scale = source.pixel / pixel * placement.shape / placement.native
            found.append(_round_trip(case.label().transpose(placement.axes) == label, scale))
        scores += [float(np.mean(found))] if found else []
    return min(scores, default=1.0)


def _round_trip(mask: np.ndarray, scale: np.ndarray) -> float:
    spans = [np.flatnonzero(mask.any(tuple(set(range(mask.ndim)) - {axis}))) for axis in range(mask.ndim)]
    room = np.ceil(2 / scale).astype(int)
    box = tuple(
        slice(max(span[0] - gap, 0), span[-1] + 1 + gap) for span, gap in zip(spans, room, strict=True)
    )
    true = torch.from_numpy(np.ascontiguousarray(mask[box]))[None, None]
    coarse = resample_nearest(true, np.maximum(np.rint(true.shape[2:] * scale), 1).astype(int).tolist())
    back = resample(coarse.float(), true.shape[2:]) > 0.5
    return float(2 * (back & true).sum() / (back.sum() + true.sum()))


def _keeps_evidence(coarse: Sequence[Need], fine: Sequence[Sequence[float]]) -> bool:
    return all(
        max(after.dice, default=0) >= _LEAST_EVIDENCE * max(before)
        for after, before in zip(coarse, fine, strict=True)
        if max(before, default=0) >= LEAST_DICE
    )
