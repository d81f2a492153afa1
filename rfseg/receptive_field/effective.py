"""The effective receptive field (ERF): how much each pixel of an image changes one output pixel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import nn

from rfseg.receptive_field.errors import FieldError
from rfseg.receptive_field.modules import evaluating, tensors_in, unwrapped
from rfseg.receptive_field.output import Box, Output
from rfseg.receptive_field.theoretical import TheoreticalField
from rfseg.receptive_field.tracer import trace


def effective_fields(
    network: nn.Module,
    images: torch.Tensor,
    field: TheoreticalField,
    position: Sequence[int] | None = None,
    channel: int | None = None,
) -> torch.Tensor:
    """The magnitude of one logit's gradient with respect to each image, within that logit's TRF box.

    The network runs in evaluation mode and in full float32, on a crop wherever that gives the same
    gradient. It is left as it was found.

    Args:
        network: The network that `field` describes.
        images: `(batch, channels, *field.input_shape)`. Several channels count by their gradient's length.
        field: From `theoretical_field`.
        position: The output pixel; by default the centre.
        channel: The logit; by default the only one, or each image's highest after the background's.

    Returns:
        `(batch, *box)` on the network's device, each divided by its maximum unless that is zero.
    """
    if tuple(images.shape[2:]) != field.input_shape:
        raise FieldError(f"The field is for shape {field.input_shape}, not {tuple(images.shape[2:])}.")
    network = unwrapped(network)
    position = field.centre_position if position is None else tuple(position)
    box = field.box(position)
    crop, position = _crop(network, images.shape[1], field, position)
    device = next(network.parameters(), images).device
    with evaluating(network, device), torch.inference_mode(False), torch.enable_grad(), _without_tf32(device):
        inputs = images.detach().as_subclass(torch.Tensor)[_index(crop)]
        inputs = inputs.to(device, torch.float32, copy=True).requires_grad_()
        _freeze_in_float32(network)
        # The copy lets a network change its input in place.
        output = next(tensors_in(network(inputs.clone())))
        at: tuple[Any, ...] = (..., *position)
        (gradient,) = torch.autograd.grad(_chosen(output[at], channel).sum(), inputs)
    inside = _index(_moved(box, crop))
    # Dividing before squaring keeps a tiny gradient from underflowing.
    return _peak_one(torch.linalg.vector_norm(_peak_one(gradient[inside].abs()), dim=1))


def _peak_one(magnitudes: torch.Tensor) -> torch.Tensor:
    peaks = magnitudes.amax(dim=tuple(range(1, magnitudes.ndim)), keepdim=True)
    return magnitudes / peaks.where(peaks > 0, 1)


def _chosen(logits: torch.Tensor, channel: int | None) -> torch.Tensor:
    count = logits.shape[1]
    if channel is None:
        return logits[:, min(1, count - 1) :].max(dim=1).values
    if not 0 <= channel < count:
        raise FieldError(f"The network has {count} output channel(s), so there is no channel {channel}.")
    return logits[:, channel]


def _freeze_in_float32(network: nn.Module) -> None:
    """Stand detached float32 tensors in for the weights. `evaluating` puts the real ones back."""
    for module in network.modules():
        both: tuple[Any, ...] = (module._parameters, module._buffers)
        for tensors in both:
            if isinstance(tensors, dict):
                floats = {name: t for name, t in tensors.items() if t is not None and t.is_floating_point()}
                tensors.update({name: tensor.detach().float() for name, tensor in floats.items()})


@contextmanager
def _without_tf32(device: torch.device) -> Iterator[None]:
    cudnn: Any = torch.backends.cudnn
    backends = (cudnn.conv, torch.backends.cuda.matmul) if device.type == "cuda" else ()
    before = [backend.fp32_precision for backend in backends]
    try:
        for backend in backends:
            backend.fp32_precision = "ieee"
        yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision


def _index(box: Box) -> tuple[Any, ...]:
    return (..., *(slice(first, last + 1) for first, last in box))


def _moved(box: Box, crop: Box) -> Box:
    return tuple((first - start, last - start) for (first, last), (start, _) in zip(box, crop, strict=True))


def _crop(
    network: nn.Module, channels: int, field: TheoreticalField, position: tuple[int, ...]
) -> tuple[Box, tuple[int, ...]]:
    """A part of the image that gives the same gradient, and where `position` lies in its output.

    Whole periods are cut from both ends, which keeps the pooling grid. A trace at the crop's shape must
    then confirm that the network takes the same steps, sees the same pixels, and reads no new padding.
    """
    whole = tuple((0, side - 1) for side in field.input_shape)
    box, full = field.box(position), field._output
    if field.global_layers or field.limited_by_image or not full.regular:
        return whole, position
    padded = full.reads_padding(position)
    for margin in (0, 1):
        crop = tuple(
            (0, end)
            if edge
            else (max(first // step - margin, 0) * step, end - max((end - last) // step - margin, 0) * step)
            for (first, last), (_, end), step, edge in zip(box, whole, field.period, padded, strict=False)
        )
        if crop == whole:
            break
        with suppress(FieldError):
            cropped = Output(trace(network, [last - first + 1 for first, last in crop], channels))
            # The output loses pixels in proportion to those that the image loses.
            lost_outputs = np.subtract(full.shape, cropped.shape)
            lost_inputs = np.subtract(full.input_shape, cropped.input_shape).clip(min=1)
            moved = tuple((position - np.array(crop)[:, 0] * lost_outputs // lost_inputs).tolist())
            found = (cropped.regular, cropped.operations, cropped.box(moved), cropped.reads_padding(moved))
            if found == (True, full.operations, _moved(box, crop), padded):
                return crop, moved
    return whole, position
