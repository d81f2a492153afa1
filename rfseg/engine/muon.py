"""Muon (Jordan et al.): momentum whose matrix is made orthogonal, so a layer learns in all directions."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_MOMENTUM = 0.9


class Muon(torch.optim.AdamW):
    """Muon for the hidden layers of a network, and AdamW for the rest.

    `torch.optim.Muon` takes no convolution kernels, and works in bfloat16, which most CPUs emulate.
    Its step is scaled here as there, so that it is about as large as AdamW's at the same rate.
    """

    def __init__(self, network: nn.Module, lr: float, weight_decay: float) -> None:
        weights = list(network.parameters())
        # Layers with very few inputs or outputs, such as the first and the last, have few directions.
        hidden = [weight.ndim > 1 and min(weight.shape[:2]) >= 4 for weight in weights]
        groups = [
            {"params": [weight for weight, inner in zip(weights, hidden, strict=True) if inner == wanted]}
            for wanted in (False, True)
        ]
        super().__init__(groups, lr, weight_decay=weight_decay, foreach=True)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        group = self.param_groups[1]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            if not self.state[weight]:
                # AdamW expects a step count in every state that it loads.
                self.state[weight].update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            update = orthogonal(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.view(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)
            weight.grad = None  # so that AdamW passes over it
        return super().step(closure)


def orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with its singular values brought near 1, by iterating on its smaller Gram matrix."""
    if len(matrix) > matrix.shape[1]:
        return orthogonal(matrix.T).T.contiguous()
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    gram = matrix @ matrix.T
    total = None
    for _ in range(_ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        total = factor if total is None else factor @ total
        gram = factor @ gram @ factor
    assert total is not None
    return total @ matrix
