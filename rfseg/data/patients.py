"""Who each case belongs to. Where names hint at several scans of one person, rfseg asks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rfseg.data.cases import SPLIT_WORDS, Case, Dataset, folded, varying_parts, words
from rfseg.data.names import stem
from rfseg.data.problems import Problem, some
from rfseg.data.sheets import TABLE_SUFFIXES, read_sheet
from rfseg.errors import RfsegError

PART_WORDS = {
    "frame",
    "slice",
    "visit",
    "session",
    "ses",
    "repeat",
    "time",
    "timepoint",
    "day",
    "week",
    "month",
}
"""Words that number the scans of one person."""
GROUP_WORDS = {
    "site",
    "center",
    "centre",
    "hospital",
    "batch",
    "part",
    "fold",
    "set",
    "group",
    "class",
    "year",
}
_RANDOM_ID = re.compile(r"(?=[\d-]*[a-f])[\da-f]{8,}(?:-[\da-f]{4,})*")
_REMEDY = (
    "Set 'patient': --patient folder if each folder is one person; --patient file if each image is another "
    "person; or a pattern whose group is the patient, such as --patient '^([^_]+)_'."
)


def assign_patients(dataset: Dataset, base: Path) -> Dataset:
    """Give every case a patient, by the description's rule or, without one, by the safe defaults.

    Args:
        base: The folder that a table of patients is relative to.
    """
    rule, cases = dataset.description.patient, dataset.cases
    if rule is None:
        return _without_a_rule(dataset)
    patients = _follow(rule, cases, base)
    if rule.isalpha() and cases and not any(patients):
        raise RfsegError(f"'patient: {rule}' gives no patient for any case. {_REMEDY}")
    step = dataset.description.numbers_per_patient
    if step > 1:
        patients = [_numbered_group(patient, step) if patient.isdecimal() else "" for patient in patients]
    problems = [
        Problem(str(case.images[0]), f"'patient: {rule}' gives no patient for {case.name}.", _REMEDY)
        for case, patient in zip(cases, patients, strict=True)
        if not patient
    ]
    notes = ["Each file is its own patient, as 'patient: file' says."] if rule == "file" else []
    return _with(dataset, patients, notes, problems)


def names_a_table(rule: str) -> bool:
    return rule.lower().endswith(TABLE_SUFFIXES)


def apply_split_ranges(dataset: Dataset) -> Dataset:
    """Give each case the split whose range holds its patient's number, and leave out the rest."""
    ranges = dataset.description.split
    cases, outside = [], []
    for case in dataset.cases:
        number = re.search(r"\d+", case.patient)
        split = next((s for s, (a, b) in ranges.items() if number and a <= int(number[0]) <= b), None)
        if split:
            cases.append(replace(case, split=split))
        else:
            outside.append(case.name)
    if not cases:
        raise RfsegError(
            f"No patient's number is in the 'split' ranges of {dataset.name}. Correct the ranges."
        )
    notes = [f"Left out, as the description's split does not cover them: {some(outside, 3)}."] * bool(outside)
    return replace(dataset, cases=cases, notes=dataset.notes + notes)


def suggested_repeats(names: Sequence[str]) -> list[str]:
    """Names that look like several scans of one person, such as `12_1` and `12_2`; or none."""
    spelt = {name: tuple(words(name)) for name in names if not _RANDOM_ID.fullmatch(name.lower())}
    if len(spelt) < max(2, len(names) / 2):
        return []
    by_number, by_word = defaultdict(list), defaultdict(list)
    for (name, whole), rest in zip(spelt.items(), varying_parts(list(spelt.values())), strict=True):
        end = next((index for index, word in enumerate(rest) if word.isdecimal()), len(rest))
        if PART_WORDS.intersection(whole[: len(whole) - len(rest) + end][-1:]):
            by_number["parts"].append(name)
        if whole and whole[0].isdecimal():
            by_number[whole[0]].append(name)
        by_number[repr(rest[: end + 1]) if any(map(str.isdecimal, whole)) else name].append(name)
        by_word[rest[:1]].append(name)
    shared_numbers = [group for group in by_number.values() if len(group) > 1]
    shared_words = [group for group in by_word.values() if len(group) > 1]
    # One word that most names start with, such as `case`, is no one's name.
    people = [group for group in shared_words if len(group) <= len(names) / 2]
    return next(iter(shared_numbers or people), [])[:2]


