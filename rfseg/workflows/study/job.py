"""What a task of the job array runs: it starts the training, and puts itself back in the queue if cut short.

Training is a job step, because the grace time of a pre-emption is announced to steps alone.
"""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rfseg.errors import Interrupted, RfsegError, exiting_on_error
from rfseg.files import write_text
from rfseg.workflows.study.grid import Run
from rfseg.workflows.study.local import WORKER
from rfseg.workflows.study.slurm import call, squeue
from rfseg.workflows.study.state import FAILURE, LOG, attempt, epochs_done, record_crash, record_failure

_STOP_SIGNALS = (signal.SIGUSR1, signal.SIGTERM)
_MOST_STALLS = 3


def run_job(run: Run, ranks_per_node: int) -> int:
    """Train `run` in this allocation, and return the job's exit status."""
    # SLURM_JOB_ID will not do: for one task it is also the number of the whole array.
    job = "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format_map(os.environ)
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        # Not through srun, which forwards no SIGTERM, the one warning that torchrun passes on.
        with suppress(RfsegError):
            if not any(_standing(job)):  # or Slurm has told the step already
                call("scancel", "--signal=TERM", job)

    for number in _STOP_SIGNALS:
        signal.signal(number, stop)
    with attempt(run):
        epochs = epochs_done(run)
        status = Interrupted.exit_status if received else _train(run, ranks_per_node)
        if run.folder.finished:
            return 0
        ending, preempted = _standing(job)
        by_slurm = ending or preempted
        warned = received or status == Interrupted.exit_status or -status in _STOP_SIGNALS
        if not (by_slurm or warned):
            record_crash(run, status)
            return 1
        (run.folder.path / FAILURE).unlink(missing_ok=True)
        if _stalls(run, not by_slurm and epochs_done(run) <= epochs):
            record_failure(
                run, f"{_MOST_STALLS} jobs in a row ran out of time with no epoch done. Raise 'time'."
            )
            return 1
    if not ending:
        try:
            call("scontrol", "requeue", job)
        except RfsegError as error:
            record_failure(run, f"It was saved, but not requeued: {error}. Submit the study again.")
    return Interrupted.exit_status


def _standing(job: str) -> tuple[bool, bool]:
    """Whether Slurm is already ending the job, to cancel or to requeue it; and whether it is pre-empted."""
    listing = squeue("--states=all", f"--jobs={job}", "--Format=State:40,PreemptTime:40")
    state, preempted_at = listing.split()[:2]
    return state not in ("RUNNING", "SIGNALING"), preempted_at[0].isdigit()


def _train(run: Run, ranks_per_node: int) -> int:
    """The step's exit status; if negative, the signal that ended it."""
    cpus = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
    environment = {"OMP_NUM_THREADS": str(max(cpus // ranks_per_node, 1)), **os.environ}
    step = ["srun", f"--cpus-per-task={cpus}", "--export=ALL", "--kill-on-bad-exit=0", sys.executable]
    with _launcher(ranks_per_node) as launcher, (run.folder.path / LOG).open("ab") as log:
        command = [*step, *launcher, "-m", WORKER, run.to_json()]
        status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
    return 128 - status if status > 128 else status


@contextmanager
def _launcher(ranks_per_node: int) -> Iterator[list[str]]:
    """The arguments that put torchrun before the worker, where a run has several ranks."""
    nodes = int(os.environ["SLURM_JOB_NUM_NODES"])
    if nodes * ranks_per_node == 1:
        yield []
        return
    # While this socket is bound, the system gives its port to no other job. As it never listens, the
    # rendezvous can still bind it.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("", 0))
        yield [
            *("-m", "torch.distributed.run", f"--nnodes={nodes}", f"--nproc-per-node={ranks_per_node}"),
            *("--rdzv-backend=c10d", f"--rdzv-id={os.environ['SLURM_JOB_ID']}"),
            f"--rdzv-endpoint={socket.gethostname()}:{reserved.getsockname()[1]}",
        ]


def _stalls(run: Run, stalled: bool) -> bool:
    """Count the jobs in a row that got nowhere, lest a run whose epoch outlasts them be requeued for ever."""
    file = run.folder.path / ".stalls"
    count = (int(file.read_text()) if file.is_file() else 0) + 1 if stalled else 0
    write_text(file, str(count % _MOST_STALLS))
    return count == _MOST_STALLS


if __name__ == "__main__":
    with exiting_on_error():
        sys.exit(run_job(Run(**json.loads(sys.argv[1])), int(sys.argv[2])))
