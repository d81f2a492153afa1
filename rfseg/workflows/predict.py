"""Segment a scan, or a tree of them, with trained runs."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from rfseg.data.cases import words
from rfseg.data.layouts import MASK_WORDS
from rfseg.data.reading import read_image, read_mask
from rfseg.data.scan import Geometry, Scan
from rfseg.data.writing import write_mask, write_probabilities
from rfseg.engine.execution import explaining_out_of_memory
from rfseg.errors import RfsegError
from rfseg.run_folder import RunPath
from rfseg.tables import write_table
from rfseg.threads import ahead
from rfseg.workflows.ensemble import Ensemble, Prepared, Segmentation
from rfseg.workflows.prediction_jobs import VOLUMES, Job, find_inputs, plan_jobs, refuse_to_replace

VOLUME_COLUMNS = ("case", "label", "label_name", "pixels", "volume", "unit", "note")
_READ_AHEAD = 2


@dataclass
class Predictions:
    """The masks written, those that were there already, and the reason for each scan that failed."""

    written: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    failures: dict[Path, str] = field(default_factory=dict)
    unlike_training: dict[Path, str] = field(default_factory=dict)


def predict(
    runs: RunPath | Sequence[RunPath],
    input: str | Path,
    output: str | Path,
    *,
    probabilities: bool = False,
    skip_existing: bool = False,
    overwrite: bool = False,
    spacing: float | Sequence[float] | None = None,
    **settings: Any,
) -> Predictions:
    """Write a mask for each scan, and `volumes.csv`. A scan that fails does not stop the others.

    Args:
        runs: A run folder, or several, which form an ensemble.
        input: A file, the folder of a DICOM series, or a tree of them. For a run with several channels,
            files named `NAME_0000`, `NAME_0001` and so on are one scan.
        output: The folder for the masks. It mirrors the folders and names of `input`.
        probabilities: Also write each class's probability, as NIfTI under `probabilities/`.
        skip_existing: Keep the masks that `output` already holds.
        overwrite: Replace them. An input is never replaced.
        spacing: Millimetres per pixel, in place of what the files say.
        settings: `device`, `precision`, `test_flips`, `remove_isolated` or `tile_size`.
    """
    source, output = Path(input).expanduser().resolve(), Path(output).expanduser().resolve()
    scans = find_inputs(source, output)
    ensemble = Ensemble([runs] if isinstance(runs, str | os.PathLike) else runs, **settings)
    jobs = plan_jobs(scans, source, output, ensemble, probabilities)
    refuse_to_replace(jobs, output, skip_existing or overwrite)
    result = Predictions()

    def read(job: Job) -> tuple[Geometry, str, Prepared | None]:
        scan = read_image(job.images, spacing)
        done = skip_existing and all(path.is_file() for path in job.outputs)
        prepared = None if done else ensemble.prepare(scan)
        return scan.geometry, remark_on(job, scan, ensemble, result), prepared

    def write(job: Job, geometry: Geometry, note: str, found: Segmentation | None) -> list[dict[str, Any]]:
        if found and found.probabilities is not None and job.probabilities:
            write_probabilities(found.probabilities, job.probabilities, job.images[0], geometry)
        if found:
            write_mask(found.mask, job.mask, job.images[0], geometry)
        mask = found.mask if found else read_mask(job.mask, highest_label=max(ensemble.labels)).pixels
        (result.written if found else result.skipped).append(job.mask)
        return volume_rows(job.case, mask, geometry, ensemble.labels, note)

    rows: list[dict[str, Any]] = []

    def collect(job: Job, writing: Future[list[dict[str, Any]]]) -> None:
        try:
            rows.extend(writing.result())
        except RfsegError as error:
            result.failures[job.images[0]] = str(error)

    with ThreadPoolExecutor(_READ_AHEAD) as readers, ThreadPoolExecutor(1) as writer:
        started = ahead(((job, readers.submit(read, job)) for job in jobs), _READ_AHEAD)
        last = None
        for job, reading in tqdm(started, "Predicting", len(jobs), unit="scan", leave=False, disable=None):
            try:
                with explaining_out_of_memory("Set a smaller tile_size."):
                    geometry, note, prepared = reading.result()
                    found = ensemble.segment(prepared, probabilities) if prepared else None
            except RfsegError as error:
                result.failures[job.images[0]] = str(error)
                continue
            if last:
                collect(*last)
            last = job, writer.submit(write, job, geometry, note, found)
        if last:
            collect(*last)
    if rows:
        write_table(output / VOLUMES, rows, VOLUME_COLUMNS)
    return result


def remark_on(job: Job, scan: Scan, ensemble: Ensemble, result: Predictions) -> str:
    differences = ensemble.differences(scan)
    unlike = [f"Unlike the training scans: {'; '.join(differences)}."] if differences else []
    if not MASK_WORDS.isdisjoint(words(job.images[0].name)):
        unlike = [" ".join([*unlike, "Its name suggests a mask, not a scan."])]
    if unlike:
        result.unlike_training[job.images[0]] = unlike[0]
    return " ".join([*scan.notes, *unlike])


def volume_rows(
    case: str, mask: np.ndarray, geometry: Geometry, labels: dict[int, str], note: str
) -> list[dict[str, Any]]:
    """A row for each label: its area in 2D, its volume in 3D."""
    counts = dict(zip(*(found.tolist() for found in np.unique_counts(mask[mask != 0])), strict=True))
    unit = f"{'mm' if geometry.spacing else 'px'}^{mask.ndim}"
    size = math.prod(geometry.spacing or ())
    return [
        dict(zip(VOLUME_COLUMNS, (case, label, name, pixels, pixels * size, unit, note), strict=True))
        for label, name in labels.items()
        for pixels in [counts.get(label, 0)]
    ]
