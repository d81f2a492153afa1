"""`rfseg train`."""

from typing import Annotated

import typer

from rfseg.resources import find_bundle


def train(
    context: typer.Context,
    bundle: Annotated[str, typer.Argument(help="A bundle's name, such as unet_trf204, or its path.")],
) -> None:
    """Train a bundle, score it on the test split and write its report."""
    typer.echo(find_bundle(bundle))
