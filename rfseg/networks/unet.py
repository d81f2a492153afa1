"""A U-Net whose depth and kernels set its receptive field."""

import math
from collections import OrderedDict
from collections.abc import Sequence

import torch
from monai.networks.layers import Conv, Norm, Pool
from monai.utils import ensure_tuple_rep
from torch import nn
from torch.nn import functional

from rfseg.errors import did_you_mean
from rfseg.networks.gates import GATES

PerAxis = int | Sequence[int]


class UNet(nn.Module):
    """The U-Net of Loos et al., in 2D or 3D, with or without attention gates.

    It maps `(batch, in_channels, *size)` to logits `(batch, out_channels, *size)`, for any size.

    Args:
        spatial_dims: 2 or 3.
        in_channels: Channels of the image.
        out_channels: 1 for one label; otherwise the number of labels, plus one for the background.
        channels: The width of each level, from the top to the bottleneck. The depth is one less.
        kernel_size: One kernel for every level, or a list with one for each. A level's kernel may be
            a list with a size per axis. An even kernel's extra pixel falls at the end of each axis.
        strides: The pooling factor between levels, given in the same way. Use 1 for an axis whose
            voxels are much thicker than the others.
        gate: None for plain skips, "oktay" for the usual attention gate, or "study" for the gate in
            the code of Loos et al.
    """

    def __init__(
        self,
        spatial_dims: int = 2,
        in_channels: int = 1,
        out_channels: int = 1,
        channels: Sequence[int] = (64, 128, 256, 512, 1024),
        kernel_size: int | Sequence[PerAxis] = 3,
        strides: int | Sequence[PerAxis] = 2,
        gate: str | None = None,
    ) -> None:
        super().__init__()
        if gate is not None and gate not in GATES:
            raise ValueError(f"There is no gate '{gate}'. {did_you_mean(str(gate), GATES)}")
        if not channels or min(channels) < 1:
            raise ValueError(f"channels needs a positive width for each level, not {channels}.")
        kernels = _per_level("kernel_size", kernel_size, len(channels), spatial_dims)
        factors = _per_level("strides", strides, len(channels) - 1, spatial_dims)
        self.spatial_dims = spatial_dims
        self.grid = [math.prod(factor[axis] for factor in factors) for axis in range(spatial_dims)]

        inputs = [in_channels, *channels[:-1]]
        skips = channels[:-1]
        self.encoders = nn.ModuleList(map(_block, inputs, channels, kernels))
        self.pools = nn.ModuleList(Pool[Pool.MAX, spatial_dims](factor) for factor in factors)
        self.upsamplers = nn.ModuleList(
            Conv[Conv.CONVTRANS, spatial_dims](below, width, factor, factor)
            for below, width, factor in zip(channels[1:], skips, factors, strict=True)
        )
        self.gates = nn.ModuleList([GATES[gate](spatial_dims, width) for width in skips] if gate else [])
        self.decoders = nn.ModuleList(map(_block, [2 * width for width in skips], skips, kernels))
        self.head = Conv[Conv.CONV, spatial_dims](channels[0], out_channels, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        extra = [-side % step for side, step in zip(image.shape[2:], self.grid, strict=True)]
        features = _pad_ends(image, extra) if any(extra) else image
        skips = []
        for encoder, pool in zip(self.encoders, self.pools, strict=False):
            skips.append(encoder(features))
            features = pool(skips[-1])
        features = self.encoders[-1](features)
        for level in reversed(range(len(self.pools))):
            signal = self.upsamplers[level](features)
            skip = self.gates[level](skips.pop(), signal) if self.gates else skips.pop()
            features = self.decoders[level](torch.cat([skip, signal], dim=1))
        logits: torch.Tensor = self.head(features)
        return _pad_ends(logits, [-amount for amount in extra]) if any(extra) else logits


class _PadEnds(nn.Module):
    """What an even kernel needs beyond its symmetric padding to keep the size."""

    def __init__(self, extra: Sequence[int]) -> None:
        super().__init__()
        self.extra = tuple(extra)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return _pad_ends(features, self.extra)


def _pad_ends(features: torch.Tensor, extra: Sequence[int]) -> torch.Tensor:
    return functional.pad(features, [side for amount in reversed(extra) for side in (0, amount)])


def _block(in_channels: int, width: int, kernel: tuple[int, ...]) -> nn.Sequential:
    conv, norm = Conv[Conv.CONV, len(kernel)], Norm[Norm.BATCH, len(kernel)]
    # Together these equal padding="same", which warns about every even kernel.
    padding = tuple((side - 1) // 2 for side in kernel)
    extra = [1 - side % 2 for side in kernel]
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for number, inputs in enumerate((in_channels, width), start=1):
        if any(extra):
            layers[f"pad{number}"] = _PadEnds(extra)
        layers[f"conv{number}"] = conv(inputs, width, kernel, padding=padding)
        layers[f"norm{number}"] = norm(width)
        layers[f"relu{number}"] = nn.ReLU(inplace=True)
    return nn.Sequential(layers)


def _per_level(name: str, value: int | Sequence[PerAxis], levels: int, axes: int) -> list[tuple[int, ...]]:
    entries = [value] * levels if isinstance(value, int) else list(value)
    if len(entries) != levels:
        raise ValueError(f"{name} needs one number, or a list with {levels} entries, not {value}.")
    sizes = [ensure_tuple_rep(entry, axes) for entry in entries]
    if any(side < 1 for size in sizes for side in size):
        raise ValueError(f"{name} must be positive, not {value}.")
    return sizes
