"""Scoring beside MONAI.

rfseg computes every column of its table. MONAI computes only Dice and the symmetric surface distance, from
one-hot tensors that are made before its clock starts, except as a command.
"""

import math
import statistics
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from benchmarks import masks
from benchmarks.clocks import peak_bytes, timed
from benchmarks.job import Job, Result
from benchmarks.masks import BRAIN, ORGAN, SPACING, TOY, sides
from benchmarks.processes import RFSEG, timed_command
from rfseg.metrics import score_labels

_MONAI_COMMAND = """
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


def score_nuclei(job: Job, stray_share: float = 0) -> Iterator[Result]:
    pair = masks.speckled(masks.nuclei(job.sized(TOY, BRAIN)), stray_share)
    yield _beside_monai(job, "8 small labels", pair, stray_share, 1 if stray_share else 25)


def score_organ(job: Job, stray_share: float = 0) -> Iterator[Result]:
    pair = masks.speckled(masks.organ(job.sized(TOY, ORGAN)), stray_share)
    yield _beside_monai(job, "one large organ", pair, stray_share, 1)


def score_files(job: Job) -> Iterator[Result]:
    shape, count = job.sized((TOY, 2), (BRAIN, 20))
    trees = [job.scratch / side for side in ("predicted", "reference")]
    for tree, label_map in zip(trees, masks.nuclei(shape), strict=True):
        for case in range(count):
            masks.save_volume(np.roll(label_map, case, 1), tree / f"{case}.nii.gz")
    ours = timed_command(
        job,
        f"`rfseg score` on {count} pairs of files, 8 small labels, {sides(shape)}",
        [*RFSEG, "score", *trees, "-o", "scores.csv"],
        note=lambda seconds: masks.rate(count * math.prod(shape), seconds),
    )
    theirs = timed_command(job, "", [sys.executable, "-c", _MONAI_COMMAND, *trees])
    yield replace(ours, baseline="a MONAI script", baseline_seconds=theirs.seconds, target=8)


def _beside_monai(job: Job, name: str, pair: masks.Pair, stray_share: float, target: float) -> Result:
    prediction, reference = (torch.from_numpy(each).to(job.device) for each in pair)
    labels, found = range(1, int(reference.max()) + 1), {}

    def rfseg() -> None:
        scores = score_labels(prediction, reference, labels, SPACING)
        found["ours"] = [[score.dice for score in scores], [score.assd for score in scores]]

    ours = timed(rfseg, job.device, 1 + job.repeats(5, 9))[1:]
    peak = peak_bytes()  # before MONAI adds to it

    from monai.metrics import compute_average_surface_distance, compute_dice

    one_hot = [torch.stack([each == label for label in labels])[None] for each in (prediction, reference)]

    def monai() -> None:
        assd = compute_average_surface_distance(one_hot[0], one_hot[1], True, True, spacing=SPACING)
        found["theirs"] = [compute_dice(one_hot[0], one_hot[1])[0].tolist(), assd[0].tolist()]

    # Only a GPU's first call is slower by enough to matter beside seconds of work.
    theirs = timed(monai, job.device, job.on_gpu + job.repeats(1))[job.on_gpu :]
    np.testing.assert_allclose(found["ours"], found["theirs"], atol=1e-3)
    work = f"Dice and ASSD of {name}, {sides(reference.shape)}"
    work += f", with a random label in {stray_share:.2%} of the voxels" if stray_share else ""
    note = masks.rate(reference.numel(), statistics.median(ours))
    return Result(work, ours, "MONAI", theirs, target, peak_bytes=peak, note=note)
