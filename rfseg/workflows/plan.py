"""Everything that is decided before training, so that whatever can be refused is refused early."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from rfseg.data.preparation import Preparation, patch_within, plan_preparation
from rfseg.data.prepared import PreparedCase, prepare_cases
from rfseg.data.sides import find_mirror
from rfseg.engine import ranks
from rfseg.engine.execution import Execution
from rfseg.engine.inferer import InferencePlan
from rfseg.engine.probe import Trial, find_margin, fit_input, network_inputs
from rfseg.engine.recipes import Recipe, recipe_for
from rfseg.engine.windows import grown
from rfseg.errors import RfsegError
from rfseg.metrics import count_regions
from rfseg.receptive_field import FieldError, theoretical_field
from rfseg.settings import Settings, per_axis
from rfseg.workflows.cohort import Cohort, cohort_of
from rfseg.workflows.config import Parts, build_network, settings_of
from rfseg.workflows.demo import demo_notice, demo_settings
from rfseg.workflows.trained import seeded_network

logger = logging.getLogger(__name__)

_MOST_PIXELS_IN_A_PATCH = {2: 576**2, 3: 96**3}
_MOST_PATCHES_PER_IMAGE = 8
_MOST_DEFAULT_EPOCHS = 200
_LEAST_LABELLED_SIDE = 53
"""AmygNet's field, so that its single branches learn from as many voxels a step as it does."""


@dataclass(frozen=True)
class Plan:
    """A run, ready to start. Nothing in `settings` is left to the recipe any more."""

    settings: Settings
    demo: bool
    recipe: Recipe
    execution: Execution
    cohort: Cohort
    preparation: Preparation
    training: list[PreparedCase]
    parts: Parts
    network: nn.Module
    out_channels: int
    inference: InferencePlan


def plan_run(
    bundle: str, config: Mapping[str, Any], typed: Iterable[str] = (), cohort: Cohort | None = None
) -> Plan:
    """Check the settings, the data and the network against each other, and prepare the training split.

    A caller that has the `cohort` of these settings already may pass it.
    """
    settings = settings_of(config, typed)
    execution = Execution.choose(settings.device, settings.precision)
    spatial_dims, margin = _kind_of_network({**config, **settings.model_dump(mode="json")})
    recipe = recipe_for(settings.recipe, spatial_dims)
    demo = settings.dataset is None and settings.dataset_dir is None
    if demo:
        logger.info(demo_notice(bundle, spatial_dims))
        settings = demo_settings(settings, margin)

    cohort = cohort or cohort_of(settings)
    settings = settings.filled_from(recipe.defaults() | {"slice_axis": cohort.description.slice_axis})
    cases = cohort.subset("train")
    intensity = "ct" if cohort.description.modality == "ct" else recipe.intensity
    grid = (settings.image_size, settings.spacing, settings.slice_axis)
    preparation = plan_preparation(cases, list(cohort.labels), spatial_dims, intensity, *grid)
    placements = [preparation.place(case.geometry) for case in cases]
    shapes = np.array([placement.shape for placement in placements])
    settings = _sized(settings, recipe, shapes, sum(placement.images for placement in placements), margin)
    assert settings.patch_size and settings.batch_size

    parts = Parts({**config, **settings.model_dump(mode="json"), **preparation.network_channels})
    network = seeded_network(parts, settings.seed)
    trial = fit_input(network, preparation.channels, settings.patch_size, margin)
    _check_outputs(trial, len(cohort.labels))
    _check_batch(trial, settings.batch_size, execution)

    training = prepare_cases(cases, preparation)
    inference = InferencePlan(
        patch=trial.input_shape,
        margin=margin,
        step=_input_step(network, preparation.channels, trial.input_shape),
        floats_per_pixel=trial.largest_activation / math.prod(trial.input_shape),
        mirror=find_mirror(training, preparation, cohort.description.pairs),
        regions=_usual_regions(training, preparation.labels),
    )
    resolved = {
        "patch_size": trial.input_shape,
        "device": str(execution.device),
        "precision": execution.precision,
    }
    settings = settings.model_copy(update=resolved)
    return Plan(
        settings,
        demo,
        recipe,
        execution,
        cohort,
        preparation,
        training,
        parts,
        network,
        trial.out_channels,
        inference,
    )


