"""Finding image and mask pairs in a folder that nothing describes, from the names alone."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rfseg.data.cases import SPLIT_WORDS, Case, Dataset, varying_parts, words
from rfseg.data.names import stem
from rfseg.data.problems import Problem, some

MASK_WORDS = {
    *("mask", "masks", "label", "labels", "seg", "segs", "segmentation", "segmentations", "gt", "gts"),
    *("annotation", "annotations", "truth", "groundtruth", "roi", "rois", "labelmap", "lbl", "dseg"),
    *("tracing", "tracings", "delineation", "delineations"),
}
_ROLE_WORDS = MASK_WORDS | {
    *("image", "images", "img", "imgs", "imaging", "scan", "scans", "volume", "volumes", "vol", "ground")
}
_CHANNEL = re.compile(r"(.+)_(\d{4})")


@dataclass(frozen=True, slots=True)
class _File:
    """A scan. `key` has the words of each folder and of the name, less those that say image or mask."""

    path: Path
    key: tuple[str, ...]
    marks: tuple[bool, ...]
    """Which of those parts say mask."""


def pair_by_names(root: Path, scans: Sequence[Path]) -> Dataset:
    """Pair the scans of parallel folders, of a mask suffix, of nnU-Net's layout, or of a folder a patient."""
    folders = varying_parts([path.parent.parts for path in scans])
    files = [_parse(path, parts) for path, parts in zip(scans, folders, strict=True)]
    # A word that every file has, as in `seg_001.png` and `seg_001_mask.png`, marks nothing.
    plain = min((_mask_words(file) for file in files), default=0)
    images = [file for file in files if _mask_words(file) == plain]
    masks = [file for file in files if _mask_words(file) > plain]
    cases: list[Case] = []
    problems: list[Problem] = []
    for match in (_same_name, _parallel_folder, _only_mask_in_folder):
        for group, rivals, name in match(images, masks):
            if len(rivals) > 1 or (len(group) > 1 and name is None):
                cause = f"Its pair is unclear among {some([file.path for file in (*group, *rivals)])}."
                remedy = "Keep one image and one mask for each case, or list the pairs in a manifest."
                problems.append(Problem(str(rivals[0].path), cause, remedy))
            else:
                cases.append(Case(name or "", tuple(file.path for file in group), (rivals[0].path,)))
        images, masks = _unused(images, cases), _unused(masks, cases)
        # Once names have paired some files, sharing a folder is too weak a reason to pair the rest.
        if problems or (cases and match is _parallel_folder):
            break
    channels = next((case.images for case in cases if len(case.images) > 1), None)
    notes = (
        [f"Read as the channels of one case, for example: {some([p.name for p in channels])}."]
        if channels
        else []
    )
    if not (cases or problems) and (pairs := _same_but_for_endings(images, masks)):
        cases = [Case("", (image.path,), (mask.path,)) for image, mask in pairs.items()]
        images, masks = _unused(images, cases), _unused(masks, cases)
        first = cases[0].images[0].name, cases[0].labels[0].name
        notes.append("Names were paired without their endings, for example: {} with {}.".format(*first))
    cases = _with_folder_splits(cases)
    if any(case.split for case in cases):
        notes.append("The folders' names give the split.")
    unpaired = sorted(file.path for file in (*images, *masks))
    return Dataset(root.name, cases, notes=notes, problems=problems, unpaired=unpaired)


def _unused(files: list[_File], cases: list[Case]) -> list[_File]:
    used = {path for case in cases for path in (*case.images, *case.labels)}
    return [file for file in files if file.path not in used]


def _with_folder_splits(cases: list[Case]) -> list[Case]:
    """Take the split from folders such as `train` and `imagesTs`, if every case lies in one."""
    splits = []
    for parts in varying_parts([case.images[0].parent.parts for case in cases]):
        said = [words(part) for part in parts if not re.search(r"\d", part)]
        splits.append(
            next((SPLIT_WORDS[word] for part in said for word in part if word in SPLIT_WORDS), None)
        )
    if None in splits or len(set(splits)) < 2:
        return cases
    return [replace(case, split=split) for case, split in zip(cases, splits, strict=True)]


def _parse(path: Path, folders: tuple[str, ...]) -> _File:
    parts = [words(part) for part in (*folders, stem(path))]
    if ".seg." in path.name.lower():
        parts[-1].append("seg")
    key = tuple(" ".join(word for word in part if word not in _ROLE_WORDS) for part in parts)
    return _File(path, key, tuple(not MASK_WORDS.isdisjoint(part) for part in parts))


