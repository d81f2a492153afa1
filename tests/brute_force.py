"""Receptive fields found by experiment: put NaN into the image, and see which outputs it reaches."""

import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class _Experiment(TorchFunctionMode):
    """Keeps NaN from crossing a weight of zero and, with `local_only`, the global layers."""

    def __init__(self, local_only):
        super().__init__()
        self.local_only = local_only

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is functional.interpolate and "nearest" not in kwargs["mode"]:
            marks = args[0].isnan() * (1 + torch.rand(args[0].shape, dtype=torch.float64))
            reached = func(marks, *args[1:], **kwargs).abs() > 1e-11
            return func(args[0].nan_to_num(), *args[1:], **kwargs).masked_fill(reached, torch.nan)
        if self.local_only and func in (functional.instance_norm, functional.group_norm):
            return args[0]
        result = func(*args, **kwargs)
        pooled = func.__name__.startswith("adaptive_avg_pool") and result.shape[2:].numel() == 1
        return result.nan_to_num() if self.local_only and pooled else result


def reached(network, shape, axis, pixels, channels=1, local_only=True):
    """`(len(pixels), *output_shape)`: the outputs that depend on each slice of the image along `axis`."""
    dtype = next(network.parameters(), torch.empty(0)).dtype
    images = torch.rand(len(pixels), channels, *shape, dtype=dtype)
    for image, pixel in zip(images, pixels, strict=True):
        image.movedim(axis + 1, 0)[pixel] = torch.nan
    with torch.no_grad(), _Experiment(local_only):
        output = network.eval()(images)
    return (output if isinstance(output, torch.Tensor) else output[0]).isnan().any(dim=1)


def ends(network, shape, axis, channels=1):
    """The first and last pixel along `axis` behind every output; -1 as the last where there is none."""
    hits = reached(network, shape, axis, range(shape[axis]), channels)
    pixels = torch.arange(shape[axis]).reshape(-1, *[1] * len(shape))
    return pixels.where(hits, shape[axis]).amin(dim=0), pixels.where(hits, -1).amax(dim=0)


class Forward(nn.Module):
    """A network whose forward pass is `function(image, *modules)`."""

    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, image):
        return self.function(image, *self.parts)
