"""`rfseg erf`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from rfseg.cli._text import AsJson, numbers


def erf(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    input: Annotated[
        list[Path] | None, typer.Option(help="A scan; repeat it for channels. By default a test case.")
    ] = None,
    at: Annotated[
        str, typer.Option(metavar="Y,X", help="A pixel of the scan, from 0; three for a volume.")
    ] = "",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The pictures' folder; by default in the run.")
    ] = None,
    labels: Annotated[str, typer.Option(metavar="N,N", help="Label values; by default all.")] = "",
    spacing: Annotated[str, typer.Option(metavar="MM", help="The scan's millimetres per pixel.")] = "",
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    tile_size: Annotated[
        str | None, typer.Option("--tile_size", metavar="N", help="The largest input, to save memory.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace pictures of the same name.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Measure and draw the effective receptive field of a run, before and after training."""
    point = numbers("--at", at, int) if at else None
    values = numbers("--labels", labels, int) if labels else None
    sizes = numbers("--spacing", spacing, float) if spacing else None
    settings = {"device": device} | ({"tile_size": tile_size} if tile_size else {})
    # Some networks print as they are built.
    with redirect_stdout(sys.stderr):
        from rfseg.workflows.erf import erf

        found = erf(run, input or None, point, output, values, sizes, overwrite, **settings)
    typer.echo(json.dumps(found, allow_nan=False) if as_json else _text(found))


def _text(found: dict[str, Any]) -> str:
    unit, sides = found["unit"], " x ".join(f"{side:.4g}" for side in found["trf"])
    lines = [f"{found['case']} at {','.join(map(str, found['at']))}. The TRF is {sides} {unit}."]
    for row in found["labels"]:
        rates = f"{row['erf_rate']:.3g}, before training {row['erf_rate_before_training']:.3g}"
        radii = f"{row['erf_radius']:.1f} {unit}, before training {row['erf_radius_before_training']:.1f}"
        lines += [f"Label {row['label']}: {row['picture']}", f"  ERF rate   {rates}", f"  ERF radius {radii}"]
    if found["global_layers"]:
        lines.append("Global layers also pass some gradient outside the box. The figures leave that out.")
    return "\n".join(lines)
