"""Training a study's runs on this machine: one process for each GPU, or one for the CPU."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from rfseg.errors import Interrupted
from rfseg.threads import usable_cores
from rfseg.workflows.study.grid import Run
from rfseg.workflows.study.state import Busy, attempt, record_crash, state_of

WORKER = "rfseg.workflows.study.worker"
logger = logging.getLogger(__name__)


def train_here(runs: Sequence[Run]) -> None:
    """Train each run on the first device that is free. A run that fails leaves its cause in its folder."""
    waiting = deque(enumerate(runs, 1))
    workers = [_Worker(variables) for variables in device_environments(runs)]

    def work(worker: _Worker) -> None:
        while not worker.closed:
            try:
                number, run = waiting.popleft()
            except IndexError:
                break
            logger.info(f"[{number}/{len(runs)}] {run.name}: training")
            with suppress(Busy), attempt(run):
                worker.train(run)
            outcome = state_of(run, {})
            logger.info(f"[{number}/{len(runs)}] {run.name}: {outcome.state}. {outcome.detail}")
        worker.close()
        worker.wait()

    with ThreadPoolExecutor(len(workers)) as pool:
        try:
            list(pool.map(work, workers))
        except KeyboardInterrupt:
            raise Interrupted("The study was stopped. Repeat the command to continue it.") from None
        finally:
            for worker in workers:
                worker.close()


def device_environments(runs: Sequence[Run]) -> list[dict[str, str]]:
    """For each process, the variables that give it one GPU and its share of the cores."""
    import torch

    count = torch.cuda.device_count()
    if not count or all(run.settings.get("device") == "cpu" for run in runs):
        return [{}]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = (visible.split(",") if visible else list(map(str, range(count))))[: min(count, len(runs))]
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(usable_cores() // len(gpus), 1))
    return [{"CUDA_VISIBLE_DEVICES": gpu.strip(), "OMP_NUM_THREADS": threads} for gpu in gpus]


class _Worker:
    """One device's process, which is started anew only after it has died."""

    def __init__(self, variables: dict[str, str]) -> None:
        self.variables, self.closed = variables, False
        self._process: subprocess.Popen[bytes] | None = None
        self._changing = threading.Lock()

    def train(self, run: Run) -> None:
        with self._changing:
            if self.closed:
                return
            if self._process is None or self._process.poll() is not None:
                self.wait()
                # In a session of its own, Ctrl-C reaches it only through `close`, which lets it save.
                self._process = subprocess.Popen(
                    [sys.executable, "-m", WORKER],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    bufsize=0,
                    env=os.environ | self.variables,
                    start_new_session=True,
                )
            process = self._process
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError):
                process.stdin.write(run.to_json().encode() + b"\n")
        # A line of anything else was printed by an import.
        if any(line.strip().isdigit() for line in process.stdout):
            return
        status = process.wait()
        if status != -signal.SIGTERM and not self.closed:
            record_crash(run, status)

    def close(self) -> None:
        with self._changing:
            self.closed = True
            if self._process and self._process.stdin:
                self._process.stdin.close()

    def wait(self) -> None:
        if self._process:
            self._process.__exit__(None, None, None)
