import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from ignite.engine import Events
from tiny_runs import TINY_SHAPES, as_words, tiny_run

from rfseg.data.prepared import prepare_cases
from rfseg.engine.batches import Stacks, ValidationBatches
from rfseg.engine.history import History
from rfseg.engine.recipes import LOOS
from rfseg.engine.validator import Validator
from rfseg.errors import Interrupted, RfsegError
from rfseg.run_folder import RunFolder
from rfseg.workflows.cohort import load_cohort
from rfseg.workflows.evaluate import evaluate
from rfseg.workflows.trained import TrainedRun

COMMAND = ["-m", "rfseg", "train", "unet_trf204"]


def assert_same_run(first, second):
    weights = [torch.load(run.model_file, weights_only=True) for run in (first, second)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert first.history().drop(columns="seconds").equals(second.history().drop(columns="seconds"))
    assert first.metrics().equals(second.metrics())


@pytest.fixture
def signal_at(monkeypatch):
    """Sends this process SIGUSR1 at the chosen steps of training."""
    steps = set()

    def attach(self, trainer):
        @trainer.on(Events.ITERATION_COMPLETED)
        def send():
            if trainer.state.iteration in steps:
                steps.remove(trainer.state.iteration)
                os.kill(os.getpid(), signal.SIGUSR1)

    monkeypatch.setattr("rfseg.engine.progress.ProgressBar.attach", attach)
    return steps


@pytest.mark.parametrize("recipe", ["paper", "tuned"])
def test_an_interrupted_run_ends_like_one_left_alone(tmp_path, signal_at, recipe):
    settings = {"recipe": recipe, "epochs": 12, "batch_size": 5, "learning_rate": 0.3, "patch_size": 24}
    alone = tiny_run(tmp_path / "alone", **settings)
    signal_at.update({1, 5, 19})
    for _ in range(3):
        with pytest.raises(Interrupted):
            tiny_run(tmp_path / "stopped", **settings)
    with pytest.raises(RfsegError, match="unfinished run that differs in: batch_size"):
        tiny_run(tmp_path / "stopped", **settings | {"batch_size": 2})
    assert_same_run(tiny_run(tmp_path / "stopped", **settings), alone)


def test_a_run_continues_on_a_machine_with_another_memory_layout(tmp_path, signal_at, monkeypatch):
    alone = tiny_run(tmp_path / "alone", epochs=3, learning_rate=0.01)
    signal_at.add(7)
    with pytest.raises(Interrupted):
        tiny_run(tmp_path / "moved", epochs=3, learning_rate=0.01)
    monkeypatch.setattr("rfseg.engine.execution._CHANNELS_LAST", {})
    moved = tiny_run(tmp_path / "moved", epochs=3, learning_rate=0.01)
    assert list(moved.history().train_loss) == pytest.approx(list(alone.history().train_loss), rel=1e-4)


def test_a_plateau_schedule_may_be_lengthened(tmp_path, signal_at):
    signal_at.add(7)
    with pytest.raises(Interrupted):
        tiny_run(tmp_path / "grown", epochs=2)
    assert_same_run(tiny_run(tmp_path / "grown", epochs=3), tiny_run(tmp_path / "alone", epochs=3))


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    save, calls = torch.save, []

    def fill_up(content, file):
        calls.append(file)
        if len(calls) <= 2:
            return save(content, file)
        file.write_bytes(b"half")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", fill_up)
        with pytest.raises(RfsegError, match="disk may be full"):
            tiny_run(tmp_path / "full", epochs=4)
    assert len(torch.load(tmp_path / "full" / "checkpoint.pt", weights_only=True)["history"]) == 1
    assert_same_run(tiny_run(tmp_path / "full", epochs=4), tiny_run(tmp_path / "alone", epochs=4))


def kill_after(epochs, run, settings):
    words = as_words({**TINY_SHAPES, **settings, "output_dir": run.path})
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen([sys.executable, *COMMAND, *words], env=os.environ | threads) as process:
        while not run.history_file.exists() or len(run.history()) < epochs:
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    assert not run.finished


@pytest.mark.parametrize("recipe", ["paper", "tuned"])
def test_three_kills_change_no_bit(tmp_path, recipe):
    settings = {"recipe": recipe, "epochs": 20, "batch_size": 2, "count": 30}
    for epochs in (2, 7, 13):
        kill_after(epochs, RunFolder(tmp_path / "killed"), settings)
    assert_same_run(tiny_run(tmp_path / "killed", **settings), tiny_run(tmp_path / "alone", **settings))
    assert [path.name for path in (tmp_path / "killed").glob(".*")] in ([], [".lock"])


def test_two_ranks_validate_and_score_an_odd_number_of_cases_as_one_does(tmp_path):
    settings = {"count": 20, "epochs": 6, "learning_rate": 0.03, "batch_size": 4}
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--rdzv_backend=c10d"]
    loopback = ["--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1"]
    words = as_words({**TINY_SHAPES, **settings, "output_dir": tmp_path, "device": "cpu"})
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    subprocess.run(
        [sys.executable, *launcher, *loopback, *COMMAND, *words], check=True, env=environment, timeout=300
    )
    run = RunFolder(tmp_path)
    shared, history = run.metrics(), run.history()
    assert list(shared.case) == list(run.split().query("split == 'test'").case)
    assert len(shared) == 3
    assert history.train_loss.iloc[-1] < history.train_loss[0] / 2

    trained, cohort = TrainedRun(run, device="cpu"), load_cohort("shapes_a", count=20, image_size=32)
    batches = ValidationBatches(
        Stacks(prepare_cases(cohort.subset("val"), trained.preparation), trained.execution)
    )
    alone = Validator(trained.network, batches, trained.inferer, LOOS.loss(1))()
    best = history.iloc[run.summary()["best_epoch"] - 1]
    assert alone == pytest.approx((best.val_loss, best.val_dice), rel=1e-3)
    evaluate(run, cohort, History(None, "val_loss"), trained.execution)
    assert run.metrics().equals(shared)
