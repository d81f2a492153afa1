import json
import runpy
import shutil
import sys
import zipfile

import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow, verify_net_in_out
from tiny_runs import volume_run, write_two_channels
from typer.testing import CliRunner

import rfseg
from rfseg.cli import app
from rfseg.data.reading import read_mask
from rfseg.data.synthetic import cached_synthetic
from rfseg.errors import RfsegError
from rfseg.files import read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file", "ignore:.*found in sys.modules")


@pytest.fixture(autouse=True)
def keep_logging_and_imports(monkeypatch):
    """MONAI's workflows change both for the whole process."""
    monkeypatch.setattr("monai.bundle.workflows._apply_logging_file", lambda file: None)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, balls_run):
    return rfseg.export(balls_run, tmp_path_factory.mktemp("export") / "bundle")


@pytest.fixture
def scans(balls_run):
    return balls_run.path.parent / "data" / "images"


def opened(bundle, **overrides):
    workflow = ConfigWorkflow(str(bundle / "configs" / "inference.json"), workflow_type="infer", **overrides)
    workflow.initialize()
    return workflow


def monai_run(bundle, *words):
    """`python -m monai.bundle run`, without the cost of a new interpreter."""
    words = ["", "run", "--config_file", bundle / "configs" / "inference.json", *words]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", list(map(str, words)))
        runpy.run_module("monai.bundle", run_name="__main__", alter_sys=True)


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def assert_same_results(found, expected):
    assert set(contents(found)) == set(contents(expected))
    assert (found / "volumes.csv").read_text() == (expected / "volumes.csv").read_text()
    values = set()
    for name in set(contents(expected)) - {"volumes.csv"}:
        mask, other = read_mask(found / name), read_mask(expected / name)
        np.testing.assert_array_equal(mask.pixels, other.pixels)
        assert mask.geometry == other.geometry
        values |= set(np.unique(mask.pixels))
    assert len(values) > 1


def edited(run, folder, change):
    copy = shutil.copytree(run.path, folder)
    config = read_json(copy / "config.json")
    change(config)
    write_json(copy / "config.json", config)
    return copy


def two_channel_run(folder):
    write_two_channels(folder / "data")
    return volume_run(folder / "run", folder / "data", epochs=5), folder / "data" / "imagesTr"


@pytest.mark.parametrize("kind", ["2D", "3D", "sliced", "AmygNet", "two channels", "MONAI network"])
def test_monai_accepts_the_bundle_and_gives_the_masks_of_predict(
    kind, tmp_path, shapes_run, balls_run, scans
):
    run, manifest = balls_run, scans.parent / "manifest.csv"
    if kind == "2D":
        run, scans = shapes_run, cached_synthetic("shapes_a", 14, 32).parent / "images"
    elif kind == "sliced":
        run = volume_run(tmp_path / "run", manifest, "unet_trf54", epochs=2, test_flips=True)
    elif kind == "AmygNet":
        small = {"widths": [4, 4, 4], "dilations": [2, 1], "head_widths": [8]}
        settings = {f"network_def#{name}": value for name, value in small.items()}
        settings |= {"epochs": 4, "learning_rate": 0.03, "recipe": "tuned", "augment": False}
        run = rfseg.train("amygnet", dataset=manifest, output_dir=tmp_path / "run", **settings)
    elif kind == "two channels":
        run, scans = two_channel_run(tmp_path)
    elif kind == "MONAI network":
        network = {"_target_": "UNet", "spatial_dims": 3, "in_channels": 1, "out_channels": 3}
        network |= {"channels": "$[4, math.isqrt(64)]", "strides": [2]}
        write_json(tmp_path / "own.json", {"imports": ["$import math"], "network_def": network})
        run = rfseg.train(tmp_path / "own.json", dataset=manifest, output_dir=tmp_path / "run", epochs=1)
    bundle = rfseg.export(run, tmp_path / "exported").rename(tmp_path / "moved")

    config, metadata = (str(bundle / "configs" / f"{name}.json") for name in ("inference", "metadata"))
    verify_net_in_out("network_def", metadata, config)
    workflow = opened(bundle)
    assert workflow.check_properties() == []
    stated = read_json(bundle / "configs" / "metadata.json")["network_data_format"]
    sizes = [
        (side["num_channels"], *side["spatial_shape"])
        for side in (stated["inputs"]["image"], stated["outputs"]["pred"])
    ]
    assert workflow.network_def(torch.zeros(1, *sizes[0]).to(workflow.device)).shape[1:] == sizes[1]

    monai_run(bundle, "--dataset_dir", scans, "--output_dir", tmp_path / "monai")
    rfseg.predict(run, scans, tmp_path / "rfseg")
    assert_same_results(tmp_path / "monai", tmp_path / "rfseg")


def test_the_bundle_gives_no_one_away(bundle, balls_run):
    files = contents(bundle)
    configs = {"configs/inference.json", "configs/metadata.json", "configs/logging.conf"}
    assert set(files) == {*configs, "models/model.pt", "docs/README.md", "LICENSE"}
    weights = torch.load(bundle / "models" / "model.pt", weights_only=True)
    assert set(weights) == set(opened(bundle).network_def.state_dict())
    with zipfile.ZipFile(bundle / "models" / "model.pt") as archive:
        files["models/model.pt"] = archive.read(
            next(name for name in archive.namelist() if name.endswith(".pkl"))
        )
    hashes = balls_run.config()["data"]["hashes"]
    private = [*hashes, *hashes.values(), str(balls_run.path.parents[1]), sys.prefix, '"p0"']
    assert [(name, word) for name in files for word in private if word.encode() in files[name]] == []
    assert b"TERMS AND CONDITIONS" in files["LICENSE"]
    assert "rfseg" in json.loads(files["configs/metadata.json"])["required_packages_version"]


