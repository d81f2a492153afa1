"""`rfseg recommend`."""

import json
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rfseg.cli._text import AsJson, Patient, TrustImageHeader

if TYPE_CHECKING:
    from rfseg.advice.recommendation import Recommendation


def recommend(
    data: Annotated[str, typer.Argument(help="A data set's name, a manifest, a description or a folder.")],
    dataset_dir: Annotated[Path | None, typer.Option("--dataset_dir", help="Where its files are.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A JSON file for a bundle; a picture goes beside it."),
    ] = None,
    measure: Annotated[
        bool, typer.Option("--measure", help="Check the advice by training small networks: takes minutes.")
    ] = False,
    runs: Annotated[Path | None, typer.Option(help="Their folder; by default under runs/.")] = None,
    epochs: Annotated[int | None, typer.Option(help="For each of those networks.")] = None,
    patient: Patient = None,
    trust_image_header: TrustImageHeader = False,
    split_seed: Annotated[int, typer.Option("--split_seed", help="Decides the training split.")] = 0,
    count: Annotated[int | None, typer.Option(help="The number of cases in a synthetic set.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a bundle of that name.")] = False,
    as_json: AsJson = False,
) -> None:
    """Find the receptive field that a data set needs, say why, and write a bundle that has it."""
    from rfseg.workflows.recommend import recommend

    advice = recommend(
        data,
        dataset_dir,
        output,
        measure=measure,
        runs=runs,
        epochs=epochs,
        patient=patient,
        trust_image_header=trust_image_header,
        split_seed=split_seed,
        count=count,
        overwrite=overwrite,
    )
    typer.echo(json.dumps(asdict(advice)) if as_json else "\n".join(_lines(advice)))


def _lines(advice: "Recommendation") -> Iterator[str]:
    spacing = f", at {_axes(advice.spacing)} mm" if advice.spacing else ""
    yield f"{advice.dataset} needs a field of {_length(advice.trf, advice.trf_mm)}."
    yield f"That is {_axes(advice.trf_per_axis)} in images of {_axes(advice.image_size)} pixels{spacing}."
    yield f"Training images studied: {advice.cases}."
    for label in advice.labels:
        yield f"\nLabel {label.label} ({label.name}): {_length(label.trf, label.trf_mm)}"
        yield textwrap.fill(label.reason, 100, initial_indent="  ", subsequent_indent="  ")
        if label.trf:
            yield f"  Baseline, the rule of Loos et al.: {_length(label.paper_rule_trf)}."
    if measured := advice.measured:
        yield f"\nMeasured with {measured.parameters:,} parameters, on images of {_axes(measured.grid)}:"
        yield "  field (source pixels)  validation Dice"
        for field, dice in zip(measured.fields, measured.dice, strict=True):
            yield f"  {field:21.0f}  {dice:.3f}{'  saturation' if field == measured.saturation else ''}"
    network = advice.network
    yield f"\nNetwork: field {_axes(network.trf)} pixels, {network.parameters:,} parameters."
    if advice.figure:
        yield f"Picture: {advice.figure}"
    if advice.bundle:
        yield f"Train it with: rfseg train {shlex.quote(advice.bundle)}"
    else:
        yield "Add -o FILE.json to write its bundle and a picture."


def _length(pixels: int | None, millimetres: float | None = None) -> str:
    return (
        "none" if pixels is None else f"{pixels} pixels" + (f" ({millimetres:g} mm)" if millimetres else "")
    )


def _axes(values: Sequence[float]) -> str:
    return " x ".join(f"{value:.4g}" for value in values)
