"""Scoring masks from any tool against their references."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import torch
from tqdm import tqdm

from rfseg.data.masks import ON_VALUES
from rfseg.data.names import family
from rfseg.data.problems import counted, some
from rfseg.data.reading import Spacing
from rfseg.errors import RfsegError
from rfseg.metrics import SCORE_COLUMNS, LabelScore, labels_in, score_labels
from rfseg.metrics.label_maps import check_labels
from rfseg.metrics.scores import Unit, absent_score, check_tolerance
from rfseg.reporting.statistics import summarise
from rfseg.tables import write_table
from rfseg.workflows.mask_pairs import MaskPair, PairReader, pair_masks

logger = logging.getLogger(__name__)

COLUMNS = ("case", *SCORE_COLUMNS)


@dataclass(frozen=True)
class _ScoredCase:
    """The scores of the labels that one case holds. Which labels the whole set has is known only at its end.

    Attributes:
        as_one: The score if the masks' values are one label, where neither has more than one value.
    """

    name: str
    unit: Unit
    predicted_values: list[int]
    reference_values: list[int]
    labels: list[LabelScore]
    unions: list[LabelScore]
    as_one: LabelScore | None


def score(
    predicted: str | Path,
    reference: str | Path,
    output: str | Path,
    *,
    labels: Sequence[int] | None = None,
    groups: Sequence[Sequence[int]] = (),
    unions: Mapping[str, Sequence[int]] | None = None,
    spacing: Spacing = None,
    tolerance: float = 1.0,
    missing: Literal["error", "missed"] = "error",
    suffixes: Sequence[str] = (),
    segments: Mapping[str, int] | None = None,
    fill_outlines: bool = False,
    trust_reference_header: bool = False,
) -> dict[str, Any]:
    """Score predicted masks on their references' grids, and write a row for each case and label.

    Nothing is written unless every case can be scored: a mean over some of them would mislead.

    Args:
        predicted: A mask, or a folder tree of masks.
        reference: The same. Files pair by their paths within the trees, whatever their extensions.
        output: The CSV to write. It replaces an earlier table of scores, but no other file.
        labels: The values to score. By default, every value but 0 that any mask holds.
        groups: Labels whose scores are averaged in the summary, such as left and right.
        unions: Names for sets of labels that are joined and scored as one more structure.
        spacing: Millimetres per pixel, one number or one for each axis, instead of the references' own.
        tolerance: How far apart two surfaces may lie and still agree, for surface Dice.
        missing: Whether a reference with no prediction is an error, or is scored against an empty mask.
        suffixes: Endings such as `_mask`. In a tree that has them, only those files count, without them.
        segments: The value of each named Slicer segment or `#rrggbb` colour; 0 leaves one out.
        fill_outlines: Whether the references are outlines that stand for the area inside them.
        trust_reference_header: Lay a prediction of the same shape on its reference voxel for voxel, where
            its own header is blank or puts it elsewhere.

    Returns:
        The summary of `rfseg.reporting.statistics.summarise`, with a summary for each of `unions`, and the
        names in `without_prediction` and `without_reference`.
    """
    output = Path(output).expanduser()
    unions = {name: check_labels(members) for name, members in (unions or {}).items()}
    labels = check_labels(labels) if labels else None
    _check_settings(output, unions, missing, tolerance)
    pairs, without_reference = pair_masks(
        Path(predicted).expanduser(), Path(reference).expanduser(), suffixes
    )
    without_prediction = [pair.name for pair in pairs if pair.predicted is None]
    _check_unpaired(pairs, without_prediction, without_reference, missing)
    output.parent.mkdir(parents=True, exist_ok=True)

    reader = PairReader(spacing, segments, fill_outlines, trust_reference_header)
    masks = tqdm(reader.read(pairs), "Scoring", len(pairs), leave=False, unit="case", disable=None)
    cases = [
        _score_case(name, torch.from_numpy(first), torch.from_numpy(second), steps, labels, unions, tolerance)
        for name, first, second, steps in masks
    ]
    labels, cases = _settle_labels(cases, labels)
    for members in groups:
        if unknown := set(members) - set(labels):
            logger.warning("The group %s has labels that no row has: %s.", list(members), sorted(unknown))

    table = pd.DataFrame.from_records(_rows(cases, labels, list(unions)), columns=COLUMNS)
    rows = (dict(zip(COLUMNS, row, strict=True)) for row in table.itertuples(index=False))
    write_table(output, rows, COLUMNS)
    return summarise(table[table["label"].isin(labels)], groups) | {
        "unions": {name: summarise(table[table["label"] == name])["labels"][name] for name in unions},
        "without_prediction": without_prediction,
        "without_reference": without_reference,
    }


def _check_settings(output: Path, unions: Mapping[str, list[int]], missing: str, tolerance: float) -> None:
    check_tolerance(tolerance)
    if missing not in ("error", "missed"):
        raise RfsegError(f"missing is '{missing}'. Choose error or missed.")
    for name, members in unions.items():
        if not members or not name or name.isdigit():
            raise RfsegError(f"The union '{name}' needs labels, and a name that is not a number: whole=1,2.")
    if output.is_dir() or family(output):
        raise RfsegError(f"The output {output} names a folder or a scan. Give a file such as scores.csv.")
    if output.exists():
        header = ",".join(COLUMNS).encode() + b"\n"
        with output.open("rb") as file:
            if file.read(len(header)) not in (header, b""):
                raise RfsegError(
                    f"{output} exists, and is not a table from `rfseg score`. Remove it, or name another."
                )


def _check_unpaired(
    pairs: list[MaskPair], without_prediction: list[str], without_reference: list[str], missing: str
) -> None:
    if without_reference and len(without_prediction) == len(pairs):
        raise RfsegError(
            f"No prediction ({some(without_reference)}) has a reference's name "
            f"({some(without_prediction)}). "
            "Give both trees the same folders and names, or name an ending to ignore with --suffix."
        )
    if without_reference:
        count = counted(len(without_reference), "prediction")
        logger.warning("Left out, for want of a reference: %s (%s).", count, some(without_reference))
    if without_prediction:
        count = counted(len(without_prediction), "reference")
        text = f"There is no prediction for {count}: {some(without_prediction, 20)}."
        if missing == "error":
            raise RfsegError(f"{text} Add the predictions, or count them as missed with --missing missed.")
        logger.warning("%s They count as missed.", text)


def _score_case(
    name: str,
    prediction: torch.Tensor,
    reference: torch.Tensor,
    spacing: Sequence[float] | None,
    wanted: Sequence[int] | None,
    unions: Mapping[str, Sequence[int]],
    tolerance: float,
) -> _ScoredCase:
    def joined(members: Sequence[int]) -> LabelScore:
        masks = [torch.isin(each, torch.tensor(members)) for each in (prediction, reference)]
        return score_labels(masks[0], masks[1], [1], spacing, tolerance)[0]

    predicted, true = labels_in(prediction), labels_in(reference)
    present = sorted({*predicted, *true})
    binary = max(len(predicted), len(true)) == 1
    labels = [label for label in present if binary or wanted is None or label in wanted]
    scores = score_labels(prediction, reference, labels, spacing, tolerance)
    return _ScoredCase(
        name=name,
        unit="px" if spacing is None else "mm",
        predicted_values=predicted,
        reference_values=true,
        labels=scores,
        unions=[joined(members) for members in unions.values()],
        as_one=(scores[0] if len(present) == 1 else joined(present)) if binary else None,
    )


def _settle_labels(cases: list[_ScoredCase], wanted: list[int] | None) -> tuple[list[int], list[_ScoredCase]]:
    """The labels of the whole set. Binary masks have one, whichever value each side has stored."""
    predicted = Counter(value for case in cases for value in case.predicted_values)
    true = Counter(value for case in cases for value in case.reference_values)
    values = sorted({*predicted, *true})
    binary = all(case.as_one or not (case.predicted_values or case.reference_values) for case in cases)
    if binary and len(values) > 1 and (len(predicted) == len(true) == 1 or set(values) <= ON_VALUES):
        label, *others = wanted or [(true or predicted).most_common(1)[0][0]]
        if label in values and not others:
            logger.info("The masks are binary, so their values %s count as one label, %d.", values, label)
            return [label], [
                replace(case, labels=[replace(case.as_one, label=label)] if case.as_one else [])
                for case in cases
            ]
    if predicted and true and not predicted.keys() & true.keys():
        logger.warning(
            "The predictions (%s) and the references (%s) share no value, so every structure is missed.",
            some(sorted(predicted)),
            some(sorted(true)),
        )
    return wanted or values or [1], cases


def _rows(cases: list[_ScoredCase], labels: list[int], unions: list[str]) -> Iterator[tuple[Any, ...]]:
    after_label = attrgetter(*SCORE_COLUMNS[1:])
    for case in cases:
        found = {score.label: score for score in case.labels}
        scores = [*(found.get(label) or absent_score(label, case.unit) for label in labels), *case.unions]
        for label, score in zip([*labels, *unions], scores, strict=True):
            yield case.name, label, *after_label(score)
