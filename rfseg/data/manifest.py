"""Manifests: a CSV with a row for each case."""

import math
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath

from rfseg.data.cases import SPLIT_WORDS, Case, Dataset, folded
from rfseg.data.description import SpacingTable
from rfseg.data.names import stem
from rfseg.data.problems import Problem, some
from rfseg.data.sheets import Row, column_key, read_sheet
from rfseg.errors import RfsegError
from rfseg.files import expanded
from rfseg.tables import write_table

_TITLES = {
    "image": r"(?:image|img)s?(?:_?(?:path|file|filename))?",
    "label": r"(?:label|mask|seg|segmentation)s?(?:_?(?:path|file|filename))?",
    "patient": r"(?:patient|subject)s?(?:_?id)?",
    "case": r"case(?:_?(?:id|name))?",
    "split": r"split",
    "spacing": r"(?:(?:pixel|voxel)_?(?:spacing|size)|spacing)(?:_?mm)?",
}
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}


def read_manifest(path: Path, root: Path) -> Dataset:
    """The cases of a manifest whose paths are relative to `root`. Names and patients may still be blank."""
    columns, rows = read_sheet(path, ("image", "label"), _column)
    file_columns = [_numbered(columns, "image"), _numbered(columns, "label")]
    unused = [c for c in columns if c not in {*_TITLES, *file_columns[0], *file_columns[1]}]
    for column in unused:
        _refuse_near_miss(path, column, [title for title in _TITLES if title not in columns])
    cases, problems = [], []
    for row in rows:
        try:
            cases.append(_read_case(row, root, file_columns, "patient" in columns))
        except RfsegError as error:
            problems.append(Problem.from_error(f"{path}, line {row.line}", error))
    if not cases and not problems:
        raise RfsegError(f"{path} lists no cases. Add a row for each image under the header.")
    notes = [f"Columns of {path.name} that are not used: {some(unused)}."] if unused else []
    if len(file_columns[1]) > 1:
        notes.append(f"The masks in the columns {some(file_columns[1])} are joined, keeping their values.")
    return Dataset(path.stem, cases, notes=notes, problems=problems)


def write_manifest(path: Path, cases: Sequence[Case]) -> None:
    """Write the cases with paths relative to `path`, leaving out columns that would be empty."""
    folder = path.parent.resolve()
    rows = []
    for case in cases:
        row: dict[str, str | None] = {}
        for title, files in {"image": case.images, "label": case.labels}.items():
            for number, file in enumerate(files, 1):
                row[title if number == 1 else f"{title}_{number}"] = Path(
                    os.path.relpath(file, folder)
                ).as_posix()
        spacing = " ".join(map(repr, case.spacing or ()))
        rows.append(
            row | {"patient": case.patient, "case": case.name, "split": case.split, "spacing": spacing}
        )
    write_table(path, rows, list(dict.fromkeys(key for row in rows for key, value in row.items() if value)))


def add_spacings(dataset: Dataset, table: SpacingTable, root: Path) -> Dataset:
    """Give each case that has no spacing the one in the description's table."""
    near = [root, root.parent, *(case.images[0].parent.parent for case in dataset.cases[:1])]
    path = next((folder / table.file for folder in near if (folder / table.file).is_file()), None)
    if path is None:
        note = f"{table.file}, which gives the pixel sizes, is not in {root} or just above it."
        return replace(dataset, notes=[*dataset.notes, note])
    name, value = column_key(table.name_column), column_key(table.spacing_column)
    rows = {folded(stem(Path(row.cells.get(name, "")))): row for row in read_sheet(path, (name, value))[1]}
    cases, problems = [], list(dataset.problems)
    for case in dataset.cases:
        row = rows.get(folded(stem(case.images[0])))
        try:
            if row is None or row.fault or value not in row.cells:
                raise RfsegError(
                    f"It gives no single pixel size for {case.images[0].name}. Add or correct its row."
                )
            case = replace(case, spacing=case.spacing or parse_spacing(row.cells[value]))
        except RfsegError as error:
            problems.append(Problem.from_error(path, error))
        cases.append(case)
    return replace(dataset, cases=cases, problems=problems)


