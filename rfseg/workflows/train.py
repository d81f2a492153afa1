"""Train a bundle, score it on the test split and write its report."""

import logging
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rfseg.bundle_file import config_text, write_bundle
from rfseg.data.prepared import prepare_cases
from rfseg.engine import ranks
from rfseg.engine.batches import Stacks, ValidationBatches
from rfseg.engine.execution import explaining_out_of_memory
from rfseg.engine.history import History
from rfseg.engine.signals import stopping_on_signals
from rfseg.engine.trainer import Components, fit
from rfseg.reporting.run_report import write_run_report
from rfseg.resources import AUTO, find_bundle
from rfseg.run_folder import RunFolder
from rfseg.workflows.auto import auto_config
from rfseg.workflows.cohort import Cohort
from rfseg.workflows.components import build_components, training_batches, validation_inferer
from rfseg.workflows.config import load_config, with_overrides
from rfseg.workflows.evaluate import evaluate
from rfseg.workflows.plan import Plan, plan_run
from rfseg.workflows.record import claim, default_folder, describe

logger = logging.getLogger(__name__)

_LESS_MEMORY = "Lower batch_size, image_size, patch_size or tile_size."


def train(bundle: str | Path, /, **settings: Any) -> RunFolder:
    """Run a bundle from start to finish, and return its run folder.

    Repeating a call continues its run, or returns at once if the run has finished.

    Args:
        bundle: A shipped bundle's name, such as "unet_trf204", the path of a config file, or "auto" to
            have the grid and the network chosen for the data.
        settings: Any of `rfseg.settings.Settings`, such as `dataset_dir` and `epochs`, or a replacement
            for a part of the config, such as `loss`. "auto" also takes `minutes`, the time to train for.

    Raises:
        RfsegError: The settings, the data or the run folder cannot be used. The message says why.
    """
    options = [word for name, value in settings.items() for word in (f"--{name}", str(value))]
    command = shlex.join(["rfseg", "train", str(bundle), *options])
    if bundle == AUTO:
        with explaining_out_of_memory(_LESS_MEMORY):
            config, chosen, cohort = auto_config(settings)
        return train_config(AUTO, config, command, config, cohort, chosen)
    path = find_bundle(bundle)
    return train_config(path.stem, with_overrides(load_config(path), settings), command, settings)


def train_config(
    bundle: str,
    config: Mapping[str, Any],
    command: str,
    typed: Iterable[str] = (),
    cohort: Cohort | None = None,
    to_save: Mapping[str, Any] | None = None,
) -> RunFolder:
    """Like `train`, for a config that already holds its overrides, whose keys are `typed`.

    The `cohort` may be at hand already. A bundle `to_save` goes into the run folder.
    """
    if ranks.rank() > 0:
        logging.getLogger("rfseg").setLevel(logging.ERROR)
    with stopping_on_signals(), explaining_out_of_memory(_LESS_MEMORY), ExitStack() as held:
        plan = plan_run(bundle, config, typed, cohort)
        components = build_components(plan)
        record = describe(plan, bundle, command, to_save["_desc_"] if to_save else ())
        run = RunFolder(plan.settings.output_dir or default_folder(record))

        def take_folder() -> bool:
            held.enter_context(run.locked())
            claim(run, record | {"output_dir": str(run.path)}, plan)
            if to_save and not run.finished:
                write_bundle(run.bundle_file, config_text(to_save), overwrite=True)
                logger.info(f"These choices are saved as the bundle {run.bundle_file}")
            return run.finished

        with ranks.joined(plan.execution.device):
            history = None if ranks.from_first(take_folder) else fit_plan(run, plan, components)
        # One process scores, so each test case counts once however many have trained.
        if ranks.rank() > 0:
            return run
        if history is None:
            logger.info("This run has already finished. To train it again, add --overwrite true.")
        else:
            evaluate(run, plan.cohort, history, plan.execution)
            write_run_report(run)
        run.checkpoint_file.unlink(missing_ok=True)
    summary = run.summary()
    dice = "undefined" if summary["dice"] is None else f"{summary['dice']:.4f}"
    if summary["dice"] == 0:
        logger.warning(
            "No test mask overlaps its reference, so the network has not learnt the task. Train for longer "
            "(epochs), and look at the learning curves in the report."
        )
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


def fit_plan(run: RunFolder, plan: Plan, components: Components) -> History:
    """The training stage alone, in a folder that the caller holds."""
    settings, execution = plan.settings, plan.execution
    assert settings.epochs
    _announce(run, plan)
    batches = training_batches(plan, components.augmentation)
    own_share = plan.cohort.subset("val")[ranks.rank() :: ranks.size()]
    validation = ValidationBatches(Stacks(prepare_cases(own_share, plan.preparation), execution))
    inferer = validation_inferer(plan)
    return fit(run, plan.network, batches, validation, inferer, components, plan.recipe, settings.epochs)
