"""Small 2D pictures of scans, and the files in a run's `figures` folder that keep them.

A file is a NumPy `.npz` archive with no pickles. Its `header` is JSON text in which `{"array": NAME}`
stands for another member of the archive.
"""

import json
import logging
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from PIL import Image

from rfseg.files import atomic_path

LONGEST_SIDE = 384
_FORMAT = 1
logger = logging.getLogger(__name__)


def grey_picture(plane: np.ndarray) -> np.ndarray:
    """A plane as 8-bit grey of at most `LONGEST_SIDE` pixels, windowed so that outliers do not darken it."""
    plane = np.nan_to_num(plane.astype(np.float32))
    low, high = np.percentile(plane, [0.5, 99.5])
    if high <= low:
        low, high = plane.min(), plane.max()
    grey = (np.clip((plane - low) / ((high - low) or 1), 0, 1) * 255).round().astype(np.uint8)
    return np.asarray(Image.fromarray(grey).resize(_small_shape(plane.shape)[::-1], Image.Resampling.BOX))


def small_mask(mask: np.ndarray) -> np.ndarray:
    """The label values nearest to the pixels of `grey_picture`."""
    sides = zip(mask.shape, _small_shape(mask.shape), strict=True)
    nearest = [((np.arange(new) + 0.5) * old / new).astype(int) for old, new in sides]
    small = mask[np.ix_(*nearest)]
    return small.astype(np.uint8 if small.min() >= 0 and small.max() < 256 else np.int64)


def write_planes(path: Path, content: dict[str, Any]) -> None:
    """Store plain values and arrays, nested in dicts and lists."""
    arrays: dict[str, Any] = {}

    def set_aside(value: np.ndarray | np.generic) -> Any:
        if np.ndim(value) == 0:
            return value.item()
        name = str(len(arrays))
        arrays[name] = value
        return {"array": name}

    header = json.dumps({"format": _FORMAT, "content": content}, default=set_aside)
    with atomic_path(path) as temporary:
        np.savez_compressed(temporary, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def read_planes(path: Path) -> dict[str, Any] | None:
    """What `write_planes` stored. A report does without a picture that is missing or damaged."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(
                archive["header"].tobytes(),
                object_hook=lambda item: archive[item["array"]] if "array" in item else item,
            )
        if header["format"] != _FORMAT:
            raise ValueError("it comes from a newer rfseg")
    except (OSError, ValueError, KeyError, EOFError, BadZipFile, zlib.error) as error:
        logger.warning("The picture in %s is left out: %s", path, error)
        return None
    return dict(header["content"])


def _small_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    scale = min(1, LONGEST_SIDE / max(shape))
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))
