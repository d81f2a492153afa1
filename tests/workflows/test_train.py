import json
import subprocess
import sys

import medpy.metric.binary as medpy
import nibabel as nib
import numpy as np
import pytest
import SimpleITK
import torch
from monai.bundle import ConfigParser
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny_runs import TINY_SHAPES, as_words, tiny_run, two_balls, volume_run, write_volumes

from rfseg.data.synthetic import cached_synthetic
from rfseg.resources import BUNDLES
from rfseg.run_folder import RunFolder
from rfseg.workflows.predict import predict
from rfseg.workflows.train import train


def test_the_run_folder_is_whole(shapes_run):
    names = {path.name for path in shapes_run.path.iterdir()} - {".lock", "figures", "tensorboard"}
    tables = {"split.csv", "history.csv", "metrics.csv"}
    assert names == tables | {"config.json", "summary.json", "model.pt", "predictions", "report.html"}
    summary, history = shapes_run.summary(), shapes_run.history()
    assert summary["dice"] > 0.9
    assert summary["best_epoch"] == history["val_loss"].idxmin() + 1
    assert summary["train_seconds"] == pytest.approx(history["seconds"].sum(), abs=0.01)
    assert summary["trf"] == 18
    assert 0 < summary["erf_rate"] != summary["erf_rate_before_training"] > 0
    curves = EventAccumulator(str(shapes_run.tensorboard)).Reload()
    assert [event.value for event in curves.Scalars("val_dice")] == pytest.approx(list(history["val_dice"]))


def test_scores_and_object_rate_follow_from_the_files(shapes_run):
    data = cached_synthetic("shapes_a", 14, 32).parent
    labels = {row.split(",")[0].split("/")[-1]: row.split(",")[1] for row in (data / "manifest.csv").open()}
    split, metrics = shapes_run.split(), shapes_run.metrics().set_index("case")
    assert sorted(path.stem for path in shapes_run.predictions.iterdir()) == list(
        split.query("split=='test'").case
    )
    boxes = []
    for path in shapes_run.predictions.iterdir():
        predicted, true = np.array(Image.open(path)), np.array(Image.open(data / labels[path.name]))
        assert metrics.dice[path.stem] == pytest.approx(medpy.dc(predicted, true))
        assert metrics.assd[path.stem] == pytest.approx(medpy.assd(predicted, true), abs=1e-4)
        boxes.append(np.prod(np.ptp(np.argwhere(true), axis=0) + 1))
    summary = shapes_run.summary()
    assert summary["object_rate"] == pytest.approx(np.mean(boxes) / np.prod(summary["trf_centre"]))


def test_weights_load_into_the_recorded_network(shapes_run):
    network = ConfigParser({"network_def": shapes_run.config()["network_def"]}).get_parsed_content(
        "network_def"
    )
    weights = torch.load(shapes_run.model_file, weights_only=True)
    network.load_state_dict(weights)
    assert all(weight.is_contiguous() for weight in weights.values())


def check_masks_against_scans(run, data):
    for row in run.metrics().itertuples():
        name = f"{row.case}.nii.gz"
        predicted, true = nib.load(run.predictions / name), nib.load(data / "masks" / name)
        np.testing.assert_allclose(predicted.affine, true.affine)
        ours, scan = (SimpleITK.ReadImage(folder / name) for folder in (run.predictions, data / "images"))
        assert ours.IsSameImageGeometryAs(scan)
        masks = [volume.get_fdata() == row.label for volume in (predicted, true)]
        assert row.dice == pytest.approx(medpy.dc(*masks))
        assert row.dice > 0.8
        assert row.assd == pytest.approx(medpy.assd(*masks, true.header.get_zooms()), abs=1e-4)


def test_volumes_come_back_on_their_own_grid_with_their_own_labels(balls_run):
    assert set(balls_run.metrics().label) == {17, 53}
    check_masks_against_scans(balls_run, balls_run.path.parent / "data")
    assert len(balls_run.metrics(before_removal=True)) == len(balls_run.metrics())
    assert balls_run.summary()["before_removal"]["dice"] > 0.8


def test_a_2d_bundle_slices_volumes_and_scores_them_whole(tmp_path):
    manifest = write_volumes(tmp_path / "data")
    run = volume_run(tmp_path / "run", manifest, "unet_trf204", slice_axis="coronal", image_size=24, epochs=8)
    check_masks_against_scans(run, manifest.parent)
    per_slice = []
    for row in run.metrics().itertuples():
        files = (folder / f"{row.case}.nii.gz" for folder in (run.predictions, manifest.parent / "masks"))
        predicted, true = (
            nib.as_closest_canonical(nib.load(file)).get_fdata() == row.label for file in files
        )
        per_slice += [medpy.dc(predicted[:, y], true[:, y]) for y in range(14) if true[:, y].any()]
    assert run.summary()["slice_dice"] == pytest.approx(np.mean(per_slice))


def test_an_unpadded_network_trains_on_patches_and_segments_whole_volumes(tmp_path):
    manifest = write_volumes(tmp_path / "data")
    small = {"network_def#widths": [6, 6, 6], "network_def#dilations": [2, 1], "network_def#head_widths": [8]}
    settings = {"patch_size": 15, "batch_size": 7, "epochs": 12, "learning_rate": 0.05, "tile_size": 20}
    run = train("amygnet", dataset=manifest, output_dir=tmp_path / "run", **small, **settings)
    check_masks_against_scans(run, manifest.parent)
    assert run.summary()["trf"] == 9


