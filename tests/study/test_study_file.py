import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from made_up_studies import write_study
from typer.testing import CliRunner

from rfseg.cli import app
from rfseg.errors import RfsegError
from rfseg.workflows.study import load_study, study
from rfseg.workflows.study.script import array_script, report_script

ROOT = Path(__file__).parents[2]
BASE = "bundles: [unet_trf54]\ndatasets: [shapes_a]\n"


def load(folder, text, encoding="utf-8"):
    (folder / "s.yaml").write_bytes(text.encode(encoding))
    return load_study(folder / "s.yaml")


def test_the_grid_is_the_product_of_its_lists_and_the_nearest_setting_wins(tmp_path):
    planned = load(
        tmp_path,
        """
        bundles:
          - unet_trf54
          - {bundle: attention_unet_trf54, gate: study, epochs: 3, datasets: [b]}
        datasets: [shapes_a, {dataset: shapes_b, name: b, epochs: 2}]
        folds: 3
        seeds: [0, 5]
        settings: {epochs: 1}
        vary: {learning_rate: [1e-3, 0.01]}
        """,
    )
    runs = {run.name: run.settings for run in planned.runs}
    assert Counter(settings["epochs"] for settings in runs.values()) == {1: 12, 2: 12, 3: 12}
    name = "b/attention_unet_trf54-learning_rate_0.001-fold2-seed5"
    assert runs[name] == {
        **{"dataset": "shapes_b", "epochs": 3, "gate": "study", "learning_rate": 0.001},
        **{"folds": 3, "fold": 2, "seed": 5, "output_dir": str(tmp_path / "runs" / "s" / name)},
    }


def test_paths_start_at_the_file_and_variables_at_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    (tmp_path / "mine.json").write_text('{"network_def": {}, "dataset_dir": "/elsewhere"}')
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("SCANS", "my scans")
    text = r"""
        bundles: mine.json
        datasets:
          - dataset: liver\manifest.csv
            patient: who.csv
          - dataset_dir: ${SCANS}/heads
            patient: ^(\d+)_HC$
    """
    liver, heads = load(tmp_path, text).runs
    assert (liver.name, liver.bundle) == ("liver/mine-seed0", str(tmp_path / "mine.json"))
    assert liver.settings["dataset"] == str(tmp_path / "liver" / "manifest.csv")
    assert (liver.settings["patient"], liver.settings["dataset_dir"]) == (str(tmp_path / "who.csv"), None)
    assert heads.settings["dataset_dir"] == str(tmp_path / "here" / "my scans" / "heads")
    assert heads.settings["patient"] == r"^(\d+)_HC$"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_mean_what_was_typed(tmp_path, encoding):
    text = BASE + (
        "seeds:\nsettings:\n  loss: {_target_: DiceLoss, sigmoid: no, smooth_nr: 1e-5, T_max: 10}\n"
        "slurm:\n  time: 12:00:00\n  account: 0123\n  memory: 32 GB  # café\n  partition: [a, b]\n"
    )
    planned = load(tmp_path, text.replace("\n", "\r\n"), encoding)
    loss = {"_target_": "DiceLoss", "sigmoid": False, "smooth_nr": 1e-5, "T_max": 10}
    assert [run.settings["loss"] for run in planned.runs] == [loss]
    slurm = planned.slurm
    assert (slurm.time, slurm.account, slurm.memory, slurm.partition) == ("12:00:00", "0123", "32G", "a,b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "key: value"),
        ("bundles: [unet_trf54]", "datasets: this key is missing"),
        (BASE + "seed: 1", "Did you mean 'seeds'"),
        (BASE + "seeds: 3", "seeds: give a list"),
        (BASE + "seeds: [1, 1]", "Two runs would share"),
        (BASE + "datasets: [shapes_b]", "'datasets' is given twice"),
        (BASE + "folds: 0", "3 or more"),
        (BASE + "settings:\n\tepochs: 1", "line 4"),
        (BASE + "settings: {epoch: 2}", "Did you mean 'epochs'"),
        (BASE + "vary: {epochs: [2, many]}", "cannot be 'many'"),
        (BASE + "settings: {seed: 2}", "under 'seeds'"),
        (BASE + "settings: {overwrite: true}", "--overwrite"),
        (BASE + "settings: {device: 'cuda:1'}", "CUDA_VISIBLE_DEVICES"),
        (BASE + "slurm: {partiton: gpu}", "Did you mean 'partition'"),
        (BASE + "slurm: {time: 12:00}", "in full"),
        (BASE + "slurm: {time: 00:02:00}", "leaves none to train"),
        (BASE + "slurm: {memory: 32}", "such as 32G"),
        (BASE + "slurm: {options: {array: 1-3}}", "sets --array itself"),
        (BASE + f"folds: 200\nseeds: {list(range(200))}", "over the limit"),
        (BASE.replace("trf54", "trf55"), "Did you mean 'unet_trf54'"),
        (BASE.replace("shapes_a", "hc_18"), "Did you mean 'hc18'"),
        (BASE.replace("unet_trf54", "{bundle: unet_trf54, datasets: shape_a}"), "Did you mean 'shapes_a'"),
    ],
)
def test_a_faulty_file_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(RfsegError, match=re.escape(message)) as refusal:
        load(tmp_path, text)
    assert "s.yaml" in str(refusal.value)


