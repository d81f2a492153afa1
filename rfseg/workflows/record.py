"""What a run writes about itself, and whether a folder may take it."""

import json
import platform
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from rfseg.data.preparation import size_and_spacing
from rfseg.errors import RfsegError
from rfseg.files import fingerprint, remove_leftovers, write_json
from rfseg.run_folder import FORMAT, RECORD_KEYS, RunFolder
from rfseg.tables import write_table
from rfseg.workflows.plan import Plan

_LIBRARIES = ("rfseg", "monai", "torch", "numpy", "pytorch-ignite")
_FREE_TO_CHANGE = ("dataset", "dataset_dir", "output_dir", "overwrite", "device", "precision")
"""The data is known by its content, so its files may move."""
OTHER_RUN_REMEDY = "Choose another output_dir, or replace that run with --overwrite true."


def describe(plan: Plan, bundle: str, command: str, reasons: Sequence[str] = ()) -> dict[str, Any]:
    """The content of `config.json`."""
    cohort = plan.cohort
    credit = {"source", "licence", "synthetic", "pairs", "unscored"}
    config = {
        "format": FORMAT,
        "bundle": bundle,
        "command": command,
        "demo": plan.demo,
        "reasons": reasons,
        **plan.parts.flattened(),
        **plan.settings.model_dump(mode="json"),
        "data": {
            "name": cohort.name,
            **cohort.description.model_dump(include=credit),
            "labels": cohort.labels,
            "notes": cohort.notes,
            "ranges": _ranges(plan),
            "hashes": {case.case.name: case.key for case in cohort.cases},
        },
        "preparation": plan.preparation.model_dump(),
        "inference": plan.inference.model_dump(),
        "versions": {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}},
        "hardware": plan.execution.hardware(),
    }
    return dict(json.loads(json.dumps(config, default=repr)))


def default_folder(config: Mapping[str, Any]) -> Path:
    """Named from the bundle, the data and the settings, so that a repeated command finds its run."""
    data = config["data"]["hashes"] if config["demo"] else [config["dataset"], config["dataset_dir"]]
    digest = fingerprint([_deciding(config), data, config["precision"]])
    fold = [] if config["fold"] is None else [f"fold{config['fold']}"]
    words = [config["bundle"], "demo" if config["demo"] else config["data"]["name"], config["recipe"], *fold]
    return folder_named(words, digest)


def folder_named(words: Sequence[str], digest: str) -> Path:
    return Path("runs", re.sub(r"[^\w-]+", "_", "-".join([*words, digest[:6]]))).resolve()


def claim(run: RunFolder, config: dict[str, Any], plan: Plan) -> None:
    """Make a locked folder this run's. Other work in it is refused; a finished run is left as it is."""
    rows = [
        {"case": case.case.name, "patient": case.case.patient, "split": plan.cohort.split[case.case.name]}
        for case in plan.cohort.cases
    ]
    if run.contents():
        try:
            stored = run.config()
        except RfsegError as error:
            raise RfsegError(
                f"{error} It holds {run.contents()[0].name}. Choose another output_dir."
            ) from None
        # A run that ended before its first epoch did, on a bad setting say, holds nothing to lose.
        if plan.settings.overwrite or not (run.history_file.exists() or run.finished):
            run.clear()
        elif changes := _changes(stored, config, run, rows, plan):
            state = "a finished" if run.finished else "an unfinished"
            raise RfsegError(
                f"{run.path} holds {state} run that differs in: {'; '.join(changes)}. {OTHER_RUN_REMEDY}"
            )
    if not run.finished:
        remove_leftovers(run.path)
        remove_leftovers(run.predictions)
        write_json(run.config_file, config)
        write_table(run.split_file, rows, ["case", "patient", "split"])


def changed_cases(stored: Mapping[str, Any], hashes: Mapping[str, str]) -> list[str]:
    """The cases that have come, gone or changed since a run's config was `stored`."""
    before = stored["data"]["hashes"]
    return sorted(name for name in {*before, *hashes} if before.get(name) != hashes.get(name))


def _ranges(plan: Plan) -> dict[str, list[list[float]]]:
    """The lowest and the highest size and spacing among the training scans."""
    scans = [size_and_spacing(case.source.geometry) for case in plan.training]
    known = {name: np.array([scan[name] for scan in scans if scan[name]]) for name in scans[0]}
    return {name: [rows.min(0).tolist(), rows.max(0).tolist()] for name, rows in known.items() if len(rows)}


def _deciding(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in (*RECORD_KEYS, *_FREE_TO_CHANGE)}


def _changes(
    stored: Mapping[str, Any],
    config: Mapping[str, Any],
    run: RunFolder,
    rows: list[dict[str, str]],
    plan: Plan,
) -> list[str]:
    before, now = _deciding(stored), _deciding(config)
    # Only a plateau schedule does not depend on where training ends.
    if plan.recipe.schedule == "plateau" and not run.finished and now["epochs"] > before["epochs"]:
        before["epochs"] = now["epochs"]
    changes = [
        key if isinstance(now.get(key), dict) else f"{key} (was {before[key]}, is {now.get(key)})"
        for key in before
        if before[key] != now.get(key)
    ]
    if cases := changed_cases(stored, config["data"]["hashes"]):
        changes.append(f"the files of {len(cases)} case(s), such as {', '.join(cases[:3])}")
    elif run.split().to_dict("records") != rows:
        changes.append("the patients or their split")
    labelling = [key for key in ("pairs", "unscored") if stored["data"][key] != config["data"][key]]
    return changes + labelling or ["the preparation of the scans"] * (
        stored["preparation"] != config["preparation"]
    )
