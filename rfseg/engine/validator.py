"""Validation after each epoch, with MONAI's evaluator, on the network's grid."""

import torch
from ignite.engine import Events
from monai.engines import SupervisedEvaluator
from torch import nn

from rfseg.engine import ranks
from rfseg.engine.batches import ValidationBatches
from rfseg.engine.inferer import WholeImageInferer
from rfseg.engine.recipes import Loss
from rfseg.metrics import dice_per_sample


class Validator:
    """Called, it gives the mean loss over images and the mean Dice over cases and labels."""

    def __init__(
        self, network: nn.Module, batches: ValidationBatches, inferer: WholeImageInferer, loss: Loss
    ) -> None:
        self.loss, self.batches = loss, batches
        device = inferer.execution.device
        self.evaluator = SupervisedEvaluator(device, batches, network, inferer=inferer, decollate=False)
        self.evaluator.logger.disabled = True  # it would repeat each error
        self.evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._add)

    def __call__(self) -> tuple[float, float]:
        ranks.align_buffers(self.evaluator.network)
        self.sums, self.counts = both = torch.zeros(2, 2, device=self.evaluator.state.device)
        if len(self.batches):  # among many processes, one may have no case
            self.evaluator.run()
        ranks.summed(both)
        loss, dice = (self.sums / self.counts).tolist()
        return loss, dice

    @torch.no_grad()
    def _add(self, evaluator: SupervisedEvaluator) -> None:
        logits, classes = evaluator.state.output["pred"], evaluator.state.output["label"]
        predicted = logits > 0 if logits.shape[1] == 1 else logits.max(1).indices
        by_case = (evaluator.state.batch["cases"], -1)
        dice = dice_per_sample(predicted.reshape(by_case), classes.reshape(by_case), max(logits.shape[1], 2))
        self.sums += torch.stack([self.loss(logits, classes.float()).mean() * len(logits), dice.nansum()])
        self.counts[0] += len(logits)
        self.counts[1] += dice.isfinite().sum()
