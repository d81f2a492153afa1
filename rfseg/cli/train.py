"""`rfseg train`."""

from typing import Annotated

import typer

from rfseg.errors import RfsegError
from rfseg.resources import AUTO, find_bundle

CONTEXT = {"allow_extra_args": True, "ignore_unknown_options": True}


def _list_settings(wanted: bool) -> None:
    if wanted:
        from rfseg.settings import Settings

        for name, field in Settings.model_fields.items():
            typer.echo(f"--{name:20}{field.description}")
        raise typer.Exit


def train(
    context: typer.Context,
    bundle: Annotated[str, typer.Argument(help="A bundle's name, such as unet_trf204, its path, or auto.")],
    settings: Annotated[
        bool, typer.Option("--settings", help="List every setting.", callback=_list_settings, is_eager=True)
    ] = False,
) -> None:
    """Train a bundle, score it on the test split and write its report.

    After the bundle, give any settings as --SETTING VALUE, such as --dataset_dir FOLDER --epochs 20.
    With no data named, a small synthetic demo runs. Repeating a command continues its run.

    auto chooses the grid and the network for your data, and takes --minutes N, the time to train for.
    """
    from rfseg.options import parse_options

    if bundle != AUTO:
        find_bundle(bundle)  # refuse a wrong name before the slow imports
    overrides, strays = parse_options(context.args)
    if strays:
        raise RfsegError(
            f"'{strays[0]}' belongs to no setting. Give each as --SETTING VALUE, and quote any spaces."
        )

    from rfseg.workflows.train import train

    typer.echo(train(bundle, **overrides).path)
