"""Recognising a folder's layout: a description's patterns, a `dataset.json`, or the names alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rfseg.data.cases import Dataset
from rfseg.data.decathlon import open_decathlon
from rfseg.data.description import Description, read_description
from rfseg.data.layouts import pair_by_names
from rfseg.data.names import find_scans
from rfseg.data.patterns import pair_by_patterns
from rfseg.data.problems import counted, some
from rfseg.errors import RfsegError
from rfseg.resources import DESCRIPTIONS, description_names


def open_folder(root: Path, description: Description) -> Dataset:
    """The pairs in and under `root`, with whatever description the folder itself yields."""
    scans = _unskipped(description, root, find_scans(root))
    if description.files:
        found = pair_by_patterns(description, scans)
        rule = description.files[0]
        remedy = f"Give the folder whose files are named like {some([*rule.image, *rule.label])}."
    else:
        found = _recognise(root, scans)
        remedy = (
            "Use folders such as images/ and masks/ with matching names, or a suffix as in 1.png and "
            "1_mask.png. To keep your names, give `files` patterns or a manifest, as docs/data.md shows."
        )
    files = counted(len(found.unpaired), "file")
    strays = [path.relative_to(root) for path in found.unpaired]
    # Both ends of the list, which usually shows images and masks alike.
    listed = some([*strays[:2], *strays[2:][-2:], *strays[2:-2]], 4)
    if not found.cases and not found.problems:
        held = f"{files} with no partner ({listed})" if found.unpaired else "no scans"
        if tables := sorted(root.glob("[!.]*.[cC][sS][vV]")):
            remedy += f" If {tables[0]} is one, give it in place of the folder, as --dataset in training."
        raise RfsegError(f"Found no image with a mask in {root}, which holds {held}. {remedy}")
    notes = [f"Left out, with no partner: {files} ({listed})."] if found.unpaired else []
    return replace(found, notes=found.notes + notes)


def with_shipped_description(listed: Dataset) -> Dataset:
    """A manifest's cases, with the shipped description that would have paired each of them so, if any."""
    for description in _recognisable() if listed.cases else ():
        if all(
            [
                (pair.images, pair.labels)
                for pair in pair_by_patterns(description, case.images + case.labels).cases
            ]
            == [(case.images, case.labels)]
            for case in listed.cases
        ):
            return _recognised(listed, description)
    return listed


def _recognise(root: Path, scans: list[Path]) -> Dataset:
    for description in _recognisable():
        found = pair_by_patterns(description, _unskipped(description, root, scans))
        if 2 * len(found.cases) > len(found.unpaired):
            return _recognised(found, description)
    if (root / "dataset.json").is_file():
        return open_decathlon(root / "dataset.json", scans)
    return pair_by_names(root, scans)


def _recognisable() -> Iterator[Description]:
    """A paper's own split is used only when it is asked for by name."""
    descriptions = (read_description(DESCRIPTIONS / f"{name}.yaml") for name in description_names())
    return (description for description in descriptions if description.files and not description.split)


def _recognised(found: Dataset, description: Description) -> Dataset:
    if description.patient == "file":  # true of the published set, but not of every folder like it
        description = description.model_copy(update={"patient": None})
    note = f"The files match the description '{description.name}', which is used."
    return replace(found, description=description, notes=[*found.notes, note])


def _unskipped(description: Description, root: Path, scans: Sequence[Path]) -> list[Path]:
    skipped, depth = {name.strip("/") for name in description.skip}, len(root.parts)
    return [path for path in scans if not skipped or skipped.isdisjoint(path.parts[depth:-1])]
