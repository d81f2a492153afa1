"""Grouping runs into arms: runs on one data set whose settings differ in nothing but fold and seed."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Any, TypeVar

import pandas as pd

from rfseg.files import fingerprint
from rfseg.reporting.published import published_scores
from rfseg.reporting.statistics import summarise
from rfseg.reporting.study_runs import StudyRun, without_paths
from rfseg.reporting.table import summary_row

# These say where things are, or which repeat a run is. The data is known by its name and its hashes.
_INCIDENTAL = ("dataset", "dataset_dir", "output_dir", "overwrite", "seed")
_OF_THE_NETWORK = ("gate", "network_def")
_PER_RUN = ("trf", "erf_rate", "erf_rate_before_training", "object_rate", "best_epoch", "parameters")
_PLAIN_WORD = re.compile(r"[\w.+-]{1,24}")
Item = TypeVar("Item")


@dataclass(eq=False)
class Arm:
    """One experimental condition.

    Attributes:
        variant: The settings that tell it from the data set's other arms, as text.
        runs: Those whose scores count. Every seed among them has the same folds.
    """

    dataset: str
    bundle: str
    variant: str
    settings: dict[str, Any]
    runs: list[StudyRun]

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.bundle, self.variant)))

    @property
    def family(self) -> str:
        return re.sub(r"_trf\d+", "", self.bundle)

    @property
    def series(self) -> str:
        """Shared by the arms that differ in the size of their field alone."""
        return ", ".join(filter(None, (self.family, self.variant)))

    @property
    def data(self) -> dict[str, Any]:
        return dict(self.runs[0].config.get("data", {}))

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every run's rows. A case appears once for each seed."""
        return pd.concat([run.metrics.assign(seed=run.settings.get("seed", 0)) for run in self.runs])

    @cached_property
    def by_case(self) -> pd.DataFrame:
        """Dice and ASSD, averaged over seeds, indexed by patient, case and label."""
        return self.table.groupby(["patient", "case", "label"])[["dice", "assd"]].mean()

    @cached_property
    def test_cases(self) -> frozenset[tuple[str, str]]:
        return frozenset(zip(self.table["patient"], self.table["case"], strict=True))

    @cached_property
    def summary(self) -> dict[str, Any]:
        return summarise(self.table, self.data.get("pairs") or ())

    @property
    def summary_before_removal(self) -> dict[str, Any] | None:
        tables = [run.folder.metrics(before_removal=True) for run in self.runs]
        return None if any(table is None for table in tables) else summarise(pd.concat(tables))

    @cached_property
    def identity(self) -> dict[str, Any]:
        """The cells that name this arm in a table."""
        return {"dataset": self.dataset, "network": self.name}

    @cached_property
    def row(self) -> dict[str, Any]:
        """Scores over the pooled cases, and means over runs of what is measured once a run."""
        seeds = self.table.groupby("seed")["dice"].mean().dropna().tolist()
        folds = {run.settings.get("fold") for run in self.runs} - {None}
        return {
            **self.identity,
            **summary_row(self.summary),
            **{key: self._mean(key) for key in _PER_RUN},
            **published_scores(self.runs),
            "gflop": self._mean("flops", 1e-9),
            "minutes": self._mean("train_seconds", 1 / 60),
            "seeds": self.table["seed"].nunique(),
            "folds": f"{len(folds)} of {self.settings.get('folds')}" if folds else None,
            "dice_seed_sd": stdev(seeds) if len(seeds) > 1 else None,
            "dice_by_seed": seeds,
        }

    def _mean(self, key: str, scale: float = 1) -> float | None:
        values = [run.summary[key] for run in self.runs if run.summary.get(key) is not None]
        return fmean(values) * scale if values else None


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Any, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def dataset_names(runs: Iterable[StudyRun]) -> dict[StudyRun, str]:
    """The name of each started run's data. Sets of one name with different contents are numbered."""
    started = [run for run in runs if run.state in ("finished", "unfinished")]
    names = {}
    for name, namesakes in grouped(started, _stated_name).items():
        versions = grouped(namesakes, lambda run: fingerprint(run.config.get("data", {}).get("hashes")))
        for number, version in enumerate(versions.values(), 1):
            names |= dict.fromkeys(version, f"{name} ({number})" if len(versions) > 1 else name)
    return names


