"""Training: the ten U-Nets, the cost of rfseg's loop, and AmygNet."""

import gc
import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.baselines import steps_per_epoch, train_plain, train_stock_monai
from benchmarks.clocks import TrainingClock, matmul_peak
from benchmarks.job import Job, NotMeasuredError, Result
from rfseg.engine.execution import Execution
from rfseg.resources import bundle_names, find_bundle
from rfseg.run_folder import RunFolder
from rfseg.workflows.components import build_components, training_batches
from rfseg.workflows.config import build_network, load_config, with_overrides
from rfseg.workflows.plan import Plan, plan_run
from rfseg.workflows.train import fit_plan

Trainer = Callable[[Plan, Path, TrainingClock], None]
TOY_UNET = {"network_def#channels": [4, 8]}
TOY_AMYGNET = {"network_def#widths": [1] * 9, "network_def#head_widths": [2]}
_ENDLESS = 1000
"""Epochs, or patches of an image in one: the clock ends the training long before."""


def unet_names() -> list[str]:
    return sorted((name for name in bundle_names() if name.startswith("unet_trf")), key=lambda n: int(n[8:]))


def plan_for(job: Job, bundle: str, **settings: Any) -> Plan:
    config = load_config(find_bundle(bundle))
    return plan_run(bundle, with_overrides(config, {"device": job.device, "epochs": _ENDLESS, **settings}))


def train_rfseg(plan: Plan, folder: Path, clock: TrainingClock) -> None:
    """The training stage of `rfseg train`, with the clock as a bundle's handler."""
    fit_plan(RunFolder(folder), plan, replace(build_components(plan), handlers=[clock]))


def unets_gpu(job: Job) -> Iterator[Result]:
    if not job.on_gpu and job.size != "toy":
        raise NotMeasuredError("needs a GPU")
    side, count = job.sized((32, 8), (576, 100), (576, 1000))
    trainers = {"rfseg": train_rfseg, "plain": train_plain, "stock MONAI": train_stock_monai}
    clocks, plan, flops = _race_unets(job, trainers, True, image_size=side, count=count)
    steps, ours = steps_per_epoch(plan), clocks["rfseg"]
    work = f"an epoch of {len(ours)} U-Net(s), paper recipe, {side}x{side}: {steps} steps and validation"
    for baseline, target in ("plain", 3), ("stock MONAI", 2):
        yield _comparison(job, work, plan, flops, clocks, baseline, target)
    laps = [sum(lap) / steps for lap in zip(*(clock.steps_alone for clock in ours), strict=True)]
    yield Result("one step of each in those epochs", laps, limit=0.2, note="The limit is for an H100.")


def unets_cpu(job: Job, precision: str) -> Iterator[Result]:
    if job.on_gpu:
        raise NotMeasuredError("needs --device cpu")
    has_bf16 = Execution.choose("cpu").precision == "bfloat16"
    if precision == "bfloat16" and not has_bf16:
        raise NotMeasuredError("needs a CPU with bf16 instructions")
    side, trainers = job.sized(32, 128), {"rfseg": train_rfseg, "plain": train_plain}
    settings = {"image_size": side, "count": 14, "patches_per_image": _ENDLESS, "precision": precision}
    clocks, plan, flops = _race_unets(job, trainers, False, **settings)
    work = f"one step each of {len(clocks['plain'])} U-Net(s), paper recipe, {side}x{side}, {precision}"
    work += ", on a CPU that has bf16" * (has_bf16 and precision == "float32")
    yield _comparison(job, work, plan, flops, clocks, "plain", 2 if precision == "bfloat16" else 1.3)


def amygnet_step(job: Job) -> Iterator[Result]:
    toy = job.sized({**TOY_AMYGNET, "batch_size": 2, "image_size": 32}, {})
    plan = plan_for(job, "amygnet", dataset="nuclei", count=7, patches_per_image=_ENDLESS, **toy)
    steps = 20 if job.on_gpu else 1
    clocks = {
        name: [_time(job, trainer, plan, job.repeats(3 if job.on_gpu else 1), steps, False)]
        for name, trainer in (("plain", train_plain), ("rfseg", train_rfseg))
    }
    work = f"{steps} AmygNet step(s), paper recipe: {plan.settings.batch_size} patches of 59 voxels"
    yield _comparison(job, work, plan, _step_flops(plan), clocks, "plain", 3)


