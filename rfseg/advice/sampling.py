"""Choosing the images and pixels that stand for a whole training set, and who is held out."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

_CASES_PER_LABEL = 16
_NEAR = 0.1  # The band around the labels, as a share of the image's side.
_FOLDS = 4
_SCORED_PATIENTS = 8


@dataclass(frozen=True)
class Example:
    """One training image.

    Attributes:
        image: Standardised pixels `(channels, *shape)`.
        classes: 0 for the background, then 1, 2, ... for the labels, `(*shape)`.
        pixel: A pixel's length along each axis, in the unit that the advice is wanted in.
    """

    image: np.ndarray
    classes: np.ndarray
    pixel: tuple[float, ...]
    patient: str


def choose_cases(contents: Sequence[Collection[int]], count: int) -> list[int]:
    """The indices of about `count` cases, given the labels in each. Every label is among them."""
    order = np.random.default_rng(0).permutation(len(contents)).tolist()
    holders = Counter(label for labels in contents for label in labels)
    share = max(min(_CASES_PER_LABEL, count // max(len(holders), 1)), 2)
    chosen: dict[int, None] = {}
    for label in sorted(holders, key=lambda label: (holders[label], label)):
        lacking = max(share - sum(label in contents[index] for index in chosen), 0)
        more = [index for index in order if label in contents[index] and index not in chosen]
        chosen |= dict.fromkeys(more[:lacking])
    rest = [index for index in order if index not in chosen]
    return [*chosen, *rest[: max(count - len(chosen), 0)]]


def choose_pixels(example: Example, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """About `count` points `(n, axes)`, and the area or volume that each stands for.

    Half are shared among the labels. The background is grouped by brightness and by nearness to a label,
    and a small group gets more than its share: that is where a classifier's mistakes are.
    """
    classes = example.classes.ravel()
    band = [2 * round(_NEAR * side / 2) + 1 for side in example.classes.shape]
    near = ndimage.maximum_filter(example.classes > 0, band).ravel()
    brightness = np.digitize(example.image.mean(0).ravel(), [-1, 0, 1, 2])
    backgrounds = 10
    groups = np.where(classes > 0, classes.astype(np.int16) + backgrounds, 2 * brightness + near).astype(
        np.int16
    )
    sizes = np.bincount(groups)
    shares = np.concatenate([np.sqrt(sizes[:backgrounds]), sizes[backgrounds:] > 0])
    for half in (shares[:backgrounds], shares[backgrounds:]):
        half /= 2 * half.sum() or 1
    quotas = np.ceil(count * shares).astype(int)
    starts = np.cumsum(sizes) - sizes
    drawn = np.repeat(np.arange(len(sizes)), quotas)
    flat = np.argsort(groups, kind="stable")[starts[drawn] + rng.integers(sizes[drawn])]
    weights = sizes[drawn] / quotas[drawn] * np.prod(example.pixel)
    return np.stack(np.unravel_index(flat, example.classes.shape), 1), weights


def patient_folds(patients: np.ndarray, truth: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of the pixels to hold out: a quarter of the patients at a time, until each label has had enough.

    Args:
        patients: Each pixel's patient, numbered from 0.
        truth: Booleans `(pixels, labels)`.
    """
    holds = np.zeros((patients.max() + 1, truth.shape[1]), bool)
    np.logical_or.at(holds, patients, truth)
    holders = holds.sum(0)
    # Dealing the holders of the rarest label first spreads them over the folds.
    order = np.lexsort(~holds.T[np.argsort(-holders, kind="stable")])
    fold_of = np.argsort(order) % _FOLDS
    wanted = np.where(holders > 1, np.minimum(holders, _SCORED_PATIENTS), 0)
    for fold in range(_FOLDS):
        if (holds[fold_of < fold].sum(0) >= wanted).all():
            return
        yield fold_of[patients] == fold
