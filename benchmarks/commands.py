"""Every command, the bundle runner and the Python API on a small input, and how fast the light ones start."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.inputs import (
    SIDE,
    made_up_study,
    other_masks,
    planar_run,
    small_count,
    small_set,
    small_settings,
)
from benchmarks.job import Job, Result
from benchmarks.processes import RFSEG, as_options, run, timed_command

_BUNDLE = Path(__file__).parents[1] / "bundles" / "unet_trf204.json"
_SET = f"100 images of {SIDE}x{SIDE}"
_TRAINING = f"a tiny U-Net for 5 epochs on {_SET}"
_TRAIN_MINUTES = 0.2


def _api(function: str, *arguments: object, **settings: object) -> list[object]:
    call = f"import rfseg; rfseg.{function}(*{list(map(str, arguments))!r}, **{settings!r})"
    return [sys.executable, "-c", call]


def _study_file(job: Job) -> Path:
    settings = small_settings(job)
    study = {"bundles": ["unet_trf54", "unet_trf204"], "datasets": [settings.pop("dataset")]}
    file = job.scratch / "study.yaml"
    file.write_text(json.dumps(study | {"settings": settings}))
    return file


def _mask_folders(job: Job) -> list[Path]:
    return [other_masks(job, small_count(job)), small_set(job) / "labels"]


def _rfseg(*words: object) -> list[object]:
    return [*RFSEG, *words]


SMALL: dict[str, tuple[str, Callable[[Job], Sequence[object]]]] = {
    "synth": (
        f"`rfseg synth`: {_SET}",
        lambda job: _rfseg("synth", "shapes_a", "--count", 100, "--image_size", SIDE, "-o", "set"),
    ),
    "manifest": (f"`rfseg manifest`: {_SET}", lambda job: _rfseg("manifest", small_set(job), "-o", "m.csv")),
    "check": (f"`rfseg check`: {_SET}", lambda job: _rfseg("check", small_set(job))),
    "train": (
        f"`rfseg train`: {_TRAINING}",
        lambda job: _rfseg("train", "unet_trf204", *as_options(small_settings(job))),
    ),
    "bundle_runner": (
        f"`python -m monai.bundle run`: {_TRAINING}",
        lambda job: [
            *(sys.executable, "-m", "monai.bundle", "run", "--config_file", _BUNDLE),
            *as_options(small_settings(job)),
        ],
    ),
    "train_auto": (
        f"`rfseg train auto --minutes {_TRAIN_MINUTES}`: {_SET}",
        lambda job: _rfseg(
            *("train", "auto", "--minutes", job.sized(0.02, _TRAIN_MINUTES)),
            *("--dataset", small_set(job) / "dataset.yaml", "--device", job.device),
        ),
    ),
    "predict": (
        f"`rfseg predict`: a tiny U-Net on {_SET}",
        lambda job: _rfseg(
            "predict", planar_run(job), "-i", small_set(job) / "images", "-o", "masks", "--device", job.device
        ),
    ),
    "score": (
        f"`rfseg score`: {_SET}",
        lambda job: _rfseg("score", *_mask_folders(job), "-o", "scores.csv"),
    ),
    "trf": ("`rfseg trf unet_trf204`", lambda job: _rfseg("trf", "unet_trf204", "--shape", "576,576")),
    "erf": (
        "`rfseg erf`: a tiny U-Net",
        lambda job: _rfseg(
            *("erf", planar_run(job), "--input", min((small_set(job) / "images").iterdir())),
            *("-o", "pictures", "--device", job.device),
        ),
    ),
    "recommend": (
        f"`rfseg recommend`: {_SET}",
        lambda job: _rfseg("recommend", small_set(job), "-o", "b.json"),
    ),
    "design": (
        "`rfseg design --trf 204 --parameters 1M`",
        lambda job: _rfseg("design", "--trf", 204, "--parameters", "1M", "-o", "bundle.json"),
    ),
    "study": (
        f"`rfseg study`: twice {_TRAINING}",
        lambda job: _rfseg("study", _study_file(job), "-o", "runs"),
    ),
    "report": ("`rfseg report`: one run", lambda job: _rfseg("report", planar_run(job), "-o", "report")),
    "export": ("`rfseg export`: a tiny U-Net", lambda job: _rfseg("export", planar_run(job), "-o", "bundle")),
    "api_train": (
        f"`rfseg.train`: {_TRAINING}",
        lambda job: _api("train", "unet_trf204", **small_settings(job)),
    ),
    "api_predict": (
        f"`rfseg.predict`: a tiny U-Net on {_SET}",
        lambda job: _api("predict", planar_run(job), small_set(job) / "images", "masks", device=job.device),
    ),
    "api_score": (
        f"`rfseg.score`: {_SET}",
        lambda job: _api("score", *_mask_folders(job), "scores.csv"),
    ),
}


def small_command(job: Job, name: str) -> Iterator[Result]:
    work, words = SMALL[name]
    yield timed_command(job, work, words(job))


def startup(job: Job) -> Iterator[Result]:
    repeats = job.repeats(3, 5)
    monai = timed_command(job, "", [sys.executable, "-c", "import monai"], job.repeats(2, 5)).seconds
    for work, words, target in (
        ("`rfseg --help`", _rfseg("--help"), 8),
        (SMALL["manifest"][0], SMALL["manifest"][1](job), None),
        (
            "`rfseg report`: one run",
            _rfseg("report", next(made_up_study(job, 1, SIDE).glob("*/*")), "-o", "r"),
            None,
        ),
    ):
        imports = run(words, job.new_folder(), {"PYTHONPROFILEIMPORTTIME": 1}).output
        yield replace(
            timed_command(job, work, words, repeats if target else 0),
            baseline="`import monai`",
            baseline_seconds=monai,
            target=target,
            condition="no torch import",
            holds=not re.search(r"\| +torch$", imports, re.MULTILINE),
        )
