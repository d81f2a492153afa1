"""Reading every case of a data set once, to learn its labels and to find all that is wrong with it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tqdm import tqdm

from rfseg.data.cases import Case, Dataset
from rfseg.data.decoded import DecodedCase, Reading, decode
from rfseg.data.masks import ON_VALUES
from rfseg.data.problems import Problem, counted, some
from rfseg.data.splits import same_pixels
from rfseg.errors import RfsegError
from rfseg.threads import ahead, usable_cores

__all__ = ["DecodedCase", "Problem", "Survey", "survey"]

MAX_THREADS = 8


@dataclass(frozen=True)
class Survey:
    """What a data set's files hold.

    Attributes:
        cases: Those that could be read, sorted by name.
        labels: Names by foreground value, sorted by value.
        problems: All that would stop a run, the data set's own included.
        notes: What the user should know, the data set's own included.
    """

    cases: list[DecodedCase]
    labels: dict[int, str]
    problems: list[Problem]
    notes: list[str]


def survey(dataset: Dataset, *, keep: bool = True) -> Survey:
    """Decode every case, or find it in the cache. With `keep` false, no pixels are stored."""
    labels = dataset.description.labels
    cases, problems = _decode_all(dataset, labels, keep)
    if not labels:
        labels, consistent = _segment_labels(cases)
        if not consistent:
            cases, problems = _decode_all(dataset, labels, keep)
    notes = [*dataset.notes, *_reading_notes(cases)]
    cases, labels = _settle_labels(cases, labels, notes)
    problems += _label_problems(dataset, cases, labels)
    problems += _odd_ones(cases, lambda case: f"is {len(case.geometry.shape)}D")
    problems += _odd_ones(cases, lambda case: f"has {counted(case.channels, 'channel')}")
    return Survey(cases, labels, problems, notes + _content_notes(cases, labels))


def _decode_all(
    dataset: Dataset, labels: dict[int, str], keep: bool
) -> tuple[list[DecodedCase], list[Problem]]:
    description = dataset.description
    segments = dict.fromkeys(description.background, 0) | {name: value for value, name in labels.items()}
    reading = Reading(description.fill_outlines, description.trust_image_header, segments if labels else None)
    cases, problems = [], list(dataset.problems)
    threads = min(usable_cores(), MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        started = ahead(
            (pool.submit(_try_decode, case, reading, keep) for case in dataset.cases), 2 * threads
        )
        for future in tqdm(started, "Reading", len(dataset.cases), unit="case", disable=None, leave=False):
            if isinstance(result := future.result(), DecodedCase):
                cases.append(result)
            else:
                problems += result
    return cases, problems


def _try_decode(case: Case, reading: Reading, keep: bool) -> DecodedCase | list[Problem]:
    paths = [str(path) for path in (*case.images, *case.labels)]
    remedy = "Correct the path, which is relative to the manifest, or remove the row."
    if missing := [path for path in paths if not os.path.exists(path)]:  # noqa: PTH110 (long names raise in Path)
        return [Problem(path, "There is no such file.", remedy) for path in missing]
    if locked := [path for path in paths if not os.access(path, os.R_OK)]:
        return [Problem(path, "You may not read this file.", "Change its permissions.") for path in locked]
    try:
        return decode(case, reading, keep)
    except RfsegError as error:
        message = str(error)
        culprit = min(paths, key=lambda path: ((message + path).index(path), -len(path)))
        return [Problem.from_error(culprit, error)]


def _segment_labels(cases: list[DecodedCase]) -> tuple[dict[int, str], bool]:
    """The labels that Slicer files name, each with its usual value; and whether all files number them so."""
    uses = Counter(segment for case in cases for segment in case.segment_names.items())
    spellings = {name.strip().casefold(): name for (_, name), _ in reversed(uses.most_common())}
    labels: dict[int, str] = {}
    for (value, name), _ in uses.most_common():
        if name.strip().casefold() in spellings:
            free = max(*labels, *(used for used, _ in uses)) + 1 if value in labels else value
            labels[free] = spellings.pop(name.strip().casefold())
    return labels, len(labels) == len(uses)


def _settle_labels(
    cases: list[DecodedCase], described: dict[int, str], notes: list[str]
) -> tuple[list[DecodedCase], dict[int, str]]:
    found = Counter(value for case in cases for value in case.label_counts)
    binary = len(described) <= 1 and {*found, *described} <= ON_VALUES
    if found and binary and all(len(case.label_counts) <= 1 for case in cases):
        value = min(found, key=lambda value: (value not in described, -found[value], value))
        if len(found) > 1:
            notes.append(
                f"Masks mark their structure with {some(sorted(found))}: read as one label, {value}."
            )
        name = next(iter(described.values()), "foreground")
        return [case.with_single_label(value) for case in cases], {value: name}
    return cases, dict(sorted(described.items())) or {value: f"label {value}" for value in sorted(found)}


def _label_problems(dataset: Dataset, cases: list[DecodedCase], labels: dict[int, str]) -> list[Problem]:
    problems = [
        Problem(
            str(case.case.labels[0]),
            f"It holds {some(unlisted)}, but the description's labels are {some(list(labels), 12)}.",
            "Add the value to 'labels' in the description, or correct the mask.",
        )
        for case in cases
        if (unlisted := sorted(set(case.label_counts) - set(labels)))
    ]
    if cases and not any(case.label_counts for case in cases):
        remedy = "Check that the labels are the masks, with 0 for the background alone."
        problems.append(Problem(str(cases[0].case.labels[0]), "Every mask is empty, like this one.", remedy))
    named = {*dataset.description.unscored, *(value for pair in dataset.description.pairs for value in pair)}
    if cases and (unknown := sorted(named - set(labels))):
        cause = f"'pairs' or 'unscored' has {some(unknown)}, which no mask holds."
        problems.append(Problem(dataset.name, cause, "Correct the description, or list its 'labels'."))
    return problems


def _odd_ones(cases: list[DecodedCase], trait: Callable[[DecodedCase], str]) -> list[Problem]:
    traits = Counter(map(trait, cases))
    usual = max(traits, key=traits.__getitem__, default="")
    return [
        Problem(
            str(case.case.images[0]),
            f"It {trait(case)}, but the usual image in this set {usual}.",
            "Convert it, or move it to a data set of its own.",
        )
        for case in cases
        if trait(case) != usual
    ]


def _reading_notes(cases: list[DecodedCase]) -> list[str]:
    """One note for each kind of change, however many files it was made to."""
    kinds = defaultdict(list)
    for case in cases:
        for note in case.notes:
            kind = note
            for path in (*case.case.labels, *case.case.images):
                kind = kind.replace(path.name, "")
            named = note if kind != note else f"{case.case.name}: {note}"
            kinds[re.sub(r"[-\d.,]+", "", kind)].append(named)
    return [first + f" Likewise for {len(rest)} more." * bool(rest) for first, *rest in kinds.values()]


def _content_notes(cases: list[DecodedCase], labels: dict[int, str]) -> list[str]:
    held = {value for case in cases for value in case.label_counts}
    unmeasured = [case.case.name for case in cases if case.geometry.spacing is None]
    findings: dict[str, Sequence[object]] = {
        "Empty masks": [case.case.name for case in cases if not case.label_counts],
        "Images of one value throughout": [case.case.name for case in cases if case.constant],
        "The same pixels under several names, whose patients stay in one split": [
            " = ".join(case.name for case in copies[:3]) for copies in same_pixels(cases)
        ],
        "Labels that no mask holds": [value for value in labels if held and value not in held],
    }
    notes = [f"{finding}: {some(items, 3)}." for finding, items in findings.items() if items]
    if unmeasured:
        which = f" for {some(unmeasured, 3)}" if len(unmeasured) < len(cases) else ""
        notes.append(f"No pixel size is known{which}, so distances are in px.")
    return notes
