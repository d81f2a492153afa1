"""The runs of a study as they stand: finished, unfinished, not started or unreadable."""

import logging
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from rfseg.errors import RfsegError
from rfseg.files import read_json
from rfseg.run_folder import RunFolder, RunPath, find_runs, is_run

_ABSOLUTE_PATH = re.compile(r"(?<![\w:/.)])(?:file://)?(?:~?/|[A-Za-z]:[\\/]|\\\\)[^\s/\\].*")
logger = logging.getLogger(__name__)


@dataclass(eq=False)
class StudyRun:
    """A run and what could be read of it. `remark` says why its scores are not counted, if they are not."""

    number: int
    folder: RunFolder
    state: str = "not started"
    remark: str = ""
    config: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    metrics: pd.DataFrame = field(default_factory=pd.DataFrame)


def read_runs(paths: Iterable[RunPath]) -> list[StudyRun]:
    """Every run at or below `paths`, and those that a `study.json` there plans, each once."""
    folders: dict[Path, RunFolder] = {}
    for path in (Path(path).expanduser() for path in paths):
        planned = _planned(path)
        try:
            found = find_runs([path])
        except RfsegError:
            if not planned:
                raise
            found = []
        folders |= {folder.path.resolve(): folder for folder in (*planned, *found)}
    return [_read(StudyRun(number, folder)) for number, folder in enumerate(folders.values(), 1)]


def without_paths(text: Any) -> str:
    """Text for a page that is shared. A path may hold spaces, so all that follows its start is dropped."""
    return _ABSOLUTE_PATH.sub("[path]", str(text or ""))


def _planned(path: Path) -> list[RunFolder]:
    planned = []
    for folder, subfolders, files in os.walk(path):
        subfolders.sort()
        if is_run(files):
            subfolders.clear()
        elif "study.json" in files:
            plan = Path(folder, "study.json")
            try:
                planned += [RunFolder(plan.parent / name) for name in read_json(plan)["runs"]]
            except (ValueError, KeyError, TypeError):
                raise RfsegError(
                    f'{plan} does not list folders under "runs". Run the study again, or remove the file.'
                ) from None
    return planned


def _read(run: StudyRun) -> StudyRun:
    folder = run.folder
    if not folder.config_file.is_file():
        return run
    try:
        run.config, run.settings = folder.config(), folder.settings()
        if folder.finished:
            run.summary, run.metrics = folder.summary(), _scores(folder)
            run.state = "finished"
        else:
            run.state = "unfinished"
            run.remark = f"epochs done: {len(folder.history()) if folder.history_file.is_file() else 0}"
    except (RfsegError, OSError, ValueError) as error:
        logger.warning("Run %d, in %s, cannot be read and is left out: %s", run.number, folder.path, error)
        run.state = "unreadable"
    return run


def _scores(folder: RunFolder) -> pd.DataFrame:
    table = folder.metrics()
    if table is None or table.empty or not {"case", "patient", "label", "status", "dice"} <= set(table):
        raise ValueError("metrics.csv is missing or incomplete")
    return table
