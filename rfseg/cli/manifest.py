"""`rfseg manifest`."""

from pathlib import Path
from typing import Annotated

import typer

from rfseg.cli._text import Patient


def manifest(
    folder: Annotated[Path, typer.Argument(help="The folder of images and masks.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV to write.")],
    patient: Patient = None,
    dataset: Annotated[str | None, typer.Option(help="A description of the folder, by name or path.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the CSV if it exists.")] = False,
) -> None:
    """Find the image and mask pairs in a folder, and write a manifest."""
    from rfseg.workflows.manifest import manifest

    found = manifest(folder, output, dataset=dataset, patient=patient, overwrite=overwrite)
    for path in found.unpaired:
        typer.echo(f"Unpaired: {path}")
    patients = len({case.patient for case in found.cases})
    typer.echo(f"Wrote {output}. Cases: {len(found.cases)}; patients: {patients}.")
