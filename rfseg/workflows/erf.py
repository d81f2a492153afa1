"""The effective receptive field of a run, at any point of any scan."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from rfseg.data.names import stem
from rfseg.data.preparation import Placement
from rfseg.data.reading import read_image
from rfseg.data.scan import Scan
from rfseg.engine.windows import centred_corner, cut
from rfseg.errors import RfsegError
from rfseg.files import write_bytes
from rfseg.receptive_field import (
    TheoreticalField,
    effective_fields,
    erf_density,
    erf_radius,
    erf_rate,
    theoretical_field,
)
from rfseg.reporting.erf_figure import ErfDensity, ErfView, erf_figure
from rfseg.reporting.style import render
from rfseg.run_folder import RunPath
from rfseg.workflows.cohort import open_named
from rfseg.workflows.trained import TrainedRun

_STAGES = ("_before_training", "")


@dataclass(frozen=True)
class Site:
    """A network's input `(channels, *size)`, and where the chosen pixel lies in it and in the output."""

    image: torch.Tensor
    point: Sequence[int]
    position: Sequence[int]
    field: TheoreticalField
    spacing: Sequence[float] | None


def erf(
    run: RunPath,
    input: str | Path | Sequence[Path] | None = None,
    at: Sequence[int] | None = None,
    output: str | Path | None = None,
    labels: Sequence[int] | None = None,
    spacing: Sequence[float] | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Measure and draw one pixel's effective field for each label, before and after training.

    Args:
        run: A run folder.
        input: A scan, or one file for each channel. By default the run's first test case.
        at: The pixel, as indices from 0 into the scan as it is stored: row and column, or three for a
            volume. By default the centre of the network's grid, as in the run's own ERF rate.
        output: The folder for the pictures. By default `figures/erf` in the run.
        labels: Values in the user's masks. By default all.
        spacing: Millimetres per pixel of the scan, instead of those that its file states.
        overwrite: Replace different pictures of the same name.
        settings: As for `TrainedRun`, such as `device` or `tile_size`.

    Returns:
        What `rfseg erf --json` prints. Rates and radii at its top level are means over the labels.
    """
    trained = TrainedRun(run, **settings)
    known = trained.preparation.labels
    if unknown := [label for label in labels or () if label not in known]:
        raise RfsegError(f"The run has no label {unknown[0]}. Choose from: {', '.join(map(str, known))}.")
    input = Path(input) if isinstance(input, str) else input
    name, scan = _test_case(trained, spacing) if input is None else _named(read_image(input, spacing))
    stack, placement = trained.prepare(scan)
    site = _site(trained, stack, placement, at)
    at = list(at or [side // 2 for side in placement.source_shape])
    folder = Path(output).expanduser() if output else trained.run.figures / "erf"
    pixel_size = placement.spacing or np.divide(placement.native, placement.shape).tolist()
    has_background = site.field.layers[-1].output_shape[0] > 1
    rows: list[dict[str, Any]] = []
    pictures = {}
    for label in dict.fromkeys(labels or known):
        view = erf_view(trained, site, known.index(label) + has_background)
        path = folder / f"{name}-at-{'-'.join(map(str, at))}-label-{label}.png"
        pictures[path] = render(erf_figure(view), "png")
        rows.append({"label": label, **_numbers(view, pixel_size), "picture": str(path)})
    _write(pictures, overwrite)
    means = [f"erf_{measure}{stage}" for measure in ("rate", "radius") for stage in reversed(_STAGES)]
    return {
        "case": name,
        "at": at,
        "unit": "mm" if placement.spacing else "px",
        "trf": [round(n * size, 6) for n, size in zip(site.field.largest, pixel_size, strict=True)],
        "global_layers": list(site.field.global_layers),
        **{key: fmean(row[key] for row in rows) for key in means},
        "labels": rows,
    }


def _named(scan: Scan) -> tuple[str, Scan]:
    assert scan.source
    return re.sub(r"^\.", "_", stem(scan.source.absolute())), scan


def _test_case(trained: TrainedRun, spacing: Sequence[float] | None) -> tuple[str, Scan]:
    settings, split = trained.settings, trained.run.split()
    tested = set(split["case"][split["split"] == "test"])
    side = max(settings.image_size) if settings.image_size else None
    remedy = "Name a scan with --input."
    try:
        dataset = open_named(
            settings.dataset, settings.dataset_dir, settings.patient, False, settings.count, side
        )
    except RfsegError as error:
        raise RfsegError(f"Cannot open the run's data. {error} {remedy}") from error
    case = next((case for case in dataset.cases if case.name in tested), None)
    if case is None:
        raise RfsegError(f"{dataset.name} no longer holds any of the run's test cases. {remedy}")
    return case.name, read_image(case.images, spacing or case.spacing)


def _site(trained: TrainedRun, stack: torch.Tensor, placement: Placement, at: Sequence[int] | None) -> Site:
    """The scan as prediction gives it to the network: whole if it fits, or else one tile around the pixel."""
    source, shape, margin = placement.source_shape, np.array(placement.shape), np.array(trained.plan.margin)
    if at and not (len(at) == len(source) and all(0 <= i < side for i, side in zip(at, source, strict=True))):
        raise RfsegError(
            f"The point {','.join(map(str, at))} is not in the scan, whose shape is {source}. "
            f"Give --at {len(source)} indices from 0, such as {','.join(str(side // 2) for side in source)}."
        )
    index, pixel = placement.locate(at) if at else (placement.images // 2, tuple(shape // 2))
    size = np.array(trained.inferer.tile(placement.shape))
    tiled = size < shape + 2 * margin
    around = np.clip(pixel - size // 2, -margin, shape + margin - size)
    corner = np.where(tiled, around, centred_corner(placement.shape, size.tolist()))
    image = cut(stack[index], corner.tolist(), size.tolist())
    field = theoretical_field(trained.network, size.tolist(), len(image))
    point = pixel - corner
    return Site(image, point.tolist(), (point - margin).tolist(), field, placement.spacing)


def erf_view(trained: TrainedRun, site: Site, channel: int | None = None) -> ErfView:
    """The site's effective field before and after training. `channel` is as in `effective_fields`."""
    before, after = (
        effective_fields(network, site.image[None], site.field, site.position, channel)[0]
        for network in (trained.initial_network, trained.network)
    )
    return ErfView(
        image=site.image[0].cpu().numpy(),
        before=before.cpu().numpy(),
        after=after.cpu().numpy(),
        box=site.field.box(site.position),
        point=site.point,
        spacing=site.spacing,
        before_density=_density(before),
        after_density=_density(after),
    )


def _density(magnitudes: torch.Tensor) -> ErfDensity:
    values, density, threshold, _ = erf_density(magnitudes)
    return ErfDensity(values.cpu().numpy(), density.cpu().numpy(), threshold, erf_rate(magnitudes))


def _numbers(view: ErfView, pixel_size: Sequence[float]) -> dict[str, float]:
    centre = [index - first for index, (first, _) in zip(view.point, view.box, strict=True)]
    stages = (view.before, view.before_density), (view.after, view.after_density)
    numbers = {}
    for suffix, (magnitudes, curve) in zip(_STAGES, stages, strict=True):
        assert curve
        numbers[f"erf_rate{suffix}"] = curve.rate
        numbers[f"erf_radius{suffix}"] = erf_radius(torch.as_tensor(magnitudes), centre, pixel_size)
        numbers[f"threshold{suffix}"] = curve.threshold
    return numbers


def _write(pictures: dict[Path, bytes], overwrite: bool) -> None:
    for path, content in pictures.items():
        if path.exists() and not overwrite and path.read_bytes() != content:
            raise RfsegError(
                f"{path} exists and shows something else. Name another folder, or give --overwrite."
            )
    for path, content in pictures.items():
        write_bytes(path, content)
