import json
import shutil

import nibabel as nib
import numpy as np
import pytest
import torch
from PIL import Image
from tiny_runs import tiny_run, volume_run, write_volumes
from torch import nn
from typer.testing import CliRunner

from rfseg.cli import app
from rfseg.data.reading import read_image
from rfseg.errors import RfsegError
from rfseg.receptive_field import erf_radius, erf_rate, theoretical_field
from rfseg.workflows.erf import erf
from rfseg.workflows.train import train
from rfseg.workflows.trained import TrainedRun
from rfseg.workflows.trf import trf


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def config(folder, network_def, **settings):
    (folder / "config.json").write_text(json.dumps({"network_def": network_def, **settings}))
    return folder / "config.json"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return tiny_run(tmp_path_factory.mktemp("erf") / "run", epochs=1)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_volumes(tmp_path_factory.mktemp("volumes"))


def test_trf_of_a_bundle_as_json():
    found = json.loads(command("trf", "unet_trf204", "--spacing", "0.5,2", "--json"))
    assert (found["largest"], found["smallest"], found["centre"]) == ([204] * 2, [188] * 2, [[194, 381]] * 2)
    assert (found["parameters"], found["global_layers"]) == (31_042_369, [])
    assert found["largest_mm"] == found["layers"][-1]["largest_mm"] == [102, 408]


def test_trf_table_of_any_config(tmp_path):
    network = {"_target_": "DynUNet", "spatial_dims": 3, "in_channels": "@modalities", "out_channels": 2}
    network |= {"kernel_size": [[3, 3, 1]] * 3, "strides": [1, 2, 2], "upsample_kernel_size": [2, 2]}
    text = command("trf", config(tmp_path, network, modalities=4, image_size=32, spacing=[1, 1, 3]))
    first = text.splitlines()[1]
    assert "input_block.conv1.conv Conv3d 32 x 32 x 32 x 32 1,152 75.5 3 x 3 x 1 3 x 3 x 3" in " ".join(
        first.split()
    )
    assert "InstanceNorm3d (global)" in text and "see the whole image" in text


def test_trf_of_a_network_that_prints_and_needs_its_constants(tmp_path):
    space = {"_target_": "TopologyInstance", "spatial_dims": 2, "num_blocks": 2, "num_depths": 2}
    network = {
        "_target_": "DiNTS",
        "dints_space": space,
        "in_channels": 1,
        "num_classes": 2,
        "spatial_dims": 2,
    }
    assert json.loads(command("trf", config(tmp_path, network), "--json"))["global_layers"]


def test_trf_of_a_module_and_of_a_run(run):
    assert trf(nn.Sequential(nn.PixelUnshuffle(2), nn.Conv2d(4, 1, 3)))["largest"] == [6, 6]
    assert trf(nn.MaxPool2d(3), "9x12")["output_shape"] == [3, 4]
    found = trf(run.path)
    assert (found["input_shape"], found["largest"]) == ([32, 32], run.summary()["trf_per_axis"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["unet_trf20"], "Did you mean 'unet_trf2"),
        (["unet_trf54", "--shape", "big"], "shape cannot be"),
        (["unet_trf54", "--shape", "0"], "shape cannot be"),
        (["unet3d", "--shape", "64,64"], "is 3D"),
        (["unet_trf54", "--spacing", "1,1,1"], "3 numbers for 2 axes"),
        (["unet_trf54", "--spacing", "nan"], "spacing cannot be"),
        (["amygnet", "--shape", "30"], "cannot take an image of shape"),
    ],
)
def test_trf_refusals(words, message):
    with pytest.raises(RfsegError, match=message):
        command("trf", *words)


def test_erf_of_a_test_case_agrees_with_the_run(run):
    found = json.loads(command("erf", run.path, "--json"))
    tested = list(run.metrics()["case"])
    assert found["case"] == tested[0] and found["unit"] == "px"
    assert Image.open(found["labels"][0]["picture"]).size[0] > 500
    assert found == erf(run.path)
    assert "ERF radius" in command("erf", run.path)


