"""The folder that `rfseg report` writes. A new report replaces an earlier one's files, and no others."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from rfseg.errors import RfsegError
from rfseg.files import read_json, write_json, write_text
from rfseg.reporting.page import embedded
from rfseg.reporting.study_runs import StudyRun
from rfseg.reporting.style import bitmap, encode, render
from rfseg.reporting.table import Table
from rfseg.run_folder import RunFolder
from rfseg.tables import write_table

_PAGE = "report.html"
_CONTENTS = ".rfseg-report.json"


class ReportFolder:
    """Files are written to a draft, and moved into place once the whole report is made."""

    def __init__(self, path: Path) -> None:
        self.path, self.page = path, path / _PAGE
        if path.exists() and not path.is_dir():
            raise RfsegError(f"{path} is a file. Give -o a folder to write the report into.")
        if RunFolder(path).config_file.exists():
            raise RfsegError(f"{path} is a run folder, with a report of its own. Give -o another folder.")
        self._earlier = set(read_json(path / _CONTENTS)) if (path / _CONTENTS).is_file() else set()
        self._refuse_to_replace([_PAGE])

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=self.path) as draft:
            self._draft = Path(draft)
            yield
            names = _files(self._draft)
            self._refuse_to_replace(names)
            write_json(self.path / _CONTENTS, sorted(self._earlier | names))
            for name in sorted(names, key=lambda name: name == _PAGE):
                (self.path / name).parent.mkdir(exist_ok=True)
                (self._draft / name).replace(self.path / name)
        for name in _files(self.path) & self._earlier - names:
            (self.path / name).unlink()
        write_json(self.path / _CONTENTS, sorted(names))

    def write_page(self, text: str) -> None:
        write_text(self._draft / _PAGE, text)

    def write_table(self, table: Table) -> None:
        if table:
            self.write_csv(table.name, table.rows, table.csv_columns())
            write_text(self._draft / "tables" / f"{table.name}.md", table.markdown())
            write_text(self._draft / "tables" / f"{table.name}.tex", table.latex())

    def write_csv(self, name: str, rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
        write_table(self._draft / "tables" / f"{name}.csv", rows, columns)

    def write_figure(self, name: str, figure: Figure, scans: bool) -> str:
        """Write a figure as PDF and PNG, and return it as the source of an image on the page.

        A figure of `scans` is pixels anyway. Drawn once and kept as JPEG in the PDF and on the page, it
        takes a fifth of the time and a tenth of the space.
        """
        stem = self._draft / "figures" / name
        stem.parent.mkdir(exist_ok=True)
        picture = bitmap(figure)
        stem.with_suffix(".png").write_bytes(png := encode(picture, "png"))
        stem.with_suffix(".pdf").write_bytes(encode(picture, "pdf") if scans else render(figure, "pdf"))
        return embedded(encode(picture, "jpeg"), "jpeg") if scans else embedded(png)

    def write_key(self, runs: Sequence[StudyRun], cases: pd.DataFrame) -> None:
        """What the numbers stand for, in files that only their owner can read."""
        keys = {
            "private_case_key.csv": (cases.to_dict("records"), list(cases)),
            "private_run_key.csv": (
                [{"run": run.number, "folder": str(run.folder.path)} for run in runs],
                ["run", "folder"],
            ),
        }
        for name, (rows, columns) in keys.items():
            write_table(self._draft / name, rows, columns)
            (self._draft / name).chmod(0o600)

    def _refuse_to_replace(self, names: Iterable[str]) -> None:
        for name in sorted(set(names) - self._earlier):
            if (self.path / name).exists():
                raise RfsegError(
                    f"{self.path / name} is not from an earlier rfseg report. "
                    "Move it, or give -o another folder."
                )


def _files(folder: Path) -> set[str]:
    found = (path for pattern in ("*", "tables/*", "figures/*") for path in folder.glob(pattern))
    return {path.relative_to(folder).as_posix() for path in found if path.is_file()}
