"""Faster ways to a network's convolutions on a CPU. They change its results by rounding alone."""

import copy
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval
from torch.overrides import TorchFunctionMode

from rfseg.engine.winograd import cheapest_tiling, convolve

_HAS_ONEDNN = torch.backends.mkldnn.is_available()
_WIDEST_NARROW_LAYER = 128


def fastest_convolutions(network: nn.Module, images: torch.Tensor) -> AbstractContextManager[Any]:
    """A context for a float32 pass on a CPU. It slows small operations, so it is empty where it can be."""
    if images.ndim == 5:
        return _LoneVolume() if len(images) == 1 and _HAS_ONEDNN else nullcontext()
    widths = (layer.in_channels for layer in network.modules() if isinstance(layer, nn.Conv2d))
    return _WideLayers() if any(width > _WIDEST_NARROW_LAYER for width in widths) else nullcontext()


def with_norms_folded(network: nn.Module) -> nn.Module:
    """A copy for evaluation, whose convolutions also do the work of the batch norms that follow them."""
    folded = copy.deepcopy(network)
    for block in [part for part in folded.modules() if isinstance(part, nn.Sequential)]:
        for index, (layer, norm) in enumerate(pairwise(list(block))):
            if isinstance(layer, nn.Conv2d | nn.Conv3d) and isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
                block[index], block[index + 1] = fuse_conv_bn_eval(layer, norm), nn.Identity()
    return folded


class _LoneVolume(TorchFunctionMode):
    """For one small volume, PyTorch passes over oneDNN for a convolution that is several times slower."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv3d and _as_a_layer_calls(args):
            features, weight, bias, stride, padding, dilation, groups = args
            return torch.mkldnn_convolution(features, weight, bias, padding, stride, dilation, groups)
        return func(*args, **(kwargs or {}))


class _WideLayers(TorchFunctionMode):
    """Winograd's convolution, wherever a layer's sizes make it the cheaper."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and _as_a_layer_calls(args):
            features, weight, bias, stride, padding, dilation, groups = args
            if max(*stride, *dilation, groups) == 1 and (
                tiling := cheapest_tiling(features, weight, padding)
            ):
                result = convolve(features, weight, bias, tiling)
                # Code that keeps the default layout may count on it.
                return result.contiguous() if features.is_contiguous() and weight.is_contiguous() else result
        return func(*args, **(kwargs or {}))


def _as_a_layer_calls(args: Any) -> bool:
    """With a batch, every argument in order, and numbers for each axis."""
    return len(args) == 7 and all(
        isinstance(each, tuple) and len(each) == args[0].ndim - 2 for each in args[3:6]
    )
