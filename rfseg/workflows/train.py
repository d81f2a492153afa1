"""Train a bundle, score it on the test split and write its report."""

import logging
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch.optim import Optimizer

from rfseg.data.prepared import prepare_cases
from rfseg.engine.augmentation import AffineAndIntensity, Augmentation, PerSample, RightAngles
from rfseg.engine.batches import Stacks, TrainingBatches, ValidationBatches
from rfseg.engine.execution import explaining_out_of_memory
from rfseg.engine.history import History
from rfseg.engine.trainer import fit
from rfseg.errors import RfsegError
from rfseg.reporting.run_report import write_run_report
from rfseg.resources import find_bundle
from rfseg.run_folder import RunFolder
from rfseg.workflows.config import load_config, with_overrides
from rfseg.workflows.evaluate import evaluate
from rfseg.workflows.plan import Plan, plan_run
from rfseg.workflows.record import claim, default_folder, describe
from rfseg.workflows.trained import inferer_for

logger = logging.getLogger(__name__)


def train(bundle: str | Path, /, **settings: Any) -> RunFolder:
    """Run a bundle from start to finish, and return its run folder.

    Repeating a call continues its run, or returns at once if the run has finished.

    Args:
        bundle: A shipped bundle's name, such as "unet_trf204", or the path of a config file.
        settings: Any of `rfseg.settings.Settings`, such as `dataset_dir` and `epochs`, or a replacement
            for a part of the config, such as `loss`.

    Raises:
        RfsegError: The settings, the data or the run folder cannot be used. The message says why.
    """
    path = find_bundle(bundle)
    options = [word for name, value in settings.items() for word in (f"--{name}", str(value))]
    command = shlex.join(["rfseg", "train", str(bundle), *options])
    return train_config(path.stem, with_overrides(load_config(path), settings), command, settings)


def train_config(
    bundle: str, config: Mapping[str, Any], command: str, typed: Iterable[str] = ()
) -> RunFolder:
    """Like `train`, for a config that already holds its overrides, whose keys are `typed`."""
    with explaining_out_of_memory("Lower batch_size, image_size, patch_size or tile_size."):
        plan = plan_run(bundle, config, typed)
        record = describe(plan, bundle, command)
        run = RunFolder(plan.settings.output_dir or default_folder(record))
        record["output_dir"] = str(run.path)
        with run.locked():
            claim(run, record, plan)
            if run.finished:
                logger.info("This run has already finished. To train it again, add --overwrite true.")
            else:
                _announce(run, plan)
                evaluate(run, plan.cohort, _fit(run, plan), plan.execution)
                write_run_report(run)
                run.checkpoint_file.unlink()
    summary = run.summary()
    dice = "undefined" if summary["dice"] is None else f"{summary['dice']:.4f}"
    logger.info(f"Test Dice {dice} over {summary['cases']} cases. Report: {run.report_file}")
    return run


def _announce(run: RunFolder, plan: Plan) -> None:
    settings, counts = plan.settings, Counter(plan.cohort.split.values())
    logger.info(
        f"{plan.cohort.name}: {counts['train']} training, {counts['val']} validation and "
        f"{counts['test']} test cases.\nRecipe {settings.recipe}: batches of {settings.batch_size} at "
        f"{'x'.join(map(str, plan.inference.patch))}, on {settings.device} in {settings.precision}.\n"
        f"Run folder: {run.path}"
    )


def _fit(run: RunFolder, plan: Plan) -> History:
    settings, execution = plan.settings, plan.execution
    assert settings.batch_size and settings.patches_per_image and settings.epochs
    network = execution.place(plan.network)
    batches = TrainingBatches(
        Stacks(plan.training, execution),
        plan.inference.patch,
        plan.inference.margin,
        settings.batch_size,
        settings.patches_per_image,
        plan.recipe.foreground_share,
        _augmentation(plan),
        settings.seed,
    )
    validation = ValidationBatches(
        Stacks(prepare_cases(plan.cohort.subset("val"), plan.preparation), execution)
    )
    inferer = inferer_for(plan.inference, execution, settings.model_copy(update={"test_flips": False}))
    loss = plan.parts.build("loss") or plan.recipe.loss(plan.out_channels)
    handlers = plan.parts.build("handlers") or []
    if not callable(loss):
        raise RfsegError('loss must be a MONAI component, such as {"_target_": "DiceLoss", "sigmoid": true}.')
    if not isinstance(handlers, list) or not all(hasattr(handler, "attach") for handler in handlers):
        raise RfsegError('handlers must be a list of MONAI handlers, such as [{"_target_": "StatsHandler"}].')
    optimizer = _optimizer(plan)
    return fit(
        run, network, batches, validation, inferer, loss, optimizer, plan.recipe, settings.epochs, handlers
    )


def _optimizer(plan: Plan) -> Optimizer:
    assert plan.settings.learning_rate
    definition = plan.parts.flattened().get("optimizer")
    if not definition:
        return plan.recipe.optimizer(plan.network.parameters(), plan.settings.learning_rate)
    defaults = {"params": plan.network.parameters(), "lr": plan.settings.learning_rate}
    missing = {
        name: value for name, value in defaults.items() if "_target_" in definition and name not in definition
    }
    optimizer = plan.parts.build("optimizer", **missing)
    if not isinstance(optimizer, Optimizer):
        raise RfsegError('optimizer must be a MONAI component, such as {"_target_": "torch.optim.SGD"}.')
    return optimizer


def _augmentation(plan: Plan) -> Augmentation:
    if transform := plan.parts.build("augmentation"):
        return PerSample(transform)
    if not plan.settings.augment:
        return Augmentation()
    if plan.recipe.augmentation == "right angles":
        return RightAngles(plan.inference.mirror, plan.settings.seed)
    spacings = [
        case.placement.spacing or np.divide(case.placement.native, case.placement.shape)
        for case in plan.training
    ]
    return AffineAndIntensity(plan.inference.mirror, np.median(spacings, axis=0))
