"""Pairing scans by a description's `files` patterns."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rfseg.data.cases import Case, Dataset, folded
from rfseg.data.description import Description, FileRule
from rfseg.data.problems import Problem, some
from rfseg.errors import RfsegError

_PIECE = re.compile(r"\{([A-Za-z_]\w*)(:d)?\}|\*|[^*{]+|\{")
Matches = dict[tuple[str, ...], dict[str, list[Path]]]
"""Files by the values of their placeholders, then by the folder that the pattern starts in."""


def pair_by_patterns(description: Description, scans: Sequence[Path]) -> Dataset:
    """The cases that the patterns find. Each rule gets the files that earlier rules left."""
    free = dict.fromkeys(scans)
    cases: list[Case] = []
    problems: list[Problem] = []
    for rule in description.files:
        for case in _apply(rule, list(free), problems):
            cases.append(case)
            for path in (*case.images, *case.labels):
                free.pop(path, None)
    return Dataset(description.name, cases, description, problems=problems, unpaired=list(free))


def _apply(rule: FileRule, scans: list[Path], problems: list[Problem]) -> list[Case]:
    templates = [*rule.image, *rule.label]
    patterns = [_compile(template) for template in templates]
    fields = sorted(patterns[0].groupindex)
    if any(sorted(pattern.groupindex) != fields for pattern in patterns):
        raise RfsegError(
            f"The patterns {some(templates)} have different placeholders. Give each the same ones."
        )
    labels = [_match(pattern, fields, scans) for pattern in patterns[len(rule.image) :]]
    masks = {
        path for found in labels for places in found.values() for paths in places.values() for path in paths
    }
    others = [path for path in scans if path not in masks]
    first, *partners = [_match(pattern, fields, others) for pattern in patterns[: len(rule.image)]] + labels
    cases = []
    for values, places in first.items():
        for place, images in places.items():
            options = [images, *(_nearest(found.get(values, {}), place, len(places)) for found in partners)]
            if not all(options):
                continue
            if rivals := next((paths for paths in options if len(paths) > 1), None):
                cause = f"One pattern fits several files of this case: {some(rivals)}."
                problems.append(Problem(str(images[0]), cause, "Keep one, or make the pattern stricter."))
                continue
            files = tuple(paths[0] for paths in options)
            cases.append(Case("", files[: len(rule.image)], files[len(rule.image) :]))
    return cases


def _nearest(places: dict[str, list[Path]], place: str, images: int) -> list[Path]:
    """The partner in the image's own folder; elsewhere only if no other image could claim it."""
    if place in places or images > 1:
        return places.get(place, [])
    return [path for paths in places.values() for path in paths]


def _match(pattern: re.Pattern[str], fields: list[str], scans: list[Path]) -> Matches:
    found: Matches = defaultdict(lambda: defaultdict(list))
    for path in scans:
        text = path.as_posix()
        if match := pattern.search(text):
            found[tuple(folded(match[field]) for field in fields)][text[: match.start()]].append(path)
    return found


def _compile(template: str) -> re.Pattern[str]:
    seen = set()

    def translate(piece: re.Match[str]) -> str:
        name, digits = piece.groups()
        if not name:
            return "[^/]*" if piece[0] == "*" else re.escape(piece[0])
        if name in seen:
            return f"(?P={name})"
        seen.add(name)
        return f"(?P<{name}>{'[0-9]' if digits else '[^/]'}+)"

    body = _PIECE.sub(translate, re.sub(r"\*+", "*", template.removeprefix("./")))
    return re.compile(f"/{body}$", re.IGNORECASE)
