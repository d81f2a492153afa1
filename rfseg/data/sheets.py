"""Reading a CSV as spreadsheets and people save it, with every cell as text."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rfseg.errors import RfsegError
from rfseg.tables import unprotect

MAX_BYTES = 64 * 2**20
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
DELIMITERS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50


@dataclass(frozen=True)
class Row:
    """A line of a table. Where `fault` says that its cells do not fit the header, they cannot be trusted."""

    line: int
    cells: dict[str, str]
    fault: str = ""


def column_key(title: str) -> str:
    """`Patient ID` and `patient_id` are one title."""
    return "_".join(re.findall(r"[^\W_]+", title.casefold()))


def read_sheet(
    path: Path, required: tuple[str, ...], rename: Callable[[str], str] = column_key
) -> tuple[list[str], Iterator[Row]]:
    """The columns and rows of a table, whose header is the first line that has the `required` columns.

    Titles go through `rename`. Empty rows and repeats of the header are left out.
    """
    lines = _read_lines(path)
    start, delimiter, columns = _find_header(path, lines, required, rename)
    if repeated := [column for column in columns if column and columns.count(column) > 1]:
        raise RfsegError(
            f"{path} has several columns that mean '{repeated[0]}'. Keep one, and rename the rest."
        )

    def rows() -> Iterator[Row]:
        reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
        last_line = start + 1
        try:
            for record in reader:
                line, last_line = last_line + 1, start + 1 + reader.line_num
                cells = [unprotect(cell.strip()) for cell in record]
                if not any(cells) or _is_comment(cells) or _is_header(cells, columns, required, rename):
                    continue
                if line != last_line and lines[last_line - 1].count('"') % 2 == 0:
                    raise csv.Error("a quotation mark is never closed")
                named = {
                    column: cell for column, cell in zip(columns, cells, strict=False) if column and cell
                }
                fault = "It has more cells than the header." if any(cells[len(columns) :]) else ""
                yield Row(line, named, fault)
        except csv.Error as error:
            raise RfsegError(f"{path} is not valid CSV near line {last_line}: {error}. Correct it.") from None

    return [column for column in columns if column], rows()


def _read_lines(path: Path) -> list[str]:
    if path.stat().st_size > MAX_BYTES:
        raise RfsegError(f"{path} is over {MAX_BYTES >> 20} MB, the limit for a table. Split the data set.")
    try:
        return list(io.StringIO(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise RfsegError(f"{path} is not text in the UTF-8 encoding. Save it as 'CSV UTF-8'.") from None


def _find_header(
    path: Path, lines: list[str], required: tuple[str, ...], rename: Callable[[str], str]
) -> tuple[int, str, list[str]]:
    for index, line in enumerate(lines[:MAX_LINES_ABOVE_HEADER]):
        for delimiter in DELIMITERS:
            titles = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), [])
            columns = [rename(title) for title in titles]
            if set(required) <= set(columns):
                return index, delimiter, columns
    first = next((line.strip()[:80] for line in lines if line.strip()), "")
    raise RfsegError(
        f"{path} has no header with the columns {' and '.join(required)}; it begins {first!r}. "
        f"Start it with a line such as: {','.join(required)}"
    )


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and (cells[0][1:2] == " " or not any(cells[1:]))


def _is_header(
    cells: list[str], columns: list[str], required: tuple[str, ...], rename: Callable[[str], str]
) -> bool:
    places = {columns.index(column): column for column in required}
    return all(place < len(cells) and rename(cells[place]) == column for place, column in places.items())
