"""Grouping runs into arms: runs on one data set whose settings differ in nothing but fold and seed."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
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
# Unless they are given, these are fitted to the training split, and so vary a little from fold to fold.
_FITTED = ("epochs", "patch_size", "patches_per_image")
_PER_RUN = ("trf", "erf_rate", "erf_rate_before_training", "object_rate", "best_epoch", "parameters")
_PLAIN_WORD = re.compile(r"[\w.+-]{1,24}")
Item = TypeVar("Item")


@dataclass(eq=False)
class Arm:
    """One experimental condition.

    Attributes:
        settings: What its runs have in common. A setting that training fitted to the data is "auto".
        runs: Those whose scores count. Every seed among them has the same folds.
        texts: Each setting's value as it may be shown.
        variant: The settings that tell it from the data set's other arms, as text.
    """

    dataset: str
    bundle: str
    settings: dict[str, Any]
    runs: list[StudyRun]
    texts: dict[str, str] = field(default_factory=dict)
    variant: str = ""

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
    names: dict[StudyRun, str] = {}
    for name, namesakes in grouped(started, _stated_name).items():
        versions = grouped(namesakes, lambda run: fingerprint(run.config.get("data", {}).get("hashes")))
        for number, version in enumerate(versions.values(), 1):
            names |= dict.fromkeys(version, f"{name} ({number})" if len(versions) > 1 else name)
    return names


def find_arms(names: dict[StudyRun, str]) -> dict[str, list[Arm]]:
    """The arms of each data set, from `dataset_names`. A finished run that is left out gets a remark."""
    finished = [run for run in names if run.state == "finished"]
    arms = [
        Arm(names[same[0]], _bundle(same[0]), settings, _balanced(same))
        for alike in grouped(finished, lambda run: (names[run], _bundle(run))).values()
        for settings, same in _by_conditions(alike)
    ]
    _describe_settings(arms)
    datasets = dict(sorted(grouped(arms, lambda arm: arm.dataset).items()))
    for together in datasets.values():
        _name_variants(together)
        together.sort(key=_reading_order)
    return datasets


def plain_text(value: Any) -> str:
    return "x".join(map(str, value)) if isinstance(value, list) else str(value)


def _stated_name(run: StudyRun) -> str:
    name = without_paths(run.config.get("data", {}).get("name")) or "unnamed"
    return f"{name} (demo)" if run.config.get("demo") else name


def _bundle(run: StudyRun) -> str:
    return without_paths(run.config.get("bundle")) or "network"


def _by_conditions(runs: list[StudyRun]) -> Iterator[tuple[dict[str, Any], list[StudyRun]]]:
    """The runs of one bundle on one data set, in sets that share their settings."""

    def fitted(run: StudyRun) -> dict[str, Any]:
        return {key: run.settings[key] for key in _FITTED if key in run.settings}

    for alike in grouped(runs, lambda run: fingerprint(_conditions(run))).values():
        folds = grouped(alike, lambda run: run.settings.get("fold")).values()
        if all(fitted(run) == fitted(fold[0]) for fold in folds for run in fold):
            yield _conditions(alike[0]), alike
        else:  # one training split gave two values, so they were not fitted but set in a config file
            for same in grouped(alike, lambda run: fingerprint(fitted(run))).values():
                yield _conditions(same[0]) | fitted(same[0]), same


def _conditions(run: StudyRun) -> dict[str, Any]:
    settings = {key: value for key, value in run.settings.items() if key not in _INCIDENTAL}
    settings["cross_validation"] = settings.pop("fold", None) is not None
    settings["device"] = str(settings.get("device")).partition(":")[0]  # a study spreads an arm over GPUs
    typed = re.findall(r"--(\w+)", str(run.config.get("command")))
    return settings | {key: "auto" for key in _FITTED if key in settings and key not in typed}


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


def _describe_settings(arms: list[Arm]) -> None:
    """A value that might hold a path or a name is only numbered."""
    for key in {key for arm in arms for key in arm.settings}:
        numbers: dict[str, int] = {}
        for arm in arms:
            value = arm.settings.get(key)
            text = "none" if value in (None, []) else plain_text(value)
            if text != "none" and (key == "patient" or not _PLAIN_WORD.fullmatch(text)):
                kind = re.findall(r"\w+$", str(value.get("_target_", ""))) if isinstance(value, dict) else []
                text = " ".join([*kind, f"no. {numbers.setdefault(fingerprint(value), len(numbers) + 1)}"])
            arm.texts[key] = text


def _name_variants(arms: list[Arm]) -> None:
    """Name each setting that tells arms apart and does not follow from those named before it."""
    implied_by = {"gate": "family", "network_def": "bundle"}
    order = {"recipe": -2, "cross_validation": -1, "gate": 1, "network_def": 2}
    for key in sorted(arms[0].texts, key=lambda key: (order.get(key, 0), key)):
        alike = defaultdict(list)
        for arm in arms:
            alike[arm.variant, getattr(arm, implied_by.get(key, "dataset"))].append(arm)
        for group in alike.values():
            if len({arm.texts[key] for arm in group}) > 1:
                for arm in group:
                    arm.variant = ", ".join(filter(None, (arm.variant, f"{key} {arm.texts[key]}")))


def _reading_order(arm: Arm) -> tuple[Any, ...]:
    """By variant, plain networks before gated ones, then from the smallest field up."""
    return arm.variant, arm.bundle.startswith("attention_"), arm.row["trf"] or 0, arm.bundle
