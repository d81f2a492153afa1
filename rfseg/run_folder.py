"""The files of a run: where they are, and how to read them."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from rfseg.errors import RfsegError
from rfseg.files import read_json
from rfseg.tables import read_table

if TYPE_CHECKING:
    import pandas as pd

RunPath = str | os.PathLike[str]
"""A run's path, or its `RunFolder`."""

FORMAT = 1
RECORD_KEYS = (
    "format",
    "bundle",
    "command",
    "demo",
    "reasons",
    "data",
    "preparation",
    "inference",
    "versions",
    "hardware",
)
"""The keys of `config.json` that describe the run. All others are its settings."""


class RunFolder:
    """One run's folder. It holds all that prediction and reports need, and may be moved."""

    def __init__(self, path: RunPath) -> None:
        self.path = Path(path).expanduser()
        self.config_file = self.path / "config.json"
        self.bundle_folder = self.path / "bundle"
        self.bundle_file = self.bundle_folder / "auto.json"
        self.split_file = self.path / "split.csv"
        self.history_file = self.path / "history.csv"
        self.model_file = self.path / "model.pt"
        self.checkpoint_file = self.path / "checkpoint.pt"
        self.metrics_file = self.path / "metrics.csv"
        self.metrics_before_removal_file = self.path / "metrics_before_removal.csv"
        self.summary_file = self.path / "summary.json"
        self.report_file = self.path / "report.html"
        self.predictions = self.path / "predictions"
        self.figures = self.path / "figures"
        self.tensorboard = self.path / "tensorboard"

    def __repr__(self) -> str:
        return f"RunFolder({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def finished(self) -> bool:
        """The report is the last file that a run writes."""
        return self.report_file.is_file()

    def config(self) -> dict[str, Any]:
        if not self.path.exists():
            raise RfsegError(f"There is no run folder {self.path}. Correct the path.")
        try:
            config = read_json(self.config_file)
            number = config["format"]
        except (OSError, ValueError, KeyError, TypeError):
            raise RfsegError(f"{self.path} is not a run folder: it has no config.json from rfseg.") from None
        if number != FORMAT:
            raise RfsegError(
                f"{self.path} has format {number}, from a newer rfseg. Upgrade rfseg to open it."
            )
        return dict(config)

    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in self.config().items() if key not in RECORD_KEYS}

    def summary(self) -> dict[str, Any]:
        return dict(read_json(self.summary_file))

    def metrics(self, before_removal: bool = False) -> "pd.DataFrame | None":
        """A row for each test case and label, or None if the run has no such scores."""
        file = self.metrics_before_removal_file if before_removal else self.metrics_file
        return read_table(file) if file.is_file() else None

    def history(self) -> "pd.DataFrame":
        return read_table(self.history_file)

    def split(self) -> "pd.DataFrame":
        return read_table(self.split_file)

    def contents(self) -> list[Path]:
        """Those of a run's files and folders that exist, with `config.json` last."""
        paths = [path for path in reversed(vars(self).values()) if path is not self.path]
        return [path for path in paths if path.exists()]

    def clear(self) -> None:
        """Delete the run, and leave whatever else the folder holds."""
        for path in self.contents():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def locked(self) -> AbstractContextManager[None]:
        """Hold the folder against other processes."""
        busy = RfsegError(
            f"Another process is writing {self.path}. Wait for it, or choose another output_dir."
        )
        return holding(self.path / ".lock", busy)


@contextmanager
def holding(lock_file: Path, busy: RfsegError, patience: float = 0) -> Iterator[None]:
    """Hold a lock, or raise `busy` after `patience` seconds. The system frees that of a process that dies."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file)
    try:
        lock.acquire(patience)
    except Timeout:
        raise busy from None
    try:
        yield
    finally:
        lock.release()


def is_run(file_names: Collection[str]) -> bool:
    """Whether a folder with these files is a run's."""
    return "config.json" in file_names and "split.csv" in file_names


def find_runs(paths: Iterable[str | Path]) -> list[RunFolder]:
    """Every run folder at or below `paths`, each once."""
    runs: dict[Path, RunFolder] = {}
    for path in map(Path, paths):
        found = []
        for folder, subfolders, files in os.walk(path.expanduser()):
            subfolders.sort()
            if is_run(files):
                found.append(RunFolder(folder))
                subfolders.clear()
        if not found:
            raise RfsegError(f"There is no run folder at or below {path}. Name a folder that training wrote.")
        runs.update({run.path.resolve(): run for run in found})
    return list(runs.values())
