"""Finding out, by trying it, which inputs a network takes and what it gives back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from monai.networks import eval_mode
from torch import nn
from torch.nn.modules.conv import _ConvNd

from rfseg.errors import RfsegError


@dataclass(frozen=True)
class Trial:
    """One pass of a network. The counts are floats per image, and foretell its memory."""

    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    out_channels: int
    largest_activation: int
    kept_for_gradients: int


def logits_of(output: Any) -> torch.Tensor:
    """Networks with deep supervision give several tensors; the first is the one at full size."""
    while not isinstance(output, torch.Tensor):
        output = next(iter(output.values() if isinstance(output, dict) else output))
    return output


def network_inputs(network: nn.Module) -> tuple[int, int]:
    """The number of spatial axes and of channels that a network takes, going by its first convolution."""
    convolutions = [module for module in network.modules() if isinstance(module, _ConvNd)]
    first = convolutions[0] if convolutions else None
    spatial_dims = getattr(network, "spatial_dims", len(first.kernel_size) if first else None)
    if not isinstance(spatial_dims, int):
        raise RfsegError("Cannot tell whether network_def is 2D or 3D. Give it a spatial_dims attribute.")
    return spatial_dims, max(getattr(network, "in_channels", first.in_channels if first else 1), 1)


def try_network(network: nn.Module, channels: int, shape: Sequence[int]) -> Trial:
    """Run a network on zeros, and raise whatever it raises."""
    try:
        # An empty batch has every shape checked with no arithmetic, but a few layers refuse one.
        return _try_batch(network, (0, channels, *shape))
    except Exception:
        return _try_batch(network, (1, channels, *shape))


def find_margin(network: nn.Module, channels: int, spatial_dims: int) -> tuple[int, ...]:
    """How many pixels an unpadded network loses at each end of each axis; zeros for a padded one."""
    for side in (64, 128, 256):
        try:
            trial = try_network(network, channels, (side,) * spatial_dims)
        except Exception:
            continue
        return tuple(max(side - size, 0) // 2 for size in trial.output_shape)
    return (0,) * spatial_dims


def fit_input(network: nn.Module, channels: int, wanted: Sequence[int], margin: Sequence[int]) -> Trial:
    """The smallest input, from `wanted` up, for which the network labels every pixel inside its margin."""
    rounded = (tuple(-(-side // step) * step for side in wanted) for step in (1, 2, 4, 8, 16, 32, 64, 128))
    failures = []
    for shape in dict.fromkeys(rounded):
        try:
            trial = try_network(network, channels, shape)
        except Exception as error:
            failures.append(str(error).strip().partition("\n")[0])
            continue
        if trial.output_shape == tuple(side - 2 * edge for side, edge in zip(shape, margin, strict=True)):
            return trial
        failures.append(f"its output has the size {trial.output_shape}, not one label a pixel")
    raise RfsegError(
        f"network_def cannot segment an input of {channels} channel(s) and size {tuple(wanted)}: "
        f'{failures[0]}. Check its in_channels ("@in_channels" follows the data), or set image_size or '
        "patch_size to a size that it takes."
    )


def _try_batch(network: nn.Module, size: tuple[int, ...]) -> Trial:
    floats = []

    def record(module: nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, torch.Tensor):
            floats.append(math.prod(output.shape[1:]))

    layers = [module for module in network.modules() if next(module.parameters(False), None) is not None]
    hooks = [layer.register_forward_hook(record) for layer in layers]
    device = next(network.parameters()).device
    try:
        with eval_mode(network):
            output = logits_of(network(torch.zeros(size, device=device)))
    finally:
        for hook in hooks:
            hook.remove()
    largest = max(floats, default=math.prod(size[1:]))
    return Trial(size[2:], tuple(output.shape[2:]), output.shape[1], largest, sum(floats))
