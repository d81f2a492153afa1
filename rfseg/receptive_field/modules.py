"""Running someone else's network, and leaving it as it was."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """The tensors in any nest of lists, tuples and dicts, in order."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)


def unwrapped(network: nn.Module) -> nn.Module:
    """The network inside `torch.compile` and data-parallel wrappers."""
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(network.module)
    inner = getattr(network, "_orig_mod", None)
    return network if inner is None else unwrapped(inner)


@contextmanager
def evaluating(network: nn.Module, device: torch.device) -> Iterator[None]:
    """Evaluation mode with no autocast. Afterwards, undo that and whatever the forward pass stored."""
    found = (value for module in network.modules() for value in (vars(module), *vars(module).values()))
    saved: list[tuple[Any, Any]] = [
        (value, value.copy()) for value in found if isinstance(value, dict | list)
    ]
    # A scripted module keeps its mode outside its attributes.
    modes = [(module, module.training) for module in network.modules()]
    try:
        network.eval()
        with torch.autocast("cpu" if device.type == "meta" else device.type, enabled=False):
            yield
    finally:
        for container, before in saved:
            if container or before:
                container.clear()
                (container.update if isinstance(container, dict) else container.extend)(before)
        for module, training in modes:
            if module.training != training:
                module.training = training
