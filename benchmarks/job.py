"""What a row is given, and what it gives back."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, TypeVar

Size = TypeVar("Size")


@dataclass(frozen=True)
class Job:
    """The options of one row.

    Attributes:
        size: `toy`, `quick` or `full`.
        inputs: Made-up inputs, which rows share.
        scratch: The row's own folder, deleted when it ends.
    """

    size: str
    device: str
    chosen_repeats: int | None
    output: Path
    inputs: Path
    scratch: Path
    nnunet: Path | None = None
    data: Path | None = None

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("cuda")

    def sized(self, toy: Size, quick: Size, full: Size | None = None) -> Size:
        return {"toy": toy, "quick": quick, "full": quick if full is None else full}[self.size]

    def repeats(self, quick: int, full: int = 3) -> int:
        return self.chosen_repeats or self.sized(1, quick, full)

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def made_once(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder of `inputs`, filled by `make` the first time that a row asks for it."""
        folder = self.inputs / self.size / name
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            staged = Path(mkdtemp(dir=folder.parent))
            make(staged)
            staged.rename(folder)
        return folder


@dataclass(frozen=True)
class Result:
    """One line of the table.

    Attributes:
        seconds: A time for each repeat; `baseline_seconds` likewise.
        target: The least ratio of the baseline's median time to rfseg's.
        limit: The most seconds.
        condition: What else must be true, and `holds` whether it is.
        figures: Further measurements, for the JSON file only.
    """

    work: str
    seconds: list[float]
    baseline: str = ""
    baseline_seconds: list[float] = field(default_factory=list)
    target: float | None = None
    limit: float | None = None
    condition: str = ""
    holds: bool = True
    peak_bytes: int | None = None
    note: str = ""
    figures: dict[str, Any] = field(default_factory=dict)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def ratio(self) -> float | None:
        return statistics.median(self.baseline_seconds) / self.median if self.baseline_seconds else None

    @property
    def verdict(self) -> str:
        if not (self.target or self.limit or self.condition):
            return ""
        fast = (self.ratio or 0) >= (self.target or 0) and self.median <= (self.limit or self.median)
        return "met" if fast and self.holds else "missed"


class NotMeasuredError(Exception):
    """The row needs something that is not here."""
