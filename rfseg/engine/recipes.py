"""The training protocols: each paper's own, and ours."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from monai.losses import DiceCELoss
from torch.nn import functional
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, ReduceLROnPlateau

from rfseg.engine.muon import Muon
from rfseg.settings import Settings

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""Takes logits `(batch, channels, *size)` and classes `(batch, 1, *size)`, as MONAI's losses do."""

_PLATEAU_EPOCHS = 4
_WARM_UP_SHARE = 0.1
_WEIGHT_DECAY = 0.01


@dataclass(frozen=True)
class Recipe:
    """One protocol. A field that is named as a setting is that setting's default."""

    batch_size: int
    learning_rate: float
    augment: bool
    epochs: int | None = None
    image_size: tuple[int, ...] | None = None
    patch_size: tuple[int, ...] | None = None
    patches_per_image: int | None = None

    steps: int = 0
    """What the default number of epochs adds up to, where `epochs` is None."""
    intensity: Literal["range", "zscore"] = "zscore"
    augmentation: Literal["right angles", "affine"] = "right angles"
    foreground_share: float = 0.5
    dice_loss: bool = False
    starts_from_priors: bool = False
    muon: bool = False
    schedule: Literal["plateau", "polynomial", "cosine"] = "cosine"
    best_by: Literal["val_loss", "val_dice"] = "val_dice"
    patience: float = math.inf

    def loss(self, out_channels: int) -> Loss:
        if not self.dice_loss:
            return _cross_entropy
        if out_channels == 1:
            return DiceCELoss(sigmoid=True, batch=True)
        return DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)

    def optimizer(self, network: torch.nn.Module, learning_rate: float) -> Optimizer:
        if self.muon:
            return Muon(network, learning_rate, _WEIGHT_DECAY)
        return torch.optim.Adam(network.parameters(), learning_rate, fused=True)

    def scheduler(self, optimizer: Optimizer, steps: int) -> LRScheduler:
        """A plateau schedule steps on each epoch's validation loss; the others on every batch."""
        if self.schedule == "plateau":
            # PyTorch acts once the count of bad epochs exceeds its patience.
            return ReduceLROnPlateau(optimizer, factor=0.1, patience=_PLATEAU_EPOCHS - 1, threshold=0)
        shape = _polynomial if self.schedule == "polynomial" else _warm_cosine
        return LambdaLR(optimizer, lambda step: shape(min(step, steps), steps))

    def defaults(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in Settings.model_fields}


LOOS = Recipe(
    batch_size=2,
    learning_rate=1e-4,
    augment=False,
    epochs=200,
    image_size=(576,),
    intensity="range",
    schedule="plateau",
    best_by="val_loss",
    patience=20,
)
BAO = Recipe(
    batch_size=11,
    learning_rate=1e-3,
    augment=False,
    epochs=500,
    patch_size=(59,),
    patches_per_image=7,
    augmentation="affine",
    schedule="polynomial",
)
TUNED_2D = Recipe(
    batch_size=4,
    learning_rate=1e-2,
    augment=True,
    steps=2000,
    augmentation="affine",
    dice_loss=True,
    starts_from_priors=True,
    muon=True,
)
TUNED_3D = replace(TUNED_2D, batch_size=2)


def recipe_for(name: str, spatial_dims: int) -> Recipe:
    """`paper` means Loos et al. for a 2D network and Bao for a 3D one."""
    planar, volumetric = (LOOS, BAO) if name == "paper" else (TUNED_2D, TUNED_3D)
    return planar if spatial_dims == 2 else volumetric


def _cross_entropy(logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    if logits.shape[1] == 1:
        return functional.binary_cross_entropy_with_logits(logits, classes.float())
    return functional.cross_entropy(logits, classes[:, 0].long())


def _polynomial(step: int, steps: int) -> float:
    return float((1 - step / steps) ** 0.9)


def _warm_cosine(step: int, steps: int) -> float:
    warm_up = math.ceil(_WARM_UP_SHARE * steps)
    return min((step + 1) / warm_up, 1) * (1 + math.cos(math.pi * step / steps)) / 2