def epoch_overhead(job: Job) -> Iterator[Result]:
    """A small network, where the loop's own cost shows most."""
    widths, side, count = job.sized(([4, 8], 32, 14), ([16, 32, 64, 96, 128], 96, 200))
    settings = {"dataset": "shapes_a", "count": count, "image_size": side, "network_def#channels": widths}
    planned = partial(plan_for, job, "unet_trf204", recipe="tuned", **settings)
    plan = planned()
    parts, steps, batch = build_components(plan), steps_per_epoch(plan), plan.settings.batch_size
    held = next(iter(training_batches(plan, parts.augmentation)))

    plan.network.train()

    def bare_steps() -> None:
        for _ in range(steps):
            parts.optimizer.zero_grad()
            parts.loss(plan.execution.forward(held["image"], plan.network), held["label"]).backward()
            parts.optimizer.step()

    clock = TrainingClock(job.device, job.repeats(5, 9), steps, True, bare_steps)
    bare = clock.time(partial(train_rfseg, planned(), job.new_folder())).aside_seconds[1:]
    work = f"{steps} steps of {batch} at {side}x{side}, widths {widths[0]} to {widths[-1]}, tuned recipe"
    for name, seconds in (
        (f"an epoch of {work}, with validation and checkpoints", clock.laps),
        ("its steps alone, with batching and augmentation", clock.steps_alone),
    ):
        note = f"{statistics.median(seconds) / statistics.median(bare) - 1:+.1%} on the bare steps."
        yield Result(name, seconds, "bare steps on one held batch", bare, target=1 / 1.1, note=note)


def _race_unets(
    job: Job, trainers: Mapping[str, Trainer], whole_epochs: bool, **settings: Any
) -> tuple[dict[str, list[TrainingClock]], Plan, int]:
    """Each trainer's clock for each network, the last plan, and the FLOPs of one step of each network."""
    clocks: dict[str, list[TrainingClock]] = {name: [] for name in trainers}
    flops = 0
    for bundle in job.sized(["unet_trf204"], unet_names()):
        plan = plan_for(job, bundle, dataset="shapes_a", **settings, **job.sized(TOY_UNET, {}))
        flops += _step_flops(plan)
        steps = steps_per_epoch(plan) if whole_epochs else 1
        for name, trainer in trainers.items():
            clocks[name].append(_time(job, trainer, plan, job.repeats(2), steps, whole_epochs))
        print(bundle, *(f"{name} {each[-1].step_seconds:.3g} s a step;" for name, each in clocks.items()))
    return clocks, plan, flops


def _time(job: Job, trainer: Trainer, plan: Plan, repeats: int, steps: int, epochs: bool) -> TrainingClock:
    gc.collect()  # an engine's handlers hold the last network in a cycle
    return TrainingClock(job.device, repeats, steps, epochs).time(partial(trainer, plan, job.new_folder()))


def _step_flops(plan: Plan) -> int:
    """Of the convolutions, forward and backward."""
    assert plan.settings.batch_size
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        images = torch.empty(plan.settings.batch_size, plan.preparation.channels, *plan.inference.patch)
        build_network(plan.parts.flattened())(images).sum().backward()
    return counter.get_total_flops()


def _comparison(
    job: Job,
    work: str,
    plan: Plan,
    flops: int,
    clocks: dict[str, list[TrainingClock]],
    baseline: str,
    target: float,
) -> Result:
    """Lap by lap, the times of all networks are added up."""
    names, precision = ("rfseg", baseline), plan.execution.precision
    ours, theirs = ([sum(lap) for lap in zip(*(c.laps for c in clocks[n]), strict=True)] for n in names)
    steps = {name: [clock.step_seconds for clock in clocks[name]] for name in names}
    rates = [flops / sum(steps[name]) for name in names]
    peak = matmul_peak(job.device, precision, job.sized(128, 8192 if job.on_gpu else 2048))
    note = (
        f"{rates[0] / 1e9:,.0f} GFLOP/s, {rates[0] / peak:.0%} of the {peak / 1e9:,.0f} of a {precision} "
        f"matrix product here; {baseline} {rates[1] / 1e9:,.0f}."
    )
    figures = {"step_flops": flops, "matmul_flops_per_second": peak, "step_seconds_by_network": steps}
    return Result(work, ours, baseline, theirs, target, note=note, figures=figures)
