"""`rfseg synth`."""

from pathlib import Path
from typing import Annotated

import typer


def synth(
    name: Annotated[str, typer.Argument(help="shapes_{a,b}[_large][_contour], nuclei, bricks or cohort.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    count: Annotated[
        int | None, typer.Option(help="Cases: by default 1000 for shapes, 40 for nuclei, 14 for a cohort.")
    ] = None,
    image_size: Annotated[
        int | None, typer.Option("--image_size", help="The side: by default 576 for shapes, 64 for nuclei.")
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
