"""The loss, optimiser, augmentation and handlers of a run: the bundle's own, or else the recipe's."""

import math

import numpy as np

from rfseg.engine.augmentation import AffineAndIntensity, Augmentation, PerSample, RightAngles
from rfseg.engine.batches import Stacks, TrainingBatches
from rfseg.engine.head import start_head
from rfseg.engine.inferer import WholeImageInferer
from rfseg.engine.trainer import Components
from rfseg.errors import RfsegError
from rfseg.workflows.plan import Plan
from rfseg.workflows.trained import inferer_for


def build_components(plan: Plan) -> Components:
    """Move the network to its device, and build what trains it."""
    if plan.recipe.starts_from_priors:
        start_head(plan.network, plan.out_channels, _pixels_by_class(plan))
    plan.execution.place(plan.network)
    loss = plan.parts.build("loss") or plan.recipe.loss(plan.out_channels)
    if not callable(loss):
        raise RfsegError('loss must be a MONAI component, such as {"_target_": "DiceLoss", "sigmoid": true}.')
    handlers = plan.parts.build("handlers") or []
    if not isinstance(handlers, list) or not all(hasattr(handler, "attach") for handler in handlers):
        raise RfsegError('handlers must be a list of MONAI handlers, such as [{"_target_": "StatsHandler"}].')
    network, rate = plan.network, plan.settings.learning_rate
    assert rate
    optimizer = plan.parts.optimizer(network, rate) or plan.recipe.optimizer(network, rate)
    return Components(loss, optimizer, _augmentation(plan), handlers)


def training_batches(plan: Plan, augmentation: Augmentation) -> TrainingBatches:
    settings = plan.settings
    assert settings.batch_size and settings.patches_per_image
    return TrainingBatches(
        Stacks(plan.training, plan.execution),
        plan.inference.patch,
        plan.inference.margin,
        settings.batch_size,
        settings.patches_per_image,
        plan.recipe.foreground_share,
        augmentation,
        settings.seed,
        settings.steps_per_epoch,
    )


def validation_inferer(plan: Plan) -> WholeImageInferer:
    return inferer_for(plan.inference, plan.execution, plan.settings.model_copy(update={"test_flips": False}))


def _pixels_by_class(plan: Plan) -> list[int]:
    sources = [case.source for case in plan.training]
    pixels = [sum(case.label_counts.get(label, 0) for case in sources) for label in plan.preparation.labels]
    return [sum(math.prod(case.geometry.shape) for case in sources) - sum(pixels), *pixels]


def _augmentation(plan: Plan) -> Augmentation:
    if transforms := plan.parts.build("augmentation"):
        return PerSample(transforms)
    if not plan.settings.augment:
        return Augmentation()
    if plan.recipe.augmentation == "right angles":
        return RightAngles(plan.inference.mirror, plan.settings.seed)
    placements = [case.placement for case in plan.training]
    spacings = [placed.spacing or np.divide(placed.native, placed.shape) for placed in placements]
    return AffineAndIntensity(plan.inference.mirror, np.median(np.array(spacings), axis=0).tolist())
