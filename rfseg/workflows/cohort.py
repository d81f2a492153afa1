"""From the name of a data set to checked cases, split by patient."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rfseg.data.dataset import Dataset, open_dataset
from rfseg.data.description import Description
from rfseg.data.patients import names_a_table
from rfseg.data.problems import Problem, refuse
from rfseg.data.splits import group_people, leaks, split_cases, split_notes
from rfseg.data.survey import DecodedCase, Survey, survey
from rfseg.data.synthetic import SYNTHETIC_SETS, cached_synthetic
from rfseg.errors import RfsegError, did_you_mean
from rfseg.resources import description_names
from rfseg.settings import Settings

logger = logging.getLogger(__name__)

DATA_SETTINGS = {
    "dataset",
    "dataset_dir",
    "split_seed",
    "fold",
    "folds",
    "patient",
    "trust_image_header",
    "count",
}


@dataclass(frozen=True)
class Cohort:
    """A data set that is fit to train on.

    Attributes:
        labels: Names by foreground value, sorted by value.
        notes: What was assumed or changed, as sentences for the report.
        cases: Sorted by name.
        split: `train`, `val` or `test`, by case name.
    """

    name: str
    description: Description
    labels: dict[int, str]
    notes: list[str]
    cases: list[DecodedCase]
    split: dict[str, str]

    def subset(self, split: str) -> list[DecodedCase]:
        return [case for case in self.cases if self.split[case.case.name] == split]


def load_cohort(
    dataset: str | None,
    dataset_dir: Path | None = None,
    *,
    split_seed: int = 0,
    fold: int | None = None,
    folds: int = 7,
    patient: str | None = None,
    trust_image_header: bool = False,
    count: int | None = None,
    image_size: int | None = None,
) -> Cohort:
    """Open, decode, check and split a data set.

    Args:
        dataset: A synthetic set's or shipped description's name, a manifest, a description or a folder.
        dataset_dir: Where the files are; alone, a folder in a recognised layout.
        split_seed: Chooses which patients go where.
        fold: Which of `folds` cross-validation folds to test on, from 0.
        patient: `file`, `folder`, a CSV of names and patients, or a pattern whose group is the patient.
        trust_image_header: Lay each mask on its image's grid when their shapes match.
        count: With `image_size`, sizes a synthetic set that `dataset` names.

    Raises:
        RfsegError: One, listing the problems of all files.
    """
    opened = open_named(dataset, dataset_dir, patient, trust_image_header, count, image_size)
    found, split = survey_and_split(opened, keep=True, split_seed=split_seed, fold=fold, folds=folds)
    for note in found.notes:
        logger.info("%s", note)
    refuse(opened.name, found.problems)
    return Cohort(opened.name, opened.description, found.labels, found.notes, found.cases, split)


def cohort_of(settings: Settings) -> Cohort:
    side = max(settings.image_size) if settings.image_size else None
    return load_cohort(**settings.model_dump(include=DATA_SETTINGS), image_size=side)


def naming_from_anywhere(settings: Settings) -> dict[str, Any]:
    """The settings that name the data, with absolute paths, for a bundle that must run from any folder."""
    naming = settings.model_dump(mode="json", include=DATA_SETTINGS, exclude_defaults=True)
    if settings.dataset and settings.dataset not in (*SYNTHETIC_SETS, *description_names()):
        naming["dataset"] = str(Path(settings.dataset).expanduser().absolute())
    if settings.patient and names_a_table(settings.patient):
        naming["patient"] = str(Path(settings.patient).expanduser().absolute())
    return naming


def open_named(
    dataset: str | Path | None,
    dataset_dir: Path | None,
    patient: str | None,
    trust_image_header: bool,
    count: int | None = None,
    image_size: int | None = None,
) -> Dataset:
    """`open_dataset`, which here also knows the synthetic sets by name."""
    names = [*SYNTHETIC_SETS, *description_names()]
    if isinstance(dataset, str) and dataset in SYNTHETIC_SETS:
        # A set that `rfseg synth` has written is opened where it lies.
        dataset = None if dataset_dir else cached_synthetic(dataset, count, image_size)
    elif (
        isinstance(dataset, str)
        and dataset.isidentifier()
        and dataset not in names
        and not Path(dataset).exists()
    ):
        raise RfsegError(f"There is no data set or folder called '{dataset}'. {did_you_mean(dataset, names)}")
    return open_dataset(dataset, dataset_dir, patient=patient, trust_image_header=trust_image_header)


def survey_and_split(
    dataset: Dataset, *, keep: bool, split_seed: int = 0, fold: int | None = None, folds: int = 7
) -> tuple[Survey, dict[str, str]]:
    """A survey that includes the split's problems and notes; and the split, unless there are problems."""
    found = survey(dataset, keep=keep)
    problems = found.problems + (leaks(group_people(found.cases)) if fold is None else [])
    if problems:
        return replace(found, problems=problems), {}
    try:
        split = split_cases(found.cases, split_seed, fold, folds)
    except RfsegError as error:
        return replace(found, problems=[Problem.from_error(dataset.name, error)]), {}
    return replace(found, notes=found.notes + split_notes(found.cases, split, fold)), split
