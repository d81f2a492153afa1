import json
import shutil

import pytest
import torch
from PIL import Image
from tiny_runs import NARROW, TINY_SHAPES, as_words, tiny_run
from typer.testing import CliRunner

from rfseg.cli import app
from rfseg.data.synthetic import write_synthetic
from rfseg.engine.execution import Execution
from rfseg.errors import RfsegError
from rfseg.run_folder import RunFolder
from rfseg.workflows.train import train


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 1}, "Did you mean 'epochs'"),
        ({"epochs": 0}, "epochs .* cannot be 0"),
        ({"epochs": True}, "needs a value"),
        ({"recipe": "fast"}, "'paper' or 'tuned'"),
        ({"image_size": "16,16,16"}, "3 numbers for 2 axes"),
        ({"image_size": 100_000}, "4096"),
        ({"device": "cuda:9"}, "no device"),
        ({"dataset": "shapes_c"}, "Did you mean"),
        ({"dataset": "hc18", "count": None}, "dataset_dir"),
        ({"count": 2}, "patients"),
        ({"out_channels": 3}, "follows the data"),
        ({"network_def#out_channels": 5}, "5 output channel"),
        ({"network_def#in_channels": 3}, "in_channels"),
        ({"network_def#chanels": [4]}, "chanels"),
        ({"network_def#gate": None, "gate": "study"}, "would do nothing"),
        ({"network_def#spatial_dims": 3}, "images are 2D"),
        ({"batch_size": 10**9}, "Out of memory.*batch_size"),
        ({"loss": "dice"}, "loss must be"),
        ({"optimizer": {"_target_": "torch.optim.Nothing"}}, "optimizer"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, settings, message):
    with pytest.raises(RfsegError, match=message):
        tiny_run(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_the_command_reads_settings_as_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_synthetic("shapes_a", tmp_path / "$1 @x #2", 8, 32)
    words = [
        "--dataset_dir",
        "$1 @x #2",
        "--image-size=16x24",
        "--epochs",
        "1",
        "--augment",
        *as_words(NARROW),
    ]
    result = CliRunner().invoke(app, ["train", "unet_trf204", *words], catch_exceptions=False)
    run = RunFolder(result.stdout.strip())
    assert run.path.parent == tmp_path / "runs"
    assert (run.config()["image_size"], run.config()["augment"]) == ([16, 24], True)


def test_a_finished_run_is_only_replaced_on_request(tmp_path):
    run = tiny_run(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    written = run.model_file.stat().st_mtime_ns
    tiny_run(tmp_path)
    with pytest.raises(RfsegError, match=r"finished run that differs in: seed \(was 0, is 1\)"):
        tiny_run(tmp_path, seed=1)
    with pytest.raises(RfsegError, match="loss"):
        tiny_run(tmp_path, loss="dice", overwrite=True)
    assert run.model_file.stat().st_mtime_ns == written
    assert tiny_run(tmp_path, seed=1, overwrite=True).config()["seed"] == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_folder_of_other_work_is_never_taken(tmp_path):
    (tmp_path / "model.pt").write_text("precious")
    with pytest.raises(RfsegError, match="not a run folder"):
        tiny_run(tmp_path, overwrite=True)
    assert (tmp_path / "model.pt").read_text() == "precious"


def test_two_processes_cannot_write_one_folder(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(RfsegError, match="Another process"):
        tiny_run(tmp_path)


def test_changed_data_is_named_but_moved_data_is_the_same(tmp_path):
    write_synthetic("shapes_a", tmp_path / "data", 8, 32)
    settings = {**NARROW, "image_size": 16, "epochs": 1, "output_dir": tmp_path / "run"}
    train("unet_trf204", dataset_dir=tmp_path / "data", **settings)
    moved = shutil.move(tmp_path / "data", tmp_path / "moved")
    assert train("unet_trf204", dataset_dir=moved, **settings).finished
    changed = min(moved.glob("images/*.png"))
    Image.open(changed).rotate(90).save(changed)
    with pytest.raises(RfsegError, match=changed.stem):
        train("unet_trf204", dataset_dir=moved, **settings)


def test_a_loss_that_is_not_finite_stops_the_run(tmp_path):
    with pytest.raises(RfsegError, match=r"not finite.*learning_rate"):
        tiny_run(tmp_path, learning_rate=1e30)
    assert not RunFolder(tmp_path).finished


def test_running_out_of_memory_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(Execution, "forward", lambda *_, **__: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(RfsegError, match=r"Out of memory.*batch_size"):
        tiny_run(tmp_path)
    monkeypatch.undo()
    assert tiny_run(tmp_path, batch_size=1).finished


def test_a_run_from_a_newer_release_is_not_misread(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"format": 99, **TINY_SHAPES}))
    with pytest.raises(RfsegError, match="Upgrade"):
        RunFolder(tmp_path).config()
