import json
import shutil
from unittest.mock import Mock

import pytest
import torch
from made_up_studies import TINY, handler, let_children_import, write_study
from typer.testing import CliRunner

from rfseg.cli import app
from rfseg.data.synthetic import write_synthetic
from rfseg.errors import RfsegError
from rfseg.run_folder import RunFolder
from rfseg.workflows import study as studies
from rfseg.workflows.study import load_study, local, study, study_status
from rfseg.workflows.study.state import attempt

GOOD = ["unet_trf204", "attention_unet_trf204"]
KEYS = {
    "bundles": [
        {"bundle": "unet_trf204", "name": "crashes", "handlers": handler("Crash")},
        {"bundle": "unet_trf204", "name": "diverges", "learning_rate": 1e30},
        *GOOD,
    ],
    "datasets": [{"dataset_dir": "scans", "name": "data"}],
    "settings": {key: value for key, value in TINY.items() if key != "count"},
}


@pytest.fixture(scope="module")
def first_pass(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_synthetic("shapes_a", folder / "scans", 12, 32)
    with pytest.MonkeyPatch.context() as patch:
        let_children_import(patch)
        patch.setenv("CRASH", "1")
        return folder, CliRunner().invoke(app, ["study", str(write_study(folder, **KEYS)), "--json"])


@pytest.fixture
def moved(first_pass, tmp_path):
    return shutil.copytree(first_pass[0], tmp_path / "moved")


@pytest.fixture
def started(monkeypatch):
    """The names of the runs that a study goes on to train."""
    names = []
    monkeypatch.setattr(studies, "train_here", lambda runs: names.extend(run.name for run in runs))
    monkeypatch.setattr("rfseg.workflows.report.report", Mock())
    return names


def test_failures_do_not_stop_the_rest_and_keep_their_causes(first_pass):
    folder, result = first_pass
    crashed, diverged, *good = json.loads(result.stdout)["runs"]
    assert crashed["state"] == diverged["state"] == "failed"
    assert "SIGKILL" in crashed["detail"] and "learning_rate" in diverged["detail"]
    assert [run["state"] for run in good] == ["finished"] * 2
    assert "2 run(s) did not finish" in str(result.exception)
    assert [run.detail for run in study_status(folder / "study.yaml")[:2]] == [
        crashed["detail"],
        diverged["detail"],
    ]


def test_the_networks_share_a_split_and_end_in_one_report(first_pass):
    out = first_pass[0] / "out"
    plain, gated = (RunFolder(out / "data" / f"{bundle}-seed0") for bundle in GOOD)
    assert plain.split().equals(gated.split())
    assert (plain.path / "log.txt").read_text().count("Epoch 2/2") == 1
    assert len(json.loads((out / "study.json").read_text())["runs"]) == 4
    assert "attention_unet_trf204" in (out / "report" / "report.html").read_text()


def test_a_repeat_starts_only_what_is_missing_wherever_the_files_now_are(moved, started):
    states = study(write_study(moved, **KEYS, seeds=[0, 1]), only=["crashes*", "unet_trf204-*"])
    assert started == ["data/crashes-seed0", "data/crashes-seed1", "data/unet_trf204-seed1"]
    assert states[2].state == "finished"


def test_a_run_that_another_study_holds_is_left_to_it(moved, started):
    with attempt(load_study(moved / "study.yaml").runs[0]):
        assert study(moved / "study.yaml")[0].state == "running"
    assert started == ["data/diverges-seed0"]
    assert study_status(moved / "study.yaml")[0].state == "stopped"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"epochs": 3}, "epochs (was 2, is 3)"),
        ({"epochs": None}, "epochs (was 2, is not set)"),
        ({"network_def#channels": [4, 8]}, "network_def#channels"),
        ({"loss": {"_target_": "DiceLoss"}}, "loss"),
    ],
)
def test_changed_settings_are_not_passed_off_as_done(moved, started, change, named):
    file = write_study(moved, **KEYS | {"bundles": [{"bundle": GOOD[0], **change}, GOOD[1]]})
    changed = study_status(file)[0]
    assert changed.state == "changed" and named in changed.detail
    with pytest.raises(RfsegError, match="--overwrite") as refusal:
        study(file)
    assert named in str(refusal.value) and RunFolder(changed.folder).finished and not started
    assert study(file, overwrite=True)[1].state == "finished"
    assert started == [changed.name] and not RunFolder(changed.folder).contents()


def test_spelling_a_setting_anew_changes_nothing(moved, started):
    same = KEYS["settings"] | {"image_size": "32", "batch_size": 2, "recipe": "paper", "device": "cpu"}
    states = study(write_study(moved, **KEYS | {"bundles": GOOD, "settings": same}))
    assert [run.state for run in states] == ["finished"] * 2 and not started


def test_changed_data_is_refused(moved, started):
    write_synthetic("shapes_a", moved / "other", 12, 32, seed=1)
    shutil.copy(moved / "other/images/synthetic00003.png", moved / "scans/images")
    with pytest.raises(RfsegError, match="the files of synthetic00003"):
        study(moved / "study.yaml")
    assert not started


def test_runs_are_spread_over_the_visible_gpus_with_one_process_each(tmp_path, monkeypatch):
    # Each stand-in answers only once both have a run, so one cannot take them all.
    (tmp_path / "stand_in.py").write_text(
        "import os, pathlib, sys\n"
        "from made_up_studies import wait_until\n"
        "for line in sys.stdin:\n"
        "    with open(f\"gpu-{os.environ['CUDA_VISIBLE_DEVICES']}-{os.getpid()}\", 'a') as file:\n"
        "        file.write(line)\n"
        "    wait_until(lambda: len(list(pathlib.Path().glob('gpu-*'))) >= 2)\n"
        "    print(0, flush=True)\n"
    )
    let_children_import(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(local, "WORKER", "stand_in")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    runs = load_study(write_study(tmp_path, seeds=list(range(6)))).runs
    local.train_here(runs)
    files = sorted(tmp_path.glob("gpu-*"))
    assert [file.name[:5] for file in files] == ["gpu-3", "gpu-5"]
    assert sorted(line for file in files for line in file.read_text().splitlines()) == [
        run.to_json() for run in runs
    ]
