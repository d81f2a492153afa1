"""`rfseg check`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rfseg.cli._text import AsJson, Patient, TrustImageHeader


def check(
    data: Annotated[str, typer.Argument(help="A folder, a manifest, a description, or a data set's name.")],
    dataset_dir: Annotated[
        Path | None, typer.Option("--dataset_dir", help="Where a named set's files are.")
    ] = None,
    patient: Patient = None,
    trust_image_header: TrustImageHeader = False,
    sheet: Annotated[Path | None, typer.Option(help="Draw overlays in this PNG or PDF.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the sheet if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """List every problem in a data set, then summarise it. Exits with 1 if any would stop a run."""
    from rfseg.workflows.check import check

    found = check(
        data,
        dataset_dir,
        patient=patient,
        trust_image_header=trust_image_header,
        sheet=sheet,
        overwrite=overwrite,
    )
    for problem in found.problems:
        typer.echo(f"Problem: {problem}", err=True)
    typer.echo(json.dumps(asdict(found), indent=2) if as_json else found)
    if found.problems:
        raise typer.Exit(1)
