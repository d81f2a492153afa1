"""`rfseg synth`."""

from pathlib import Path
from typing import Annotated

import typer


def synth(
    name: Annotated[str, typer.Argument(help="shapes_{a,b}[_large][_contour].")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    count: Annotated[int | None, typer.Option(help="Cases: by default 1000.")] = None,
    image_size: Annotated[int | None, typer.Option("--image_size", help="The side: by default 576.")] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives other cases.")] = 0,
) -> None:
    """Write a synthetic data set, with its manifest and description."""
    from rfseg.workflows.synth import synth

    typer.echo(synth(name, output, count, image_size, seed))
