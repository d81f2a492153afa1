"""The receptive field that a data set needs, with the reason, a picture and a bundle that has it."""

import re
from dataclasses import replace
from pathlib import Path

from rfseg.advice.recommendation import Recommendation, advise
from rfseg.advice.source import Source
from rfseg.bundle_file import bundle_text, write_bundle
from rfseg.errors import RfsegError
from rfseg.files import write_bytes
from rfseg.reporting.advice_figure import advice_figure
from rfseg.reporting.style import render
from rfseg.settings import read_settings
from rfseg.workflows.cohort import Cohort, cohort_of, naming_from_anywhere


def recommend(
    data: str | Path,
    dataset_dir: str | Path | None = None,
    output: str | Path | None = None,
    *,
    measure: bool = False,
    runs: str | Path | None = None,
    epochs: int | None = None,
    patient: str | None = None,
    trust_image_header: bool = False,
    split_seed: int = 0,
    count: int | None = None,
    overwrite: bool = False,
) -> Recommendation:
    """Find the field that each label needs, from the training split alone.

    Args:
        data: A data set's name, a manifest, a description or a folder.
        dataset_dir: Where its files are.
        output: A JSON file for a bundle that has the field and names the data. The picture goes beside it,
            as NAME.advice.png.
        measure: Whether to check the advice by training small networks, which takes minutes.
        runs: The folder for those networks and, with no `output`, the picture. By default under `runs/`.
        epochs: For each of those networks.
        patient: As in training, like `trust_image_header`, `split_seed` and `count`.
        overwrite: Whether to replace a different bundle at `output`.
    """
    if not measure and (runs or epochs is not None):
        raise RfsegError("runs and epochs belong to the experiment. Add --measure, or leave them out.")
    given = {"dataset": str(data), "dataset_dir": dataset_dir, "patient": patient, "count": count}
    checks = {"trust_image_header": trust_image_header, "split_seed": split_seed, "epochs": epochs}
    settings = read_settings(given | checks)
    cohort, naming = cohort_of(settings), naming_from_anywhere(settings)
    source = source_of(cohort)
    advice = advise(cohort.name, source, cohort.labels)

    figure = None
    if output:
        output = Path(output).expanduser()
        text = bundle_text(advice.network.network_def, **naming, **source.preparation.network_channels)
        write_bundle(output, text, overwrite)
        advice, figure = replace(advice, bundle=str(output)), output.with_suffix(".advice.png")
    if measure:
        from rfseg.workflows import measure as experiment  # Only this needs the training engine.

        folder = Path(runs or Path("runs", "measure-" + re.sub(r"\W+", "_", cohort.name))).expanduser()
        contents = [[case.key, case.case.name, cohort.split[case.case.name]] for case in cohort.cases]
        measured = experiment.measure(
            source, advice, naming, contents, len(cohort.subset("train")), folder, epochs
        )
        advice, figure = replace(advice, measured=measured), figure or folder / "measured.advice.png"
    if figure:
        _draw(figure, advice, source)
        advice = replace(advice, figure=str(figure))
    return advice


def source_of(cohort: Cohort) -> Source:
    return Source.of(cohort.subset("train"), list(cohort.labels), cohort.description.modality == "ct")


def _draw(path: Path, advice: Recommendation, source: Source) -> None:
    label = advice.deciding.label
    holders = [case for case in source.cases if label in case.label_counts]
    usual = sorted(holders, key=lambda case: case.label_counts[label])[len(holders) // 2]
    write_bytes(path, render(advice_figure(advice, source.example(usual)), "png", dpi=110))
