"""Timing whole processes."""

import json
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import launcher
from benchmarks.job import Job, Result

RFSEG = (sys.executable, "-m", "rfseg")


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str


def run(words: Sequence[object], folder: Path, environment: Mapping[str, object] | None = None) -> Usage:
    """Run a command in `folder`, which also holds rfseg's cache. A failure raises an error."""
    variables = {"RFSEG_CACHE": folder / "cache", **(environment or {})}
    done = subprocess.run(
        [sys.executable, "-I", "-S", launcher.__file__, *map(str, words)],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{shlex.join(map(str, words))} failed:\n{done.stderr[-4000:]}")
    seconds, cpu_seconds, peak_bytes = json.loads(done.stdout)
    return Usage(seconds, cpu_seconds, peak_bytes, done.stderr)


def timed_command(
    job: Job, work: str, words: Sequence[object], repeats: int = 0, note: Callable[[float], str] | None = None
) -> Result:
    """Each repeat starts in an empty folder, with an empty cache. `note` is given the median time."""
    runs = [run(words, job.new_folder()) for _ in range(repeats or job.repeats(1))]
    seconds = [each.seconds for each in runs]
    return Result(
        work,
        seconds,
        peak_bytes=max(each.peak_bytes for each in runs),
        note=note(statistics.median(seconds)) if note else "",
        figures={"cpu_seconds": [each.cpu_seconds for each in runs]},
    )


def as_options(settings: Mapping[str, object]) -> list[object]:
    return [word for name, value in settings.items() for word in (f"--{name}", value)]
