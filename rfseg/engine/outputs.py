"""Turning whatever a MONAI evaluator puts out into one pair of label maps for each case."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from monai.data import MetaTensor
from monai.utils import MetaKeys
from torch import Tensor

from rfseg.errors import RfsegError
from rfseg.metrics.label_maps import as_label_map, labels_in


@dataclass(frozen=True)
class EvaluatedCase:
    """Two integer label maps on one grid and device, with no channel axis.

    Attributes:
        spacing: Millimetres per pixel, or None where unknown.
        classes: How many classes, with the background, if the channels tell. Labels are then channel numbers.
    """

    prediction: Tensor
    reference: Tensor
    spacing: tuple[float, ...] | None
    classes: int | None


def unpack_cases(output: Sequence[Any]) -> Iterator[EvaluatedCase]:
    """The cases in `(predictions, references)` or `(predictions, references, spacings)`.

    Predictions and references are batches `(N, channels, *shape)` or lists of `(channels, *shape)`. Several
    channels are one-hot, logits or probabilities, with the background first. One channel is a label map or,
    for a prediction with fractions, one structure's logits or probabilities. `spacings` has a spacing or None
    for each case; without it, the spacing is that of the reference's affine.
    """
    if not isinstance(output, Sequence) or len(output) not in (2, 3) or len(set(map(len, output))) != 1:
        raise RfsegError(
            "output_transform must give (predictions, references) or (predictions, references, spacings), "
            "with one entry for each case in each."
        )
    for prediction, reference, *given in zip(*output, strict=True):
        if prediction.ndim not in (3, 4) or prediction.shape[1:] != reference.shape[1:]:
            raise RfsegError(
                f"A prediction has shape {tuple(prediction.shape)} and its reference "
                f"{tuple(reference.shape)}. Each case must be (channels, *shape), with one 2D or 3D shape."
            )
        spacing = given[0] if given else _spacing_of(reference)
        spacing = None if spacing is None else tuple(float(step) for step in spacing)
        prediction = prediction.detach().as_subclass(Tensor)
        reference = reference.detach().as_subclass(Tensor).to(prediction.device)
        yield _case(prediction, reference, spacing)


def _case(prediction: Tensor, reference: Tensor, spacing: tuple[float, ...] | None) -> EvaluatedCase:
    channels = {len(prediction), len(reference)} - {1}
    if len(channels) > 1:
        raise RfsegError(
            f"A prediction has {len(prediction)} channels and its reference {len(reference)}. "
            "Give both the same classes, with the background first."
        )
    classes = channels.pop() if channels else None
    if prediction.is_floating_point() and prediction.max().isnan():
        raise RfsegError("A prediction holds NaN, so it cannot be scored. Check the network and its input.")
    true = _strongest(_shares(reference, "reference")) if len(reference) > 1 else as_label_map(reference[0])
    if len(prediction) > 1:
        predicted = _strongest(prediction if _are_logits(prediction) else _shares(prediction, "prediction"))
    elif _is_label_map(prediction):
        predicted = as_label_map(prediction[0])
    else:
        predicted, classes = as_label_map(prediction[0] > (0 if _are_logits(prediction) else 0.5)), 2
    if classes == 2 and labels_in(true) == [255]:
        true = true.clamp_max(1)
    for label_map in predicted, true:
        if classes and not 0 <= int(label_map.min()) <= int(label_map.max()) < classes:
            raise RfsegError(
                f"The channels stand for classes 0 to {classes - 1}, but a label map holds "
                f"{labels_in(label_map)}. Give both as label maps with the same values."
            )
    return EvaluatedCase(predicted, true, spacing, classes)


def _is_label_map(values: Tensor) -> bool:
    return not values.is_floating_point() or bool(((values.frac() == 0) & (values >= 0)).all())


def _are_logits(values: Tensor) -> bool:
    """Whether values leave the range of probabilities, by more than blending tiles can explain."""
    return values.is_floating_point() and bool(values.min() < 0 or values.max() > 1.01)


def _shares(channels: Tensor, role: str) -> Tensor:
    """The channels, if they are one-hot or probabilities of classes that exclude each other."""
    if not (channels.sum(0, dtype=torch.float32) - 1).abs().max() < 0.05:
        raise RfsegError(
            f"The {role}'s {len(channels)} channels do not add up to 1 at every pixel: they overlap, leave "
            "out the background, or are not channels. Give one label map, with a channel axis of length 1."
        )
    return channels.view(torch.uint8) if channels.dtype == torch.bool else channels


def _strongest(channels: Tensor) -> Tensor:
    # On a CPU, max is several times faster than argmax along the first axis.
    return channels.max(0).indices.to(torch.uint8 if len(channels) <= 256 else torch.int32)


def _spacing_of(reference: Tensor) -> Sequence[float] | None:
    """MONAI gives every tensor an affine. It is only a real one if a reader or the user has set it."""
    if not isinstance(reference, MetaTensor):
        return None
    affine = reference.affine.reshape(reference.affine.shape[-2:])
    source = reference.meta.get(MetaKeys.ORIGINAL_AFFINE)
    if source is None and (
        "filename_or_obj" in reference.meta or torch.equal(affine, torch.eye(len(affine)).to(affine))
    ):
        return None
    return affine[:-1, : reference.ndim - 1].norm(dim=0).tolist()
