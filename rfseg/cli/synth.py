"""`rfseg synth`."""

from pathlib import Path
from typing import Annotated

import typer


def synth(
    name: Annotated[
        str, typer.Argument(help="shapes_{a,b}[_large][_contour], vessels, nuclei, bricks or cohort.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    count: Annotated[int | None, typer.Option(help="The number of cases; by default the set's own.")] = None,
    image_size: Annotated[
        int | None, typer.Option("--image_size", help="The side in pixels; by default the set's own.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives other cases.")] = 0,
    image: Annotated[Path | None, typer.Option(help="For a cohort: the volume to deform.")] = None,
    label: Annotated[Path | None, typer.Option(help="For a cohort: that volume's mask.")] = None,
    description: Annotated[
        str | None, typer.Option(help="For a cohort: a description that names its labels, such as amygdala.")
    ] = None,
) -> None:
    """Write a synthetic data set, with its manifest and description."""
    from rfseg.workflows.synth import synth

    written = synth(name, output, count, image_size, seed, image, label, description)
    typer.echo(f"Wrote a synthetic set. To train on it, give --dataset {written}")
