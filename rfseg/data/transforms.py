"""MONAI transforms that take a scan to the network's grid, and the way back for its logits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import (
    Compose,
    MapTransform,
    NormalizeIntensityd,
    Orientationd,
    ScaleIntensityd,
    Transform,
)
from torch.nn import functional

from rfseg.data.preparation import Placement, Preparation

KEYS = ("image", "label")


class LoadCased(Transform):
    """Load the `image`, `label` and `geometry` of the surveyed `case`, with labels as classes from 0 up."""

    def __init__(self, labels: Sequence[int]) -> None:
        self.classes = np.zeros(2 * max(map(abs, labels)) + 1, np.uint8 if len(labels) < 256 else np.int16)
        self.classes[list(labels)] = np.arange(1, len(labels) + 1)

    def __call__(self, data: dict[Any, Any]) -> dict[Any, Any]:
        case = data["case"]
        return {"image": case.image(), "label": self.classes[case.label()][None], "geometry": case.geometry}


class AttachGeometryd(MapTransform):
    """Turn arrays `(channels, *shape)` into MetaTensors with the affine of `geometry`."""

    def __call__(self, data: dict[Any, Any]) -> dict[Any, Any]:
        data = dict(data)
        affine = torch.tensor(data["geometry"].affine or np.eye(4), dtype=torch.float64)
        for key in self.key_iterator(data):
            pixels = np.array(data[key], dtype=np.float32 if key == "image" else None, order="C")
            data[key] = MetaTensor(torch.from_numpy(pixels), affine=affine)
        return data


class WindowIntensityd(MapTransform):
    """Clip each channel to its `(low, high, mean, deviation)` window, then standardise it."""

    def __init__(self, keys: str, windows: Sequence[Sequence[float]]) -> None:
        super().__init__(keys)
        self.windows = windows

    def __call__(self, data: dict[Any, Any]) -> dict[Any, Any]:
        data = dict(data)
        for key in self.key_iterator(data):
            low, high, mean, deviation = torch.tensor(self.windows).T.reshape(
                4, -1, *[1] * (data[key].ndim - 1)
            )
            data[key] = (data[key].clamp(low, high) - mean) / deviation
        return data


class SliceVolumed(MapTransform):
    """Cut `(channels, *shape)` along a spatial axis into plain tensors `(slices, channels, *rest)`.

    With no axis, the stack holds the whole image alone.
    """

    def __init__(self, keys: Sequence[str], axis: int | None, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        self.axis = axis

    def __call__(self, data: dict[Any, Any]) -> dict[Any, Any]:
        data = dict(data)
        for key in self.key_iterator(data):
            pixels = data[key].as_tensor()
            data[key] = pixels[None] if self.axis is None else pixels.movedim(self.axis + 1, 0)
        return data


class ResampleStackd(Transform):
    """Bring a stack onto the network's grid, keeping its outer edges in place."""

    def __init__(self, preparation: Preparation) -> None:
        self.preparation = preparation

    def __call__(self, data: dict[Any, Any]) -> dict[Any, Any]:
        shape = self.preparation.place(data["geometry"]).shape
        data = {**data, "image": resample(data["image"], shape).contiguous()}
        if "label" in data:
            data["label"] = resample_nearest(data["label"], shape).contiguous()
        return data


def preparing_transform(preparation: Preparation) -> Compose:
    """Takes `image`, `geometry` and perhaps `label`. Gives stacks `(images, channels, *grid)`."""
    normalise = {
        "range": ScaleIntensityd("image", channel_wise=True),
        "zscore": NormalizeIntensityd("image", channel_wise=True),
        "ct": WindowIntensityd("image", preparation.ct_windows),
    }[preparation.intensity]
    orient = Orientationd(KEYS, "RAS", labels=(("L", "R"), ("P", "A"), ("I", "S")), allow_missing_keys=True)
    return Compose(
        [
            AttachGeometryd(KEYS, allow_missing_keys=True),
            *([orient] if preparation.source_dims == 3 else []),
            normalise,
            SliceVolumed(KEYS, preparation.slice_axis, allow_missing_keys=True),
            ResampleStackd(preparation),
        ]
    )


def resample(stack: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Linear resampling of `(images, channels, *size)`, smoothed where it shrinks."""
    size = stack.shape[2:]
    if tuple(size) == tuple(shape):
        return stack
    shrinks = any(new < old for new, old in zip(shape, size, strict=True))
    if len(shape) == 2:
        return functional.interpolate(stack, tuple(shape), mode="bilinear", antialias=shrinks)
    if not shrinks:
        return functional.interpolate(stack, tuple(shape), mode="trilinear")
    # PyTorch smooths only in 2D, so a volume takes two passes.
    planes = resample(stack.flatten(1, 2), shape[1:]).reshape(*stack.shape[:3], -1)
    return resample(planes, (shape[0], planes.shape[-1])).reshape(*stack.shape[:2], *shape)


def to_source(stack: torch.Tensor, placement: Placement) -> torch.Tensor:
    """Bring `(images, channels, *grid)` back to `(channels, *source shape)`."""
    native = resample(stack, placement.native)
    volume = native.movedim(0, 1) if placement.sliced else native[0]
    turned = volume.permute(0, *(1 + np.argsort(placement.axes)).tolist())
    return turned.flip([axis + 1 for axis in placement.flips]) if placement.flips else turned


def mask_on_source(logits: torch.Tensor, placement: Placement, labels: Sequence[int]) -> torch.Tensor:
    """The mask, in the user's values, for logits `(images, channels, *grid)`.

    The logits are resampled, not the mask, so edges stay smooth. One channel at a time keeps memory level.
    """
    best = to_source(logits[:, :1], placement)[0]
    fits_a_byte = min(labels) >= 0 and max(labels) <= 255
    mask = torch.zeros(best.shape, dtype=torch.uint8 if fits_a_byte else torch.int32, device=best.device)
    if logits.shape[1] == 1:
        return mask.masked_fill_(best > 0, labels[0])
    for channel, value in enumerate(labels, start=1):
        scores = to_source(logits[:, channel : channel + 1], placement)[0]
        mask.masked_fill_(scores > best, value)
        best = torch.maximum(best, scores)
    return mask


def resample_nearest(stack: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    for axis, new in enumerate(shape, start=2):
        if (old := stack.shape[axis]) != new:
            stack = stack.index_select(axis, (2 * torch.arange(new) + 1) * old // (2 * new))
    return stack
