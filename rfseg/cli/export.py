"""`rfseg export`."""

from pathlib import Path
from typing import Annotated

import typer


def export(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new or empty folder for the bundle.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export there.")] = False,
) -> None:
    """Write a run as a MONAI bundle, with nothing of its patients in it."""
    from rfseg.workflows.export import export

    folder = export(run, output, overwrite=overwrite)
    typer.echo(f"Wrote the bundle {folder}. Its docs/README.md says how to run it.")
