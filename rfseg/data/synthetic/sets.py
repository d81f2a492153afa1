"""The synthetic sets by name, written to a folder or kept in the cache."""

import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from PIL import Image

from rfseg.data.synthetic.bricks import BRICK_LABELS, draw_bricks
from rfseg.data.synthetic.folder import DESCRIPTION, check_range, write_set
from rfseg.data.synthetic.nuclei import NUCLEI_LABELS, NUCLEI_PAIRS, SMALLEST_SIDE, draw_nuclei
from rfseg.data.synthetic.shapes import SHAPE_SETS, draw_shapes
from rfseg.data.synthetic.vessels import draw_vessels
from rfseg.data.writing import write_volume
from rfseg.errors import RfsegError, did_you_mean
from rfseg.files import cache_folder, fingerprint, write_text
from rfseg.settings import LARGEST_SIDE


@dataclass(frozen=True)
class _Set:
    """`draw` takes a side and a generator. `count` and `side` are defaults; `facts` go in the description."""

    draw: Callable[[int, np.random.Generator], tuple[np.ndarray, np.ndarray]]
    count: int
    side: int
    side_range: tuple[int, int]
    facts: dict[str, Any]
    volumes: bool = False


_NUCLEI_FACTS = {"modality": "mri", "labels": NUCLEI_LABELS, "pairs": NUCLEI_PAIRS}
_SETS = {
    **{
        name: _Set(partial(draw_shapes, name), 1000, 576, (16, LARGEST_SIDE), {"labels": {1: "shape"}})
        for name in SHAPE_SETS
    },
    "vessels": _Set(draw_vessels, 100, 384, (32, LARGEST_SIDE), {"labels": {1: "vessel"}}),
    "nuclei": _Set(draw_nuclei, 40, 64, (SMALLEST_SIDE, 256), _NUCLEI_FACTS, volumes=True),
    "bricks": _Set(draw_bricks, 20, 12, (6, 256), {"labels": BRICK_LABELS}, volumes=True),
}
SYNTHETIC_SETS = tuple(_SETS)


def write_synthetic(
    name: str, folder: str | Path, count: int | None = None, image_size: int | None = None, seed: int = 0
) -> Path:
    """Write a set in `SYNTHETIC_SETS`, and return the path of its `dataset.yaml`.

    Args:
        name: Which set.
        folder: Where. It must not hold a set already.
        count: The number of cases, by default the set's own, like `image_size`, the side in pixels.
        seed: Another seed gives other cases.
    """
    count, side = _with_defaults(name, count, image_size)
    command = f"rfseg synth {name} --count {count} --image_size {side} --seed {seed}"
    chosen = _SETS[name]
    description = {"name": name, "source": f"Synthetic, drawn by {command}", **chosen.facts}

    def write_picture(rng: np.random.Generator, *paths: Path) -> None:
        for pixels, path in zip(chosen.draw(side, rng), paths, strict=True):
            Image.fromarray(pixels).save(path, compress_type=zlib.Z_RLE)

    def write_subject(rng: np.random.Generator, *paths: Path) -> None:
        affine = np.eye(4)
        affine[:3, 3] = (1 - side) / 2
        for pixels, path in zip(chosen.draw(side, rng), paths, strict=True):
            write_volume(pixels, path, affine)

    extension, write_case = (".nii.gz", write_subject) if chosen.volumes else (".png", write_picture)
    return write_set(Path(folder).expanduser(), description, count, seed, extension, write_case)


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
    chosen = _SETS[name]
    side = chosen.side if image_size is None else image_size
    check_range(f"image_size of {name}", side, *chosen.side_range)
    return chosen.count if count is None else count, side


def _inventory(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return fingerprint([(path.relative_to(folder), path.stat().st_size) for path in files])
