"""A grid of bundles, data sets, folds, seeds and settings, trained here or through Slurm."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from rfseg.errors import RfsegError
from rfseg.files import write_json
from rfseg.workflows.study import slurm as cluster
from rfseg.workflows.study.grid import Run, Study, load_study, unset_variables
from rfseg.workflows.study.local import train_here
from rfseg.workflows.study.state import (
    DATA_PATHS,
    RunState,
    changed_settings,
    has_work,
    held,
    record_request,
    state_of,
)

__all__ = ["RunState", "Study", "check_study", "load_study", "study", "study_script", "study_status"]

_MOST_LISTED = 10
logger = logging.getLogger(__name__)


def study(
    file: str | Path,
    output_dir: str | Path | None = None,
    *,
    only: Sequence[str] = (),
    slurm: bool = False,
    overwrite: bool = False,
) -> list[RunState]:
    """Check a study, train whichever of its runs are missing, and write its report.

    A run that fails does not stop the others, and raises nothing: its state gives the cause.

    Args:
        file: The study's YAML file.
        output_dir: The study's folder, in place of the one that the file gives.
        only: Keep the runs whose data set, bundle or name matches one of these shell patterns.
        slurm: Submit the runs and the report as jobs, and return without waiting for them.
        overwrite: Replace the runs whose settings or data have changed since they were trained.

    Raises:
        RfsegError: The file, a setting, the data or a network cannot be used. Nothing has been started.
    """
    planned = load_study(file, output_dir, only)
    changed = _check(planned, slurm, overwrite)
    with _lock(planned):
        queue = cluster.settled_queue(planned)
        missing = _missing(planned, changed, queue)
        if missing and slurm:
            cluster.submit(planned, missing, list(queue.values()))
    if missing and not slurm:
        train_here(missing)
    states = _states(planned, cluster.queue(planned))
    if any(run.state in ("queued", "running") for run in states):
        if not missing:
            logger.info("Nothing was started: every run is finished, running or queued.")
    elif any(run.state == "finished" for run in states):
        from rfseg.workflows.report import report

        with _lock(planned):
            logger.info(f"Report: {report(planned.folder, planned.folder / 'report')}")
    return states


def study_status(
    file: str | Path, output_dir: str | Path | None = None, *, only: Sequence[str] = ()
) -> list[RunState]:
    """Each run's state, from its folder and Slurm's queue. It needs neither the data nor torch."""
    planned = load_study(file, output_dir, only)
    try:
        queue = cluster.queue(planned)
    except RfsegError as error:
        logger.warning(f"Jobs in the queue are not shown, since {error}")
        queue = {}
    return _states(planned, queue)


def check_study(
    file: str | Path, output_dir: str | Path | None = None, *, only: Sequence[str] = (), slurm: bool = False
) -> None:
    """Make the checks that `study` starts with, and prepare the data. Nothing is trained."""
    _check(load_study(file, output_dir, only), slurm, overwrite=False)


def study_script(file: str | Path, output_dir: str | Path | None = None, *, only: Sequence[str] = ()) -> str:
    """The batch script that `study(slurm=True)` would submit for the runs that are missing."""
    planned = load_study(file, output_dir, only)
    _check(planned, slurm=True, overwrite=False)
    with _lock(planned):
        if missing := _missing(planned, {}, cluster.settled_queue(planned)):
            return cluster.write_array(planned, missing)
    raise RfsegError("There is nothing to submit: every run is finished, running or queued. See --status.")


def _check(planned: Study, slurm: bool, overwrite: bool) -> dict[str, str]:
    """Refuse what cannot run, the quickest checks first. Returns what has changed, by the run's name."""
    paths = {run.settings.get(key) for run in planned.runs for key in (*DATA_PATHS, "patient")}
    if unset := unset_variables(*paths):
        raise RfsegError(
            f"{planned.file} needs the environment variable(s) {', '.join(unset)}, to find its data. "
            "Set them, or choose other runs with --only."
        )
    for run in planned.runs:
        for path in (Path(run.settings.get(key) or "") for key in DATA_PATHS):
            if path.is_absolute() and not path.exists():
                raise RfsegError(f"{planned.file} names {path}, which does not exist. Correct the path.")
    # The data is known by its content, which is compared below, so its files may move.
    phrases = {
        run.name: [phrase for key, phrase in changed_settings(run).items() if key not in DATA_PATHS]
        for run in planned.runs
    }
    changed = {name: "; ".join(settings) for name, settings in phrases.items() if settings}
    if not changed or overwrite:
        logger.info(f"Checking {len(planned.runs)} run(s) and preparing their data.")
        from rfseg.workflows.study.checks import check_runs

        changed |= check_runs(planned.runs, planned.slurm.ranks if slurm else None)
    if changed and not overwrite:
        listed = [f"- {name}: {change}" for name, change in changed.items()][:_MOST_LISTED]
        raise RfsegError(
            "\n".join([f"{len(changed)} run(s) in {planned.folder} were trained on other terms:", *listed])
            + "\nUndo the change, choose another folder with -o, or replace those runs with --overwrite."
        )
    return changed


def _lock(planned: Study) -> FileLock:
    planned.folder.mkdir(parents=True, exist_ok=True)
    return FileLock(planned.folder / ".lock")


def _missing(planned: Study, changed: Mapping[str, str], queue: Mapping[str, cluster.Task]) -> list[Run]:
    """Bring the folder in line with a checked study, and list the runs that no one has taken."""
    for name in sorted(changed.keys() & queue.keys()):
        raise RfsegError(f"{name} is still in the queue. Cancel {queue[name].job} before replacing it.")
    write_json(planned.folder / "study.json", {"runs": planned.names})
    for run in planned.runs:
        if run.name in changed:
            with held(run), run.folder.locked():
                run.folder.clear()
        elif has_work(run) and changed_settings(run):
            record_request(run)  # the same data, in another place
    taken = {run.name for run in _states(planned, queue) if run.state in ("finished", "running", "queued")}
    return [run for run in planned.runs if run.name not in taken]


def _states(planned: Study, queue: Mapping[str, cluster.Task]) -> list[RunState]:
    described = {name: task.described() for name, task in queue.items()}
    return [state_of(run, described) for run in planned.runs]