def test_every_part_can_be_replaced(tmp_path):
    parts = {
        "network_def": {
            "_target_": "UNet",
            "spatial_dims": 2,
            "in_channels": 1,
            "out_channels": 2,
            "channels": "@widths",
            "strides": [2, 2],
        },
        "widths": [4, 4, 4],
        "loss": {"_target_": "DiceLoss", "softmax": True, "to_onehot_y": True},
        "optimizer": {"_target_": "torch.optim.SGD", "lr": 0.125},
        "augmentation": [{"_target_": "RandRotated", "keys": ["image", "label"], "prob": 1, "range_x": 0.3}],
        "handlers": [
            {
                "_target_": "CheckpointSaver",
                "save_dir": str(tmp_path / "extra"),
                "save_dict": {"net": "@network_def"},
                "save_interval": 1,
            }
        ],
    }
    run = train(
        "unet_trf204",
        dataset="shapes_a",
        count=8,
        image_size=30,
        epochs=1,
        output_dir=tmp_path / "r",
        **parts,
    )
    assert run.history().learning_rate[0] == 0.125
    assert run.config()["patch_size"] == [32, 32]
    assert run.summary()["global_layers"]
    saved, best = (torch.load(file) for file in (*(tmp_path / "extra").iterdir(), run.model_file))
    torch.testing.assert_close(dict(saved), best, check_stride=False)


class Fourier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(1, 1, 1)

    def forward(self, image):
        return self.conv(torch.fft.fft2(image).real / 1000 + image)


def test_a_network_with_no_known_field_still_finishes(tmp_path, monkeypatch):
    monkeypatch.setattr("tiny_runs.Fourier", Fourier, raising=False)
    run = tiny_run(tmp_path, network_def={"_target_": "tiny_runs.Fourier"})
    summary = run.summary()
    assert summary["trf"] is summary["erf_rate"] is summary["object_rate"] is None
    assert "fft" in summary["field_error"]
    assert summary["dice"] is not None


def test_the_seed_moves_the_weights_but_not_the_split(tmp_path, shapes_run):
    other = tiny_run(tmp_path, seed=1, learning_rate=0.03)
    assert other.split().equals(shapes_run.split())
    assert other.history().train_loss[0] != shapes_run.history().train_loss[0]


def test_monai_runs_the_demo_and_takes_text_as_typed(tmp_path):
    settings = {**TINY_SHAPES, "output_dir": "2024_01", "augment": "false"}
    del settings["dataset"]
    runner = [sys.executable, "-m", "monai.bundle", "run", "--config_file", BUNDLES / "unet_trf204.json"]
    done = subprocess.run([*runner, *as_words(settings)], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "demo" in done.stderr
    assert "ERROR" not in done.stderr + done.stdout
    config = RunFolder(tmp_path / "2024_01").config()
    assert (config["demo"], config["augment"], config["bundle"]) == (True, False, "unet_trf204")
    refused = subprocess.run([*runner, "--epoch", "1"], cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode == 1
    assert "Did you mean 'epochs'?" in refused.stderr
    assert "Traceback" not in refused.stderr


def test_a_bare_parser_runs_a_bundle(tmp_path):
    parser = ConfigParser(json.loads((BUNDLES / "attention_unet_trf54.json").read_text()))
    parser.update({**TINY_SHAPES, "output_dir": str(tmp_path), "epochs": "$3 - 2"})
    run = parser.get_parsed_content("run")
    assert len(run.history()) == 1
    assert run.config()["network_def"]["gate"] == "oktay"


def test_hc18_splits_as_in_the_paper_and_is_scored_in_millimetres(tmp_path, real_data):
    run = tiny_run(tmp_path, dataset="hc18_paper", dataset_dir=real_data / "hc18", count=None, epochs=1)
    assert run.split().split.value_counts().to_dict() == {"train": 350, "val": 74, "test": 76}
    assert set(run.metrics().unit) == {"mm"}
    for path in run.predictions.iterdir():
        assert Image.open(path).size == Image.open(real_data / "hc18" / "training_set" / path.name).size


def test_masks_whose_names_repeat_keep_their_folders(tmp_path, caplog):
    rng = np.random.default_rng(0)
    for person in range(4):
        folder = tmp_path / "scans" / f"p{person}"
        folder.mkdir(parents=True)
        for name, voxels in zip(("t2.nii", "t2_seg.nii"), two_balls((18, 14, 12), rng), strict=True):
            nib.save(nib.Nifti1Image(voxels, np.eye(4)), folder / name)
    run = volume_run(tmp_path / "run", tmp_path / "scans", epochs=1, learning_rate=1e-9)
    (case,) = run.split().query("split == 'test'").patient
    assert list(run.predictions.rglob("*.nii")) == [run.predictions / case / "t2.nii"]
    assert "has not learnt" in caplog.text
    found = predict(run, tmp_path / "scans" / case, tmp_path / "masks")
    assert [path.name for path in found.unlike_training] == ["t2_seg.nii"]
