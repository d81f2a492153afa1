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
from rfseg.receptive_field import FieldError, effective_fields, erf_density, erf_rate, theoretical_field
from rfseg.reporting.erf_figure import ErfDensity, ErfView, save_erf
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
    fullest = int(pictured.label().flatten(1).count_nonzero(1).argmax())
    save_erf(trained.run, erf_view(trained, pictured.image()[fullest], pictured.placement.spacing))
    sizes = (max(field.largest), field.largest, field.centre_size, field.global_layers, field.flops)
    return {**rates, **dict(zip(_SIZES, sizes, strict=True)), "parameters": parameters, "field_error": None}


def erf_view(trained: TrainedRun, image: torch.Tensor, spacing: Sequence[float] | None) -> ErfView:
    """The centre pixel's effective field in one prepared image, before and after training."""
    inputs = trained.network_input(image[None])
    field = theoretical_field(trained.network, inputs.shape[2:], inputs.shape[1])
    before, after = (
        effective_fields(net, inputs, field)[0] for net in (trained.initial_network, trained.network)
    )
    point = [side // 2 for side in inputs.shape[2:]]
    arrays = (tensor.cpu().numpy() for tensor in (inputs[0, 0], before, after))
    return ErfView(*arrays, field.centre, point, spacing, _density(before), _density(after))


def _density(magnitudes: torch.Tensor) -> ErfDensity:
    curve = erf_density(magnitudes)
    return ErfDensity(
        curve.values.cpu().numpy(), curve.density.cpu().numpy(), curve.threshold, erf_rate(magnitudes)
    )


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