def test_the_users_words_stay_text_or_are_left_out(tmp_path, balls_run):
    def describe(config):
        config["data"] |= {"source": "From /home/ward/mri", "licence": "Consent of Scan3", "name": "ward7"}
        config["data"]["labels"] = {"17": "$1 / 0", "53": "%fat <b>@######x"}

    bundle = rfseg.export(edited(balls_run, tmp_path / "run", describe), tmp_path / "bundle")
    text = b"".join(contents(bundle).values()).lower()
    assert [word for word in (b"/home/ward", b"ward7", b"scan3") if word in text] == []
    assert "<b>" not in (bundle / "docs" / "README.md").read_text()
    workflow = opened(bundle)
    assert workflow.check_properties() == []
    assert workflow.channel_def["1"] == "'$1 / 0'"


def test_a_network_that_names_a_path_is_refused(tmp_path, balls_run):
    run = edited(
        balls_run, tmp_path / "run", lambda config: config["network_def"].update(_desc_="/home/a/b.pt")
    )
    with pytest.raises(RfsegError, match="network_def holds an absolute path"):
        rfseg.export(run, tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(("folder", "output"), [("$1 + 1", "@device"), ("2024_01", "masks#2")])
def test_no_name_is_an_expression(folder, output, tmp_path, monkeypatch, bundle, scans):
    monkeypatch.chdir(tmp_path)
    names = {"$1+1.nii.gz", "@device.nii.gz", "%model#0.nii.gz"}
    (tmp_path / folder).mkdir()
    for name in names:
        shutil.copy(scans / "scan0.nii.gz", tmp_path / folder / name)
    monai_run(bundle, "--dataset_dir", folder, "--output_dir", output)
    assert set(contents(tmp_path / output)) == {*names, "volumes.csv"}


def test_a_workflow_takes_its_own_list_of_scans_and_settings(tmp_path, bundle, balls_run, scans):
    workflow = opened(bundle, output_dir=tmp_path / "monai", spacing="1.3,1,1", remove_isolated=False)
    workflow.dataset_data = [{"image": str(scans / "scan2.nii.gz")}]
    workflow.initialize()
    assert workflow.run() == [[tmp_path / "monai" / "scan2.nii.gz"]]
    rfseg.predict(
        balls_run, scans / "scan2.nii.gz", tmp_path / "rfseg", spacing=(1.3, 1, 1), remove_isolated=False
    )
    assert_same_results(tmp_path / "monai", tmp_path / "rfseg")


def test_bad_input_to_the_bundle_ends_with_its_remedy(tmp_path, monkeypatch, capsys, bundle, scans):
    monkeypatch.chdir(tmp_path)
    assert opened(bundle, dataset_dir="nowhere").check_properties() == []
    scan = shutil.copy(scans / "scan0.nii.gz", tmp_path)
    (tmp_path / "cut.nii.gz").write_bytes((scans / "scan0.nii.gz").read_bytes()[:400])
    monai_run(bundle, "--dataset_dir", scan)
    before = contents(tmp_path)
    for message, words in {
        "Add --dataset_dir": [],
        "nowhere does not exist": ["--dataset_dir", "nowhere"],
        "Did you mean 'output_dir'": ["--ouput_dir", "x"],
        "Set bundle_root": ["--bundle_root", "."],
        "already holds": ["--dataset_dir", scan, "--overwrite", "false"],
        "would replace the scan": ["--dataset_dir", scan, "--output_dir", ".", "--overwrite", "true"],
        "cut.nii.gz": ["--dataset_dir", "cut.nii.gz", "--output_dir", "other"],
    }.items():
        with pytest.raises(SystemExit, match="1"):
            monai_run(bundle, *words)
        assert message in capsys.readouterr().err.rpartition("Error: ")[2]
    assert contents(tmp_path) == before


def test_only_an_earlier_export_is_replaced_and_only_on_request(tmp_path, shapes_run, balls_run):
    def export(run, *words):
        return CliRunner().invoke(app, ["export", str(run.path), "-o", str(tmp_path), *words])

    (tmp_path / "LICENSE").write_text("mine")
    assert "not an exported bundle" in str(export(shapes_run, "--overwrite").exception)
    assert contents(tmp_path) == {"LICENSE": b"mine"}
    (tmp_path / "LICENSE").unlink()
    assert export(shapes_run).exit_code == 0
    assert "--overwrite" in str(export(balls_run).exception)
    assert contents(tmp_path)["models/model.pt"] == shapes_run.model_file.read_bytes()
    (tmp_path / "docs" / "notes.md").write_text("mine")
    assert export(balls_run, "--overwrite").exit_code == 0
    assert contents(tmp_path)["models/model.pt"] == balls_run.model_file.read_bytes()
    assert contents(tmp_path)["docs/notes.md"] == b"mine"
