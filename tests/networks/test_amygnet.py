import pytest
import torch
from torch.nn import functional

from rfseg.networks import AmygNet
from rfseg.receptive_field import theoretical_field
from rfseg.resources import find_bundle
from rfseg.workflows.config import build_network, load_config

SMALL = {"out_channels": 3, "widths": (2, 3, 4), "dilations": (2, 3), "head_widths": (5,)}


@pytest.mark.parametrize(
    ("bundle", "parameters", "field"),
    [("amygnet", 793_963, 53), ("amygnet_normal", 417_643, 19), ("amygnet_dilated", 417_643, 53)],
)
def test_the_bundles_have_the_published_size_and_field(bundle, parameters, field):
    found = theoretical_field(build_network(load_config(find_bundle(bundle))), (59, 59, 59))
    assert (found.parameters, found.largest, found.smallest) == (parameters, (field,) * 3, (field,) * 3)
    assert found.output_shape == (60 - field,) * 3


def test_training_follows_the_paper_step_by_step():
    torch.manual_seed(0)
    network, image = AmygNet(**SMALL).double(), torch.randn(2, 1, 15, 16, 17).double()

    def unit(layers, features, dilation=1):
        convolved = torch.conv3d(features, layers[0].weight, layers[0].bias, dilation=dilation)
        return functional.batch_norm(convolved, None, None, layers[1].weight, layers[1].bias, training=True)

    def crop(features, edge):
        return functional.pad(features, [-edge] * 6)

    block = network.blocks[0]
    stem = unit(network.stem, image).relu()
    first, second = block.first.branches, block.second.branches
    middle = crop(unit(first["normal"], stem).relu(), 1) + unit(first["dilated"], stem, 2).relu()
    end = crop(unit(second["normal"], middle), 2) + unit(second["dilated"], middle, 3)
    features = (end + unit(block.shortcut, crop(stem, 5))).relu()
    torch.testing.assert_close(network(image), unit(network.head[1], unit(network.head[0], features).relu()))


def test_cropping_first_changes_nothing_once_batch_norm_is_fixed():
    network, image = AmygNet(**SMALL).eval(), torch.randn(1, 1, 15, 16, 17)
    cropped_first = network(image)
    for layer in (network.blocks[0].first, network.blocks[0].second):
        layer.training = True
    torch.testing.assert_close(network(image), cropped_first)


@pytest.mark.parametrize("arguments", [{"branches": ["wide"]}, {"dilations": [1, 2, 3]}, {"widths": [8]}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        AmygNet(**arguments)
