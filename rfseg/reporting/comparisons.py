"""Comparing arms. Only arms with the same test cases are ever paired."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from rfseg.advice.curves import first_saturated
from rfseg.reporting.arms import Arm, grouped
from rfseg.reporting.published import published_saturation
from rfseg.reporting.statistics import bootstrap_intervals
from rfseg.reporting.table import part_name

_MOST_PATIENTS_FOR_EXACT_TEST = 50
Pair = tuple[Arm, Arm]


def comparable(arms: Sequence[Arm]) -> list[list[Arm]]:
    """One data set's arms, in sets that were tested on the same cases and labels."""
    return list(grouped(arms, lambda arm: (arm.test_cases, tuple(arm.summary["labels"]))).values())


def paired_tests(arms: Sequence[Arm]) -> dict[Pair, dict[str, Any]]:
    """Every comparable pair of one data set's arms, in both orders.

    For Dice and ASSD a row holds the first arm's mean gain over the second, its 95% interval over
    patients, and the p value of Wilcoxon's signed-rank test on the patients' mean differences. Holm's
    correction covers all of the data set's pairs, so that any pair may be singled out afterwards.
    """
    rows: dict[Pair, dict[str, Any]] = {}
    for score in ("dice", "assd"):
        tested: list[tuple[Pair, dict[str, float], float]] = []
        for same in comparable(arms):
            pairs = [pair for pair in combinations(same, 2) if score == "dice" or _same_unit(pair)]
            if pairs:
                sums, counts = _by_patient(_differences(pairs, score))
                tested += zip(pairs, _gains(sums, counts), _signed_rank_tests(sums, counts), strict=True)
        corrected = holm([p for _, _, p in tested])
        for (pair, gain, p), p_holm in zip(tested, corrected, strict=True):
            reverse = {"": -gain[""], "_low": -gain["_high"], "_high": -gain["_low"]}
            for (first, second), ends in ((pair, gain), (pair[::-1], reverse)):
                row = rows.setdefault((first, second), {**first.identity, "against": second.name})
                row |= {f"{score}_gain{end}": value + 0.0 for end, value in ends.items()}
                row |= {f"{score}_p": p, f"{score}_p_holm": p_holm, "patients": first.summary["patients"]}
                row["unit"] = first.summary["unit"]
    return rows


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction. NaN stands for a test that could not be made."""
    made = pd.Series(p_values, dtype=float).dropna().sort_values()
    corrected = (made * np.arange(len(made), 0, -1)).cummax().clip(upper=1)
    return list(corrected.reindex(range(len(p_values))))


def gate_pairs(arms: Sequence[Arm]) -> Iterator[Pair]:
    """Each U-Net that has gates, with the one that differs from it in nothing else."""

    def rest(arm: Arm) -> dict[str, Any]:
        network = arm.settings.get("network_def")
        ungated = network | {"gate": None} if isinstance(network, dict) else network
        return arm.settings | {"gate": None, "network_def": ungated}

    for gated in (arm for arm in arms if arm.settings.get("gate")):
        for plain in (arm for arm in arms if not arm.settings.get("gate")):
            if gated.bundle.removeprefix("attention_") == plain.bundle and rest(gated) == rest(plain):
                yield gated, plain


def structure_gains(arms: Sequence[Arm]) -> list[dict[str, Any]]:
    """Gains over the arm with the smallest field, for each left-right group and each label outside one."""
    rows = []
    for same in comparable(arms):
        base = min(same, key=lambda arm: arm.row["trf"] or np.inf)
        pairs = [(arm, base) for arm in same if arm is not base]
        parts = structures(base)
        if not pairs or len(parts) < 2:
            continue
        differences = {score: _differences(pairs, score) for score in ("dice", "assd")}
        for key, summary in parts.items():
            gains = {
                score: _gains(*_by_patient(table[table.index.isin(labels_of(key), level="label")]))
                for score, table in differences.items()
            }
            for index, pair in enumerate(pairs):
                row = {**pair[0].identity, "against": base.name, "unit": summary["unit"]}
                row["label_name"] = part_name(key, base.data.get("labels") or {})
                row["volume_to_surface"] = summary.get("volume_to_surface")
                for score in ("dice", "assd") if _same_unit(pair) else ("dice",):
                    row |= {f"{score}_gain{end}": value for end, value in gains[score][index].items()}
                rows.append(row)
    return rows


def structures(arm: Arm) -> dict[str, dict[str, Any]]:
    groups = arm.summary["groups"]
    paired = {label for key in groups for label in labels_of(key)}
    return groups | {key: part for key, part in arm.summary["labels"].items() if int(key) not in paired}


def labels_of(key: str) -> list[int]:
    return [int(label) for label in key.split("+")]


def saturation(arms: Sequence[Arm]) -> Iterator[dict[str, Any]]:
    """For each series with several fields: the smallest whose Dice is within the margin of its best."""
    measured = [arm for arm in arms if arm.row["trf"] and arm.row["dice"] is not None]
    for name, series in grouped(measured, lambda arm: arm.series).items():
        same = max(comparable(series), key=len)
        fields, dice = np.array(sorted((arm.row["trf"], arm.row["dice"]) for arm in same)).T
        if len(set(fields)) < 2:
            continue
        enough = fields[first_saturated(dice)]
        as_published = same[0].family == "unet" and all("published_dice" in arm.row for arm in same)
        yield {
            "dataset": same[0].dataset,
            "network": name,
            "fields": len(same),
            "best_dice": dice.max(),
            "best_trf": fields[dice.argmax()],
            "saturates_from": max(fields[fields < enough], default=0),
            "saturates_to": enough,
            "rank_correlation": stats.spearmanr(fields, dice)[0] if len(same) > 2 and np.ptp(dice) else None,
            "published": published_saturation(same[0].runs[0]) if as_published else None,
        }


def _same_unit(pair: Pair) -> bool:
    return pair[0].summary["unit"] is not None and pair[0].summary["unit"] == pair[1].summary["unit"]


def _differences(pairs: Sequence[Pair], score: str) -> pd.DataFrame:
    """A column per pair, indexed like `Arm.by_case`. A label that is absent for either arm is NaN."""
    places = {arm: place for place, arm in enumerate(dict.fromkeys(arm for pair in pairs for arm in pair))}
    scores = pd.concat([arm.by_case[score] for arm in places], axis=1)
    first, second = (
        scores.to_numpy(float)[:, [places[arm] for arm in side]] for side in zip(*pairs, strict=True)
    )
    return pd.DataFrame(first - second, scores.index)


def _by_patient(differences: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    patients = differences.groupby(level="patient")
    return patients.sum().to_numpy(float), patients.count().to_numpy(float)


def _gains(sums: np.ndarray, counts: np.ndarray) -> list[dict[str, float]]:
    """Each column's mean and interval, keyed by the endings of their names in a table."""
    with np.errstate(invalid="ignore"):
        means = sums.sum(axis=0) / counts.sum(axis=0)
    intervals = bootstrap_intervals(sums, counts)
    return [
        {"": mean, "_low": low, "_high": high} for mean, (low, high) in zip(means, intervals, strict=True)
    ]


def _signed_rank_tests(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each column's p value. Patients with no difference drop out; columns of one length share a call."""
    differences = (sums / np.maximum(counts, 1)).T
    lengths = np.count_nonzero(differences, axis=1)
    p_values = np.ones(len(lengths))
    for length in np.setdiff1d(lengths, 0):
        alike = differences[lengths == length]
        # Left to choose, SciPy answers a tie among few patients with a slow permutation test.
        method = "exact" if length <= _MOST_PATIENTS_FOR_EXACT_TEST else "auto"
        test = stats.wilcoxon(alike[alike != 0].reshape(-1, length), method=method, axis=1)
        p_values[lengths == length] = test.pvalue
    return np.where(np.count_nonzero(counts, axis=0) > 1, p_values, np.nan)
