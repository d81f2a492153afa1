"""The shape of an operation's result, with no arithmetic."""

from collections.abc import Iterator
from typing import Any

import torch


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def _on_meta(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_on_meta, value))
    if isinstance(value, torch.Tensor) and not value.is_meta:
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    return value


def empty_result(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """What `func` returns, on the meta device."""
    if func is torch.ops.aten.batch_norm.default:
        return torch.empty_like(_on_meta(args[0]))
    kwargs = {name: torch.device("meta") if name == "device" else _on_meta(v) for name, v in kwargs.items()}
    return func(*_on_meta(args), **kwargs)
