"""A small classifier that names a pixel after each ring that it reads, and so for every window at once."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

_WIDTH = 48
_STEPS = 900
_BATCH = 256
_PEAK_RATE = 2.5e-2
_GAIN = 0.3  # Contrast varies by this much in training, so that an image cannot be known by its exact greys.


class OutwardReader(nn.Module):
    """Maps features `(rings, pixels, features)` to logits `(rings, pixels, labels)`.

    The logits of a ring depend on that ring and those inside it, and on no other.
    """

    def __init__(self, rings: int, features: int, labels: int, generator: torch.Generator) -> None:
        super().__init__()

        def weights(inputs: int, outputs: int, scale: float) -> nn.Parameter:
            return nn.Parameter(
                torch.randn(rings, inputs, outputs, generator=generator) * scale / inputs**0.5
            )

        self.read = weights(features, _WIDTH, 0.5)
        self.recall = weights(_WIDTH, _WIDTH, 0.5)
        self.decide = weights(_WIDTH, labels, 0.5)
        self.read_bias = weights(1, _WIDTH, 0)
        self.decide_bias = weights(1, labels, 0)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        state = features.new_zeros(features.shape[1], _WIDTH)
        states = []
        for ring, recall in zip(torch.baddbmm(self.read_bias, features, self.read), self.recall, strict=True):
            state = torch.lerp(state, torch.addmm(ring, state, recall).relu_(), 0.5)
            states.append(state)
        return torch.baddbmm(self.decide_bias, torch.stack(states), self.decide)


def held_out_scores(features: np.ndarray, truth: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Logits `(rings, held out, labels)` for the `held_out` pixels, after learning from the others.

    Args:
        features: `(rings, pixels, features)`, from `surroundings.describe`.
        truth: Booleans `(pixels, labels)`.
    """
    generator = torch.Generator().manual_seed(0)
    # `compress` keeps the memory order. After plain indexing, torch would copy it all for each batch.
    known = torch.from_numpy(features.compress(~held_out, axis=1))
    targets = torch.from_numpy(truth[~held_out]).float()
    mean, spread = known.mean(1, keepdim=True), known.std(1, keepdim=True).clamp_min(1e-3)
    known /= spread
    shift = -mean / spread
    reader = OutwardReader(len(features), features.shape[2], truth.shape[1], generator)
    optimizer = torch.optim.AdamW(reader.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _PEAK_RATE, total_steps=_STEPS, pct_start=0.15)
    with torch.enable_grad():
        for batch in torch.randint(len(targets), (_STEPS, _BATCH), generator=generator):
            gain = torch.empty(_BATCH, 1).uniform_(-_GAIN, _GAIN, generator=generator).exp()
            logits = reader(torch.addcmul(shift, known.index_select(1, batch), gain))
            functional.binary_cross_entropy_with_logits(logits, targets[batch].expand_as(logits)).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    with torch.no_grad():
        return reader(torch.from_numpy(features.compress(held_out, axis=1)) / spread + shift).numpy()
