"""What a person sees while a network trains."""

import logging
import statistics

from ignite.engine import Engine, Events
from tqdm import tqdm

from rfseg.engine.history import History

logger = logging.getLogger(__name__)


class ProgressBar:
    """A bar on a terminal, and everywhere a line for each epoch. Both give the time that remains."""

    def __init__(self, history: History) -> None:
        self.history = history

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.STARTED, self._open)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.bar.update())
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._log)
        trainer.add_event_handler(Events.COMPLETED, lambda: self.bar.close())

    def _open(self, trainer: Engine) -> None:
        state = trainer.state
        steps = (state.max_epochs or 0) * (state.epoch_length or 0)
        self.bar = tqdm(
            None,
            "Training",
            steps,
            leave=False,
            disable=None,
            unit="step",
            initial=state.iteration,
            smoothing=0,
        )

    def _log(self, trainer: Engine) -> None:
        row, epochs = self.history.rows[-1], trainer.state.max_epochs or 0
        left = (epochs - row["epoch"]) * statistics.median(row["seconds"] for row in self.history.rows[-5:])
        with tqdm.external_write_mode():
            logger.info(
                f"Epoch {row['epoch']}/{epochs}: loss {row['train_loss']:.4f}, validation loss "
                f"{row['val_loss']:.4f} and Dice {row['val_dice']:.4f}, "
                f"{tqdm.format_interval(left)} remaining"
            )
