"""The data sets and runs that commands are timed on. Making them is never timed."""

import sys
from pathlib import Path

from PIL import Image, ImageChops

from benchmarks.job import Job
from benchmarks.processes import RFSEG, as_options, run

SIDE = 64
TINY_NETWORK = {"network_def#channels": [4, 8], "recipe": "tuned", "learning_rate": 0.03}
_FIELDS = (54, 100, 146, 204, 230, 298, 360, 412, 486, 570)


def shapes(job: Job, count: int) -> Path:
    """A folder with `images/`, `labels/` and `manifest.csv`."""
    words = [*RFSEG, "synth", "shapes_a", "--count", count, "--image_size", SIDE, "-o"]
    return job.made_once(f"shapes_{count}", lambda folder: run([*words, folder], job.new_folder()))


def other_masks(job: Job, count: int) -> Path:
    """The masks of `shapes`, moved by two pixels: predictions that owe nothing to a network's luck."""

    def make(folder: Path) -> None:
        for path in (shapes(job, count) / "labels").iterdir():
            with Image.open(path) as mask:
                ImageChops.offset(mask, 2).save(folder / path.name)

    return job.made_once(f"other_masks_{count}", make)


def small_count(job: Job) -> int:
    return job.sized(14, 100)


def small_set(job: Job) -> Path:
    return shapes(job, small_count(job))


def small_settings(job: Job) -> dict[str, object]:
    dataset = str(small_set(job) / "dataset.yaml")
    return {**TINY_NETWORK, "dataset": dataset, "epochs": job.sized(1, 5), "device": job.device}


def planar_run(job: Job) -> Path:
    return _trained(job, "unet_trf204", small_settings(job))


def volume_run(job: Job) -> Path:
    """A tiny 3D run with one label, at the spacing of the large volumes, so that none is resampled."""
    from benchmarks import masks

    def make(folder: Path) -> None:
        for case in range(7):
            masks.save_case(masks.organ((32, 32, 32), 0.4 + case / 20)[1], folder, f"case{case}", case)

    data = {"dataset_dir": job.made_once("small_volumes", make), "patient": "file"}
    return _trained(job, "unet3d", {**TINY_NETWORK, **data, "epochs": job.sized(1, 10), "device": job.device})


def made_up_study(job: Job, datasets: int, pictures: int) -> Path:
    """Twenty runs with invented scores for each data set, of 150 test cases and square `pictures`."""

    def make(folder: Path) -> None:
        sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
        from made_up_runs import case_names, made_up_run, made_up_scores

        for dataset in range(datasets):
            for gain, family in ((0, "unet"), (0.01, "attention_unet")):
                for trf in job.sized(_FIELDS[:2], _FIELDS):
                    dice = 0.93 + gain - 0.3 * 2 ** (-trf / (30 + 8 * dataset))
                    table = made_up_scores(case_names(150), dice=dice, seed=trf + len(family))
                    bundle, name = f"{family}_trf{trf}", f"made_up_{dataset:02}"
                    shape = (pictures, pictures)
                    made_up_run(folder / name / bundle, bundle, table, data={"name": name}, shape=shape)

    return job.made_once(f"study_{datasets}_{pictures}", make)


def _trained(job: Job, bundle: str, settings: dict[str, object]) -> Path:
    words = [*RFSEG, "train", bundle, *as_options(settings), "--output_dir"]
    return job.made_once(bundle, lambda folder: run([*words, folder], job.new_folder()))
