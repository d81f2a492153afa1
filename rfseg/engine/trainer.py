"""MONAI's trainer, assembled for one run.

Decollation and MetaTensors stay out of the loop: they would double a small network's step.
"""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.engines import SupervisedTrainer
from monai.handlers import LrScheduleHandler, TensorBoardStatsHandler
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from rfseg.engine import ranks
from rfseg.engine.augmentation import Augmentation
from rfseg.engine.batches import TrainingBatches, ValidationBatches
from rfseg.engine.history import COLUMNS, History
from rfseg.engine.inferer import WholeImageInferer
from rfseg.engine.progress import ProgressBar
from rfseg.engine.recipes import Loss, Recipe
from rfseg.engine.saver import Saver
from rfseg.engine.validator import Validator
from rfseg.errors import RfsegError
from rfseg.run_folder import RunFolder


@dataclass(frozen=True)
class Components:
    """The parts of training that a bundle may replace."""

    loss: Loss
    optimizer: Optimizer
    augmentation: Augmentation
    handlers: Sequence[Any]


def fit(
    run: RunFolder,
    network: nn.Module,
    batches: TrainingBatches,
    validation: ValidationBatches,
    inferer: WholeImageInferer,
    components: Components,
    recipe: Recipe,
    epochs: int,
) -> History:
    """Train, from the run's checkpoint if it has one, and leave the best weights in its `model.pt`."""
    execution, loss, optimizer = inferer.execution, components.loss, components.optimizer
    torch.backends.cudnn.benchmark = True
    scheduler = recipe.scheduler(optimizer, epochs * len(batches))
    writes = ranks.rank() == 0
    history = History(run.history_file if writes else None, recipe.best_by)
    saver = Saver(run, history, network, optimizer, scheduler)
    saver.restore()

    def done() -> bool:
        return len(history) >= epochs or len(history) - history.best_epoch >= recipe.patience

    on_plateau = isinstance(scheduler, ReduceLROnPlateau)
    schedule = LrScheduleHandler(
        scheduler,  # type: ignore[arg-type]
        print_lr=False,
        epoch_level=on_plateau,
        step_transform=lambda engine: engine.state.metrics["val_loss"] if on_plateau else (),
    )
    own_handlers = [_Epoch(Validator(network, validation, inferer, loss), history), schedule]
    with ExitStack() as closing:
        if writes:
            curves = TensorBoardStatsHandler(log_dir=str(run.tensorboard), iteration_log=False)
            closing.callback(curves.close)
            closing.callback(saver.close)
            own_handlers += [saver, curves, ProgressBar(history)]
        trainer = SupervisedTrainer(
            execution.device,
            epochs,
            batches,
            ranks.shared(network),
            optimizer,
            loss,
            inferer=execution.forward,  # type: ignore[arg-type]
            train_handlers=[*own_handlers, *components.handlers],
            amp=execution.precision == "float16",  # for its gradient scaler
            decollate=False,
            optim_set_to_none=True,
        )
        trainer.logger.disabled = True  # it would repeat each error
        trainer.add_event_handler(Events.EPOCH_COMPLETED(lambda *_: done()), lambda: trainer.terminate())
        trainer.state.epoch, trainer.state.iteration = len(history), len(history) * len(batches)
        if not done():
            trainer.run()
    return history


class _Epoch:
    """Seeds each epoch, adds up its loss without waiting for the device, validates, and records the row."""

    def __init__(self, validator: Validator, history: History) -> None:
        self.validator, self.history = validator, history

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.EPOCH_STARTED, self._start)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._add)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._finish)

    def _start(self, trainer: SupervisedTrainer) -> None:
        batches: Any = trainer.data_loader
        batches.epoch = trainer.state.epoch
        # With every epoch seeded by its number, a resumed run needs no saved random state.
        seeds = np.random.SeedSequence([batches.seed, batches.epoch, ranks.rank()])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        self.total = torch.zeros((), device=trainer.state.device)
        self.learning_rate = float(trainer.optimizer.param_groups[0]["lr"])
        self.started = time.perf_counter()

    def _add(self, trainer: SupervisedTrainer) -> None:
        self.total += trainer.state.output["loss"].detach()
        if not self.total.is_cuda:
            self._finite("training", self.total.item())

    def _finish(self, trainer: SupervisedTrainer) -> None:
        steps = trainer.state.epoch_length * ranks.size()
        train_loss = self._finite("training", ranks.summed(self.total).item() / steps)
        val_loss, val_dice = self.validator()
        self._finite("validation", val_loss)
        seconds = time.perf_counter() - self.started
        values = (trainer.state.epoch, train_loss, val_loss, val_dice, self.learning_rate, seconds)
        row = dict(zip(COLUMNS, values, strict=True))
        self.history.add(row)
        trainer.state.metrics.update({name: row[name] for name in COLUMNS[1:]})

    def _finite(self, stage: str, loss: float) -> float:
        if not math.isfinite(loss):
            kept = f" The best weights, of epoch {self.history.best_epoch}, are kept." if self.history else ""
            raise RfsegError(
                f"Training stopped in epoch {len(self.history) + 1}: the {stage} loss is not finite "
                f"({loss}). Lower learning_rate, or set precision to float32.{kept}"
            )
        return loss
