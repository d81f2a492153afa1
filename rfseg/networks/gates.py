"""Attention gates. Each takes a skip and the upsampled signal, and gives what stands in for the skip."""

import torch
from monai.networks.layers import Conv, Norm
from torch import nn


class OktayGate(nn.Module):
    """The gate of Oktay et al. (2018): one weight per pixel, computed from both inputs, scales the skip."""

    def __init__(self, spatial_dims: int, width: int) -> None:
        super().__init__()
        conv, norm = Conv[Conv.CONV, spatial_dims], Norm[Norm.BATCH, spatial_dims]
        inner = max(width // 2, 1)
        self.from_skip = nn.Sequential(conv(width, inner, 1), norm(inner))
        self.from_signal = nn.Sequential(conv(width, inner, 1), norm(inner))
        self.to_weight = conv(inner, 1, 1)

    def forward(self, skip: torch.Tensor, signal: torch.Tensor) -> torch.Tensor:
        return skip * self.to_weight((self.from_skip(skip) + self.from_signal(signal)).relu()).sigmoid()


class StudyGate(nn.Module):
    """The gate behind the results of Loos et al.: one shared convolution, and it scales the signal."""

    def __init__(self, spatial_dims: int, width: int) -> None:
        super().__init__()
        self.shared = Conv[Conv.CONV, spatial_dims](width, width, 1)

    def forward(self, skip: torch.Tensor, signal: torch.Tensor) -> torch.Tensor:
        return signal * (self.shared(skip) + self.shared(signal)).relu().sigmoid()


GATES = {"oktay": OktayGate, "study": StudyGate}
