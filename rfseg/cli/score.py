"""`rfseg score`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from rfseg.cli._text import aligned, numbers
from rfseg.errors import RfsegError

_SHOWN = ("dice", "assd", "hd95", "surface_dice")


def score(
    predicted: Annotated[Path, typer.Argument(help="A predicted mask, or a folder of them.")],
    reference: Annotated[Path, typer.Argument(help="The true mask, or a folder with the same names.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV to write.")],
    labels: Annotated[str, typer.Option(help="The values to score, such as 1,2: by default all.")] = "",
    group: Annotated[
        list[str] | None, typer.Option(help="Labels to average, such as left and right: 1,5. Repeatable.")
    ] = None,
    union: Annotated[
        list[str] | None, typer.Option(help="Labels to join into one structure: whole=1,2,4. Repeatable.")
    ] = None,
    spacing: Annotated[str, typer.Option(help="Millimetres per pixel: one number, or one an axis.")] = "",
    tolerance: Annotated[float, typer.Option(help="For surface Dice, in mm or px.")] = 1.0,
    missing: Annotated[str, typer.Option(help="A reference with no prediction: error or missed.")] = "error",
    suffix: Annotated[
        list[str] | None, typer.Option(help="An ending that marks masks, such as _mask. Repeatable.")
    ] = None,
    segment: Annotated[
        list[str] | None, typer.Option(help="A Slicer segment's or colour's value: liver=1. Repeatable.")
    ] = None,
    fill_outlines: Annotated[bool, typer.Option("--fill_outlines", help="References are outlines.")] = False,
    trust_reference_header: Annotated[
        bool, typer.Option("--trust_reference_header", help="Ignore a prediction's blank or shifted header.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Score masks from any tool against their references."""
    settings: dict[str, Any] = {
        "labels": numbers("--labels", labels, int) if labels else None,
        "groups": [numbers("--group", text, int) for text in group or ()],
        "unions": dict(_named("--union", text) for text in union or ()),
        "spacing": numbers("--spacing", spacing, float) if spacing else None,
        "segments": dict(map(_segment, segment or ())),
    }
    from rfseg.workflows.score import score

    summary = score(
        predicted,
        reference,
        output,
        tolerance=tolerance,
        missing=missing,  # type: ignore[arg-type]
        suffixes=suffix or (),
        fill_outlines=fill_outlines,
        trust_reference_header=trust_reference_header,
        **settings,
    )
    typer.echo(json.dumps(summary, allow_nan=False) if as_json else f"{_text(summary)}\nWrote {output}")


def _named(option: str, text: str) -> tuple[str, list[int]]:
    name, _, values = text.rpartition("=")
    return name or values.replace(",", "+"), numbers(option, values, int)


def _segment(text: str) -> tuple[str, int]:
    name, values = _named("--segment", text)
    if "=" not in text or len(values) > 1:
        raise RfsegError(f"--segment has '{text}'. Give a name and one value, such as liver=1.")
    return name, values[0]


def _text(summary: dict[str, Any]) -> str:
    parts = {"all": summary, **summary["labels"]}
    parts |= {f"mean of {name}": part for name, part in summary["groups"].items()}
    parts |= {f"union {name}": part for name, part in summary["unions"].items()}
    parts |= {f"cases in {unit}": part for unit, part in summary.get("by_unit", {}).items()}
    rows = [["label", *_SHOWN, "unit", *summary["counts"]]]
    for name, part in parts.items():
        means = [_mean(part[measure], part["intervals"][measure]) for measure in _SHOWN]
        rows.append([name, *means, part["unit"] or "mixed", *map(str, part["counts"].values())])
    return f"Cases: {summary['cases']}. Means, with 95% intervals over cases:\n{aligned(rows)}"


def _mean(value: float | None, interval: list[float] | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" + (f" ({interval[0]:.3f}-{interval[1]:.3f})" if interval else "")
