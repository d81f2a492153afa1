"""Winograd's convolution against PyTorch's direct one."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from rfseg.engine import convolutions, winograd
from rfseg.engine.execution import Execution
from rfseg.networks import UNet

CPU = Execution.choose("cpu", "float32")


def result_and_gradients(result, tensors):
    weights = torch.randn(result.shape, generator=torch.Generator().manual_seed(1)).to(result)
    return [result.detach(), *torch.autograd.grad(result, tensors, weights)]


def assert_near(found, expected, share):
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(ours.to(theirs), theirs, rtol=0, atol=share * float(theirs.abs().max()))


@given(
    kernel=st.integers(2, 7),
    outputs=st.integers(2, 4),
    padding=st.tuples(*[st.integers(0, 3)] * 2),
    spare=st.tuples(*[st.integers(0, 12)] * 2),
    at_once=st.sampled_from([1, 7, 256]),
)
def test_any_tiling_gives_the_direct_result_and_gradients(kernel, outputs, padding, spare, at_once):
    shape = (kernel + spare[0], kernel + spare[1])
    tiling = winograd.Tiling(shape, padding, kernel, min(outputs, 9 - kernel))
    torch.manual_seed(0)
    sizes = (2, 3, *shape), (4, 3, kernel, kernel), (4,)
    doubles = [torch.randn(size, dtype=torch.float64, requires_grad=True) for size in sizes]
    singles = [tensor.detach().float().requires_grad_() for tensor in doubles]
    expected = result_and_gradients(functional.conv2d(*doubles, 1, padding), doubles)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "_TILES_AT_ONCE", at_once)
        for tensors, share in (doubles, 1e-12), (singles, 1e-4):
            assert_near(result_and_gradients(winograd.convolve(*tensors, tiling), tensors), expected, share)


@pytest.fixture
def tilings(monkeypatch):
    """Those that were used."""
    used = []
    monkeypatch.setattr(
        convolutions, "convolve", lambda *args: used.append(args[-1]) or winograd.convolve(*args)
    )
    return used


@pytest.mark.parametrize("kernel", [3, 4])
def test_a_wide_network_takes_it_and_gives_the_plain_logits(kernel, tilings):
    torch.manual_seed(0)
    network, image = UNet(2, 1, 2, [8, 160], kernel), torch.randn(2, 1, 64, 54)
    expected = network(image).detach()
    assert_near([CPU.forward(image, CPU.place(network)).detach()], [expected], 1e-4)
    assert len(tilings) == 1


@pytest.mark.parametrize("more", [{}, {"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding": "same"}])
def test_other_code_keeps_its_layout_and_its_results(more, tilings):
    torch.manual_seed(0)
    layer, image = nn.Conv2d(160, 160, 3, bias=False, **more), torch.randn(1, 160, 50, 50)
    network = nn.Sequential(layer, nn.ReLU(inplace=True))
    layer.register_forward_hook(lambda _, inputs, output: output.view(-1).view(output.shape))
    assert_near([CPU.forward(image, network).detach()], [network(image).detach()], 1e-4)
    assert len(tilings) == (not more)
