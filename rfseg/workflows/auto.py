"""`rfseg train auto`: the bundle for a data set and a time budget."""

import json
import logging
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError

from rfseg.advice.auto import Choice, choices
from rfseg.bundle_file import bundle_text
from rfseg.engine import ranks
from rfseg.engine.batches import Stacks, ValidationBatches
from rfseg.engine.recipes import recipe_for
from rfseg.engine.validator import Validator
from rfseg.errors import RfsegError
from rfseg.files import fingerprint, read_json
from rfseg.run_folder import RunFolder
from rfseg.settings import Positive, Settings, read_settings
from rfseg.workflows.cohort import Cohort, cohort_of, naming_from_anywhere
from rfseg.workflows.components import build_components, training_batches, validation_inferer
from rfseg.workflows.plan import plan_run
from rfseg.workflows.recommend import source_of
from rfseg.workflows.record import OTHER_RUN_REMEDY, folder_named

logger = logging.getLogger(__name__)

_MOST_STEPS = 250_000
_VALIDATING_SHARE = 0.03
_SPARE_SHARE = 0.1
"""Of the budget, for what a few timed steps leave out: checkpoints, handlers, and a machine that slows."""
_MOST_EPOCHS = 100
_WARM_UP_STEPS, _FEWEST_TIMED_STEPS, _MOST_TIMED_STEPS = 2, 7, 500
_TIMED_SHARE, _MOST_TIMED_SECONDS = 0.03, 10
"""A machine's speed varies from second to second, so a longer budget is timed for longer."""
_NOT_IN_A_BUNDLE = {"output_dir", "overwrite", "device", "precision"}


def auto_config(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any], Cohort]:
    """The config to run, the bundle to save (the same but for where it runs), and the data.

    A run folder that holds the bundle for these options keeps it, so that the run can be continued.
    """
    minutes = _minutes(options.get("minutes"))
    settings = read_settings({name: value for name, value in options.items() if name != "minutes"}, "minutes")
    _refuse_conflicts(settings, minutes)
    cohort = cohort_of(settings)
    given = settings.model_dump(mode="json", exclude_defaults=True) | naming_from_anywhere(settings)
    kept = {name: value for name, value in given.items() if name not in _NOT_IN_A_BUNDLE}
    named = {name: value for name, value in kept.items() if name not in ("dataset", "dataset_dir")}
    request = fingerprint([named, minutes, [case.key for case in cohort.cases]])
    run = RunFolder(settings.output_dir or folder_named(["auto", cohort.name], request))

    bundle = read_json(run.bundle_file) if run.bundle_file.is_file() and not settings.overwrite else {}
    stored = bundle.get("_meta_", {})
    if stored.get("request") != request:
        if stored and stored["minutes"] != minutes and run.history_file.exists():
            raise RfsegError(
                f"{run.path} holds a run that differs in: minutes (was {stored['minutes']}, is {minutes}). "
                + OTHER_RUN_REMEDY
            )
        if ranks.size() > 1:
            raise RfsegError(
                "auto chooses in one process. Start it without torchrun, stop it once it trains, and repeat "
                "the command with torchrun."
            )
        bundle = _choose(cohort, settings, given, minutes)
        bundle["_meta_"] = {"request": request, "minutes": minutes}
    for reason in bundle["_desc_"]:
        logger.info(f"- {reason}")
    return bundle | given | {"output_dir": str(run.path)}, bundle | kept, cohort


def _minutes(value: Any) -> float | None:
    try:
        return None if value is None else TypeAdapter(Positive).validate_python(str(value))
    except ValidationError:
        raise RfsegError(f"minutes cannot be {value!r}. Give a positive number, such as 10.") from None


def _refuse_conflicts(settings: Settings, minutes: float | None) -> None:
    if settings.dataset is None and settings.dataset_dir is None:
        raise RfsegError(
            "auto needs data. Add --dataset_dir FOLDER, or try it with --dataset shapes_a_contour."
        )
    if settings.recipe != "tuned":
        raise RfsegError("auto trains with the tuned recipe. For the paper's, name one of its bundles.")
    if minutes and (settings.epochs or settings.steps_per_epoch):
        raise RfsegError("minutes decides epochs and steps_per_epoch. Set either it or them.")


