"""Timing work inside a process, on any device."""

import resource
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING

import torch

from benchmarks.launcher import BYTES_PER_UNIT

if TYPE_CHECKING:
    from ignite.engine import Engine


def now(device: str) -> float:
    """The time at which the device has finished all that it was given."""
    if device.startswith("cuda"):
        torch.cuda.synchronize(device)
    return time.perf_counter()


def timed(work: Callable[[], object], device: str, repeats: int) -> list[float]:
    seconds = []
    for _ in range(repeats):
        start = now(device)
        work()
        seconds.append(now(device) - start)
    return seconds


def peak_bytes() -> int:
    """The most memory that this process has held so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * BYTES_PER_UNIT


def matmul_peak(device: str, precision: str, side: int) -> float:
    """The best FLOP/s of a few large matrix products."""
    left, right = torch.randn(2, side, side, device=device).to(getattr(torch, precision))
    return 2 * side**3 / min(timed(lambda: left @ right, device, 8))


class _EnoughError(Exception):
    """Ends a training loop."""


class TrainingClock:
    """Told of every step and epoch, it times `repeats` laps after one to warm up, then ends the training.

    A lap is `steps` steps. With `whole_epochs` those are an epoch's, and the lap includes what follows them.
    The device is waited for only at the end of a lap. Work `aside` follows each lap's steps, with the clock
    stopped, so that a machine whose speed drifts favours neither.
    """

    def __init__(
        self,
        device: str,
        repeats: int,
        steps: int,
        whole_epochs: bool,
        aside: Callable[[], object] | None = None,
    ) -> None:
        self.device, self.repeats, self.steps, self.whole_epochs = device, repeats, steps, whole_epochs
        self.aside = aside
        self.aside_seconds: list[float] = []
        self._count = 0
        self._steps_ended: list[float] = []
        self._laps_ended: list[float] = []

    def time(self, train: Callable[["TrainingClock"], object]) -> "TrainingClock":
        with suppress(_EnoughError):
            train(self)
        if len(self.laps) != self.repeats or self._count != self.steps * (self.repeats + 1):
            raise RuntimeError(f"Training took {self._count} steps, not the number that was to be timed.")
        return self

    def attach(self, trainer: "Engine") -> None:
        from ignite.engine import Events

        trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.step())
        trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: self.epoch())

    def step(self) -> None:
        self._count += 1
        if self._count % self.steps == 0:
            self._steps_ended.append(self._now())
            self.aside_seconds += timed(self.aside, self.device, 1) if self.aside else []
            if not self.whole_epochs:
                self._lap()

    def epoch(self) -> None:
        if not self.whole_epochs:
            raise RuntimeError("An epoch ended among the steps that were to be timed.")
        self._lap()

    @property
    def laps(self) -> list[float]:
        return [end - start for start, end in pairwise(self._laps_ended)]

    @property
    def steps_alone(self) -> list[float]:
        """Each lap up to its last step."""
        return [end - start for start, end in zip(self._laps_ended, self._steps_ended[1:], strict=False)]

    @property
    def step_seconds(self) -> float:
        return statistics.median(self.steps_alone) / self.steps

    def _now(self) -> float:
        return now(self.device) - sum(self.aside_seconds)

    def _lap(self) -> None:
        self._laps_ended.append(self._now())
        if len(self._laps_ended) > self.repeats:
            raise _EnoughError
