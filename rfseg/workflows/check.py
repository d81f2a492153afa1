"""Checking a data set as training would, and summarising it."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rfseg.data.problems import Problem, counted
from rfseg.data.survey import DecodedCase
from rfseg.errors import RfsegError
from rfseg.workflows.cohort import open_named, survey_and_split


@dataclass(frozen=True)
class Spread:
    """The smallest, median and largest of some measure, for each axis where it has axes."""

    smallest: list[float]
    median: list[float]
    largest: list[float]

    @classmethod
    def of(cls, rows: Sequence[Sequence[float]]) -> "Spread | None":
        axes = list(zip(*rows, strict=True))
        return (
            cls(*([pick(axis) for axis in axes] for pick in (min, statistics.median_low, max)))
            if rows
            else None
        )

    def __str__(self) -> str:
        low, middle, high = (
            " x ".join(f"{size:,.0f}" if size >= 1000 else f"{size:.4g}" for size in sizes)
            for sizes in (self.smallest, self.median, self.largest)
        )
        return middle if low == high else f"{middle} (median), from {low} to {high}"


@dataclass(frozen=True)
class LabelSummary:
    """How many cases hold a label, and its volume or area in them: in pixels unless all have a spacing."""

    value: int
    name: str
    cases: int
    volume: Spread | None
    unit: str

    def __str__(self) -> str:
        size = f"; {self.unit}: {self.volume}" if self.volume else ""
        name = "" if self.name == f"label {self.value}" else f" ({self.name})"
        return f"Label {self.value}{name}: in {counted(self.cases, 'case')}{size}"


@dataclass(frozen=True)
class Check:
    """What `check` found. The figures cover the cases that could be read.

    Attributes:
        problems: All that would stop a run.
        split: How many cases the default split puts on each side; empty while there are problems.
        spacing: In millimetres, over the cases that have one.
    """

    name: str
    problems: list[Problem]
    notes: list[str]
    unpaired: list[str]
    cases: int
    patients: int
    split: dict[str, int]
    channels: int
    shape: Spread | None
    spacing: Spread | None
    labels: list[LabelSummary]

    def __str__(self) -> str:
        lines = [f"Note: {note}" for note in self.notes] + [f"Unpaired: {path}" for path in self.unpaired]
        lines.append(
            f"{self.name}: read {counted(self.cases, 'case')} of {counted(self.patients, 'patient')}"
        )
        if self.split:
            lines.append("Split: " + ", ".join(f"{count} {side}" for side, count in self.split.items()))
        if self.shape:
            lines.append(f"Size: {self.shape}; {counted(self.channels, 'channel')}")
            lines.append(f"Spacing in mm: {self.spacing or 'unknown'}")
        verdict = (
            f"{counted(len(self.problems), 'problem')} would stop a run." if self.problems else "No problems."
        )
        if self.unpaired:
            verdict += f" A run would leave out {counted(len(self.unpaired), 'unpaired file')}."
        return "\n".join([*lines, *map(str, self.labels), verdict])


def check(
    data: str | Path,
    dataset_dir: str | Path | None = None,
    *,
    patient: str | None = None,
    trust_image_header: bool = False,
    sheet: str | Path | None = None,
    overwrite: bool = False,
) -> Check:
    """Read every file of a data set, and return all its problems with a summary. No pixels are kept.

    Args:
        data: A folder, a manifest, a description, or the name of a shipped description or synthetic set.
        dataset_dir: Where a named set's files are.
        patient: `file`, `folder`, a CSV of names and patients, or a pattern whose group is the patient.
        trust_image_header: Lay each mask on its image's grid when their shapes match.
        sheet: A PNG or PDF to draw a sample of the cases in, each with its mask.
        overwrite: Replace `sheet` if it exists.
    """
    sheet = Path(sheet).expanduser() if sheet else None
    if sheet and sheet.suffix.lower() not in (".png", ".pdf"):
        raise RfsegError(f"{sheet} cannot be a contact sheet. Give a name that ends in .png or .pdf.")
    if sheet and sheet.exists() and not overwrite:
        raise RfsegError(f"{sheet} exists. Give another name, or --overwrite to replace it.")
    dataset = open_named(data, Path(dataset_dir) if dataset_dir else None, patient, trust_image_header)
    if sheet and sheet.exists():
        scans = (path for case in dataset.cases for path in (*case.images, *case.labels))
        if sheet.resolve() in map(Path.resolve, scans):
            raise RfsegError(f"{sheet} is one of the data set's files. Give the sheet another name.")
    found, split = survey_and_split(dataset, keep=False)
    if sheet and found.cases:
        from rfseg.reporting.contact_sheet import write_contact_sheet

        write_contact_sheet(sheet, found.cases, found.labels)
    dims = statistics.mode([len(case.geometry.shape) for case in found.cases] or [0])
    usual = [case for case in found.cases if len(case.geometry.shape) == dims]
    sides = Counter(split.values())
    return Check(
        name=dataset.name,
        problems=found.problems,
        notes=found.notes,
        unpaired=[str(path) for path in dataset.unpaired],
        cases=len(found.cases),
        patients=len({case.case.patient for case in found.cases}),
        split={side: sides[side] for side in ("train", "val", "test") if split},
        channels=statistics.mode([case.channels for case in found.cases] or [0]),
        shape=Spread.of([case.geometry.shape for case in usual]),
        spacing=Spread.of([case.geometry.spacing for case in usual if case.geometry.spacing]),
        labels=_summarise_labels(usual, found.labels, dims),
    )


def _summarise_labels(cases: list[DecodedCase], labels: dict[int, str], dims: int) -> list[LabelSummary]:
    measured = all(case.geometry.spacing for case in cases)
    volumes = defaultdict(list)
    for case in cases:
        pixel = math.prod(case.geometry.spacing or ()) if measured else 1
        for value, count in case.label_counts.items():
            volumes[value].append([count * pixel])
    unit = f"mm^{dims}" if measured else "px"
    return [
        LabelSummary(value, name, len(volumes[value]), Spread.of(volumes[value]), unit)
        for value, name in labels.items()
    ]
