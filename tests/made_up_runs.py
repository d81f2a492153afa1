"""Run folders with invented scores, for testing and timing the reports without training."""

import zlib

import numpy as np
import pandas as pd

from rfseg.data.scan import Geometry
from rfseg.files import write_json
from rfseg.reporting.erf_figure import ErfDensity, ErfView, save_erf
from rfseg.reporting.examples import choose_examples, save_example
from rfseg.reporting.statistics import summarise
from rfseg.run_folder import FORMAT, RunFolder
from rfseg.tables import write_table


def made_up_scores(cases, labels=(255,), dice=0.9, seed=0):
    """Two cases to a patient. A case is equally hard in every run."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame([(case, label) for case in cases for label in labels], columns=["case", "label"])
    hardness = table["case"].map(lambda case: zlib.crc32(case.encode()) % 100 / 100)
    size = 1 + table["label"].map(list(labels).index) % 4
    score = np.clip(dice - 0.05 * (hardness - 0.5) + random.normal(0, 0.01, len(table)), 0, 1)
    return table.assign(
        status="ok",
        dice=score,
        jaccard=score / (2 - score),
        sensitivity=score,
        specificity=1 - (1 - score) / 10,
        precision=score**1.1,
        accuracy=1 - (1 - score) / 5,
        assd=10 * (1 - score),
        hd95=30 * (1 - score),
        surface_dice=score**2,
        unit="mm",
        reference_volume=1000 / size,
        predicted_volume=990 / size,
        isolated_regions=random.poisson(10 * (1 - score)),
        reference_surface=400 / np.sqrt(size),
        patient=table["case"].map(lambda case: f"person-{case.rpartition('_')[0] or case}"),
    )


def case_names(count, start=0):
    return [f"scan{index // 2:03}x_{index % 2}" for index in range(start, start + count)]


def made_up_scan(shape, labels, shift=1):
    """An image, its mask of nested balls, and that mask shifted."""
    axes = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    ring = (np.sqrt(sum(axis**2 for axis in axes)) / 0.6 * len(labels)).astype(int)
    mask = np.array([*labels, 0])[np.minimum(ring, len(labels))]
    image = (mask > 0) + np.random.default_rng(0).normal(0, 0.3, shape)
    return image[None], mask, np.roll(mask, shift, axis=0)


def made_up_field(image, trf):
    point = [side // 2 for side in image.shape]
    box = [(max(0, at - trf // 2), min(2 * at - 1, at + trf // 2)) for at in point]
    offsets = np.meshgrid(
        *(np.arange(a, b + 1) - at for (a, b), at in zip(box, point, strict=True)), indexing="ij"
    )
    distance = sum(offset**2 for offset in offsets) / trf**2
    values = np.linspace(0, 1, 200)
    curve = ErfDensity(values, np.exp(-30 * values), 0.15, 0.12)
    return ErfView(image, np.exp(-300 * distance), np.exp(-30 * distance), box, point, None, curve, curve)


def made_up_run(
    path,
    bundle="unet_trf54",
    table=None,
    *,
    data=None,
    summary=None,
    shape=None,
    finished=True,
    train=4,
    val=2,
    **settings,
):
    """A run folder. With a `shape` it has pictures. `data` and `summary` replace entries of those records."""
    run = RunFolder(path)
    table = made_up_scores(case_names(8)) if table is None else table
    labels = sorted(set(table["label"]))
    names = {str(label): f"part {label}" for label in labels}
    data = {"name": "phantoms", "labels": names, "pairs": [], "notes": [], "hashes": {"a": "1"}} | (
        data or {}
    )
    config = {
        **{
            "dataset": "/home/someone/study/cases.csv",
            "output_dir": str(path),
            "recipe": "tuned",
            "epochs": 3,
        },
        **{"fold": None, "folds": 3, "gate": "study" if "attention" in bundle else None, "seed": 0},
        **{
            "split_seed": 0,
            "device": "cpu",
            "network_def": {"_target_": "nets.Net", "size": bundle.removeprefix("attention_")},
        },
        **settings,
        **{"format": FORMAT, "bundle": bundle, "command": f"rfseg train {bundle} --output_dir {path}"},
        **{
            "data": data,
            "versions": {"torch": "2.11"},
            "hardware": {"device": "cpu", "processor": "made up"},
        },
    }
    write_json(run.config_file, config)
    split = [
        {"case": f"{s}{i}", "patient": f"{s}{i}", "split": s}
        for s, n in (("train", train), ("val", val))
        for i in range(n)
    ]
    split += table.drop_duplicates("case").assign(split="test").to_dict("records")
    write_table(run.split_file, split, ["case", "patient", "split"])
    epochs = np.arange(1, config["epochs"] + 1)
    history = pd.DataFrame({"epoch": epochs, "train_loss": 1 / epochs, "val_loss": 0.1 + 1 / epochs})
    history.assign(val_dice=1 - 0.5 / epochs, learning_rate=1e-3, seconds=2).to_csv(
        run.history_file, index=False
    )
    if not finished:
        return run
    write_table(run.metrics_file, table.to_dict("records"), list(table))
    trf = int(bundle.partition("_trf")[2] or 53)
    measured = {
        **{
            "trf": trf,
            "trf_per_axis": [trf, trf],
            "trf_centre": [trf - 8, trf - 8],
            "object_rate": (400 / trf) ** 2,
        },
        **{
            "erf_rate": 20 / trf,
            "erf_rate_before_training": 1 / trf,
            "parameters": 1000,
            "flops": 1e11 / trf,
        },
        **{"best_epoch": config["epochs"], "epochs_run": config["epochs"], "train_seconds": 60 + trf},
    }
    write_json(run.summary_file, summarise(table, data["pairs"]) | measured | (summary or {}))
    if shape:
        image, reference, prediction = made_up_scan(shape, labels)
        geometry = Geometry(shape, (1.0,) * len(shape), np.eye(4).tolist() if len(shape) == 3 else None)
        for rank, case in choose_examples(table).items():
            save_example(run, rank, case, image, reference, prediction, geometry)
        save_erf(run, made_up_field(image[0], trf))
    run.report_file.touch()
    return run
