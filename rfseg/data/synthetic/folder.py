"""The folder of a synthetic set: images, masks, a manifest and a description."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from tqdm import tqdm

from rfseg.errors import RfsegError
from rfseg.files import write_text
from rfseg.tables import write_table

MOST_CASES = 100_000
DESCRIPTION = "dataset.yaml"
_MANIFEST = "manifest.csv"
_ENTRIES = ("images", "labels", _MANIFEST, DESCRIPTION)

CaseWriter = Callable[[np.random.Generator, Path, Path], None]
"""Draws a case, and writes it to an image's path and a mask's path."""


def check_range(name: str, value: int, lowest: int, highest: int) -> None:
    if not lowest <= value <= highest:
        raise RfsegError(f"{name} cannot be {value}. Give a whole number from {lowest:,} to {highest:,}.")


def write_set(
    folder: Path,
    description: Mapping[str, Any],
    count: int,
    seed: int,
    extension: str,
    write_case: CaseWriter,
) -> Path:
    """Write `count` cases, each its own patient, and return the path of their description.

    Nothing in `folder` is replaced, and an interrupted call leaves no part of a set behind.
    """
    check_range("count", count, 1, MOST_CASES)
    check_range("seed", seed, 0, 2**32 - 1)
    if folder.exists() and not folder.is_dir():
        raise RfsegError(f"{folder} is a file. Name a folder for the set.")
    if taken := [entry for entry in _ENTRIES if (folder / entry).exists()]:
        raise RfsegError(f"{folder} already holds {', '.join(taken)}. Name another folder, or remove them.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as temporary:
        staged = Path(temporary)
        (staged / "images").mkdir()
        (staged / "labels").mkdir()
        rows = []
        for index in tqdm(range(count), f"Drawing {description['name']}", leave=False, delay=1, disable=None):
            patient = f"synthetic{index:05}"
            image, label = (f"{kind}/{patient}{extension}" for kind in ("images", "labels"))
            write_case(np.random.default_rng([seed, index]), staged / image, staged / label)
            rows.append({"image": image, "label": label, "patient": patient})
        write_table(staged / _MANIFEST, rows, ("image", "label", "patient"))
        content = {**description, "synthetic": True, "manifest": _MANIFEST}
        write_text(
            staged / DESCRIPTION, yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=200)
        )
        for entry in _ENTRIES:
            (staged / entry).rename(folder / entry)
    return folder / DESCRIPTION
