"""Commands on inputs of ten times the usual size."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import inputs, masks
from benchmarks.job import Job, Result
from benchmarks.masks import BODY, TOY, sides
from benchmarks.processes import RFSEG, as_options, timed_command

_PAIRS: dict[str, tuple[str, Callable[[tuple[int, ...]], masks.Pair]]] = {
    "organ": ("one organ", lambda shape: masks.organ(shape, 0.6)),
    "labels": ("100 labels", masks.many_labels),
    "speckle": ("one organ, all speckle", lambda shape: masks.speckled(masks.organ(shape, 0.4), 1)),
    "labels_speckle": ("100 labels, all speckle", lambda shape: masks.speckled(masks.many_labels(shape), 1)),
}


def many_images(job: Job, command: str) -> Iterator[Result]:
    for count in job.sized((10, 20), (1000, 10_000)):
        folder = inputs.shapes(job, count)
        if command == "predict":
            words = [inputs.planar_run(job), "-i", folder / "images", "-o", "masks", "--device", job.device]
        elif command == "score":
            words = [inputs.other_masks(job, count), folder / "labels", "-o", "scores.csv"]
        elif command == "train":
            settings = {**inputs.TINY_NETWORK, "dataset_dir": folder, "epochs": 1, "device": job.device}
            words = ["unet_trf204", *as_options(settings)]
        else:
            words = [folder, "-o", "manifest.csv"] if command == "manifest" else [folder]
        work = f"`rfseg {command}`: {count:,} images of {inputs.SIDE}x{inputs.SIDE}"
        work += ", one epoch of a tiny U-Net" * (command == "train")
        yield timed_command(job, work, [*RFSEG, command, *words])


def check_volume(job: Job) -> Iterator[Result]:
    """Three small cases go with the large one, since a set that cannot be split fails the check."""
    words = [*RFSEG, "check", _body(job), "--patient", "file"]
    yield timed_command(job, f"`rfseg check`: a volume of {sides(_shape(job))}, and three small ones", words)


def predict_volume(job: Job) -> Iterator[Result]:
    scan = _body(job) / "images" / "body.nii.gz"
    words = [*RFSEG, "predict", inputs.volume_run(job), "-i", scan, "-o", "masks", "--device", job.device]
    yield timed_command(job, f"`rfseg predict`: a tiny 3D U-Net on a volume of {sides(_shape(job))}", words)


def score_volume(job: Job, kind: str) -> Iterator[Result]:
    (name, make_pair), shape, files = _PAIRS[kind], _shape(job), ("predicted.nii.gz", "reference.nii.gz")

    def make(folder: Path) -> None:
        for file, label_map in zip(files, make_pair(shape), strict=True):
            masks.save_volume(label_map, folder / file)

    folder = job.made_once(f"masks_{kind}", make)
    yield timed_command(
        job,
        f"`rfseg score`: {sides(shape)}, {name}",
        [*RFSEG, "score", *(folder / file for file in files), "-o", "scores.csv"],
        note=lambda seconds: masks.rate(math.prod(shape), seconds),
    )


def report_study(job: Job) -> Iterator[Result]:
    """The first paper's full size."""
    study = inputs.made_up_study(job, *job.sized((1, 64), (14, 576)))
    work = f"`rfseg report`: {len(list(study.glob('*/*')))} made-up runs of 150 test cases"
    yield timed_command(job, work, [*RFSEG, "report", study, "-o", "report"])


def _shape(job: Job) -> tuple[int, ...]:
    return job.sized(TOY, BODY)


def _body(job: Job) -> Path:
    def make(folder: Path) -> None:
        masks.save_case(masks.organ(_shape(job), 0.6)[1], folder, "body")
        for seed in (1, 2, 3):
            masks.save_case(masks.organ(TOY, 0.6)[1], folder, f"small{seed}", seed)

    return job.made_once("body", make)
