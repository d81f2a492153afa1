"""How far each run has come. All of it is read from the run's own folder, without torch."""

import signal
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from rfseg.errors import RfsegError
from rfseg.files import read_json, write_json, write_text
from rfseg.run_folder import holding
from rfseg.settings import Settings, read_settings
from rfseg.workflows.study.grid import Run, bundle_content, unset_variables

LOG, FAILURE, _REQUEST, _LOCK = "log.txt", "failure.txt", "request.json", ".study.lock"
DATA_PATHS = ("dataset", "dataset_dir")
State = Literal["finished", "running", "queued", "stopped", "failed", "changed", "not started"]


@dataclass(frozen=True)
class RunState:
    """`detail` gives the test Dice, the epoch and the job, what has changed, or the cause of failure."""

    name: str
    folder: Path
    state: State
    detail: str = ""


class Busy(RfsegError):
    """Another process of a study is at work on the run."""


def state_of(run: Run, queue: Mapping[str, tuple[State, str]]) -> RunState:
    """A run's state, given that of each run in Slurm's queue."""
    try:
        state, detail = _read_state(run, queue.get(run.name))
    except (RfsegError, OSError, ValueError, KeyError) as error:
        state, detail = "failed", f"Its folder is damaged ({error}). Delete it to train again."
    return RunState(run.name, run.folder.path, state, detail)


def epochs_done(run: Run) -> int:
    history = run.folder.history_file
    return max(len(history.read_bytes().splitlines()) - 1, 0) if history.is_file() else 0


def has_work(run: Run) -> bool:
    """Whether the folder holds anything that training again would lose."""
    return run.folder.finished or run.folder.history_file.is_file()


def changed_settings(run: Run) -> dict[str, str]:
    """What the study now asks for, and did not when it trained the run: a phrase for each setting."""
    if not has_work(run):
        return {}
    file = run.folder.path / _REQUEST
    before, now, used = read_json(file) if file.is_file() else {}, _request(run), run.folder.config()
    changes = {}
    for key in sorted({*before, *now} - {"output_dir", "overwrite", "device"}):
        old, new = before.get(key), now.get(key)
        # Writing out the value that the recipe chose changes nothing.
        if new == old or (new is not None and new == used.get(key)):
            continue
        if key not in (*DATA_PATHS, "patient") or not unset_variables(new):
            long = isinstance(old, dict) or isinstance(new, dict)
            changes[key] = key if long else f"{key} (was {_shown(old)}, is {_shown(new)})"
    return changes


def record_request(run: Run) -> None:
    write_json(run.folder.path / _REQUEST, _request(run))


def record_failure(run: Run, cause: str) -> None:
    """Keep the first cause: what follows from it, such as the loss of a rank, says less."""
    if not (run.folder.path / FAILURE).exists():
        write_text(run.folder.path / FAILURE, cause + "\n")


def record_crash(run: Run, status: int) -> None:
    """For a process that ended before its run did. A negative `status` is the signal that ended it."""
    cause = f"Its process ended with status {status}."
    if -status in set(signal.Signals):
        hint = ", as happens when memory runs out" if -status == signal.SIGKILL else ""
        cause = f"Its process was killed by {signal.Signals(-status).name}{hint}."
    record_failure(run, f"{cause} See {run.folder.path / LOG}")


def held(run: Run) -> AbstractContextManager[None]:
    """Keep other studies off the run."""
    busy = Busy(f"Another process is at work on {run.folder.path}. Wait for it to end.")
    return holding(run.folder.path / _LOCK, busy, 1)  # a look at the status holds it for an instant


@contextmanager
def attempt(run: Run) -> Iterator[None]:
    """Hold the run while it trains, and note what was asked of it."""
    with held(run):
        (run.folder.path / FAILURE).unlink(missing_ok=True)
        if not has_work(run):
            record_request(run)
        yield


def _read_state(run: Run, in_queue: tuple[State, str] | None) -> tuple[State, str]:
    folder = run.folder
    changes = "; ".join(changed_settings(run).values())
    if folder.finished:
        dice = folder.summary()["dice"]
        return ("changed", changes) if changes else ("finished", "" if dice is None else f"Dice {dice:.4f}")
    progress = f"epoch {epochs_done(run)} of {folder.config()['epochs']}" if has_work(run) else ""
    if in_queue:
        return in_queue[0], ", ".join(filter(None, (progress, in_queue[1])))
    if _is_held(run):
        return "running", progress
    if changes:
        return "changed", changes
    if (failure := folder.path / FAILURE).is_file():
        return "failed", " ".join(failure.read_text(encoding="utf-8", errors="replace").split())
    return ("stopped", progress) if (folder.path / _REQUEST).is_file() else ("not started", "")


def _is_held(run: Run) -> bool:
    if not (run.folder.path / _REQUEST).is_file():
        return False
    try:
        with FileLock(run.folder.path / _LOCK, blocking=False):
            return False
    except OSError as error:  # Timeout is one; the others come from a folder that may only be read
        return isinstance(error, Timeout)


def _request(run: Run) -> dict[str, Any]:
    """The bundle's keys under the study's settings, spelled alike however they were typed."""
    given = {key: value for key, value in run.settings.items() if key not in DATA_PATHS}
    known = read_settings({key: value for key, value in given.items() if key in Settings.model_fields})
    spelled = known.model_dump(mode="json", include=set(given))
    return {**Settings().model_dump(mode="json"), **bundle_content(run.bundle), **run.settings, **spelled}


def _shown(value: Any) -> str:
    return "not set" if value is None else str(value)