def _follow(rule: str, cases: list[Case], base: Path) -> list[str]:
    if rule == "file":
        return [case.name for case in cases]
    if rule == "folder":
        return [folders[0] if folders else "" for folders in _folders(cases)]
    if names_a_table(rule):
        return _look_up(base / Path(rule).expanduser(), cases)
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise RfsegError(f"'patient: {rule}' is not a regular expression: {error}. {_REMEDY}") from None
    group = "patient" if "patient" in pattern.groupindex else min(1, pattern.groups)
    texts = [
        case.images[0].as_posix() if "/" in rule.replace("[^/]", "") else stem(case.images[0])
        for case in cases
    ]
    return [(match and match[group]) or "" for match in map(pattern.search, texts)]


def _look_up(table: Path, cases: list[Case]) -> list[str]:
    """Each case's patient, from a table whose other column names the case, its image or a folder above."""
    if not table.is_file():
        raise RfsegError(f"There is no table of patients at {table}. Correct the 'patient' setting.")
    columns, rows = read_sheet(table, ("patient",))
    known: dict[str, str] = {}
    names = next((column for column in columns if column != "patient"), "name")
    for row in rows:
        name, patient = folded(row.cells.get(names, "")), row.cells.get("patient", "")
        if known.setdefault(name, patient) != patient:
            raise RfsegError(
                f"{table}, line {row.line} gives '{name}' a second patient. Keep one row for it."
            )
    keys = [map(folded, [case.name, stem(case.images[0]), *reversed(case.images[0].parts)]) for case in cases]
    return [next((known[key] for key in options if key in known), "") for options in keys]


def _numbered_group(number: str, step: int) -> str:
    first = (int(number) - 1) // step * step + 1
    return f"{first:0{len(number)}}-{first + step - 1:0{len(number)}}"


def _folders(cases: list[Case]) -> list[tuple[str, ...]]:
    """The folders that tell the images apart, less those that only name a split."""
    return varying_parts(
        [
            tuple(part for part in parts if not SPLIT_WORDS.keys() & words(part) or re.search(r"\d", part))
            for parts in varying_parts([case.images[0].parent.parts for case in cases])
        ]
    )


def _without_a_rule(dataset: Dataset) -> Dataset:
    cases = dataset.cases
    folders = [parts[0] if parts else "" for parts in _folders(cases)]
    stems = sorted({stem(case.images[0]) for case in cases})
    distinct = sorted(set(folders))
    repeats = suggested_repeats(distinct if any(folders) else stems)
    if dataset.description.ask_patient:
        problem = Problem.from_error(dataset.name, RfsegError(dataset.description.ask_patient.strip()))
    elif repeats:
        cause = f"No patients are given, and names such as {' and '.join(repeats)} suggest repeats or frames."
        problem = Problem(dataset.name, cause, _REMEDY)
    elif not any(folders):
        note = "No patients are given, so each file is its own patient. If anyone has several, add --patient."
        return _with(dataset, [], [note], [])
    elif _are_people(distinct, len(cases)):
        note = f"No patients are given, so each folder is one: {some(distinct, 3)}."
        return _with(dataset, folders, [note], [])
    else:
        listed = some([folder or "." for folder in distinct], 3)
        cause = f"No patients are given, and the folders {listed} may or may not be people."
        problem = Problem(dataset.name, cause, _REMEDY)
    return _with(dataset, [], [], [problem])


def _are_people(folders: list[str], cases: int) -> bool:
    if not all(folders) or any((PART_WORDS | GROUP_WORDS).intersection(words(name)) for name in folders):
        return False
    return len(folders) == cases or (len(folders) > 2 and all(re.search(r"\d", name) for name in folders))


def _with(dataset: Dataset, patients: list[str], notes: list[str], problems: list[Problem]) -> Dataset:
    """A case whose patient is not known stands alone, so that its other problems can still be found."""
    patients = patients or [""] * len(dataset.cases)
    cases = [
        replace(case, patient=who or case.name) for case, who in zip(dataset.cases, patients, strict=True)
    ]
    return replace(dataset, cases=cases, notes=dataset.notes + notes, problems=dataset.problems + problems)
