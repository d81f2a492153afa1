"""Means of per-case scores, with intervals that resample patients rather than scans."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

SCORES = (
    "dice",
    "jaccard",
    "sensitivity",
    "specificity",
    "precision",
    "accuracy",
    "assd",
    "hd95",
    "surface_dice",
    "slice_dice",
)
SIZES = ("reference_volume", "predicted_volume", "volume_to_surface", "isolated_regions")
WITH_UNIT = ("assd", "hd95", "reference_volume", "predicted_volume", "volume_to_surface")
STATUSES = ("ok", "missed", "spurious", "absent")
RESAMPLES = 2000
_DRAWS_AT_ONCE = 1_000_000


def summarise(table: pd.DataFrame, pairs: Iterable[Sequence[int]] = ()) -> dict[str, Any]:
    """Summarise a table with a row per case and label, as strict JSON.

    Args:
        table: The columns of `metrics.csv`. Without a `patient` column, each case is its own patient.
        pairs: Label values that form left-right groups.

    Returns:
        The mean of each score and size over the rows that are not `absent`, `intervals` (95%, see
        `bootstrap_intervals`), `counts` of each status, `cases`, `patients` and `unit`. `labels` holds
        the same per label value, and `groups` per pair (keyed as "1+5", largest volume-to-surface
        ratio first). What is not defined is None. Millimetres and pixels are never averaged: where rows
        mix them, `unit`, distances and volumes are None, and `by_unit` holds a summary for each unit.
    """
    pairs = list(pairs)
    rows = table.groupby("label").indices
    labels = {str(label): positions for label, positions in rows.items()}
    members = {
        "+".join(map(str, pair)): [label for label in pair if label in rows]
        for pair in pairs
        if any(label in rows for label in pair)
    }
    groups = [np.concatenate([rows[label] for label in present]) for present in members.values()]
    whole, *parts = summarise_parts(table, [np.arange(len(table)), *labels.values(), *groups])
    whole["labels"] = dict(zip(labels, parts, strict=False))
    grouped = zip(members, parts[len(labels) :], strict=True)
    whole["groups"] = dict(sorted(grouped, key=lambda item: -(item[1].get("volume_to_surface") or 0)))
    if whole["unit"] is None and "unit" in table and table["unit"].nunique() > 1:
        whole["by_unit"] = {unit: summarise(part, pairs) for unit, part in table.groupby("unit")}
    return whole


def summarise_parts(table: pd.DataFrame, parts: Sequence[np.ndarray]) -> list[dict[str, Any]]:
    """A summary of each set of row positions. All share one set of resamples, which is the costly step."""
    names, values = _measurements(table)
    weights = np.ones_like(values)
    if "slices" in table and "slice_dice" in names:  # in that mean each slice counts once, not each volume
        weights[:, names.index("slice_dice")] = table["slices"].fillna(0)
    with_unit = np.isin(names, WITH_UNIT)
    patient_codes, patients = pd.factorize(patient_of_rows(table), sort=True)
    case_codes = pd.factorize(table["case"])[0]
    status_codes = pd.Index(STATUSES).get_indexer(table["status"])
    unit_codes, units = pd.factorize(table.get("unit", pd.Series(None, index=table.index)))
    sums, counts = np.zeros((2, len(patients), len(parts), len(names)))
    summaries = []
    for index, rows in enumerate(parts):
        found = units[np.setdiff1d(unit_codes[rows], -1)]
        defined = np.isfinite(values[rows]) & ~(with_unit & (len(found) > 1))
        np.add.at(sums[:, index], patient_codes[rows], np.where(defined, values[rows] * weights[rows], 0))
        np.add.at(counts[:, index], patient_codes[rows], defined * weights[rows])
        statuses = np.bincount(status_codes[rows], minlength=len(STATUSES)).tolist()
        summaries.append(
            {
                "unit": found[0] if len(found) == 1 else None,
                "counts": dict(zip(STATUSES, statuses, strict=True)),
                "cases": len(np.unique(case_codes[rows])),
                "patients": len(np.unique(patient_codes[rows])),
            }
        )
    means = _ratio(sums.sum(axis=0), counts.sum(axis=0))
    intervals = bootstrap_intervals(sums, counts)
    return [
        {
            **{name: None if np.isnan(x) else float(x) for name, x in zip(names, mean, strict=True)},
            "intervals": {
                name: None if np.isnan(ends).any() else ends.tolist()
                for name, ends in zip(names, interval, strict=True)
            },
            **summary,
        }
        for mean, interval, summary in zip(means, intervals, summaries, strict=True)
    ]


def patient_of_rows(table: pd.DataFrame) -> pd.Series:
    """Each row's patient. A case without one stands for itself."""
    cases = table["case"].astype(str)
    if "patient" not in table:
        return cases
    patients = table["patient"].fillna("").astype(str)
    return patients.where(patients != "", cases)


def bootstrap_intervals(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """95% percentile intervals `(..., 2)` of means, from each patient's sums and counts `(patients, ...)`.

    A resample draws patients with replacement, each with all of their rows. The draws are seeded.
    An interval is NaN where fewer than two patients have a value.
    """
    intervals = np.full((*sums.shape[1:], 2), np.nan)
    defined = (counts > 0).sum(axis=0) > 1
    if not defined.any():
        return intervals
    sums, counts = sums[:, defined], counts[:, defined]
    patients = len(sums)
    random = np.random.default_rng(0)
    step = max(1, _DRAWS_AT_ONCE // patients)
    means = []
    for start in range(0, RESAMPLES, step):
        size = min(step, RESAMPLES - start)
        draws = random.integers(patients, size=(size, patients)) + patients * np.arange(size)[:, None]
        weights = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)
        means.append(_ratio(weights @ sums, weights @ counts))
    resampled = np.concatenate(means)
    percentile = np.nanpercentile if np.isnan(resampled).any() else np.percentile  # the first is slow
    intervals[defined] = percentile(resampled, [2.5, 97.5], axis=0).T
    return intervals


def _measurements(table: pd.DataFrame) -> tuple[list[str], np.ndarray]:
    """The names and values `(rows, names)` of what is averaged. `absent` rows hold nothing."""
    if {"reference_volume", "reference_surface"} <= set(table):
        volume, surface = table[["reference_volume", "reference_surface"]].astype(float).to_numpy().T
        table = table.assign(volume_to_surface=_ratio(volume, surface))
    names = [name for name in (*SCORES, *SIZES) if name in table]
    absent = (table["status"] == "absent").to_numpy(bool)
    return names, np.where(absent[:, None], np.nan, table[names].astype(float).to_numpy())


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0)
