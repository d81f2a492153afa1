"""Trying a whole grid before any of it trains.

Planning one run reads and prepares all its data, so that is done once for each data set. Every other run on
that data only has to show that its network takes the same input, and each network shows that once.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rfseg.data.prepared import prepare_cases
from rfseg.data.problems import some
from rfseg.engine.execution import Execution
from rfseg.engine.probe import fit_input, network_inputs
from rfseg.engine.recipes import recipe_for
from rfseg.errors import RfsegError
from rfseg.files import fingerprint
from rfseg.resources import find_bundle
from rfseg.settings import Settings
from rfseg.workflows.config import PARTS, Parts, load_config, settings_of, used_keys, with_overrides
from rfseg.workflows.plan import plan_run
from rfseg.workflows.record import changed_cases
from rfseg.workflows.study.grid import Run
from rfseg.workflows.study.state import has_work

_MOST_LISTED = 20
_LEAVE_THE_DATA_ALONE = {
    *("output_dir", "seed", "gate", "epochs", "batch_size", "learning_rate", "augment", "patches_per_image"),
    *("test_flips", "remove_isolated", "surface_tolerance", "device", "precision"),
}
# The run may train on another machine, so its device and its memory are judged when it starts.
_ON_ANY_MACHINE = {"device": "cpu", "precision": "float32", "batch_size": 1}


@dataclass(frozen=True)
class _Prepared:
    """What is kept of a run's plan, to judge other runs by."""

    resolved: dict[str, Any]
    patch: tuple[int, ...]
    margin: tuple[int, ...]
    hashes: dict[str, str]
    split: dict[str, str]


def check_runs(runs: Sequence[Run], ranks: int | None) -> dict[str, str]:
    """Refuse whatever would stop a run, and fill the caches.

    Args:
        ranks: How many processes will share each run on a cluster; None if the runs train here.

    Returns:
        For each run that was trained on other data than it now names, what has changed.
    """
    problems: dict[str, list[str]] = defaultdict(list)
    checker, changes = _Checker(ranks), {}
    for run in runs:
        try:
            if change := _changed_data(run, checker.check(run)):
                changes[run.name] = change
        except RfsegError as error:
            problems[str(error)].append(run.name)
    if problems:
        listed = [f"{some(names, 2)}: {problem}" for problem, names in problems.items()][:_MOST_LISTED]
        count = sum(map(len, problems.values()))
        raise RfsegError(
            "\n".join([f"Nothing was started: {count} of {len(runs)} runs would fail.", *listed])
        )
    return changes


class _Checker:
    def __init__(self, ranks: int | None) -> None:
        self.ranks = ranks
        self.prepared: dict[str, list[_Prepared]] = defaultdict(list)
        self.trials: dict[str, bool] = {}
        self.splits: dict[tuple[str, ...], tuple[str, dict[str, str]]] = {}

    def check(self, run: Run) -> _Prepared:
        config = with_overrides(load_config(find_bundle(run.bundle)), run.settings)
        settings = settings_of(config, run.settings)
        if self.ranks is None:
            Execution.choose(settings.device, settings.precision)
        alike = self.prepared[fingerprint(settings.model_dump(mode="json", exclude=_LEAVE_THE_DATA_ALONE))]
        prepared = next((known for known in alike if self._fits(config, settings, known)), None)
        if prepared is None:
            alike.append(prepared := _prepare(run, config))
            self._try(_resolved(config, settings, prepared), prepared)
        batch_size = settings.batch_size or recipe_for(settings.recipe, len(prepared.patch)).batch_size
        if batch_size < (self.ranks or 1):
            raise RfsegError(f"{self.ranks} processes cannot share a batch_size of {batch_size}. Raise it.")
        first, split = self.splits.setdefault(run.siblings, (run.name, prepared.split))
        if split != prepared.split:
            raise RfsegError(
                f"Its split differs from that of {first}. Give settings such as split_seed and count "
                "to the data set, not to a bundle."
            )
        return prepared

    def _fits(self, config: Mapping[str, Any], settings: Settings, prepared: _Prepared) -> bool:
        """When it does not, planning the run in full either says why or prepares the data another way."""
        try:
            return self._try(_resolved(config, settings, prepared), prepared)
        except RfsegError:
            return False

    def _try(self, config: Mapping[str, Any], prepared: _Prepared) -> bool:
        channels = config["in_channels"], config["out_channels"]
        definitions = {key: config[key] for key in used_keys(config, PARTS)}
        key = fingerprint([definitions, channels, prepared.patch, prepared.margin])
        if key not in self.trials:
            parts = Parts(config)
            network = parts.network()
            for part in ("loss", "augmentation", "handlers"):
                parts.build(part)
            parts.optimizer(network, 1e-3)
            self.trials[key] = (
                network_inputs(network)[0] == len(prepared.patch)
                and fit_input(network, channels[0], prepared.patch, prepared.margin).out_channels
                == channels[1]
            )
        return self.trials[key]


def _prepare(run: Run, config: Mapping[str, Any]) -> _Prepared:
    plan = plan_run(run.bundle, {**config, **_ON_ANY_MACHINE}, run.settings)
    prepare_cases(plan.cohort.subset("val"), plan.preparation)
    channels = {"in_channels": plan.preparation.channels, "out_channels": plan.out_channels}
    return _Prepared(
        plan.settings.model_dump(mode="json") | channels,
        tuple(plan.inference.patch),
        tuple(plan.inference.margin),
        {case.case.name: case.key for case in plan.cohort.cases},
        plan.cohort.split,
    )


def _resolved(config: Mapping[str, Any], settings: Settings, prepared: _Prepared) -> dict[str, Any]:
    """A run's config, with what the data and the recipe decided for another run wherever it is silent."""
    own = settings.model_dump(mode="json", exclude_none=True) | {"gate": settings.gate}
    return {**config, **prepared.resolved, **own}


def _changed_data(run: Run, prepared: _Prepared) -> str:
    if not has_work(run):
        return ""
    if cases := changed_cases(run.folder.config(), prepared.hashes):
        return f"the files of {some(cases, 3)}"
    stored = run.folder.split()
    return "" if dict(zip(stored["case"], stored["split"], strict=True)) == prepared.split else "the split"
