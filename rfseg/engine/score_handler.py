"""rfseg's scores as a metric for any MONAI or Ignite evaluator."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import ignite.distributed as idist
from ignite.engine import Engine
from ignite.metrics import EpochWise, Metric, MetricUsage
from monai.handlers import from_engine

from rfseg.engine.outputs import EvaluatedCase, unpack_cases
from rfseg.errors import RfsegError
from rfseg.metrics import MEASURES, LabelScore, labels_in, score_labels

_PREDICTION_AND_LABEL = from_engine(["pred", "label"])


class SegmentationScores(Metric):
    """Scores every case, and puts the means over cases and labels into `engine.state.metrics`.

    Use it as a `key_val_metric`, in `additional_metrics` or in `val_handlers`. The name that it is attached
    under holds mean Dice; `dice`, `jaccard`, `assd` and the other measures stand beside it. In a distributed
    run the means cover every process.

    Args:
        labels: The label values to score. By default, every channel but the first or, for label maps, every
            value but 0 that either map holds.
        spacing: Millimetres per pixel along each axis. By default, each reference's own, else pixels.
        tolerance: How far apart two surfaces may lie and still agree, for surface Dice.
        output_transform: Takes `engine.state.output` to what `rfseg.engine.outputs.unpack_cases` accepts.

    Attributes:
        cases: The scores of each case that this process has seen in the latest run, in order.
    """

    def __init__(
        self,
        labels: Sequence[int] | None = None,
        spacing: Sequence[float] | None = None,
        tolerance: float = 1.0,
        output_transform: Callable[[Any], Sequence[Any]] = _PREDICTION_AND_LABEL,
    ) -> None:
        self.labels = None if labels is None else list(labels)
        self.spacing = spacing
        self.tolerance = tolerance
        super().__init__(output_transform, skip_unrolling=True)

    def reset(self) -> None:
        self.cases: list[list[LabelScore]] = []

    def update(self, output: Sequence[Any]) -> None:
        for case in map(self._in_one_value, unpack_cases(output)):
            spacing = case.spacing if self.spacing is None else self.spacing
            labels = self._labels_of(case)
            self.cases.append(score_labels(case.prediction, case.reference, labels, spacing, self.tolerance))

    def compute(self) -> dict[str, float]:
        """The mean of each measure where it is defined. Distances in mixed units have none."""
        scores = [score for case in self.cases for score in case]
        if idist.get_world_size() > 1:
            gathered: Any = idist.all_gather(scores)
            scores = [score for process in gathered for score in process]
        means = {}
        for measure in MEASURES:
            values = [value for score in scores if not math.isnan(value := getattr(score, measure))]
            means[measure] = fmean(values) if values else math.nan
        if len({score.unit for score in scores}) > 1:
            means |= dict.fromkeys(("assd", "hd95", "surface_dice"), math.nan)
        return means

    def completed(self, engine: Engine, name: str) -> None:
        means = self.compute()
        engine.state.metrics.update({name: means["dice"], **means})

    def attach(
        self, engine: Engine, name: str = "dice", usage: str | MetricUsage = EpochWise.usage_name
    ) -> None:
        super().attach(engine, name, usage)

    def _in_one_value(self, case: EvaluatedCase) -> EvaluatedCase:
        """A binary prediction of 1 and a reference of 255 are one label, unless several labels are listed."""
        label, *others = self.labels or [255]
        if others or label not in (1, 255) or labels_in(case.reference) != [255]:
            return case
        if labels_in(case.prediction) not in ([], [1]):
            return case
        return replace(
            case, prediction=case.prediction.bool() * label, reference=case.reference.bool() * label
        )

    def _labels_of(self, case: EvaluatedCase) -> Sequence[int]:
        if self.labels is None:
            if case.classes:
                return range(1, case.classes)
            return sorted({*labels_in(case.prediction), *labels_in(case.reference)})
        if case.classes and max(self.labels, default=0) >= case.classes:
            raise RfsegError(
                f"labels is {list(self.labels)}, but the channels stand for classes 0 to {case.classes - 1}. "
                "List channel numbers, or give label maps with your own values."
            )
        return self.labels