def find_arms(names: dict[StudyRun, str]) -> dict[str, list[Arm]]:
    """The arms of each data set, from `dataset_names`. A finished run that is left out gets a remark."""
    datasets = {}
    finished = [run for run in names if run.state == "finished"]
    for dataset, runs in sorted(grouped(finished, names.get).items()):
        arms = [
            Arm(dataset, _bundle(same[0]), "", _conditions(same[0]), _balanced(same))
            for same in grouped(runs, lambda run: fingerprint([_bundle(run), _conditions(run)])).values()
        ]
        _name_variants(arms)
        datasets[dataset] = sorted(arms, key=_reading_order)
    return datasets


def setting_texts(arms: list[Arm], key: str) -> list[str]:
    """Each arm's value of a setting. One that might hold a path or a name is only numbered."""
    numbers: dict[str, int] = {}
    texts = []
    for value in (arm.settings.get(key) for arm in arms):
        text = "x".join(map(str, value)) if isinstance(value, list) else str(value)
        if value in (None, []):
            text = "none"
        elif key == "patient" or not _PLAIN_WORD.fullmatch(text):
            text = f"no. {numbers.setdefault(fingerprint(value), len(numbers) + 1)}"
        texts.append(text)
    return texts


def _stated_name(run: StudyRun) -> str:
    name = without_paths(run.config.get("data", {}).get("name")) or "unnamed"
    return f"{name} (demo)" if run.config.get("demo") else name


def _bundle(run: StudyRun) -> str:
    return without_paths(run.config.get("bundle")) or "network"


def _conditions(run: StudyRun) -> dict[str, Any]:
    settings = {key: value for key, value in run.settings.items() if key not in _INCIDENTAL}
    settings["cross_validation"] = settings.pop("fold", None) is not None
    settings["device"] = str(settings.get("device")).partition(":")[0]  # a study spreads an arm over GPUs
    return settings


def _balanced(runs: list[StudyRun]) -> list[StudyRun]:
    """One run per seed and fold, for the seeds with the most folds, so that no case outweighs another."""
    folds_of_seed: dict[Any, dict[Any, StudyRun]] = defaultdict(dict)
    for run in runs:
        first = folds_of_seed[run.settings.get("seed")].setdefault(run.settings.get("fold"), run)
        if first is not run:
            run.remark = f"not counted: it repeats run {first.number}"
    alike = grouped(folds_of_seed.values(), frozenset)
    fullest = max(alike, key=lambda folds: (len(folds), len(alike[folds])))
    counted = [run for folds in alike[fullest] for run in folds.values()]
    for run in runs:
        if run not in counted and not run.remark:
            run.remark = "not counted: its seed lacks folds that another has"
    return counted


def _name_variants(arms: list[Arm]) -> None:
    """Name each setting that tells arms apart and does not follow from those named before it."""
    keys = {key for arm in arms for key in arm.settings} - set(_OF_THE_NETWORK)
    ordinary = sorted(keys, key=lambda key: (key != "recipe", key != "cross_validation", key))
    for key in (*ordinary, *_OF_THE_NETWORK):
        alike = grouped(arms, lambda arm, key=key: (arm.variant, key in _OF_THE_NETWORK and arm.bundle))  # type: ignore[misc]
        for group in alike.values():
            if len({fingerprint(arm.settings.get(key)) for arm in group}) > 1:
                for arm, text in zip(group, setting_texts(group, key), strict=True):
                    arm.variant = ", ".join(filter(None, (arm.variant, f"{key} {text}")))


def _reading_order(arm: Arm) -> tuple[Any, ...]:
    """By variant, plain networks before gated ones, then from the smallest field up."""
    return arm.variant, arm.bundle.startswith("attention_"), arm.row["trf"] or 0, arm.bundle
