"""Against the private Slurm of `start_slurm.sh`, and never any other."""

import os
import shutil
import subprocess
import time
from unittest.mock import Mock

import pytest
import torch
from filelock import FileLock
from made_up_studies import TINY, handler, let_children_import, wait_until, write_study
from typer.testing import CliRunner

from rfseg.cli import app
from rfseg.errors import RfsegError
from rfseg.run_folder import RunFolder
from rfseg.workflows.study import study, study_status

CONF = os.environ.get("RFSEG_TEST_SLURM_CONF")
pytestmark = pytest.mark.skipif(
    not (CONF and shutil.which("sbatch")), reason="needs `source tests/study/start_slurm.sh`"
)
PAUSING = TINY | {"epochs": 4, "handlers": handler("Pause")}
SMALL = {"gpus": 0, "cpus": 1, "memory": "1G", "time": "01:00:00"}


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def jobs(*options):
    return slurm("squeue", "--noheader", "--array", "--format=%i", *options)


@pytest.fixture(autouse=True)
def cluster(monkeypatch):
    for name in [
        name for name in os.environ if name.startswith(("SLURM_", "SBATCH_", "SQUEUE_", "SCANCEL_"))
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SLURM_CONF", CONF)
    let_children_import(monkeypatch)
    with FileLock(f"{CONF}.lock"):  # tests that run side by side would pre-empt each other
        earlier = set(jobs())
        yield
        if left := set(jobs()) - earlier:
            slurm("scancel", *left)
            wait_until(lambda: not left.intersection(jobs()))


@pytest.fixture
def paused(tmp_path, monkeypatch):
    """A file appears in this folder for each process that has paused. Deleting it ends all pausing."""
    (tmp_path / "paused").mkdir()
    monkeypatch.setenv("PAUSE_IN", str(tmp_path / "paused"))
    return tmp_path / "paused"


def wait_for_states(file, *wanted):
    def reached():
        states = study_status(file)
        assert all(run.state != "failed" for run in states), states
        return [run.state for run in states] == list(wanted)

    wait_until(reached)


def job_of(run):
    return run.detail.partition("job ")[2].split()[0]


def take_the_whole_cluster():
    options = ["--partition=urgent", "--nodes=2", "--ntasks=4", "--output=/dev/null", "--wrap=true"]
    slurm("sbatch", *options)


def release(job):
    """A requeued job would wait for two minutes."""
    time.sleep(2)  # Slurm kills a job that starts again within the second of its requeueing
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now")


def test_a_study_that_is_warned_cancelled_and_preempted_ends_as_one_run_locally(
    tmp_path, paused, monkeypatch
):
    resources = SMALL | {"setup": ["echo set up"]}
    file = write_study(tmp_path / 'Zoë\'s 100%j "study"', seeds=[0, 1, 2], settings=PAUSING, slurm=resources)
    cancelled, preempted, warned = map(job_of, study(file, slurm=True))
    submitted = sorted(jobs())
    study(file, slurm=True)
    assert sorted(jobs()) == submitted and len(submitted) == 4

    wait_until(lambda: len(list(paused.iterdir())) == 3)
    # The last task shares its number with the array: the others must not be requeued along with it.
    slurm("scancel", "--batch", "--signal=USR1", warned)
    wait_for_states(file, "running", "running", "queued")
    slurm("scancel", cancelled)
    wait_for_states(file, "stopped", "running", "queued")
    take_the_whole_cluster()
    wait_for_states(file, "stopped", "queued", "queued")
    assert all(run.detail.startswith("epoch 2 of 4") for run in study_status(file))

    shutil.rmtree(paused)
    again, *kept = map(job_of, study(file, slurm=True))
    assert again != cancelled and kept == [preempted, warned]
    for job in kept:
        release(job)
    monkeypatch.setattr("rfseg.workflows.report.report", Mock())
    locally = study(file, tmp_path / "local")
    wait_for_states(file, "finished", "finished", "finished")
    wait_until(lambda: not jobs())

    for there, here in zip(study_status(file), locally, strict=True):
        assert "Continuing after epoch" in (there.folder / "log.txt").read_text()
        there, here = RunFolder(there.folder), RunFolder(here.folder)
        torch.testing.assert_close(torch.load(there.model_file), torch.load(here.model_file), rtol=0, atol=0)
        assert there.history().drop(columns="seconds").equals(here.history().drop(columns="seconds"))
        assert there.metrics().equals(here.metrics())
    out = file.parent / "out"
    assert (out / "slurm" / f"{warned}.log").read_text().count("set up") == 2
    (report_log,) = out.glob("slurm/report_*.log")
    assert "3 of 3 runs are finished" in report_log.read_text()
    assert (out / "report" / "report.html").is_file()


def test_a_run_on_two_nodes_requeues_itself_in_the_grace_time_of_a_preemption(tmp_path, paused):
    resources = SMALL | {"nodes": 2, "partition": "scavenge", "report_options": {"hold": True}}
    file = write_study(tmp_path, settings=PAUSING, slurm=resources)
    (run,) = study(file, slurm=True)
    wait_until(lambda: len(list(paused.iterdir())) == 2)
    take_the_whole_cluster()
    wait_for_states(file, "queued")
    shutil.rmtree(paused)
    release(job_of(run))
    wait_for_states(file, "finished")
    assert (run.folder / "log.txt").read_text().count("Continuing after epoch") == 1
    assert RunFolder(run.folder).history()["epoch"].tolist() == [1, 2, 3, 4]


def test_a_printed_script_is_known_once_submitted_and_a_failed_set_up_is_named(tmp_path):
    resources = SMALL | {"setup": ["module-that-is-missing load"], "options": {"hold": True}}
    file = write_study(tmp_path, slurm=resources)
    script = tmp_path / "printed.sbatch"
    script.write_text(CliRunner().invoke(app, ["study", str(file), "--slurm", "--script"]).stdout)
    assert not jobs()
    (array,) = slurm("sbatch", "--parsable", script)
    assert job_of(study(file, slurm=True)[0]) == f"{array}_0" and len(jobs()) == 1
    slurm("scontrol", "release", array)
    wait_until(lambda: not jobs())
    (run,) = study_status(file)
    assert run.state == "failed" and "module-that-is-missing load" in run.detail


def test_what_slurm_refuses_is_passed_on(tmp_path):
    file = write_study(tmp_path, slurm=SMALL | {"partition": "nowhere"})
    with pytest.raises(RfsegError, match=r"invalid partition.*Nothing was submitted"):
        study(file, slurm=True)
    assert study_status(file)[0].state == "not started"
