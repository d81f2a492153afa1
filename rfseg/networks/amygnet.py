"""AmygNet (Bao): a small and a large receptive field, side by side in every layer."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Literal

import torch
from torch import nn

Branch = Literal["normal", "dilated"]


class AmygNet(nn.Module):
    """An unpadded 3D residual network. Each layer adds up the outputs of its branches.

    It maps `(batch, in_channels, *size)` to logits `(batch, out_channels, *(size - 2 * margin))`.

    Args:
        in_channels: Channels of the image.
        out_channels: 1 for one label; otherwise the number of labels, plus one for the background.
        branches: Both for AmygNet; "normal" or "dilated" alone for the paper's two baselines.
        widths: The width of the stem, then of each layer. Two layers make a block.
        dilations: The dilated branch's dilation in each layer.
        head_widths: The widths of the 1x1x1 layers before the classifier.
        crop_first: In training too, crop before the normal convolution and not after it. That is cheaper,
            but batch norm then sees fewer voxels than in the paper. In evaluation both orders agree.
    """

    spatial_dims = 3

    def __init__(
        self,
        in_channels: int = 1,
        out_channels: int = 11,
        branches: Sequence[Branch] = ("normal", "dilated"),
        widths: Sequence[int] = (30, 30, 40, 40, 40, 40, 50, 50, 50),
        dilations: Sequence[int] = (2, 4, 2, 8, 2, 4, 2, 1),
        head_widths: Sequence[int] = (150, 150),
        crop_first: bool = False,
    ) -> None:
        super().__init__()
        if not branches or not set(branches) <= {"normal", "dilated"}:
            raise ValueError(f'branches must list "normal", "dilated" or both, not {branches}.')
        if len(dilations) % 2 or len(widths) != len(dilations) + 1 or min(*widths, *dilations) < 1:
            raise ValueError(
                "dilations needs two positive entries for each block, and widths one entry more."
            )
        rates = [{name: rate if name == "dilated" else 1 for name in branches} for rate in dilations]
        self.margin = 1 + sum(max(layer.values()) for layer in rates)
        self.stem = _unit(in_channels, widths[0], 3, relu=True)
        self.blocks = nn.Sequential(
            *(_Block(widths[i : i + 3], rates[i : i + 2], crop_first) for i in range(0, len(rates), 2))
        )
        head = [widths[-1], *head_widths]
        self.head = nn.Sequential(
            *(_unit(inputs, outputs, 1, relu=True) for inputs, outputs in pairwise(head)),
            _unit(head[-1], out_channels, 1, relu=False),
        )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.blocks(self.stem(image)))
        return logits


class _Layer(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, rates: dict[Branch, int], relu: bool, crop_first: bool
    ) -> None:
        super().__init__()
        self.rates, self.crop_first = rates, crop_first
        self.margin = max(rates.values())
        self.branches = nn.ModuleDict(
            {name: _unit(inputs, outputs, 3, relu, rate) for name, rate in rates.items()}
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        outputs = []
        for name, rate in self.rates.items():
            branch, excess = self.branches[name], self.margin - rate
            early = self.crop_first or not self.training
            outputs.append(branch(_crop(features, excess)) if early else _crop(branch(features), excess))
        # A ReLU's gradient needs its output, so only inference can add in place.
        return reduce(torch.add if torch.is_grad_enabled() else torch.Tensor.add_, outputs)


class _Block(nn.Module):
    def __init__(self, widths: Sequence[int], rates: Sequence[dict[Branch, int]], crop_first: bool) -> None:
        super().__init__()
        self.first = _Layer(widths[0], widths[1], rates[0], True, crop_first)
        self.second = _Layer(widths[1], widths[2], rates[1], False, crop_first)
        self.shortcut = _unit(widths[0], widths[2], 1, relu=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        summed: torch.Tensor = self.second(self.first(features))
        return (summed + self.shortcut(_crop(features, self.first.margin + self.second.margin))).relu_()


def _unit(inputs: int, outputs: int, kernel: int, relu: bool, dilation: int = 1) -> nn.Sequential:
    layers = [nn.Conv3d(inputs, outputs, kernel, dilation=dilation), nn.BatchNorm3d(outputs)]
    return nn.Sequential(*layers, *([nn.ReLU(inplace=True)] if relu else []))


def _crop(features: torch.Tensor, edge: int) -> torch.Tensor:
    return features[..., edge:-edge, edge:-edge, edge:-edge] if edge else features
