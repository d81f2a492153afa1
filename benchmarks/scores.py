"""Time scoring beside MONAI, on synthetic masks.

    python benchmarks/scores.py [--device cuda] [--repeats 3] [--cpu_time] [--only large]

rfseg computes every column of its table. MONAI computes only Dice and the symmetric surface distance, from
one-hot tensors that are made before its clock starts, except as a command.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rfseg.metrics import score_labels

BRAIN = (171, 236, 191)
ORGAN = (200, 200, 200)
BODY = (512, 512, 600)
SPACING = (0.8, 0.8, 1.25)
MONAI_COMMAND = """
import sys
from pathlib import Path
import torch
from monai.metrics import compute_average_surface_distance, compute_dice
from monai.transforms import LoadImage
for path in sorted(Path(sys.argv[2]).iterdir()):
    maps = [LoadImage()(Path(folder, path.name)) for folder in sys.argv[1:]]
    masks = [torch.stack([each.as_tensor() == label for label in range(1, 9)])[None] for each in maps]
    compute_dice(*masks)
    compute_average_surface_distance(*masks, True, True, spacing=maps[1].pixdim.tolist())
"""


def balls(shape: Sequence[int], centres: np.ndarray, radius: int) -> Tensor:
    """A label map with a ball for each label."""
    label_map = torch.zeros(tuple(shape), dtype=torch.uint8)
    squares = torch.arange(-radius, radius + 1, dtype=torch.int32).square()
    ball = squares[:, None, None] + squares[:, None] + squares < radius**2
    for label, centre in enumerate(centres.tolist(), 1):
        label_map[tuple(slice(at - radius, at + radius + 1) for at in centre)].masked_fill_(ball, label)
    return label_map


def similar_balls(
    shape: Sequence[int], centres: np.ndarray, radius: int, shift: int
) -> tuple[Tensor, Tensor]:
    moves = np.random.default_rng(0).integers(-shift, shift + 1, centres.shape)
    return balls(shape, centres + moves, radius - 1), balls(shape, centres, radius)


def nuclei() -> tuple[Tensor, Tensor]:
    """Four touching structures on each side of a brain, of about 800 voxels each."""
    centres = [(x, y, z) for x in (60, 110) for y in (115, 124) for z in (60, 69)]
    return similar_balls(BRAIN, np.array(centres), 6, 1)


def organ(shape: Sequence[int] = ORGAN, radius: int = 80) -> tuple[Tensor, Tensor]:
    return similar_balls(shape, np.array([shape]) // 2, radius, 5)


def many_labels() -> tuple[Tensor, Tensor]:
    return similar_balls(BODY, np.random.default_rng(1).integers(40, np.array(BODY) - 40, (100, 3)), 30, 3)


def speckled(maps: tuple[Tensor, Tensor], share: float) -> tuple[Tensor, Tensor]:
    """The maps, with a random label in a share of the prediction's pixels."""
    generator, labels = torch.Generator().manual_seed(0), int(maps[1].max())
    for plane in maps[0]:
        noise = torch.randint(labels + 1, plane.shape, generator=generator, dtype=torch.uint8)
        plane.copy_(noise.where(torch.rand(plane.shape, generator=generator) < share, plane))
    return maps


BESIDE_MONAI: dict[str, Callable[[], tuple[Tensor, Tensor]]] = {
    "8 small labels, 171x236x191": nuclei,
    "the same, with 2,000 stray voxels": lambda: speckled(nuclei(), 3e-4),
    "one large organ, 200x200x200": organ,
    "the same, with 8,000 flipped voxels": lambda: speckled(organ(), 2e-3),
}
LARGE: dict[str, Callable[[], tuple[Tensor, Tensor]]] = {
    "one organ 300 voxels wide": lambda: organ(BODY, 150),
    "100 labels": many_labels,
    "one organ, all speckle": lambda: speckled(organ(BODY, 100), 1),
    "100 labels, all speckle": lambda: speckled(many_labels(), 1),
}


def rfseg_assd(prediction: Tensor, reference: Tensor, labels: int) -> list[float]:
    return [score.assd for score in score_labels(prediction, reference, range(1, labels + 1), SPACING)]


def monai_assd(prediction: Tensor, reference: Tensor) -> list[float]:
    from monai.metrics import compute_average_surface_distance, compute_dice

    compute_dice(prediction, reference)
    return compute_average_surface_distance(prediction, reference, True, True, spacing=SPACING)[0].tolist()


