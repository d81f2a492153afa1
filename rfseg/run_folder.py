"""The files of a run: where they are, and how to read them."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from rfseg.errors import RfsegError
from rfseg.files import read_json
from rfseg.tables import read_table

if TYPE_CHECKING:
    import pandas as pd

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

    def __init__(self, path: str | Path) -> None:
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

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against other processes. The system frees the lock of one that dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise RfsegError(
                f"Another process is writing {self.path}. Wait for it, or choose another output_dir."
            ) from None
        try:
            yield
        finally:
            lock.release()


def find_runs(paths: Iterable[str | Path]) -> list[RunFolder]:
    """Every run folder at or below `paths`, each once."""
    runs: dict[Path, RunFolder] = {}
    for path in map(Path, paths):
        found = []
        for folder, subfolders, files in os.walk(path.expanduser()):
            subfolders.sort()
            if "config.json" in files and "split.csv" in files:
                found.append(RunFolder(folder))
                subfolders.clear()
        if not found:
            raise RfsegError(f"There is no run folder at or below {path}. Name a folder that training wrote.")
        runs.update({run.path.resolve(): run for run in found})
    return list(runs.values())