def parse_spacing(text: str) -> tuple[float, ...] | None:
    """One size for all axes, or one for each: `0.5`, `0,5 mm`, `0.5 x 0.5 x 2`, `(0.5, 0.5, 2)`."""
    if text.casefold() in _NO_VALUE:
        return None
    numbers = text.casefold().replace("mm", "").strip("()[] ")
    # Beside a decimal point, before a space or in brackets, a comma separates; otherwise it is decimal.
    commas = "," if "." in numbers or text[0] in "([" else r",\s"
    try:
        parts = re.split(rf"(?:{commas}|[\sx\u00d7;\\*])+", numbers)
        spacing = tuple(float(part.replace(",", ".")) for part in parts)
    except ValueError:
        spacing = ()
    if not 1 <= len(spacing) <= 3 or not all(0 < step < math.inf for step in spacing):
        raise RfsegError(
            f"'{text}' is not a pixel size. Give millimetres above 0, as in 0.5 or 0.5 x 0.5 x 2."
        )
    return spacing


def _column(title: str) -> str:
    key = column_key(title)
    for column, pattern in _TITLES.items():
        if match := re.fullmatch(rf"{pattern}(?:_?(\d+))?", key):
            return f"{column}_{int(match[1])}" if match[1] and int(match[1]) != 1 else column
    return key


def _numbered(columns: list[str], title: str) -> list[str]:
    """`image`, `image_2` and so on, in order."""
    matches = [re.fullmatch(rf"{title}(?:_(\d+))?", column) for column in columns]
    return [match[0] for match in sorted(filter(None, matches), key=lambda match: int(match[1] or 1))]


def _refuse_near_miss(path: Path, column: str, absent: list[str]) -> None:
    """A misspelt `patient` or `split` column, if ignored, would change who is tested."""
    meant = get_close_matches(column, absent, n=1, cutoff=0.75)
    meant += [title for title in absent if title in column.split("_") and title != "case"]
    if meant:
        raise RfsegError(
            f"{path} has a column '{column}' but none called '{meant[0]}'. Rename it to '{meant[0]}' if that "
            "is what it holds, or to something unlike it if not."
        )


def _read_case(row: Row, root: Path, file_columns: list[list[str]], has_patients: bool) -> Case:
    cells = row.cells
    if row.fault:
        raise RfsegError(f'{row.fault} Put quotes around cells that hold a comma, as in "0,5".')
    for column in ("image", "label", "patient") if has_patients else ("image", "label"):
        if cells.get(column, "") in ("", "#N/A"):
            raise RfsegError(f"The '{column}' cell is empty. Fill it in, or remove the row.")
    split = cells.get("split", "").casefold()
    if split not in SPLIT_WORDS and split not in _NO_VALUE:
        raise RfsegError(f"'{cells['split']}' is not a split. Write train, val or test.")
    images, labels = (tuple(_locate(cells[c], root) for c in group if c in cells) for group in file_columns)
    spacing = parse_spacing(cells.get("spacing", ""))
    return Case(
        cells.get("case", ""), images, labels, cells.get("patient", ""), SPLIT_WORDS.get(split), spacing
    )


def _locate(text: str, root: Path) -> Path:
    """The first reading of a path that exists: Windows writes backslashes, and macOS decomposes accents."""
    slashed = text.strip('"').replace("\\", "/")
    spellings = [slashed, text, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))]
    for spelling in dict.fromkeys([*spellings, str(expanded(slashed))]):
        if os.path.exists(root / spelling):  # noqa: PTH110 (Path raises on long names)
            return root / spelling
    return Path(slashed) if PureWindowsPath(text).drive else root / slashed
