"""The synthetic sets by name, written to a folder or kept in the cache."""

import shutil
import zlib
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from rfseg.data.synthetic.folder import DESCRIPTION, check_range, write_set
from rfseg.data.synthetic.shapes import SHAPE_SETS, draw_shapes
from rfseg.errors import RfsegError, did_you_mean
from rfseg.files import cache_folder, fingerprint, write_text
from rfseg.settings import LARGEST_SIDE

SYNTHETIC_SETS = SHAPE_SETS


def write_synthetic(
    name: str, folder: str | Path, count: int | None = None, image_size: int | None = None, seed: int = 0
) -> Path:
    """Write a set in `SYNTHETIC_SETS`, and return the path of its `dataset.yaml`.

    Args:
        name: Which set.
        folder: Where. It must not hold a set already.
        count: The number of cases: by default 1000 images.
        image_size: The side in pixels: by default 576.
        seed: Another seed gives other cases.
    """
    count, side = _with_defaults(name, count, image_size)
    check_range("seed", seed, 0, 2**32 - 1)

    def write_case(index: int, image: Path, label: Path) -> None:
        drawn = draw_shapes(name, side, np.random.default_rng([seed, index]))
        for pixels, path in zip(drawn, (image, label), strict=True):
            Image.fromarray(pixels).save(path, compress_type=zlib.Z_RLE)

    description = {
        "name": name,
        "source": f"Synthetic: rfseg synth {name} --count {count} --image_size {side} --seed {seed}",
        "labels": {1: "shape"},
    }
    return write_set(Path(folder).expanduser(), description, count, ".png", write_case)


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
    side = 576 if image_size is None else image_size
    check_range(f"image_size of {name}", side, 16, LARGEST_SIDE)
    return 1000 if count is None else count, side


def _inventory(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return fingerprint([(path.relative_to(folder), path.stat().st_size) for path in files])
