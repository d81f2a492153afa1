import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from rfseg.data.sides import Mirror
from rfseg.engine.execution import Execution
from rfseg.engine.inferer import InferencePlan, WholeImageInferer
from rfseg.engine.probe import find_margin
from rfseg.networks import AmygNet, UNet

CPU = Execution.choose("cpu", "float32")
pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture(scope="module")
def no_gradients():
    with torch.no_grad():
        yield


def plan(patch, margin=0, **more):
    margins, steps = (margin,) * len(patch), (1,) * len(patch)
    return InferencePlan(**{"patch": patch, "margin": margins, "step": steps, "floats_per_pixel": 8} | more)


def counting(network, sizes):
    network.register_forward_pre_hook(lambda _, inputs: sizes.append(tuple(inputs[0].shape[2:])))
    return network.eval()


@given(shape=st.tuples(*[st.integers(1, 12)] * 3), tile=st.tuples(*[st.integers(13, 18)] * 3))
def test_tiles_of_an_unpadded_network_equal_one_pass(shape, tile):
    torch.manual_seed(0)
    network = AmygNet(1, 3, widths=(2, 3, 3), dilations=(3, 1), head_widths=(4,))
    assert find_margin(network, 1, 3) == (5, 5, 5)
    image, sizes = torch.randn(1, 1, *shape), []
    expected = network.eval()(functional.pad(image, [5] * 6))
    tiled = WholeImageInferer(plan((13,) * 3, 5), CPU, tile_size=tile)(image, counting(network, sizes))
    torch.testing.assert_close(tiled, expected)
    assert all(side <= limit for size in sizes for side, limit in zip(size, tile, strict=True))


def test_tiles_shrink_with_free_memory(monkeypatch):
    network, image, largest = torch.nn.Conv2d(1, 2, 1), torch.randn(1, 1, 90, 70), []
    for free in (10**9, 10**6, 10**5):
        sizes = []
        monkeypatch.setattr(Execution, "free_memory", lambda _, free=free: free)
        logits = WholeImageInferer(plan((8, 8)), CPU)(image, counting(network, sizes))
        largest.append(max(rows * columns for rows, columns in sizes))
        torch.testing.assert_close(logits, network(image))
    assert 90 * 70 == largest[0] > largest[1] > largest[2]


@given(shape=st.tuples(st.integers(1, 40), st.integers(1, 40)), images=st.integers(1, 3))
def test_a_network_of_fixed_size_sees_only_that_size(shape, images):
    network, stack, sizes = torch.nn.Conv2d(1, 2, 1), torch.randn(images, 1, *shape), []
    expected = network(stack)
    logits = WholeImageInferer(plan((16, 12), step=None), CPU)(stack, counting(network, sizes))
    torch.testing.assert_close(logits, expected)
    assert set(sizes) == {(16, 12)}


def test_test_flips_swap_left_and_right():
    network, image = UNet(2, 1, 4, [3, 4]).eval(), torch.randn(1, 1, 8, 10)
    inferer = WholeImageInferer(plan((8, 10), mirror=Mirror(axis=1, classes=(0, 3, 2, 1))), CPU, flips=True)
    torch.testing.assert_close(
        inferer(image.flip(3), network), inferer(image, network).flip(3)[:, [0, 3, 2, 1]]
    )
    assert not torch.allclose(inferer(image, network), network(image))


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.02)])
@pytest.mark.parametrize("dims", [2, 3])
def test_the_fast_path_gives_the_plain_answer(precision, tolerance, dims):
    torch.manual_seed(0)
    network, image = UNet(dims, 2, 3, [4, 5], 4, gate="oktay").eval(), torch.randn(1, 2, *[7] * dims)
    expected, execution = network(image), Execution.choose("auto", precision)
    logits = execution.forward(image.to(execution.device), execution.place(network))
    assert logits.dtype == torch.float32
    assert not network.encoders[0].conv1.weight.is_contiguous()
    torch.testing.assert_close(logits.cpu(), expected, atol=max(tolerance, 1e-3 * logits.is_cuda), rtol=0)


@pytest.mark.parametrize(
    "build",
    [
        lambda: UNet(3, 1, 3, [3, 4], 2, gate="oktay"),
        lambda: AmygNet(1, 3, widths=(2, 3, 3), dilations=(2, 1)),
    ],
)
def test_folded_norms_give_the_plain_logits_and_leave_the_network_alone(build, monkeypatch):
    monkeypatch.setattr("rfseg.engine.inferer._FEWEST_PIXELS_TO_FOLD", 0)
    torch.manual_seed(0)
    network, image = build(), torch.randn(1, 1, 10, 10, 10)
    margin, norms = getattr(network, "margin", 0), []
    for norm in (part for part in network.modules() if isinstance(part, torch.nn.BatchNorm3d)):
        for values in norm.weight, norm.bias, norm.running_mean, norm.running_var:
            values.uniform_(0.5, 1.5)
        norm.register_forward_hook(lambda *_: norms.append(1))
    logits = WholeImageInferer(plan((10,) * 3, margin), CPU)(image, network.eval())
    assert not norms
    with torch.enable_grad():
        torch.testing.assert_close(logits, network(functional.pad(image, [margin] * 6)), atol=1e-4, rtol=1e-4)
    assert norms
