"""CPU time and peak memory of `rfseg manifest` and `rfseg check` as a folder grows (Linux).

python benchmarks/check_scaling.py 1000 10000
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 64


def measure(*arguments: object) -> str:
    process = subprocess.Popen(
        [sys.executable, "-m", "rfseg", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"rfseg {arguments[0]} failed")
    return f"{arguments[0]} {usage.ru_utime + usage.ru_stime:.1f} CPU s, {usage.ru_maxrss / 1024:.0f} MB"


def main(counts: list[int]) -> None:
    rng = np.random.default_rng(0)
    mask = Image.fromarray(np.pad(np.ones((SIDE // 2, SIDE // 2), np.uint8), SIDE // 4))
    for count in counts:
        with tempfile.TemporaryDirectory() as temporary:
            root = Path(temporary) / "data"
            root.mkdir()
            for index in range(count):
                Image.fromarray(rng.integers(0, 255, (SIDE, SIDE), np.uint8)).save(root / f"{index}.png")
                mask.save(root / f"{index}_mask.png")
            listing = measure("manifest", root, "-o", root.parent / "list.csv")
            print(f"{count} images: {listing}; {measure('check', root)}")


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [1000, 10000])
