"""`rfseg report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN_OR_STUDY...", help="Run folders, or folders that hold them.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    galleries: Annotated[bool, typer.Option(help="Whether to show pictures of test scans.")] = True,
) -> None:
    """Compare runs in one page, with its tables and figures ready for a paper."""
    from rfseg.workflows.report import report

    typer.echo(report(runs, output, galleries))
