"""`rfseg trf`."""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from rfseg.cli._text import AsJson, aligned


def trf(
    config: Annotated[str, typer.Argument(help="A bundle's name, a config with a network_def, or a run.")],
    shape: Annotated[str | None, typer.Option(metavar="N,N", help="The image's size: 576,576.")] = None,
    spacing: Annotated[
        str | None, typer.Option(metavar="MM", help="Millimetres per pixel: one number, or one an axis.")
    ] = None,
    in_channels: Annotated[
        int | None, typer.Option("--in_channels", min=1, help="By default the network's own.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the exact theoretical receptive field of any network, layer by layer."""
    # Some networks print as they are built.
    with redirect_stdout(sys.stderr):
        from rfseg.workflows.trf import trf

        field = trf(config, shape, spacing, in_channels)
    typer.echo(json.dumps(field) if as_json else f"{_table(field)}\n\n{_summary(field)}")


def _sides(sizes: Sequence[float] | None) -> str:
    return " x ".join(f"{size:g}" for size in sizes) if sizes else "-"


def _table(field: dict[str, Any]) -> str:
    rows = [
        [
            "layer",
            "kind",
            "output",
            "parameters",
            "MFLOPs",
            "field, px",
            *["field, mm"] * bool(field["spacing"]),
        ]
    ]
    for layer in field["layers"]:
        kind = layer["kind"] + " (global)" * layer["is_global"]
        counts = f"{layer['parameters']:,}", f"{layer['flops'] / 1e6:,.1f}"
        sizes = map(_sides, (layer["largest"], layer["largest_mm"]))
        rows.append([layer["name"], kind, _sides(layer["output_shape"]), *counts, *sizes][: len(rows[0])])
    return aligned(rows, 2)


def _summary(field: dict[str, Any]) -> str:
    def size(name: str) -> str:
        return f"{_sides(field[name])} px" + (
            f" ({_sides(field[f'{name}_mm'])} mm)" if field["spacing"] else ""
        )

    centre = ", ".join(f"{first} to {last}" for first, last in field["centre"])
    lines = [
        f"Largest field:  {size('largest')}",
        f"Smallest field: {size('smallest')}",
        f"Centre pixel:   sees {centre} of a {_sides(field['input_shape'])} image",
        f"Cost:           {field['parameters']:,} parameters, {field['flops'] / 1e9:,.4g} GFLOPs an image",
    ]
    if names := field["global_layers"]:
        lines.append(
            f"{len(names)} layer(s), such as {names[0]}, see the whole image, so in principle the network "
            "does too. The sizes leave them out."
        )
    if field["limited_by_image"]:
        lines.append("The sizes are those within this image: no larger one gave the field room.")
    return "\n".join(lines)
