"""Tiny studies, and handlers that make their runs wait or crash."""

import os
import signal
import time
from pathlib import Path

import yaml

TINY = {"network_def#channels": [4, 8, 16], "count": 12, "image_size": 32, "epochs": 2}


def write_study(folder, **keys):
    content = {"bundles": ["unet_trf204"], "datasets": ["shapes_a"], "settings": TINY, "output_dir": "out"}
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / "study.yaml"
    file.write_text(yaml.safe_dump(content | keys, sort_keys=False), encoding="utf-8")
    return file


def handler(name):
    return [{"_target_": f"made_up_studies.{name}"}]


def let_children_import(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the wait ran out"
        time.sleep(0.2)
    return result


class Pause:
    """Stands still after the first step of epoch 3, for as long as the folder in `PAUSE_IN` exists."""

    def attach(self, trainer):
        from ignite.engine import Events

        trainer.add_event_handler(Events.ITERATION_COMPLETED, self.wait)

    def wait(self, trainer):
        folder = Path(os.environ.get("PAUSE_IN", os.devnull))
        if trainer.state.epoch == 3 and folder.is_dir():
            (folder / str(os.getpid())).touch()
            wait_until(lambda: not folder.is_dir())


class Crash:
    def attach(self, trainer):
        if os.environ.get("CRASH"):
            os.kill(os.getpid(), signal.SIGKILL)