def seconds(work: Callable[[], object], options: argparse.Namespace, repeats: int = 1) -> list[float]:
    def clock() -> float:
        children = os.times().children_user + os.times().children_system
        return time.process_time() + children if options.cpu_time else time.perf_counter()

    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return times


def comparison(name: str, ours: list[float], theirs: list[float]) -> str:
    cells = [
        f"{statistics.median(times):.3g} s ({min(times):.3g} to {max(times):.3g})" for times in (ours, theirs)
    ]
    return f"| {name} | {' | '.join(cells)} | {statistics.median(theirs) / statistics.median(ours):.1f}x |"


def beside_monai(options: argparse.Namespace) -> Iterator[str]:
    yield "| case | rfseg | MONAI | ratio |\n|---|---|---|---|"
    for name, make in BESIDE_MONAI.items():
        maps = [each.to(options.device) for each in make()]
        labels = int(maps[1].max())
        masks = [torch.stack([each == label for label in range(1, labels + 1)])[None] for each in maps]
        tools = partial(rfseg_assd, *maps, labels), partial(monai_assd, *masks)
        np.testing.assert_allclose(tools[0](), tools[1](), atol=1e-3)
        yield comparison(name, *(seconds(tool, options, options.repeats) for tool in tools))
    with tempfile.TemporaryDirectory() as folder:
        trees = [Path(folder, side) for side in ("predicted", "reference")]
        for tree, label_map in zip(trees, nuclei(), strict=True):
            tree.mkdir()
            for case in range(20):
                image = nib.Nifti1Image(label_map.roll(case, 1).numpy(), np.diag([*SPACING, 1]))
                nib.save(image, tree / f"{case}.nii.gz")
        commands = (
            ["-m", "rfseg", "score", *trees, "-o", f"{folder}/scores.csv"],
            ["-c", MONAI_COMMAND, *trees],
        )
        runs = [
            partial(subprocess.run, [sys.executable, *each], check=True, capture_output=True)
            for each in commands
        ]
        yield comparison("the command on 20 such brains", *(seconds(run, options) for run in runs))


def large_volume(name: str, options: argparse.Namespace) -> str:
    maps = [each.to(options.device) for each in LARGE[name]()]
    [taken] = seconds(partial(rfseg_assd, *maps, int(maps[1].max())), options)
    rate = 2 * maps[0].numel() / taken / 1e6
    return f"| 512x512x600, {name} | {taken:.3g} s | {rate:.3g} MB/s | {peak_memory()} |"


def many_pictures(count: int, options: argparse.Namespace) -> str:
    from rfseg.workflows.score import score

    with tempfile.TemporaryDirectory() as folder:
        trees = [Path(folder, side) for side in ("predicted", "reference")]
        for tree, label_map in zip(trees, organ((64, 64, 64), 20), strict=True):
            tree.mkdir()
            for case in range(count):
                Image.fromarray(label_map[20 + case % 24].numpy()).save(tree / f"{case}.png")
        [taken] = seconds(lambda: score(trees[0], trees[1], Path(folder, "scores.csv")), options)
    return f"| {count:,} PNG pairs, 64x64 | {taken:.3g} s | {count / taken:.0f} cases/s | {peak_memory()} |"


def peak_memory() -> str:
    unit = 1 if sys.platform == "darwin" else 1024
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9:.2f} GB"


def large(options: argparse.Namespace) -> Iterator[str]:
    yield "| case | time | rate | peak memory of the process |\n|---|---|---|---|"
    jobs = [partial(large_volume, name) for name in LARGE] + [
        partial(many_pictures, n) for n in (1000, 10_000)
    ]
    for job in jobs:
        with get_context("spawn").Pool(1) as pool:  # A process each, so that each has its own peak.
            yield pool.apply(job, (options,))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu_time", action="store_true", help="Count CPU seconds, for a busy machine.")
    parser.add_argument("--only", choices=["beside_monai", "large"])
    arguments = parser.parse_args()
    print(f"torch {torch.__version__}, {arguments.device}, {torch.get_num_threads()} threads")
    for table in large, beside_monai:
        if arguments.only in (None, table.__name__):
            print()
            for line in table(arguments):
                print(line, flush=True)
