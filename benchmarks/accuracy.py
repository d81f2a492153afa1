"""The test Dice that `rfseg train auto` reaches in a given time."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.job import Job, NotMeasuredError, Result
from benchmarks.processes import RFSEG, Usage, as_options, run
from rfseg.run_folder import RunFolder

_FOLDERS = {"hc18_paper": "hc18", "hippocampus": "Task04_Hippocampus"}


def public_folder(job: Job, dataset: str) -> Path:
    if not (job.data and (job.data / _FOLDERS[dataset]).is_dir()):
        raise NotMeasuredError(f"needs --data, with {_FOLDERS[dataset]} in it")
    return job.data / _FOLDERS[dataset]


def train_auto(job: Job, minutes: float, **data: object) -> tuple[RunFolder, Usage]:
    trained = RunFolder(job.new_folder())
    settings = {**data, "minutes": f"{minutes:.4g}", "device": job.device, "output_dir": trained.path}
    return trained, run([*RFSEG, "train", "auto", *as_options(settings)], job.new_folder())


def public_set(job: Job, dataset: str, minutes: float, least_dice: float) -> Iterator[Result]:
    yield _within(job, minutes, least_dice, dataset=dataset, dataset_dir=public_folder(job, dataset))


def synthetic_set(job: Job, dataset: str, minutes: float, count: int) -> Iterator[Result]:
    """A set on which too coarse a grid would fail. There is no target but the time."""
    yield _within(job, minutes, None, dataset=dataset, count=count)


def _within(job: Job, minutes: float, least_dice: float | None, **data: object) -> Result:
    trained, usage = train_auto(job, minutes, **data)
    summary, config = trained.summary(), trained.config()
    low, high = summary["intervals"]["dice"]
    grid = [f"{key} {config[key]}" for key in ("image_size", "spacing") if config[key]] or ["the source grid"]
    steps = config["epochs"] * config["steps_per_epoch"]
    return Result(
        f"{data['dataset']}: the epochs of `rfseg train auto --minutes {minutes:g}`",
        [summary["train_seconds"]],
        limit=60 * minutes,
        condition=f"Dice {least_dice:.3f}" if least_dice else "",
        holds=summary["dice"] >= (least_dice or 0),
        peak_bytes=usage.peak_bytes,
        note=f"Dice {summary['dice']:.4f} ({low:.4f} to {high:.4f}) on {summary['cases']} cases, with "
        f"{grid[0]}, widths {config['network_def']['channels']} and "
        f"{steps:,} steps. The whole command took {usage.seconds:.0f} s.",
        figures={
            "dice": summary["dice"],
            "val_dice": trained.history()["val_dice"].max(),
            "reasons": config["reasons"],
        },
    )