def _kind_of_network(config: Mapping[str, Any]) -> tuple[int, tuple[int, ...]]:
    """The network's axes and margin, which decide the recipe and the demo before any data is read."""
    network = build_network({"in_channels": 1, "out_channels": 1, **config})
    spatial_dims, channels = network_inputs(network)
    if spatial_dims not in (2, 3):
        raise RfsegError(f"network_def is {spatial_dims}D. Training needs a 2D or 3D network.")
    return spatial_dims, find_margin(network, channels, spatial_dims)


def _sized(
    settings: Settings, recipe: Recipe, shapes: np.ndarray, images: int, margin: Sequence[int]
) -> Settings:
    """Fit the patch and the length of training to the training images, whose sizes are `shapes`."""
    usual = np.median(shapes, axis=0)
    if settings.patch_size:
        patch = per_axis("patch_size", settings.patch_size, len(margin))
    elif settings.image_size and len(margin) == 2:
        patch = grown(shapes[0].tolist(), margin)
    else:
        patch = grown(_labelled_size(usual, margin), margin)
    labelled = grown(patch, margin, -1)
    if min(labelled) < 1:
        raise RfsegError(f"This network loses {margin} pixels at each end. Set patch_size above twice that.")
    to_cover = round(float(np.maximum(usual / labelled, 1).prod()))
    settings = settings.filled_from({"patches_per_image": min(to_cover, _MOST_PATCHES_PER_IMAGE)})
    assert settings.patches_per_image and settings.batch_size
    steps = settings.steps_per_epoch or math.ceil(images * settings.patches_per_image / settings.batch_size)
    epochs = min(math.ceil(recipe.steps / steps), _MOST_DEFAULT_EPOCHS)
    return settings.filled_from({"epochs": epochs}).model_copy(update={"patch_size": patch})


def _labelled_size(usual: np.ndarray, margin: Sequence[int]) -> list[int]:
    """The usual image, or as much of it as a patch can hold."""
    if any(margin):
        # At about twice the field, most of an unpadded network's work is no longer spent on its margin.
        most = max(2 * max(margin) + 1, _LEAST_LABELLED_SIDE)
        return list(np.minimum(np.ceil(usual), most).astype(int).tolist())
    return patch_within(usual, np.full(len(usual), 8), _MOST_PIXELS_IN_A_PATCH[len(usual)])


def _check_outputs(trial: Trial, labels: int) -> None:
    if trial.out_channels != labels + 1 and (trial.out_channels, labels) != (1, 1):
        raise RfsegError(
            f"network_def gives {trial.out_channels} output channel(s), and the data has {labels} label(s) "
            'besides the background. Set its out_channels to "@out_channels", which follows the data.'
        )


def _check_batch(trial: Trial, batch_size: int, execution: Execution) -> None:
    """A CPU job that runs out of memory is killed without a word, so refuse what surely cannot fit."""
    if batch_size < ranks.size():
        raise RfsegError(
            f"{ranks.size()} processes cannot share a batch of {batch_size}. Set batch_size to a multiple of "
            f"{ranks.size()}."
        )
    share = batch_size // ranks.size()
    needed = trial.kept_for_gradients * share * (4 if execution.precision == "float32" else 2)
    if needed > (free := execution.free_memory()):
        raise RfsegError(
            f"Out of memory: a batch of {batch_size} at size {trial.input_shape} needs over "
            f"{needed / 2**30:.1f} GiB, and {execution.device} has {free / 2**30:.1f} GiB free. "
            "Lower batch_size, image_size or patch_size."
        )


def _input_step(network: nn.Module, channels: int, patch: Sequence[int]) -> tuple[int, ...] | None:
    """Only a network whose every layer is local can take other sizes than it was trained on unharmed."""
    try:
        field = theoretical_field(network, patch, channels)
    except FieldError:
        return None
    return None if field.global_layers else tuple(field.period)


def _usual_regions(training: Sequence[PreparedCase], labels: Sequence[int]) -> dict[int, int]:
    classes = range(1, len(labels) + 1)
    counts = [count_regions(case.label()[:, 0].squeeze(0), classes) for case in training]
    usual = np.maximum(np.percentile(counts, 95, axis=0, method="higher"), 1)
    return dict(zip(labels, usual.tolist(), strict=True))
