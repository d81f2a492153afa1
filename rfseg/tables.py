"""The CSV files that rfseg writes, in which users' text stays text in a spreadsheet."""

import csv
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfseg.files import atomic_path

if TYPE_CHECKING:
    import pandas as pd

TEXT_COLUMNS = ("case", "patient", "label_name")
# Leading apostrophes are part of the pattern, so that a name that really starts with '= survives too.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def protect(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unprotect(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_table(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """Write `rows` as they come, atomically. None and NaN become empty cells."""
    with atomic_path(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def read_table(path: Path) -> "pd.DataFrame":
    """Read a table that `write_table` wrote. Names such as `007` and `NA` stay text."""
    import pandas as pd

    converters = dict.fromkeys(TEXT_COLUMNS, unprotect)
    return pd.read_csv(path, converters=converters, keep_default_na=False, na_values=[""])


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return protect(value)
    return None if isinstance(value, float) and math.isnan(value) else value
