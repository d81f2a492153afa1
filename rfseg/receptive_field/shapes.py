"""The shape of an operation's result, with no arithmetic."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from rfseg.receptive_field.modules import tensors_in

_SAME_SHAPE = ("batch_norm", "instance_norm", "group_norm", "softmax", "_prelu_kernel", "leaky_relu", "gelu")


def empty_result(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """What `func` returns, on the meta device.

    PyTorch's meta kernels for the commonest operations are slow, and import its compiler. Those run on
    the CPU instead, on tensors with no elements.
    """
    name = func.overloadpacket.__name__
    operands = list(tensors_in([args, kwargs]))
    if name in _SAME_SHAPE:
        return _ordered_like(args[0], args[0].shape, args[0].dtype)
    if name == "cat" and (pieces := [piece for piece in operands if piece.shape != (0,)]):
        dim = args[1] if len(args) > 1 else 0
        hollow = [torch.empty(0, *piece.shape, dtype=piece.dtype, device="cpu") for piece in pieces]
        joined = torch.cat(hollow, dim + (dim >= 0))
        return _ordered_like(pieces[0], joined.shape[1:], joined.dtype)
    if "upsample" in name:
        resized = func(torch.empty(0, *args[0].shape[1:], device="cpu"), *args[1:], **kwargs)
        return _ordered_like(args[0], (len(args[0]), *resized.shape[1:]), args[0].dtype)
    if torch.Tag.pointwise in func.tags and name != "clone":
        sample = func(*_replaced(args, _sample), **_replaced(kwargs, _sample))
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        model = max(operands, key=lambda operand: (operand.ndim, operand.numel()))
        return _replaced(sample, lambda tensor: _ordered_like(model, shape, tensor.dtype))
    if "device" in kwargs:
        kwargs = kwargs | {"device": torch.device("meta")}
    return func(*_replaced(args, _on_meta), **_replaced(kwargs, _on_meta))


def _ordered_like(model: torch.Tensor, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """Its dimensions lie in memory in the order of `model`'s, which decides the views that it allows."""
    order = sorted(range(len(shape)), key=lambda dim: 0 if 0 in model.stride() else -model.stride()[dim])
    strides = [math.prod(shape[d] for d in order[order.index(dim) + 1 :]) for dim in range(len(shape))]
    return torch.empty_strided(shape, strides, dtype=dtype, device="meta")


def _replaced(value: Any, replace: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, replace) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_replaced(item, replace) for item in value)
    return replace(value) if isinstance(value, torch.Tensor) else value


def _on_meta(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_meta:
        return tensor
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    """A stand-in that gives the result the same type."""
    return torch.ones([0] if tensor.ndim else [], dtype=tensor.dtype, device="cpu")
