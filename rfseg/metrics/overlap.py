"""Pixel counts, from which Dice and its kin follow."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rfseg.errors import RfsegError
from rfseg.metrics.label_maps import CHUNK, differs, label_positions


def overlap_counts(prediction: Tensor, reference: Tensor, labels: Sequence[int]) -> Tensor:
    """Pixels in both maps, in the prediction and in the reference, `(len(labels), 3)`.

    Counts runs of pixels over which neither map changes: there are far fewer of them than pixels.
    """
    counts = torch.zeros(3, len(labels) + 1, dtype=torch.int64, device=reference.device)
    for first, second in zip(
        prediction.flatten().split(CHUNK), reference.flatten().split(CHUNK), strict=True
    ):
        changes = differs(first[1:], first[:-1]) | differs(second[1:], second[:-1])
        ends = torch.cat([changes, changes.new_ones(1)]).nonzero()[:, 0]
        lengths = ends.diff(prepend=ends.new_full((1,), -1))
        predicted, true = label_positions(first[ends], labels), label_positions(second[ends], labels)
        counts[0].scatter_add_(0, true, lengths * (predicted == true))
        counts[1].scatter_add_(0, predicted, lengths)
        counts[2].scatter_add_(0, true, lengths)
    return counts[:, :-1].T


def dice_per_sample(prediction: Tensor, reference: Tensor, classes: int) -> Tensor:
    """Dice of each sample and class but the background. It never waits for a GPU, so it suits validation.

    Args:
        prediction: Class indices from 0 to `classes - 1`, `(N, *shape)`.
        reference: The same.
        classes: How many classes there are, with the background.

    Returns:
        Float32 `(N, classes - 1)`, NaN where neither map holds the class.
    """
    if prediction.shape != reference.shape:
        raise RfsegError(
            f"The prediction has shape {tuple(prediction.shape)} and the reference "
            f"{tuple(reference.shape)}. Give both as class indices, with no channel axis."
        )
    predicted, true = (each.as_subclass(Tensor).flatten(1) for each in (prediction, reference))
    counts = torch.zeros(len(true), classes * classes, dtype=torch.int64, device=true.device)
    step = max(1, 8 * CHUNK // max(1, len(true)))
    for first, second in zip(predicted.split(step, 1), true.split(step, 1), strict=True):
        cells = torch.add(first.long(), second.long(), alpha=classes)
        # bincount would read its input's maximum back to the host.
        counts.scatter_add_(1, cells, cells.new_ones(1).expand_as(cells))
    confusion = counts.view(-1, classes, classes)
    return (2 * confusion.diagonal(dim1=1, dim2=2) / (confusion.sum(1) + confusion.sum(2)))[:, 1:].float()
