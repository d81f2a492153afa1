"""Where the tuned recipe starts a network's last layer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

_RAREST = 0.01
"""Patches are drawn towards the labels, so none is as rare in training as it may be in whole scans."""


@torch.no_grad()
def start_head(network: nn.Module, out_channels: int, pixels: Sequence[int] | None = None) -> None:
    """Centre each class's weights and, given the `pixels` of each class, set the bias to their frequency.

    A short run would spend many steps learning those frequencies. Under that bias, a class whose few weights
    all began negative could never be predicted.
    """
    heads: list[Any] = [
        layer
        for layer in network.modules()
        if getattr(getattr(layer, "bias", None), "shape", ()) == (out_channels,)
    ]
    if not heads:
        return
    weight = getattr(heads[-1], "weight", None)
    if weight is not None and len(weight) == out_channels and weight[0].numel() > 1:
        weight -= weight.mean(tuple(range(1, weight.ndim)), keepdim=True)
    if pixels:
        odds = torch.tensor(pixels).div(max(pixels[0], 1)).clamp(_RAREST, 1 / _RAREST)
        heads[-1].bias.copy_(odds[-out_channels:].log())
