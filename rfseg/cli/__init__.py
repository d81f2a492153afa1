"""The `rfseg` command: parses and prints. Each command imports its workflow only when it runs."""

import logging
import sys

import typer

from rfseg.cli import train
from rfseg.errors import RfsegError

app = typer.Typer(
    help="Medical image segmentation with a receptive field that fits the anatomy. For research only.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(train.train)


@app.callback()
def _log_to_standard_error() -> None:
    logger = logging.getLogger("rfseg")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)


def main() -> None:
    try:
        app(prog_name="rfseg")
    except (RfsegError, OSError) as error:
        sys.exit(f"Error: {error}")
