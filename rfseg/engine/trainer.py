"""MONAI's trainer and validator, assembled for one run.

Decollation and MetaTensors stay out of both loops: they would double a small network's step.
"""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.handlers import LrScheduleHandler, TensorBoardStatsHandler
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from rfseg.engine.batches import TrainingBatches, ValidationBatches
from rfseg.engine.history import COLUMNS, History
from rfseg.engine.inferer import WholeImageInferer
from rfseg.engine.progress import ProgressBar
from rfseg.engine.recipes import Loss, Recipe
from rfseg.engine.saver import Saver
from rfseg.errors import RfsegError
from rfseg.metrics import dice_per_sample
from rfseg.run_folder import RunFolder


def fit(
    run: RunFolder,
    network: nn.Module,
    batches: TrainingBatches,
    validation: ValidationBatches,
    inferer: WholeImageInferer,
    loss: Loss,
    optimizer: Optimizer,
    recipe: Recipe,
    epochs: int,
    handlers: Sequence[Any] = (),
) -> History:
    """Train, from the run's checkpoint if it has one, and leave the best weights in its `model.pt`."""
    execution = inferer.execution
    torch.backends.cudnn.benchmark = True
    scheduler = recipe.scheduler(optimizer, epochs * len(batches))
    history = History(run.history_file, recipe.best_by)
    saver = Saver(run, history, network, optimizer, scheduler)
    saver.restore()

    def done() -> bool:
        return len(history) >= epochs or len(history) - history.best_epoch >= recipe.patience

    on_plateau = isinstance(scheduler, ReduceLROnPlateau)
    schedule = LrScheduleHandler(
        scheduler,
        print_lr=False,
        epoch_level=on_plateau,
        step_transform=lambda engine: engine.state.metrics["val_loss"] if on_plateau else (),
    )
    validator = SupervisedEvaluator(
        execution.device,
        validation,
        network,
        inferer=inferer,
        val_handlers=[_Validation(loss)],
        decollate=False,
    )
    curves = TensorBoardStatsHandler(log_dir=str(run.tensorboard), iteration_log=False)
    trainer = SupervisedTrainer(
        execution.device,
        epochs,
        batches,
        network,
        optimizer,
        loss,
        inferer=execution.forward,  # type: ignore[arg-type]
        train_handlers=[_Epoch(validator, history), schedule, saver, curves, ProgressBar(history), *handlers],
        amp=execution.precision == "float16",  # for its gradient scaler
        decollate=False,
        optim_set_to_none=True,
    )
    trainer.logger.disabled = validator.logger.disabled = True  # they would repeat each error
    trainer.add_event_handler(Events.EPOCH_COMPLETED(lambda *_: done()), trainer.terminate)
    trainer.state.epoch, trainer.state.iteration = len(history), len(history) * len(batches)
    try:
        if not done():
            trainer.run()
    finally:
        curves.close()
        saver.close()
    return history


class _Epoch:
    """Seeds each epoch, adds up its loss without waiting for the device, validates, and records the row."""

    def __init__(self, validator: SupervisedEvaluator, history: History) -> None:
        self.validator, self.history = validator, history

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.EPOCH_STARTED, self._start)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._add)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._finish)

    def _start(self, trainer: SupervisedTrainer) -> None:
        batches: Any = trainer.data_loader
        batches.epoch = trainer.state.epoch
        # With every epoch seeded by its number, a resumed run needs no saved random state.
        torch.manual_seed(int(np.random.SeedSequence([batches.seed, batches.epoch]).generate_state(1)[0]))
        self.total = torch.zeros((), device=trainer.state.device)
        self.learning_rate = float(trainer.optimizer.param_groups[0]["lr"])
        self.started = time.perf_counter()

    def _add(self, trainer: SupervisedTrainer) -> None:
        self.total += trainer.state.output["loss"].detach()
        if not self.total.is_cuda:
            self._finite("training", self.total.item())

    def _finish(self, trainer: SupervisedTrainer) -> None:
        train_loss = self._finite("training", self.total.item() / trainer.state.epoch_length)
        self.validator.run(trainer.state.epoch)
        scores = self.validator.state.metrics
        val_loss = self._finite("validation", scores["val_loss"])
        seconds = time.perf_counter() - self.started
        values = (trainer.state.epoch, train_loss, val_loss, scores["val_dice"], self.learning_rate, seconds)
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


class _Validation:
    """The mean loss, and the mean Dice over cases and labels, on the network's grid."""

    def __init__(self, loss: Loss) -> None:
        self.loss = loss

    def attach(self, validator: Engine) -> None:
        validator.add_event_handler(Events.EPOCH_STARTED, self._start)
        validator.add_event_handler(Events.ITERATION_COMPLETED, self._add)
        validator.add_event_handler(Events.EPOCH_COMPLETED, self._finish)

    def _start(self, validator: SupervisedEvaluator) -> None:
        self.losses = torch.zeros(2, device=validator.state.device)
        self.dice = torch.zeros(2, device=validator.state.device)

    @torch.no_grad()
    def _add(self, validator: SupervisedEvaluator) -> None:
        logits, classes = validator.state.output["pred"], validator.state.output["label"]
        self.losses[0] += self.loss(logits, classes.float()).mean() * len(logits)
        self.losses[1] += len(logits)
        predicted = logits > 0 if logits.shape[1] == 1 else logits.max(1).indices
        by_case = (maps.reshape(validator.state.batch["cases"], -1) for maps in (predicted, classes))
        dice = dice_per_sample(*by_case, max(logits.shape[1], 2))
        self.dice += torch.stack([dice.nansum(), dice.isfinite().sum()])

    def _finish(self, validator: SupervisedEvaluator) -> None:
        means = {"val_loss": self.losses, "val_dice": self.dice}
        validator.state.metrics.update(
            {name: (total / count).item() for name, (total, count) in means.items()}
        )