def test_missing_data_is_named_before_anything_is_written(tmp_path, monkeypatch):
    file = write_study(tmp_path, datasets=["shapes_a", {"dataset": "hc18", "dataset_dir": "${HEADS}"}])
    monkeypatch.delenv("HEADS", raising=False)
    with pytest.raises(RfsegError, match=r"variable.* HEADS"):
        study(file)
    monkeypatch.setenv("HEADS", "/no/such/folder")
    with pytest.raises(RfsegError, match="/no/such/folder, which does not exist"):
        study(file)
    assert os.listdir(tmp_path) == ["study.yaml"]  # noqa: PTH208


def test_the_full_pipelines_cover_the_papers():
    def plan(name, *options):
        words = ["study", str(ROOT / "pipelines" / name), "--plan", "--json", *options]
        return json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)["runs"]

    loos = plan("loos.yaml")
    gates = Counter((run["bundle"].partition("_trf")[0], run["settings"].get("gate")) for run in loos)
    assert gates == {("unet", None): 140, ("attention_unet", "study"): 60}
    assert len(plan("loos.yaml", "--only", "shapes_*")) == 80
    folds = {(run["bundle"], run["settings"]["fold"]) for run in plan("bao.yaml")}
    assert folds == {(f"amygnet{kind}", fold) for kind in ("", "_normal", "_dilated") for fold in range(7)}


def test_the_manuals_example_is_a_valid_study(tmp_path):
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / "clusters.md").read_text(), re.DOTALL)
    assert len(load(tmp_path, example[1]).runs) == 100


def test_the_status_needs_no_torch(tmp_path):
    code = "import sys, rfseg.cli as c; c.app(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", code, "study", write_study(tmp_path), "--status"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "1 not started" in output
    assert "torch" not in output.split()


def test_the_script_asks_for_the_files_resources(tmp_path):
    slurm = {
        "account": "lab",
        "gpus": 2,
        "gpu_type": "a100",
        "concurrent": 2,
        "options": {"constraint": "x|y"},
    }
    planned = load_study(write_study(tmp_path, seeds=[0, 1, 2], slurm=slurm))
    asked = set(re.findall("#SBATCH --(.*)", array_script(planned, planned.runs, "name")))
    assert {"array=0-2%2", "account=lab", "gres=gpu:a100:2", "constraint='x|y'", "requeue"} <= asked
    report = report_script(planned, ["7", "9"], "name")
    assert "--dependency=afterany:7:9" in report and "--account=lab" in report and "--gres" not in report


def test_a_line_break_cannot_end_a_directive(tmp_path):
    planned = load_study(write_study(tmp_path, slurm={"account": "lab\necho hello"}))
    with pytest.raises(RfsegError, match="--account"):
        array_script(planned, planned.runs, "name")


def test_names_stay_text_in_the_script(tmp_path):
    odd = 'it\'s $(echo a) `echo b` "é"; #'
    setup = ['printf %s "$rfseg_run"', "test -d /no/such/module"]
    file = write_study(
        tmp_path / odd, datasets=[{"dataset_dir": odd, "patient": odd}], slurm={"setup": setup}
    )
    planned = load_study(file)
    script, task = array_script(planned, planned.runs, "name"), {"SLURM_ARRAY_TASK_ID": "0"}
    done = subprocess.run(["bash"], input=script, env=os.environ | task, capture_output=True, text=True)
    assert json.loads(done.stdout)["settings"] == planned.runs[0].settings
    status = CliRunner().invoke(app, ["study", str(file), "--status"]).stdout
    assert re.search("failed .* test -d /no/such/module", status)
