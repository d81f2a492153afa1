import copy

import pytest
import torch
from torch import nn

from rfseg.engine.muon import Muon, orthogonal


@pytest.mark.parametrize("shape", [(8, 72), (72, 8), (64, 1728)])
def test_the_update_keeps_the_singular_vectors_and_levels_the_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    core = left.T @ orthogonal(left * torch.logspace(0, -2, min(shape)) @ right) @ right.T
    assert 0.6 < core.diagonal().min() <= core.diagonal().max() < 1.25
    torch.testing.assert_close(core, core.diagonal().diag(), atol=5e-3, rtol=0)
    assert not orthogonal(torch.zeros(shape)).any()


def test_steps_are_those_of_pytorchs_muon_and_adamw():
    torch.manual_seed(0)
    layer = nn.Conv2d(6, 8, 3).to(memory_format=torch.channels_last)
    start = layer.weight.detach().flatten(1).clone()
    matrix, bias = nn.Parameter(start.clone()), copy.deepcopy(layer.bias)
    optimizers = (
        Muon(layer, 0.01, 0.1),
        torch.optim.Muon([matrix], 0.01, 0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([bias], 0.01, weight_decay=0.1),
    )
    for _ in range(4):
        layer(torch.randn(2, 6, 7, 7)).square().sum().backward()
        matrix.grad, bias.grad = layer.weight.grad.flatten(1).clone(), layer.bias.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(layer.bias, bias)
    # PyTorch's iteration is in bfloat16.
    assert (layer.weight.flatten(1) - matrix).norm() < 0.03 * (matrix - start).norm()
