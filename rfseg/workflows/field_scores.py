"""A run's receptive-field figures: the TRF, the ERF rate before and after training, and the object rate."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import torch
from monai.engines import SupervisedEvaluator
from tqdm import tqdm

from rfseg.data.prepared import PreparedCase
from rfseg.engine.field_handlers import ErfRate, ObjectRate
from rfseg.receptive_field import FieldError, theoretical_field
from rfseg.reporting.erf_figure import save_erf
from rfseg.workflows.erf import Site, erf_view
from rfseg.workflows.trained import TrainedRun

logger = logging.getLogger(__name__)

_RATES = ("erf_rate", "erf_rate_before_training", "object_rate")
_SIZES = ("trf", "trf_per_axis", "trf_centre", "global_layers", "flops")


def field_scores(
    trained: TrainedRun, cases: Sequence[PreparedCase], labels: Sequence[int], pictured: PreparedCase
) -> dict[str, Any]:
    """The figures for `summary.json`, empty with a reason where the network cannot be analysed."""
    parameters = sum(parameter.numel() for parameter in trained.network.parameters())
    try:
        field = theoretical_field(trained.network, trained.plan.patch, trained.preparation.channels)
        rates = _rates(trained, cases, labels)
    except FieldError as error:
        logger.warning(f"The receptive field is left empty. {error}")
        return {**dict.fromkeys(_RATES + _SIZES), "parameters": parameters, "field_error": str(error)}
    save_erf(trained.run, erf_view(trained, _centre(trained, pictured)))
    sizes = (max(field.largest), field.largest, field.centre_size, field.global_layers, field.flops)
    return {**rates, **dict(zip(_SIZES, sizes, strict=True)), "parameters": parameters, "field_error": None}


def _centre(trained: TrainedRun, case: PreparedCase) -> Site:
    """The centre pixel of the case's image that holds the most labelled pixels."""
    fullest = int(case.label().flatten(1).count_nonzero(1).argmax())
    (image,) = trained.network_input(case.image()[fullest][None])
    field = theoretical_field(trained.network, image.shape[1:], len(image))
    point = [side // 2 for side in image.shape[1:]]
    return Site(image, point, field.centre_position, field, case.placement.spacing)


def _rates(
    trained: TrainedRun, cases: Sequence[PreparedCase], labels: Sequence[int]
) -> dict[str, float | None]:
    def load(evaluator: SupervisedEvaluator, case: PreparedCase) -> dict[str, torch.Tensor]:
        return {
            "image": trained.network_input(case.image()),
            "label": case.label().to(trained.execution.device),
        }

    classes = [trained.preparation.labels.index(label) + 1 for label in labels]
    metrics = (ErfRate(), ErfRate(network=trained.initial_network), ObjectRate(labels=classes))
    evaluator = SupervisedEvaluator(
        trained.execution.device,
        tqdm(cases, "Measuring fields", leave=False, disable=None),
        trained.network,
        iteration_update=load,  # type: ignore[arg-type]
        key_val_metric=dict(zip(_RATES, metrics, strict=True)),
        decollate=False,
    )
    evaluator.logger.disabled = True  # it would repeat each error
    evaluator.run()
    return {name: None if math.isnan(rate := evaluator.state.metrics[name]) else rate for name in _RATES}
