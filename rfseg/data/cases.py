"""A data set as a list of files, before any pixel is read."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rfseg.data.description import Description
from rfseg.data.names import stem
from rfseg.data.problems import Problem

SPLITS = ("train", "val", "test")
SPLIT_WORDS = {
    word: split
    for split, words in zip(
        SPLITS, ["train training tr", "val valid validation dev", "test testing ts"], strict=True
    )
    for word in words.split()
}
MAX_NAME_BYTES = 200
_UNSAFE = re.compile(r"[/\\\x00-\x1f\x7f]|^\.")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")


@dataclass(frozen=True, slots=True)
class Case:
    """One image and its mask.

    Attributes:
        name: Unique in its data set, whatever the letter case, and usable as a file's name.
        images: One file or DICOM folder, or one for each channel.
        labels: One mask, or several to be joined.
        split: `train`, `val` or `test`, where the data set gives one.
        spacing: Millimetres per pixel, one for all axes or one for each, where the data set gives it.
    """

    name: str
    images: tuple[Path, ...]
    labels: tuple[Path, ...]
    patient: str = ""
    split: str | None = None
    spacing: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Dataset:
    """Cases, sorted by name, with what finding them turned up.

    Attributes:
        notes: What the user should know, as sentences.
        problems: What must be put right before a run. `survey` passes these on.
        unpaired: Scans in the folder that belong to no case.
    """

    name: str
    cases: list[Case]
    description: Description = field(default_factory=Description)
    notes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    unpaired: list[Path] = field(default_factory=list)


def folded(text: str) -> str:
    """Text as a file system that ignores case and Unicode forms would compare it."""
    return unicodedata.normalize("NFKC", text).casefold()


def words(name: str) -> list[str]:
    """The words and numbers of a name, in lower case: `imagesTr_01b` gives images, tr, 01, b."""
    return [word.lower() for word in _WORD.findall(unicodedata.normalize("NFC", name))]


def varying_parts(paths: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Each path's parts, less the leading ones that all share."""
    shared = next(
        (depth for depth, level in enumerate(zip(*paths, strict=False)) if len(set(level)) > 1),
        min(map(len, paths), default=0),
    )
    return [path[shared:] for path in paths]


def name_cases(cases: Iterable[Case]) -> tuple[list[Case], list[Problem]]:
    """Give every case a safe, unique name: its own, or its image's, after the folders that tell it apart."""
    groups: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        groups[folded(case.name or stem(case.images[0]))].append(case)
    named = []
    for group in groups.values():
        folders = varying_parts([case.images[0].parent.parts for case in group])
        shared = set(folders[0]).intersection(*folders)
        for case, parts in zip(group, folders, strict=True):
            name = case.name or "_".join([*(p for p in parts if p not in shared), stem(case.images[0])])
            safe = _UNSAFE.sub("_", name).encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")
            named.append(replace(case, name=safe))
    named.sort(key=lambda case: (case.name, case.images))
    counts = Counter(folded(case.name) for case in named)
    unique = {folded(case.name): case for case in reversed(named)}
    problems = [
        Problem(
            str(case.images[0]),
            f"{counts[key]} cases are named '{case.name}'.",
            "List each image once, and give different images different names in a 'case' column.",
        )
        for key, case in unique.items()
        if counts[key] > 1
    ]
    return list(reversed(unique.values())), problems
