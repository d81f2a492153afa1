"""The batch scripts of a study: one job array for its runs, and one job for its report."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from rfseg.errors import RfsegError
from rfseg.files import cache_folder
from rfseg.workflows.study.file import Slurm
from rfseg.workflows.study.grid import Run, Study
from rfseg.workflows.study.state import FAILURE

_JOB = "rfseg.workflows.study.job"


def slurm_folder(study: Study) -> Path:
    return study.folder / "slurm"


def array_script(study: Study, runs: Sequence[Run], job_name: str) -> str:
    """It holds each run's settings, so editing the study file cannot change a job that is waiting."""
    slurm = study.slurm
    gpus = ":".join(filter(None, ("gpu", slurm.gpu_type, str(slurm.gpus))))
    options = {
        "job-name": job_name,
        "array": f"0-{len(runs) - 1}" + (f"%{slurm.concurrent}" if slurm.concurrent else ""),
        "output": _log_file(study, "%A_%a.log"),
        "open-mode": "append",
        "requeue": True,
        "signal": f"B:USR1@{slurm.warning_seconds}",
        "account": slurm.account,
        "partition": slurm.partition,
        "time": slurm.time,
        "nodes": slurm.nodes,
        "ntasks-per-node": 1,
        "cpus-per-task": slurm.cpus,
        "mem": slurm.memory,
        "gres": gpus if slurm.gpus else None,
        **slurm.options,
    }
    choices = [
        f"{index}) rfseg_folder={shlex.quote(str(run.folder.path))} rfseg_run={shlex.quote(run.to_json())} ;;"
        for index, run in enumerate(runs)
    ]
    note_failure = (
        'mkdir -p "$rfseg_folder"; '
        f'echo "The batch script failed at: $BASH_COMMAND" >"$rfseg_folder/{FAILURE}"'
    )
    body = ['case "$SLURM_ARRAY_TASK_ID" in', *choices, "esac", f"trap {shlex.quote(note_failure)} ERR"]
    start = f'exec "$rfseg_python" -m {_JOB} "$rfseg_run" {max(slurm.gpus, 1)}'
    return _script(options, [*body, *_environment(slurm), start])


def report_script(study: Study, after: Sequence[str], job_name: str) -> str:
    """It waits for the arrays `after`, however they end, and for any earlier report. It needs no GPU."""
    slurm = study.slurm
    options = {
        "job-name": job_name,
        "output": _log_file(study, "report_%j.log"),
        "account": slurm.account,
        "partition": slurm.partition,
        "qos": slurm.options.get("qos"),
        "time": "00:20:00",
        "mem": None if "mem-per-cpu" in slurm.report_options else "4G",
        **slurm.report_options,
        "dependency": f"afterany:{':'.join(after)},singleton",
    }
    arguments = shlex.join(["-m", "rfseg", "report", str(study.folder), "-o", str(study.folder / "report")])
    return _script(options, [*_environment(slurm), f'exec "$rfseg_python" {arguments}'])


def _environment(slurm: Slurm) -> list[str]:
    """Jobs use the Python and the cache that checked and prepared the study, unless a set-up line objects."""
    return [
        "set -e",
        f"rfseg_python={shlex.quote(sys.executable)}",
        f"export RFSEG_CACHE={shlex.quote(str(cache_folder()))}",
        *(line.rstrip() for line in slurm.setup),
        '"$rfseg_python" -c "import rfseg"',
    ]


def _script(options: Mapping[str, object], lines: Sequence[str]) -> str:
    directives = [_directive(name, value) for name, value in options.items() if value not in (None, False)]
    return "\n".join(["#!/bin/bash", *directives, "", *lines, ""])


def _directive(name: str, value: object) -> str:
    if value is True:
        return f"#SBATCH --{name}"
    text = str(value)
    if not text.isprintable() or "\\" in text:
        raise RfsegError(f"Slurm's --{name} cannot be {text!r}. Take out its line breaks and backslashes.")
    # sbatch reads quotes as a shell does, and expands nothing.
    return f"#SBATCH --{name}={shlex.quote(text)}"


def _log_file(study: Study, pattern: str) -> str:
    return f"{str(slurm_folder(study)).replace('%', '%%')}/{pattern}"
