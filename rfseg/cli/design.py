"""`rfseg design`."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rfseg.cli._text import AsJson, numbers
from rfseg.errors import RfsegError

_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6}


def design(
    parameters: Annotated[str, typer.Option(metavar="N", help="The size, such as 500000, 500k or 31M.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A JSON file; for a family, a folder.")],
    trf: Annotated[
        str | None,
        typer.Option(metavar="N", help="The field in pixels, or mm with --spacing: 100, or 80,80,40."),
    ] = None,
    family: Annotated[
        str | None,
        typer.Option(metavar="N,N,...", help="Instead of --trf, fields for a series of equal size."),
    ] = None,
    spatial_dims: Annotated[int, typer.Option("--spatial_dims", help="2 or 3.")] = 2,
    spacing: Annotated[
        str | None, typer.Option(metavar="MM", help="The voxel size to train at, in RAS order: 0.7,0.7,3.")
    ] = None,
    image_size: Annotated[
        str | None, typer.Option("--image_size", metavar="N", help="The size to resize images to.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file of the same name.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a runnable bundle: the cheapest U-Net with a given receptive field and size."""
    from rfseg.workflows.design import design

    field = None if trf is None else numbers("--trf", trf, float)
    fields = None if family is None else numbers("--family", family, float)
    designs = design(output, _count(parameters), field, fields, spatial_dims, spacing, image_size, overwrite)
    unit = "mm" if spacing else "px"
    if as_json:
        rows = [{"path": str(path), **asdict(found)} for path, found in designs.items()]
        typer.echo(json.dumps({"unit": unit, "designs": rows}))
        return
    for path, found in designs.items():
        typer.echo(
            f"{path}: field {' x '.join(f'{size:g}' for size in found.trf)} {unit}, "
            f"{found.parameters:,} parameters, {found.flops:,.0f} FLOPs a pixel\n"
            f"  widths {found.network_def['channels']}, kernels {found.network_def['kernel_size']}"
        )


def _count(text: str) -> int:
    plain = re.sub(r"[,_ ](?=\d{3}(\D|$))", "", text.strip().lower())
    if not (found := re.fullmatch(r"(\d{1,15}(?:\.\d+)?(?:e\+?\d\d?)?) ?([km]?)", plain)):
        raise RfsegError(
            f"parameters cannot be '{text}'. Give a positive number, such as 500000, 500k or 31M."
        )
    return round(float(found[1]) * _MULTIPLES[found[2]])
