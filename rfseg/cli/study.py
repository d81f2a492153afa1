"""`rfseg study`."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rfseg.cli._text import aligned
from rfseg.errors import RfsegError

if TYPE_CHECKING:
    from rfseg.workflows.study import RunState, Study


def study(
    file: Annotated[Path, typer.Argument(help="The study's YAML file, such as pipelines/loos_small.yaml.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Another folder for the study.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(help="A data set, bundle or run to keep, such as 'shapes_*'. Repeatable."),
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the runs as a job array.")] = False,
    plan: Annotated[bool, typer.Option("--plan", help="List the runs and their settings, and stop.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Check and prepare everything, and stop.")] = False,
    script: Annotated[bool, typer.Option("--script", help="Print the batch script; submit nothing.")] = False,
    status: Annotated[bool, typer.Option("--status", help="Show each run's state, and stop.")] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the runs whose settings or data have changed.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the plan or the states as JSON.")] = False,
) -> None:
    """Train a grid of bundles, data sets, folds, seeds and settings, and report on it.

    Repeating the command does only what is missing. The exit status is 1 if a run failed.
    """
    if plan + check + script + status + overwrite > 1 or (as_json and (check or script)):
        raise RfsegError(
            "Give at most one of --plan, --check, --script, --status and --overwrite; "
            "--check and --script have no --json."
        )
    from rfseg.workflows import study as studies

    chosen = only or ()
    if plan:
        _print_plan(studies.load_study(file, output, chosen), as_json)
    elif check:
        studies.check_study(file, output, only=chosen, slurm=slurm)
        typer.echo("Every run has passed its checks, and the data is prepared.")
    elif script:
        typer.echo(studies.study_script(file, output, only=chosen), nl=False)
    elif status:
        _print_states(studies.study_status(file, output, only=chosen), as_json)
    else:
        states = studies.study(file, output, only=chosen, slurm=slurm, overwrite=overwrite)
        _print_states(states, as_json)
        if unfinished := [run.name for run in states if run.state in ("failed", "stopped")]:
            raise RfsegError(
                f"{len(unfinished)} run(s) did not finish, such as {unfinished[0]}. "
                "Repeat the command to try them again."
            )


def _print_plan(planned: "Study", as_json: bool) -> None:
    if as_json:
        runs = [json.loads(run.to_json()) for run in planned.runs]
        typer.echo(json.dumps({"folder": str(planned.folder), "runs": runs}))
        return
    rows = [(run.name, _options(run.settings)) for run in planned.runs]
    typer.echo(aligned(rows))
    typer.echo(f"{len(rows)} run(s) in {planned.folder}")


def _options(settings: dict[str, Any]) -> str:
    in_the_name = ("output_dir", "seed", "fold")
    return " ".join(f"{key}={value}" for key, value in settings.items() if key not in in_the_name)


def _print_states(states: "list[RunState]", as_json: bool) -> None:
    counts = Counter(run.state for run in states)
    if as_json:
        typer.echo(json.dumps({"counts": counts, "runs": list(map(vars, states))}, default=os.fspath))
        return
    typer.echo(aligned([(run.name, run.state, run.detail) for run in states]))
    typer.echo(", ".join(f"{count} {state}" for state, count in counts.items()))
