"""Repeats the experiments in docs/advice.md: `python reports/advice_experiments.py {shapes,unseen} FOLDER`.

`shapes` sets the advice against the published saturation ranges. `unseen` sets it against `--measure` on
three kinds of data that the rule was not designed on. Each writes a table into FOLDER.
"""

import argparse
import csv
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from rfseg.data.synthetic import write_synthetic
from rfseg.data.synthetic.folder import write_set
from rfseg.tables import write_table
from rfseg.workflows import measure
from rfseg.workflows.recommend import recommend

PAPER_SIDE = 576
# The side, the count and the seed of each trial.
SHAPE_TRIALS = ((576, 100, 0), (288, 50, 1))
SIDE, COUNT = 48, 200
# Fewer than `--measure` has, so that three families train in minutes on one core.
NETWORKS, PARAMETERS = 5, 10_000


def shapes(folder: Path) -> Iterator[dict]:
    with (Path(__file__).parent / "published" / "saturation.csv").open() as file:
        published = [row for row in csv.DictReader(file) if row["dataset"].startswith("shapes")]
    for side, count, seed in SHAPE_TRIALS:
        for row in sorted(published, key=lambda row: row["dataset"]):
            data = folder / f"{row['dataset']}-{side}"
            if not data.exists():
                write_synthetic(row["dataset"], data, count, side, seed)
            start = time.process_time()
            advice = recommend(data, output=data.with_suffix(".json"), overwrite=True)
            lowest, end = int(row["saturates_from"]), int(row["saturates_to"])
            highest, scale = round(1.5 * end) if lowest else end, PAPER_SIDE / side
            yield {
                "dataset": row["dataset"],
                "image_size": side,
                "count": count,
                "seed": seed,
                "trf": advice.trf,
                "trf_at_576": round(advice.trf * scale),
                "lowest": lowest,
                "highest": highest,
                "within": lowest <= advice.trf * scale <= highest,
                "paper_rule_at_576": round(advice.deciding.paper_rule_trf * scale),
                "cpu_seconds": round(time.process_time() - start, 1),
            }


def unseen(folder: Path) -> Iterator[dict]:
    measure.NETWORKS, measure.PARAMETERS = NETWORKS, PARAMETERS
    for name in ("noisy_outlines", "vessels", "texture_only"):
        if not (folder / name).exists():
            _write_unseen(name, folder / name)
        advice = recommend(folder / name, measure=True, runs=folder / f"{name}-runs")
        for field, dice in zip(advice.measured.fields, advice.measured.dice, strict=True):
            yield {
                "dataset": name,
                "advice": advice.trf,
                "paper_rule": advice.deciding.paper_rule_trf,
                "saturation": advice.measured.saturation,
                "trf": field,
                "val_dice": dice,
            }


def _write_unseen(name: str, folder: Path) -> Path:
    if name == "vessels":
        return write_synthetic(name, folder, COUNT, SIDE)

    def write_case(rng: np.random.Generator, *paths: Path) -> None:
        image, mask = {"noisy_outlines": noisy_outlines, "texture_only": texture_only}[name](rng)
        for pixels, path in zip((np.clip(110 + 30 * image, 0, 255), mask), paths, strict=True):
            Image.fromarray(pixels.astype(np.uint8)).save(path)

    return write_set(folder, {"name": name, "labels": {1: "object"}}, COUNT, 0, ".png", write_case)


def noisy_outlines(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A blob seen only by its outline, a third of which is missing, in noise."""
    mask = _blob(rng)
    outline = mask & ~ndimage.binary_erosion(mask, iterations=2)
    return 2.5 * (outline & (_smooth_noise(rng, 3) > -0.43)) + rng.normal(size=mask.shape), mask


def texture_only(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A blob with the background's mean and variance, and a coarser grain."""
    mask = _blob(rng)
    return np.where(mask, _smooth_noise(rng, 1.0), _smooth_noise(rng, 0.6)), mask


def _smooth_noise(rng: np.random.Generator, sigma: float) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), sigma, mode="wrap")
    return (noise - noise.mean()) / noise.std()


def _blob(rng: np.random.Generator) -> np.ndarray:
    rows, columns = np.indices((SIDE, SIDE)) - rng.uniform(0.33, 0.67, (2, 1, 1)) * SIDE
    angle = np.arctan2(rows, columns)
    wobble = sum(0.1 * np.cos(order * angle + rng.uniform(0, 2 * np.pi)) for order in (2, 3))
    return np.hypot(rows, columns) < rng.uniform(0.2, 0.28) * SIDE * (1 + wobble)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=("shapes", "unseen"))
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    table = []
    for result in {"shapes": shapes, "unseen": unseen}[arguments.experiment](arguments.folder):
        print(*result.values(), flush=True)
        table.append(result)
    write_table(arguments.folder / f"advice_{arguments.experiment}.csv", table, list(table[0]))
