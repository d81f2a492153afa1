"""The checkpoint and the best weights, written while the next epoch runs."""

import logging
import pickle
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils._pytree import tree_map_only

from rfseg.engine.history import History
from rfseg.errors import RfsegError
from rfseg.files import atomic_path
from rfseg.run_folder import RunFolder

logger = logging.getLogger(__name__)

_TRAINING_PER_SAVING = 10
"""Where epochs are quick, checkpoints skip some, so that saving takes at most a tenth of the time."""


class Saver:
    """Keeps `checkpoint.pt`, from which a run continues exactly, and `model.pt`, its best weights."""

    def __init__(
        self,
        run: RunFolder,
        history: History,
        network: nn.Module,
        optimizer: Optimizer,
        scheduler: LRScheduler,
    ) -> None:
        self.run, self.history, self.network = run, history, network
        self.parts: dict[str, Any] = {"network": network, "optimizer": optimizer, "scheduler": scheduler}
        self._best: dict[str, torch.Tensor] = {}
        self._best_is_written = True
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._saved_epoch, self._next_save = 0, 0.0

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._after_epoch)
        # Scoring comes next and may fail; that must not cost any training.
        trainer.add_event_handler(Events.COMPLETED, self._save)

    def restore(self) -> None:
        if not self.run.checkpoint_file.is_file():
            return
        checkpoint = load_tensors(self.run.checkpoint_file)
        for name, part in self.parts.items():
            part.load_state_dict(checkpoint[name])
        # A fused optimiser pairs moments with weights by their place in memory, which varies by machine.
        for weight, state in self.parts["optimizer"].state.items():
            for name, value in state.items():
                if isinstance(value, torch.Tensor) and value.ndim > 1 and value.shape == weight.shape:
                    state[name] = torch.empty_like(weight).copy_(value)
        self.history.add(*checkpoint["history"])
        self._best, self._best_is_written = checkpoint["best"], False
        logger.info(f"Continuing after epoch {len(self.history)}.")

    def close(self) -> None:
        """Finish writing. This is safe after an error in the middle of an epoch."""
        self._writer.shutdown()
        self._wait()
        self._write_best(self._best, self._best_is_written)

    def _after_epoch(self) -> None:
        if self.history.best_epoch == len(self.history):
            self._best, self._best_is_written = _snapshot(self.network.state_dict()), False
        if time.monotonic() >= self._next_save and (self._writing is None or self._writing.done()):
            self._save()

    def _save(self) -> None:
        self._wait()
        if self._saved_epoch == len(self.history):
            return
        started, self._saved_epoch = time.monotonic(), len(self.history)
        is_best = self.history.best_epoch == len(self.history)
        checkpoint = {
            "best": self._best,
            "history": list(self.history.rows),
            "network": self._best if is_best else _snapshot(self.network.state_dict()),
            **{name: _snapshot(self.parts[name].state_dict()) for name in ("optimizer", "scheduler")},
        }
        self._writing = self._writer.submit(self._write, checkpoint, self._best_is_written, started)
        self._best_is_written = True

    def _write(self, checkpoint: dict[str, Any], best_is_written: bool, started: float) -> None:
        _save_tensors(checkpoint, self.run.checkpoint_file)
        self._write_best(checkpoint["best"], best_is_written)
        self._next_save = started + _TRAINING_PER_SAVING * (time.monotonic() - started)

    def _write_best(self, best: dict[str, torch.Tensor], is_written: bool) -> None:
        if not is_written:
            _save_tensors({name: weight.contiguous() for name, weight in best.items()}, self.run.model_file)

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()


def load_tensors(file: Path) -> dict[str, Any]:
    """Read weights or a checkpoint, onto the CPU. Nothing in the file can run code."""
    try:
        return dict(torch.load(file, map_location="cpu", weights_only=True))
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise RfsegError(
            f"{file} is missing, damaged or holds more than tensors ({type(error).__name__}). "
            "Restore it from a copy, or train again with --overwrite true."
        ) from error


def _snapshot(state: Any) -> Any:
    return tree_map_only(torch.Tensor, lambda tensor: tensor.detach().to("cpu", copy=True), state)


def _save_tensors(content: dict[str, Any], file: Path) -> None:
    try:
        with atomic_path(file, durable=True) as temporary:
            torch.save(content, temporary)
    except (OSError, RuntimeError) as error:
        raise RfsegError(
            f"Cannot write {file}; the disk may be full. The last checkpoint is whole: make room, and repeat "
            "the command to continue."
        ) from error