def _mask_words(file: _File) -> int:
    in_name = sum(word in MASK_WORDS for word in words(file.path.name))
    return sum(file.marks[:-1]) + in_name


Group = tuple[list[_File], list[_File], str | None]
"""Images, the masks that fit them, and the case's name if the images are its channels."""


def _by(files: list[_File], key: Callable[[_File], object]) -> dict[object, list[_File]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return groups


def _same_name(images: list[_File], masks: list[_File]) -> list[Group]:
    """Paths that agree but for the words image and mask, and nnU-Net's channel numbers."""

    def exact(file: _File) -> tuple[str, ...]:
        return (*filter(None, file.key[:-1]), file.key[-1])

    whole = _by(images, exact)
    numbered = [file for file in images if _CHANNEL.fullmatch(stem(file.path))]
    channels = _by(numbered, lambda file: (*exact(file)[:-1], file.key[-1][:-4].strip()))
    groups: list[Group] = []
    for key, rivals in _by(masks, exact).items():
        if key in whole:
            groups += _tell_apart(whole[key], rivals)
        elif key in channels:
            group = sorted(channels[key], key=lambda file: stem(file.path))
            numbers = [int(stem(file.path)[-4:]) for file in group]
            groups.append(
                (group, rivals, stem(group[0].path)[:-5] if numbers == list(range(len(group))) else None)
            )
    return groups


def _tell_apart(images: list[_File], masks: list[_File]) -> list[Group]:
    """Names such as `a-1` and `a_1` have the same words, but the masks' own names may settle it."""
    if len(images) == 1:
        return [(images, masks, None)]
    fitting = [[mask for mask in masks if stem(image.path) in stem(mask.path)] for image in images]
    if all(len(fit) == 1 for fit in fitting) and len({fit[0] for fit in fitting}) == len(images):
        return [([image], fit, None) for image, fit in zip(images, fitting, strict=True)]
    return [(images, masks, None)]


def _parallel_folder(images: list[_File], masks: list[_File]) -> list[Group]:
    """Paths that differ in one folder alone, the mask's: `CT/1.png`, `masks/1.png`."""

    def without(file: _File, level: int) -> tuple[object, ...]:
        return (level, *file.key[:level], *file.key[level + 1 :])

    candidates: dict[object, list[_File]] = defaultdict(list)
    for image in images:
        for level in range(len(image.key) - 1):
            candidates[without(image, level)].append(image)
    marked = [mask for mask in masks if any(mask.marks[:-1])]
    groups = _by(marked, lambda mask: without(mask, max(i for i, mark in enumerate(mask.marks[:-1]) if mark)))
    return [(candidates[key], rivals, None) for key, rivals in groups.items() if key in candidates]


def _only_mask_in_folder(images: list[_File], masks: list[_File]) -> list[Group]:
    """A folder for each case, with a mask and images that are named alike in all: `t1`, `t2`, `seg`."""

    def kind(file: _File) -> str:
        return " ".join(word for word in file.key[-1].split() if word not in file.key[-2].split())

    def folder(file: _File) -> Path:
        return file.path.parent

    beside = _by([file for file in images if len(file.key) > 1], folder)
    found = [
        (sorted(beside[parent], key=kind), rivals)
        for parent, rivals in _by(masks, folder).items()
        if parent in beside
    ]

    def roles(group: list[_File], rivals: list[_File]) -> tuple[str, ...]:
        """A lone image may have any name."""
        return tuple(map(kind, rivals if len(group) == 1 else rivals + group))

    usual = statistics.mode([roles(*pair) for pair in found] or [()])
    if any(re.search(r"\d\d", role) for role in usual):  # numbered slices or visits, not channels
        return []
    return [
        (group, rivals, folder(group[0]).name if len(group) > 1 else None)
        for group, rivals in found
        if roles(group, rivals) == usual
    ]


def _same_but_for_endings(images: list[_File], masks: list[_File]) -> dict[_File, _File]:
    """All images end in one way and all masks in another: `MS01_T1` and `MS01_hippo`."""
    sides, numbered = [], []
    for files in images, masks:
        backwards = [tuple(re.split(r"[\s_.-]+", stem(file.path).casefold()))[::-1] for file in files]
        names = varying_parts(backwards)
        if len(set(names)) < max(len(files), 2):
            return {}
        sides.append(dict(zip(names, files, strict=True)))
        ending = backwards[0][: len(backwards[0]) - len(names[0])]
        numbered.append({word for word in ending if re.search(r"\d", word)})
    # A mask of T2, or of a second visit, may not be that of the first.
    if numbered[1] - numbered[0]:
        return {}
    return {image: sides[1][name] for name, image in sides[0].items() if name in sides[1]}
