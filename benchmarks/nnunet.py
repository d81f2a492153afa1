"""nnU-Net's one-epoch trainer on the hippocampus set, and rfseg in a thirtieth of its time.

Both are tested on rfseg's test split. nnU-Net trains on the two other splits, since it has no use for a
validation set. Its side is a row of its own, so that rfseg's can be measured again without it.
"""

import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.accuracy import public_folder, train_auto
from benchmarks.job import Job, NotMeasuredError, Result
from benchmarks.processes import RFSEG, Usage, run, timed_command
from rfseg.files import read_json, write_json
from rfseg.tables import read_table
from rfseg.workflows.cohort import Cohort, load_cohort

_TRAINING_RATIO, _PREDICTION_RATIO = 30, 10
_ID, _CONFIGURATION, _TRAINER = "4", "3d_fullres", "nnUNetTrainer_1epoch"
# What nnUNetv2_train does, short of its last stage, which would segment every training case.
_TRAIN = f"""
import os, sys, torch
from nnunetv2.run.run_training import get_trainer_from_args
device = torch.device(sys.argv[1])
torch.set_num_threads(1 if device.type == "cuda" else int(sys.argv[2]))
torch.backends.cudnn.benchmark = True
get_trainer_from_args("{_ID}", "{_CONFIGURATION}", "all", "{_TRAINER}", device=device).run_training()
"""


def nnunet(job: Job) -> Iterator[Result]:
    import torch

    if not job.nnunet:
        raise NotMeasuredError("needs --nnunet")
    cohort, programs = load_cohort("hippocampus", public_folder(job, "hippocampus")), job.nnunet / "bin"
    variables = {f"nnUNet_{name}": job.scratch / name for name in ("raw", "preprocessed", "results")}
    write_raw(cohort, variables["nnUNet_raw"] / "Dataset004_Hippocampus")
    images, labels = _test_folders(job, cohort, "_0000")
    device = torch.device(job.device)
    selection = {"CUDA_VISIBLE_DEVICES": device.index} if device.index else {}

    def stage(program: str, *words: object) -> Usage:
        return run([programs / program, *words], job.scratch, {**variables, **selection})

    version = stage("python", "-c", "import importlib.metadata as m; print(m.version('nnunetv2'))").output
    name = f"nnU-Net {version.strip()}"
    planning = stage("nnUNetv2_plan_and_preprocess", "-d", _ID, "-c", _CONFIGURATION)
    yield Result(f"{name}: planning and preprocessing", [planning.seconds], peak_bytes=planning.peak_bytes)

    training = stage("python", "-c", _TRAIN, device.type, torch.get_num_threads())
    [epoch] = re.findall(r"Epoch time: ([\d.]+) s", training.output)
    note = f"By its own log. The whole process took {training.seconds:.0f} s."
    yield Result(f"{name}: one epoch", [float(epoch)], peak_bytes=training.peak_bytes, note=note)

    masks = job.scratch / "masks"
    prediction = stage(
        *("nnUNetv2_predict", "-i", images, "-o", masks, "-d", _ID, "-c", _CONFIGURATION),
        *("-f", "all", "-tr", _TRAINER, "-device", device.type),
    )
    dice, tested = _dice(job, masks, labels), _test_cases(cohort)
    yield Result(
        f"{name}: predicting {len(tested)} volumes, with its default flips",
        [prediction.seconds],
        peak_bytes=prediction.peak_bytes,
        note=f"Dice {dice:.4f}.",
        figures={"name": name, "dice": dice, "tested": tested},
    )


def beside_nnunet(job: Job) -> Iterator[Result]:
    file = job.output / "nnunet.json"
    results = read_json(file)["results"] if file.is_file() else []
    if len(results) < 3:
        raise NotMeasuredError("needs the row nnunet in the same folder")
    _, epoch, prediction = (Result(**each) for each in results)
    name, their_dice = prediction.figures["name"], prediction.figures["dice"]
    folder = public_folder(job, "hippocampus")
    cohort = load_cohort("hippocampus", folder)
    if _test_cases(cohort) != prediction.figures["tested"]:
        raise RuntimeError("nnU-Net was tested on other cases. Measure the row nnunet again.")
    images, labels = _test_folders(job, cohort, "")

    minutes = epoch.median / _TRAINING_RATIO / 60
    trained, training = train_auto(job, minutes, dataset="hippocampus", dataset_dir=folder)
    if sorted(trained.split().query("split == 'test'")["case"]) != _test_cases(cohort):
        raise RuntimeError("rfseg train chose another test split than nnU-Net was given.")
    predict = [*RFSEG, "predict", trained.path, "-i", images, "--device", job.device, "-o"]
    run([*predict, job.scratch / "masks"], job.new_folder())
    dice = _dice(job, job.scratch / "masks", labels)
    yield Result(
        f"hippocampus: the epochs of `rfseg train auto --minutes {minutes:.2f}`",
        [trained.summary()["train_seconds"]],
        f"an epoch of {name}",
        epoch.seconds,
        _TRAINING_RATIO,
        condition="at least its Dice",
        holds=dice >= their_dice,
        peak_bytes=training.peak_bytes,
        note=f"Dice {dice:.4f} against {their_dice:.4f}. The whole command took {training.seconds:.0f} s.",
        figures={"dice": dice, "command_seconds": training.seconds},
    )
    work = f"hippocampus: `rfseg predict` on {len(_test_cases(cohort))} volumes"
    ours = timed_command(job, work, [*predict, "masks"])
    yield replace(ours, baseline=name, baseline_seconds=prediction.seconds, target=_PREDICTION_RATIO)


def write_raw(cohort: Cohort, folder: Path) -> None:
    """The training and validation cases, in nnU-Net's layout."""
    names = [name for name, split in cohort.split.items() if split != "test"]
    _copy(cohort, names, folder / "imagesTr", folder / "labelsTr", "_0000")
    labels = {"background": 0} | {name: value for value, name in cohort.labels.items()}
    facts = {"channel_names": {"0": "MRI"}, "labels": labels, "file_ending": ".nii.gz"}
    write_json(folder / "dataset.json", facts | {"numTraining": len(names)})


def _test_cases(cohort: Cohort) -> list[str]:
    return sorted(case.case.name for case in cohort.subset("test"))


def _test_folders(job: Job, cohort: Cohort, channel: str) -> tuple[Path, Path]:
    images, labels = job.new_folder(), job.new_folder()
    _copy(cohort, _test_cases(cohort), images, labels, channel)
    return images, labels


def _copy(cohort: Cohort, names: list[str], images: Path, labels: Path, channel: str) -> None:
    images.mkdir(parents=True, exist_ok=True)
    labels.mkdir(parents=True, exist_ok=True)
    for case in (each.case for each in cohort.cases if each.case.name in names):
        shutil.copyfile(case.images[0], images / f"{case.name}{channel}.nii.gz")
        shutil.copyfile(case.labels[0], labels / f"{case.name}.nii.gz")


def _dice(job: Job, masks: Path, labels: Path) -> float:
    folder = job.new_folder()
    run([*RFSEG, "score", masks, labels, "-o", "scores.csv"], folder)
    return float(read_table(folder / "scores.csv")["dice"].mean())
