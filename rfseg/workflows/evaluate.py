"""Scoring a run's best weights on its test split, with MONAI's evaluator."""

import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.engines import SupervisedEvaluator
from torch import nn
from tqdm import tqdm

from rfseg.data.names import mask_name
from rfseg.data.prepared import PreparedCase, prepare_cases
from rfseg.data.reading import read_mask
from rfseg.data.survey import DecodedCase
from rfseg.data.writing import write_mask
from rfseg.engine.execution import Execution
from rfseg.engine.history import History
from rfseg.engine.score_handler import SegmentationScores
from rfseg.files import write_json
from rfseg.metrics import SCORE_COLUMNS, dice_per_sample
from rfseg.reporting.examples import choose_examples, save_example
from rfseg.reporting.statistics import summarise
from rfseg.run_folder import RunFolder
from rfseg.tables import read_table, write_table
from rfseg.workflows.cohort import Cohort
from rfseg.workflows.field_scores import field_scores
from rfseg.workflows.trained import TrainedRun


def evaluate(run: RunFolder, cohort: Cohort, history: History, execution: Execution) -> None:
    """Write the run's predictions, metrics, summary and examples."""
    trained = TrainedRun(run, device=str(execution.device), precision=execution.precision)
    cases = prepare_cases(cohort.subset("test"), trained.preparation)
    files = {name: run.predictions / path for name, path in _mask_paths(cohort.cases).items()}
    labels = [label for label in cohort.labels if label not in cohort.description.unscored]

    def scores_of(key: str) -> SegmentationScores:
        def pair(output: Any) -> tuple[Any, ...]:
            return output["pred"][key][None, None], output["label"][None, None], [output["pred"]["spacing"]]

        return SegmentationScores(labels, tolerance=trained.settings.surface_tolerance, output_transform=pair)

    tables = {run.metrics_file: scores_of("mask")}
    if trained.settings.remove_isolated:
        tables[run.metrics_before_removal_file] = scores_of("raw")
    slices = _SliceDice(labels)
    with ThreadPoolExecutor(1) as writer:
        evaluator = SupervisedEvaluator(
            execution.device,
            tqdm(cases, "Testing", leave=False, disable=None),
            trained.network,
            prepare_batch=_load,
            inferer=_Segmenter(trained),  # type: ignore[arg-type]
            val_handlers=[*tables.values(), slices, _MaskWriter(files, writer)],
            decollate=False,
        )
        evaluator.logger.disabled = True  # it would repeat each error
        evaluator.run()

    summaries = []
    for file, handler in tables.items():
        extra = slices.rows if file == run.metrics_file else {}
        rows = (
            {
                "case": case.name,
                **asdict(score),
                "patient": case.patient,
                **extra.get((case.name, score.label), {}),
            }
            for case, scores in zip((case.source.case for case in cases), handler.cases, strict=True)
            for score in scores
        )
        write_table(file, rows, ["case", *SCORE_COLUMNS, "patient", *(_SliceDice.COLUMNS if extra else ())])
        summaries.append(summarise(read_table(file), cohort.description.pairs))

    by_name = {case.source.case.name: case for case in cases}
    examples = choose_examples(read_table(run.metrics_file))
    for rank, name in examples.items():
        case = by_name[name].source
        predicted = read_mask(files[name], highest_label=max(cohort.labels)).pixels
        save_example(run, rank, name, case.image(), case.label(), predicted, case.geometry)
    summary = {
        **summaries[0],
        **field_scores(trained, cases, labels, by_name.get(examples.get("first", ""), cases[0])),
        "best_epoch": history.best_epoch,
        "epochs_run": len(history),
        "train_seconds": round(history.seconds, 3),
    }
    write_json(run.summary_file, summary | ({"before_removal": summaries[1]} if summaries[1:] else {}))


def _mask_paths(cases: Sequence[DecodedCase]) -> dict[str, Path]:
    """Each mask is named as its image. Where names clash, it keeps the image's folders or gets the case's."""

    def distinct(paths: dict[str, Path]) -> bool:
        return len({str(path).casefold() for path in paths.values()}) == len(paths)

    images = {case.case.name: case.case.images[0] for case in cases}
    names = {case.case.name: Path(mask_name(case.case.images[0], len(case.geometry.shape))) for case in cases}
    if distinct(names):
        return names
    folders = {case: Path(os.path.normpath(image.absolute().parent)) for case, image in images.items()}
    root = os.path.commonpath(list(folders.values()))
    mirrored = {case: folders[case].relative_to(root) / name for case, name in names.items()}
    return mirrored if distinct(mirrored) else {case: case / name for case, name in names.items()}


def _load(case: PreparedCase, device: torch.device, non_blocking: bool) -> tuple[Any, ...]:
    reference = case.source.label()
    reference = np.array(reference, dtype=np.uint8 if reference.dtype == np.uint8 else np.int32)
    return case.image().to(device), torch.from_numpy(reference).to(device), (case,), {}


class _Segmenter:
    """An inferer that gives the mask on the source grid, before and after isolated regions are removed."""

    def __init__(self, trained: TrainedRun) -> None:
        self.trained = trained

    def __call__(self, stack: torch.Tensor, network: nn.Module, case: PreparedCase) -> dict[str, Any]:
        raw = self.trained.mask(self.trained.logits(stack), case.placement)
        return {"raw": raw, "mask": self.trained.cleaned(raw), "spacing": case.source.geometry.spacing}


class _MaskWriter:
    """Writes each mask while the next case is segmented."""

    def __init__(self, files: dict[str, Path], writer: ThreadPoolExecutor) -> None:
        self.files, self.writer = files, writer
        self.writing: Future[None] | None = None

    def attach(self, evaluator: Engine) -> None:
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._write)
        evaluator.add_event_handler(Events.COMPLETED, self._wait)

    def _write(self, evaluator: SupervisedEvaluator) -> None:
        self._wait()
        source, mask = evaluator.state.batch.source, evaluator.state.output["pred"]["mask"].cpu().numpy()
        file = self.files[source.case.name]
        self.writing = self.writer.submit(write_mask, mask, file, source.case.images[0], source.geometry)

    def _wait(self) -> None:
        if self.writing:
            self.writing.result()


class _SliceDice:
    """Dice as Loos et al. give it for volumes: a mean over the slices whose reference has the label."""

    COLUMNS = ("slice_dice", "slices")

    def __init__(self, labels: Sequence[int]) -> None:
        self.labels = labels
        self.rows: dict[tuple[str, int], dict[str, float]] = {}

    def attach(self, evaluator: Engine) -> None:
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._add)

    def _add(self, evaluator: SupervisedEvaluator) -> None:
        case, output = evaluator.state.batch, evaluator.state.output
        for label in self.labels if case.placement.sliced else ():
            predicted, true = (
                (mask == label).movedim(case.placement.axes[0], 0)
                for mask in (output["pred"]["mask"], output["label"])
            )
            dice = dice_per_sample(predicted, true, 2)[true.flatten(1).any(1)]
            self.rows[case.source.case.name, label] = {"slice_dice": dice.mean().item(), "slices": len(dice)}