def plain_erf(run, scan, index, pixel, channel, spacing):
    """The rate and radius, from the plain gradient over one whole image, padded as in prediction."""
    trained = TrainedRun(run, precision="float32")
    stack = trained.prepare(read_image(scan))[0][[index]]
    image = trained.network_input(stack).requires_grad_()
    pixel = (pixel + np.array(image.shape[2:]) // 2 - np.array(stack.shape[2:]) // 2).tolist()
    (gradient,) = torch.autograd.grad(trained.network(image)[0, channel, *pixel], image)
    magnitudes = gradient[0, 0].abs() / gradient.abs().max()
    box = theoretical_field(trained.network, magnitudes.shape).box(pixel)
    rate = erf_rate(magnitudes[*(slice(first, last + 1) for first, last in box)])
    return pytest.approx((rate, erf_radius(magnitudes, pixel, spacing)), rel=1e-3)


def test_erf_at_a_pixel_of_the_source_image(run, tmp_path):
    scan = tmp_path / "wide.png"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 128), np.uint8)).save(scan)
    words = ["erf", run.path, "--input", scan, "--at", "29,54", "--spacing", "0.5", "-o", tmp_path, "--json"]
    found = json.loads(command(*words))
    assert (found["unit"], found["trf"]) == ("mm", [18, 36])
    assert (found["erf_rate"], found["erf_radius"]) == plain_erf(run, scan, 0, (14, 13), 0, (1, 2))
    assert found["erf_rate"] != found["erf_rate_before_training"]

    (picture,) = tmp_path.glob("wide-at-29-54-label-*.png")
    picture.write_text("mine")
    with pytest.raises(RfsegError, match="--overwrite"):
        command(*words)
    assert json.loads(command(*words, "--overwrite")) == found


@pytest.mark.parametrize("bundle", ["unet3d", "unet_trf204"])
def test_erf_of_a_volume_is_the_same_in_any_orientation(bundle, manifest, tmp_path):
    run = volume_run(tmp_path / "run", manifest, bundle, epochs=1)
    scan, turned = manifest.parent / "images/scan0.nii.gz", tmp_path / "turned.nii"
    nib.save(nib.load(scan).as_reoriented([[2, -1], [0, 1], [1, 1]]), turned)
    found, again = erf(run.path, scan, (5, 7, 6)), erf(run.path, turned, (7, 6, 12), labels=[53])
    assert [row["label"] for row in found["labels"]] == [17, 53]
    assert again["erf_rate"] == pytest.approx(found["labels"][1]["erf_rate"], rel=1e-3)
    index, pixel, spacing = (0, (5, 7, 6), (1, 1, 1.5)) if bundle == "unet3d" else (6, (5, 7), (1, 1))
    assert (again["erf_rate"], again["erf_radius"]) == plain_erf(run, scan, index, pixel, 2, spacing)


def test_erf_of_an_unpadded_network_is_the_same_on_a_tile(manifest, tmp_path):
    parts = {"widths": [8] * 3, "dilations": [2, 1], "head_widths": [8]}
    settings = {f"network_def#{name}": value for name, value in parts.items()}
    run = train("amygnet", dataset=manifest, output_dir=tmp_path, epochs=1, patch_size=13, **settings)
    whole, tiled = (erf(run.path, at=(1, 9, 6), overwrite=True, tile_size=side) for side in (None, 13))
    assert whole["erf_rate"] == pytest.approx(tiled["erf_rate"], rel=1e-3) and whole["erf_rate"] > 0
    assert whole["erf_radius"] == tiled["erf_radius"] < np.linalg.norm(whole["trf"]) / 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--at", "32,0"], "not in the scan"),
        (["--at", "1,2,3"], "2 indices"),
        (["--at", "1.5,2"], "whole numbers"),
        (["--labels", "7"], "no label 7"),
        (["--input", "absent.png"], "absent.png"),
    ],
)
def test_erf_refusals(run, words, message):
    with pytest.raises(RfsegError, match=message):
        command("erf", run.path, *words)


def test_erf_asks_for_a_scan_when_the_run_s_data_is_gone(run, tmp_path):
    moved = shutil.copytree(run.path, tmp_path / "moved")
    (moved / "config.json").write_text(json.dumps(run.config() | {"dataset": str(tmp_path / "gone.csv")}))
    with pytest.raises(RfsegError, match="--input"):
        erf(moved)
