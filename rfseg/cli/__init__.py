"""The `rfseg` command: parses and prints. Each command imports its workflow only when it runs."""

import importlib
import logging
import pkgutil

import typer

from rfseg.errors import exiting_on_error

app = typer.Typer(
    help="Medical image segmentation with a receptive field that fits the anatomy. For research only.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in (found.name for found in pkgutil.iter_modules(__path__)):
    if not name.startswith("_"):
        module = importlib.import_module(f"{__name__}.{name}")
        app.command(context_settings=getattr(module, "CONTEXT", None))(getattr(module, name))


@app.callback()
def _log_to_standard_error() -> None:
    logger = logging.getLogger("rfseg")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)


def main() -> None:
    with exiting_on_error():
        app(prog_name="rfseg")
