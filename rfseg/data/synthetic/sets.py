"""The synthetic sets by name, written to a folder or kept in the cache."""

import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from PIL import Image

from rfseg.data.synthetic.bricks import BRICK_LABELS, draw_bricks
from rfseg.data.synthetic.folder import DESCRIPTION, check_range, write_set
from rfseg.data.synthetic.nuclei import NUCLEI_LABELS, NUCLEI_PAIRS, SMALLEST_SIDE, draw_nuclei
from rfseg.data.synthetic.shapes import SHAPE_SETS, draw_shapes
from rfseg.data.writing import write_volume
from rfseg.errors import RfsegError, did_you_mean
from rfseg.files import cache_folder, fingerprint, write_text
from rfseg.settings import LARGEST_SIDE

_VOLUME_SETS: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {
    "nuclei": (draw_nuclei, {"modality": "mri", "labels": NUCLEI_LABELS, "pairs": NUCLEI_PAIRS}),
    "bricks": (draw_bricks, {"labels": BRICK_LABELS}),
}
SYNTHETIC_SETS = (*SHAPE_SETS, *_VOLUME_SETS)
# The default count and side, then the smallest and the largest side.
_SHAPE_SIZES = (1000, 576, 16, LARGEST_SIDE)
_VOLUME_SIZES = {"nuclei": (40, 64, SMALLEST_SIDE, 256), "bricks": (20, 12, 6, 256)}


def write_synthetic(
    name: str, folder: str | Path, count: int | None = None, image_size: int | None = None, seed: int = 0
) -> Path:
    """Write a set in `SYNTHETIC_SETS`, and return the path of its `dataset.yaml`.

    Args:
        name: Which set.
        folder: Where. It must not hold a set already.
        count: The number of cases: by default 1000 for shapes, 40 for nuclei and 20 for bricks.
        image_size: The side in pixels: by default 576, 64 and 12.
        seed: Another seed gives other cases.
    """
    count, side = _with_defaults(name, count, image_size)
    command = f"rfseg synth {name} --count {count} --image_size {side} --seed {seed}"
    description = {"name": name, "source": f"Synthetic, drawn by {command}"}

    def write_picture(rng: np.random.Generator, *paths: Path) -> None:
        for pixels, path in zip(draw_shapes(name, side, rng), paths, strict=True):
            Image.fromarray(pixels).save(path, compress_type=zlib.Z_RLE)

    def write_subject(rng: np.random.Generator, *paths: Path) -> None:
        affine = np.eye(4)
        affine[:3, 3] = (1 - side) / 2
        for pixels, path in zip(draw_volume(side, rng), paths, strict=True):
            write_volume(pixels, path, affine)

    folder = Path(folder).expanduser()
    if name in _VOLUME_SETS:
        draw_volume, facts = _VOLUME_SETS[name]
        return write_set(folder, description | facts, count, seed, ".nii.gz", write_subject)
    return write_set(folder, {**description, "labels": {1: "shape"}}, count, seed, ".png", write_picture)


def cached_synthetic(
    name: str, count: int | None = None, image_size: int | None = None, seed: int = 0
) -> Path:
    """As `write_synthetic`, but in rfseg's cache, and drawn only if no whole copy is there."""
    count, side = _with_defaults(name, count, image_size)
    generator = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    folder = cache_folder() / "synthetic" / f"{name}-{fingerprint([count, side, seed, generator])[:16]}"
    seal = folder.with_suffix(".seal")
    with FileLock(folder.with_suffix(".lock")):
        if not seal.is_file() or seal.read_bytes() != _inventory(folder).encode():
            shutil.rmtree(folder, ignore_errors=True)
            write_synthetic(name, folder, count, side, seed)
            write_text(seal, _inventory(folder))
    return folder / DESCRIPTION


def _with_defaults(name: str, count: int | None, image_size: int | None) -> tuple[int, int]:
    if name not in SYNTHETIC_SETS:
        raise RfsegError(f"There is no synthetic set '{name}'. {did_you_mean(name, SYNTHETIC_SETS)}")
    usual_count, usual_side, *limits = _VOLUME_SIZES.get(name, _SHAPE_SIZES)
    side = usual_side if image_size is None else image_size
    check_range(f"image_size of {name}", side, *limits)
    return usual_count if count is None else count, side


def _inventory(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return fingerprint([(path.relative_to(folder), path.stat().st_size) for path in files])
