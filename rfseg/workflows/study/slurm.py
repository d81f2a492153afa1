"""Submitting a study to Slurm, and finding its runs in the queue.

Each array is named after a file in the study's folder that lists its runs. That file is written first, so
`squeue` alone tells which runs are taken, even if the process that submitted them died straight after.
"""

import logging
import os
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from rfseg.errors import RfsegError
from rfseg.files import fingerprint, read_json, write_json, write_text
from rfseg.workflows.study.grid import Run, Study
from rfseg.workflows.study.script import array_script, report_script, slurm_folder
from rfseg.workflows.study.state import State

_SECONDS_TO_END = 90
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """One run's job, with its state and the reason for it in Slurm's words."""

    array: str
    index: int
    state: str
    reason: str

    @property
    def job(self) -> str:
        return f"job {self.array}_{self.index}"

    def described(self) -> tuple[State, str]:
        if self.state in ("RUNNING", "SIGNALING", "COMPLETING"):
            return "running", self.job
        return "queued", self.job if self.reason == "None" else f"{self.job} ({self.reason})"


def call(*command: str, text: str | None = None) -> str:
    """The output of one of Slurm's commands."""
    if not shutil.which(command[0]):
        raise RfsegError(
            f"There is no {command[0]} here. Use a login node of the cluster, or leave out --slurm."
        )
    # Users set these to filter their listings, which would hide jobs from us.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))
    }
    done = subprocess.run(command, input=text, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        raise RfsegError(f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout.strip()


def squeue(*options: str) -> str:
    return call("squeue", "--noheader", "--all", *options)


def queue(study: Study) -> dict[str, Task]:
    """The study's runs that Slurm has yet to finish with, by name."""
    arrays = {file.stem: file for file in slurm_folder(study).glob("rfseg-*.json")}
    if not arrays or not shutil.which("squeue"):
        return {}
    listing = squeue("--array", f"--name={','.join(arrays)}", "--format=%j %F %K %T %r")
    rows = [line.split(maxsplit=4) for line in listing.splitlines()]
    runs = {name: read_json(arrays[name]) for name in {row[0] for row in rows}}
    return {
        runs[name][int(index)]: Task(array, int(index), state, reason)
        for name, array, index, state, reason in rows
    }


def settled_queue(study: Study) -> dict[str, Task]:
    """The queue, once each job that is ending has either left it or been put back."""
    deadline = time.monotonic() + _SECONDS_TO_END
    while True:
        tasks = queue(study)
        if time.monotonic() > deadline or all(task.state != "COMPLETING" for task in tasks.values()):
            return tasks
        time.sleep(1)


def write_array(study: Study, runs: Sequence[Run]) -> str:
    """The script for `runs`, after which `queue` knows its jobs, whoever submits it."""
    names = [run.name for run in runs]
    title = re.sub(r"\W+", "_", study.folder.name, flags=re.ASCII)[:40]
    job_name = f"rfseg-{title}-{fingerprint([study.folder, names])[:10]}"
    script = array_script(study, runs, job_name)
    write_json(slurm_folder(study) / f"{job_name}.json", names)
    write_text(slurm_folder(study) / f"{job_name}.sbatch", script)
    return script


def submit(study: Study, runs: Sequence[Run], others: Sequence[Task]) -> None:
    """Submit an array for `runs`, and a report that waits for it and for the `others` in the queue."""
    try:
        array = _sbatch(write_array(study, runs))
    except RfsegError as error:
        raise RfsegError(f"{error}. Nothing was submitted. Check 'slurm' in {study.file}.") from None
    logger.info(f"Submitted {len(runs)} run(s) as job array {array}. Follow them with --status.")
    name = f"rfseg-report-{fingerprint(study.folder)[:10]}"
    superseded = squeue(f"--name={name}", "--states=PENDING", "--format=%i").split()
    try:
        report = _sbatch(report_script(study, sorted({array, *(task.array for task in others)}), name))
    except RfsegError as error:
        logger.warning(
            f"The report's job was refused ({error}). Set 'report_options' under 'slurm', or repeat this "
            "command when the runs have finished, which writes the report."
        )
        return
    logger.info(f"Job {report} will then write the report.")
    if superseded:
        with suppress(RfsegError):  # one that runs after all does no harm
            call("scancel", *superseded)


def _sbatch(script: str) -> str:
    return call("sbatch", "--parsable", text=script).splitlines()[-1].partition(";")[0]
