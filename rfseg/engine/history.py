"""A row for each epoch. The best epoch, and so early stopping, follow from these rows alone."""

import math
from pathlib import Path

from rfseg.tables import write_table

COLUMNS = ("epoch", "train_loss", "val_loss", "val_dice", "learning_rate", "seconds")


class History:
    def __init__(self, file: Path | None, best_by: str) -> None:
        self.file, self.best_by = file, best_by
        self.rows: list[dict[str, float]] = []

    def __len__(self) -> int:
        return len(self.rows)

    def add(self, *rows: dict[str, float]) -> None:
        self.rows += rows
        if self.file:
            write_table(self.file, self.rows, COLUMNS)

    @property
    def best_epoch(self) -> int:
        """The earliest of the best epochs, counted from 1; 0 before the first has ended."""
        return int(max(self.rows, key=self._merit)["epoch"]) if self.rows else 0

    @property
    def seconds(self) -> float:
        return sum(row["seconds"] for row in self.rows)

    def _merit(self, row: dict[str, float]) -> tuple[float, float]:
        by_dice = self.best_by == "val_dice" and not math.isnan(row["val_dice"])
        return row["val_dice"] if by_dice else 0.0, -row["val_loss"]
