"""`rfseg predict`."""

from pathlib import Path
from typing import Annotated

import typer

from rfseg.errors import RfsegError

_WARNINGS_SHOWN = 10


def predict(
    runs: Annotated[list[Path], typer.Argument(help="A run folder. Several form an ensemble.")],
    input: Annotated[Path, typer.Option("--input", "-i", help="A file, a DICOM folder or a tree of them.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the masks.")],
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Write these too.")] = False,
    skip_existing: Annotated[bool, typer.Option("--skip_existing", help="Keep masks already there.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace masks already there.")] = False,
    spacing: Annotated[
        str | None, typer.Option(help="Millimetres per pixel, in place of the files': 0.5, or 0.5,0.5,2.")
    ] = None,
    test_flips: Annotated[
        bool | None,
        typer.Option(
            "--test_flips/--no_test_flips", help="Average with the mirror image. Default: as trained."
        ),
    ] = None,
    remove_isolated: Annotated[
        bool | None,
        typer.Option("--remove_isolated/--keep_isolated", help="Drop stray regions. Default: as trained."),
    ] = None,
    tile_size: Annotated[str | None, typer.Option("--tile_size", help="The network's largest input.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    precision: Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.")] = "auto",
) -> None:
    """Segment scans with trained runs, and tabulate each label's volume."""
    from rfseg.settings import read_settings

    millimetres = read_settings({"spacing": spacing}).spacing
    optional = {"test_flips": test_flips, "remove_isolated": remove_isolated, "tile_size": tile_size}

    from rfseg.workflows.predict import predict
    from rfseg.workflows.prediction_jobs import VOLUMES

    result = predict(
        runs,
        input,
        output,
        probabilities=probabilities,
        skip_existing=skip_existing,
        overwrite=overwrite,
        spacing=millimetres,
        device=device,
        precision=precision,
        **{name: value for name, value in optional.items() if value is not None},
    )
    unlike = sorted(result.unlike_training.items())
    for path, remark in unlike[:_WARNINGS_SHOWN]:
        typer.echo(f"Warning: {path}: {remark}", err=True)
    if more := unlike[_WARNINGS_SHOWN:]:
        typer.echo(f"Warning: so are {len(more)} more scans; see {output / VOLUMES}.", err=True)
    typer.echo(f"Masks in {output}: {len(result.written)} written, {len(result.skipped)} already there.")
    if result.failures:
        lines = [why if str(path) in why else f"{path}: {why}" for path, why in result.failures.items()]
        raise RfsegError("\n- ".join([f"{len(lines)} scan(s) could not be segmented:", *lines]))
