"""Writing a manifest for a folder of scans."""

import logging
from pathlib import Path

import yaml

from rfseg.data.cases import Dataset
from rfseg.data.dataset import description_of, open_dataset
from rfseg.data.description import read_description
from rfseg.data.manifest import write_manifest
from rfseg.data.problems import refuse
from rfseg.errors import RfsegError
from rfseg.files import write_text

logger = logging.getLogger(__name__)

# What the manifest's own rows now settle.
_SETTLED = {
    "manifest",
    "files",
    "skip",
    "spacing_table",
    "patient",
    "numbers_per_patient",
    "ask_patient",
    "split",
}
_PROSE = {"name", "about", "source", "licence"}


def manifest(
    folder: str | Path,
    output: str | Path,
    *,
    dataset: str | None = None,
    patient: str | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Find a folder's image and mask pairs, and list them in a CSV. No pixels are decoded.

    What is known of the whole set, such as its label names, goes in a description of the same name.

    Args:
        folder: In one of the layouts of `docs/data.md`.
        output: The CSV to write. Its paths are relative to it.
        dataset: A description, by name or path, where the folder's layout is not recognised without one.
        patient: `file`, `folder`, a CSV of names and patients, or a pattern whose group is the patient.
        overwrite: Replace `output` if it exists. A description is never replaced.

    Returns:
        The cases that were written, and the files that were left unpaired.
    """
    output = Path(output).expanduser()
    if output.suffix.lower() != ".csv" or output.is_dir():
        raise RfsegError(f"{output} cannot be a manifest. Give the name of a file that ends in .csv.")
    if output.exists() and not overwrite:
        raise RfsegError(f"{output} exists. Give another name, or --overwrite to replace it.")
    found = open_dataset(dataset, Path(folder), patient=patient, rescan=True)
    for note in found.notes:
        logger.info("%s", note)
    refuse(found.name, found.problems)
    _describe(found, output)
    write_manifest(output, found.cases)
    return found


def _describe(found: Dataset, output: Path) -> None:
    content = found.description.model_dump(exclude=_SETTLED, exclude_defaults=True)
    target = output.with_suffix(".yaml")
    if existing := description_of(output):
        kept = read_description(existing).model_dump()
        if differing := [key for key, value in content.items() if key not in _PROSE and kept[key] != value]:
            raise RfsegError(
                f"{existing} would describe {output.name}, but its {', '.join(differing)} would not fit this "
                "folder. Remove it, or give the manifest another name."
            )
        logger.info("%s describes the manifest, and is kept.", existing)
    elif content and target.exists():
        raise RfsegError(
            f"{target} exists, and the description would go there. Give the manifest another name."
        )
    elif content:
        content["manifest"] = output.name
        write_text(target, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))
        logger.info("%s describes the whole set. Keep it beside the manifest.", target)
