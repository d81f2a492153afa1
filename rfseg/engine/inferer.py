"""Logits for whole images of any size."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer, sliding_window_inference
from pydantic import BaseModel, ConfigDict
from torch import nn

from rfseg.data.sides import Mirror
from rfseg.engine.convolutions import with_norms_folded
from rfseg.engine.execution import Execution
from rfseg.engine.windows import cut, cut_centre, grown
from rfseg.networks import AmygNet, UNet

_BYTES_PER_ACTIVATION = 4 * 6
"""Float32, times the tensors of the largest size that are alive at once."""
_MOST_ON_A_CPU = 2.5 * 2**30
"""Larger tiles gain little there, and a batch job's limit does not show in the machine's free memory."""
_CPU_BATCH_BYTES = 2**27
"""Small batches stay in the processor's cache."""
_FEWEST_PIXELS_TO_FOLD = 2**18


class InferencePlan(BaseModel):
    """What inference needs to know about a trained network. Sizes have one entry per axis."""

    model_config = ConfigDict(frozen=True)

    patch: tuple[int, ...]
    """The input's size in training."""
    margin: tuple[int, ...]
    """What an unpadded network loses at each end."""
    step: tuple[int, ...] | None
    """By how much the input may grow at a time; None if it must stay the size of the patch."""
    floats_per_pixel: float
    mirror: Mirror | None = None
    regions: dict[int, int] = {}
    """How many connected regions each label has at most, in 19 of 20 training cases."""


class WholeImageInferer(Inferer):
    """Maps `(images, channels, *size)` to float32 logits of the same size.

    Images that fit in memory take one pass. Larger ones are tiled: exactly for an unpadded network, and
    by a blended sliding window for a padded one.

    Args:
        flips: Average with the mirror image's logits, where the plan has a mirror.
        tile_size: The largest input. By default it follows the free memory.
    """

    def __init__(
        self,
        plan: InferencePlan,
        execution: Execution,
        flips: bool = False,
        tile_size: Sequence[int] | None = None,
    ) -> None:
        self.plan, self.execution, self.tile_size = plan, execution, tile_size
        self.mirror = plan.mirror if flips else None

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
        if isinstance(network, AmygNet | UNet) and not network.training and _repays_folding(inputs):
            network = with_norms_folded(network)
        tile = self.tile(inputs.shape[2:])
        room = self._memory() if inputs.is_cuda else _CPU_BATCH_BYTES
        chunks = inputs.split(max(int(room / self._bytes(tile)), 1))
        logits = [self._averaged(chunk, network, tile) for chunk in chunks]
        return torch.cat(logits) if len(logits) > 1 else logits[0]

    def whole_input(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The input, padded as in training, for one pass over an image of `shape`."""
        return self._valid(grown(shape, self.plan.margin))

    def _averaged(self, images: torch.Tensor, network: nn.Module, tile: tuple[int, ...]) -> torch.Tensor:
        logits = self._logits(images, network, tile)
        if self.mirror:
            axis = self.mirror.axis + 2
            mirrored = self._logits(images.flip(axis), network, tile).flip(axis)
            logits += mirrored if logits.shape[1] == 1 else mirrored[:, list(self.mirror.classes)]
            logits /= 2
        return logits

    def _logits(self, images: torch.Tensor, network: nn.Module, tile: tuple[int, ...]) -> torch.Tensor:
        forward = partial(self.execution.forward, network=network)
        shape, margin = images.shape[2:], self.plan.margin
        labelled = grown(tile, margin, -1)
        if all(side <= length for side, length in zip(shape, labelled, strict=True)):
            return cut_centre(forward(cut_centre(images, tile)), shape)
        if not any(margin):
            padded = cut_centre(images, np.maximum(shape, tile).tolist())
            blended = sliding_window_inference(padded, tile, len(images), forward, mode="gaussian")
            return cut_centre(torch.as_tensor(blended), shape)
        logits = None
        for corner in itertools.product(*map(partial(range, 0), shape, labelled)):
            part = forward(cut(images, np.subtract(corner, margin).tolist(), tile))
            logits = part.new_empty(*part.shape[:2], *shape) if logits is None else logits
            size = np.minimum(labelled, np.subtract(shape, corner)).tolist()
            cut(logits, corner, size).copy_(cut(part, [0] * len(size), size))
        assert logits is not None
        return logits

    def tile(self, shape: Sequence[int]) -> tuple[int, ...]:
        """Cut the image into ever more equal parts, along its longest side, until a part fits."""
        sides, parts = np.array(shape), np.ones(len(shape), int)
        memory = self._memory()
        while True:
            tile = self.whole_input((-(-sides // parts)).tolist())
            too_large = np.greater(tile, self.tile_size) if self.tile_size else self._bytes(tile) > memory
            reducible = np.greater(tile, self.plan.patch) & too_large
            if not reducible.any():
                return tile
            parts[np.argmax(np.where(reducible, tile, 0))] += 1

    def _valid(self, size: Sequence[int]) -> tuple[int, ...]:
        if self.plan.step is None:
            return self.plan.patch
        axes = zip(size, self.plan.patch, self.plan.step, strict=True)
        return tuple(patch + step * math.ceil(max(side - patch, 0) / step) for side, patch, step in axes)

    def _bytes(self, tile: Sequence[int]) -> float:
        return math.prod(tile) * self.plan.floats_per_pixel * _BYTES_PER_ACTIVATION

    def _memory(self) -> float:
        half = self.execution.free_memory() / 2
        return half if self.execution.device.type == "cuda" else min(half, _MOST_ON_A_CPU)


def _repays_folding(inputs: torch.Tensor) -> bool:
    return inputs.is_cpu and inputs.numel() >= _FEWEST_PIXELS_TO_FOLD