def _choose(
    cohort: Cohort, settings: Settings, given: dict[str, Any], minutes: float | None
) -> dict[str, Any]:
    logger.info("Studying the training split.")
    source = source_of(cohort)
    channels = source.preparation.network_channels
    options = (replace(found, settings=found.settings | channels) for found in choices(source, settings))
    if not minutes:
        choice = next(found for found in options if found.usual)
        steps = recipe_for("tuned", choice.network_def["spatial_dims"]).steps
        length = "as set" if settings.epochs else f"the usual {steps} steps"
        return _bundle(choice, f"The schedule is {length}. With --minutes it follows a time budget.")

    choice = next(options)
    step, validation = _time(_bundle(choice) | given, cohort, minutes)
    seconds = 60 * minutes * (1 - _SPARE_SHARE)
    larger = _affordable(choice, options, seconds / step)
    if larger is not choice:
        choice, (step, validation) = larger, _time(_bundle(larger) | given, cohort, minutes)
    epochs = min(max(int(_VALIDATING_SHARE * 60 * minutes / validation), 1), _MOST_EPOCHS)
    steps = min(int((seconds - epochs * validation) / step), _MOST_STEPS)
    if steps < 1:
        raise RfsegError(
            f"{minutes:g} minutes do not cover one step here. Give more, or a smaller image_size."
        )
    epochs = min(epochs, steps)
    reason = (
        f"A step takes {step:.2g} s here, so {steps - steps % epochs} steps fit in the {minutes:g} min given."
    )
    return _bundle(choice, reason, epochs=epochs, steps_per_epoch=steps // epochs)


def _affordable(cheapest: Choice, larger: Iterator[Choice], steps: float) -> Choice:
    chosen = cheapest
    for choice in larger:
        if steps * cheapest.cost / choice.cost < choice.fewest_steps:
            break
        chosen = choice
    return chosen


def _bundle(choice: Choice, *more_reasons: str, **schedule: int) -> dict[str, Any]:
    text = bundle_text(choice.network_def, **choice.settings, **schedule)
    return {"_desc_": [*choice.reasons, *more_reasons], **json.loads(text)}


def _time(config: Mapping[str, Any], cohort: Cohort, minutes: float) -> tuple[float, float]:
    """The seconds of a training step and of a validation, on a network that is then thrown away."""
    plan = plan_run("auto", config, config, cohort)
    parts, execution = build_components(plan), plan.execution
    torch.backends.cudnn.benchmark = True
    batches = training_batches(plan, parts.augmentation)
    batches.steps = _WARM_UP_STEPS + _MOST_TIMED_STEPS
    enough = min(_TIMED_SHARE * 60 * minutes, _MOST_TIMED_SECONDS)
    ends: list[float] = []
    for batch in batches:
        loss = parts.loss(execution.forward(batch["image"], plan.network), batch["label"])
        parts.optimizer.zero_grad()
        loss.backward()
        parts.optimizer.step()
        loss.item()  # waits for a GPU
        ends.append(time.perf_counter())
        timed = ends[_WARM_UP_STEPS - 1 :]
        if len(timed) > _FEWEST_TIMED_STEPS and timed[-1] - timed[0] >= enough:
            break
    step = (timed[-1] - timed[0]) / (len(timed) - 1)

    # Training cases stand in, so that the choice rests on nothing else.
    cases = plan.training[: math.ceil(len(cohort.subset("val")) / 4)]
    inferer = validation_inferer(plan)
    validate = Validator(plan.network, ValidationBatches(Stacks(cases, execution)), inferer, parts.loss)
    started = time.perf_counter()
    validate()
    return step, (time.perf_counter() - started) * len(cohort.subset("val")) / len(cases)
