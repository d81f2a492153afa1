import csv
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.bundle import ConfigParser

from rfseg.networks import UNet
from rfseg.networks.gates import OktayGate, StudyGate
from rfseg.resources import BUNDLES

PUBLISHED = BUNDLES.parent / "reports" / "published" / "unet_configurations.csv"
CONFIGURATIONS = list(csv.DictReader(PUBLISHED.read_text().splitlines()))


def count_parameters(bundle, **overrides):
    parser = ConfigParser()
    parser.read_config(BUNDLES / f"{bundle}.json")
    parser.update(overrides)
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in parser.get_parsed_content("network_def").parameters())


@pytest.mark.parametrize("row", CONFIGURATIONS, ids=lambda row: row["name"])
def test_parameter_counts_are_the_published_ones(row):
    assert count_parameters(f"unet_{row['name']}") == int(row["parameters"])
    gated = count_parameters(f"attention_unet_{row['name']}", gate="study")
    assert gated == int(row["parameters_with_study_gate"])


@given(
    size=st.lists(st.integers(1, 11), min_size=2, max_size=3),
    depth=st.integers(0, 2),
    kernel=st.integers(1, 4),
    gate=st.sampled_from([None, "oktay", "study"]),
)
def test_output_has_the_size_of_the_input(size, depth, kernel, gate):
    network = UNet(len(size), 2, 3, [2, 3, 4][: depth + 1], kernel, gate=gate).eval()
    assert network(torch.zeros(1, 2, *size)).shape == (1, 3, *size)


@pytest.mark.parametrize("kernel", [2, 3, 4, (2, 5)])
def test_convolutions_pad_as_pytorch_same_does(kernel):
    block = UNet(channels=[3], kernel_size=[kernel]).encoders[0].eval()
    image = torch.randn(1, 1, 9, 8)
    expected = image
    for conv, norm in ((block.conv1, block.norm1), (block.conv2, block.norm2)):
        with warnings.catch_warnings(action="ignore"):
            expected = norm(torch.conv2d(expected, conv.weight, conv.bias, padding="same")).relu()
    torch.testing.assert_close(block(image), expected)


def test_oktay_gate_scales_the_skip_and_study_gate_the_signal():
    features, zeros = torch.rand(1, 4, 5, 5) + 1, torch.zeros(1, 4, 5, 5)
    oktay, study = OktayGate(2, 4).eval(), StudyGate(2, 4)
    assert not oktay(zeros, features).any()
    assert not study(features, zeros).any()
    weights = oktay(features, zeros) / features
    torch.testing.assert_close(weights, weights[:, :1].expand_as(weights))
    assert (study(zeros, features) / features).min() >= 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"gate": "octay"}, "'oktay'"), ({"kernel_size": [3, 3]}, "5 entries"), ({"channels": []}, "positive")],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        UNet(**arguments)
