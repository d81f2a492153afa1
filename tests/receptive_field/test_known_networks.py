import csv
from pathlib import Path

import pytest
import torch
from brute_force import reached
from monai.networks import nets

from rfseg.networks import AmygNet, UNet
from rfseg.receptive_field import theoretical_field

PUBLISHED = Path(__file__).parents[2] / "reports/published/unet_configurations.csv"
CONFIGURATIONS = list(csv.DictReader(PUBLISHED.read_text().splitlines()))
WIDTHS = (2, 2, 2, 2, 2)


@pytest.mark.parametrize("row", CONFIGURATIONS, ids=lambda row: row["name"])
def test_the_ten_unets(row):
    with torch.device("meta"):
        network = UNet(channels=list(map(int, row["channels"].split())), kernel_size=int(row["kernel"]))
    field, small = (theoretical_field(network, shape) for shape in [(576, 576), (96, 50)])
    for found in field, small:
        assert found.smallest == (int(row["trf_smallest"]),) * 2
        assert found.largest == found.layers[-1].largest == (int(row["trf_largest"]),) * 2
        assert found.period == (2 ** int(row["depth"]),) * 2
        assert not found.global_layers and not found.limited_by_image
    first, last = int(row["centre_first"]), int(row["centre_last"])
    assert field.centre == ((first, last),) * 2
    assert field.centre_size == (last - first + 1,) * 2
    assert field.parameters == sum(layer.parameters for layer in field.layers) == int(row["parameters"])
    assert field.flops == sum(layer.flops for layer in field.layers)
    assert round(field.flops / 1e9) == int(row["forward_gflop"])


def test_the_centre_keeps_its_place_in_the_grid_when_the_edge_cuts_its_field():
    network = UNet(channels=WIDTHS)
    for side in (32, 36, 40, 44, 57):
        assert (
            theoretical_field(network, (side, side)).centre_size[0]
            == theoretical_field(network, (side + 320, 32)).centre_size[0]
        )


@pytest.mark.parametrize(
    ("branches", "size"), [(["normal"], 19), (["dilated"], 53), (["normal", "dilated"], 53)]
)
def test_amygnet(branches, size):
    with torch.device("meta"):
        field = theoretical_field(AmygNet(branches=branches), (59, 60, 53))
    assert field.largest == field.smallest == field.centre_size == (size,) * 3
    assert field.output_shape == (60 - size, 61 - size, 54 - size)
    assert field.box((2, 3, 0)) == ((2, size + 1), (3, size + 2), (0, size - 1))


@pytest.mark.parametrize(
    ("make", "smallest", "largest"),
    [
        (lambda: nets.UNet(2, 1, 2, WIDTHS, (2, 2, 2, 2), num_res_units=2), 187, 203),
        (lambda: nets.BasicUNet(), 188, 204),
        (lambda: nets.SegResNet(), 237, 245),
        (lambda: nets.DynUNet(2, 1, 2, [3] * 5, [1, 2, 2, 2, 2], [2] * 4), 143, 159),
        (lambda: nets.AttentionUnet(2, 1, 2, WIDTHS, (2, 2, 2, 2)), 127, 143),
    ],
)
def test_known_fields_of_monai_networks(make, smallest, largest):
    with torch.device("meta"):
        network = make()
    field = theoretical_field(
        network, (64,) * (3 if isinstance(network, nets.BasicUNet | nets.SegResNet) else 2)
    )
    assert (set(field.smallest), set(field.largest)) == ({smallest}, {largest})
    assert field.global_layers


def dints():
    space = nets.TopologyInstance(spatial_dims=2, num_blocks=2, num_depths=2, channel_mul=0.125)
    return nets.DiNTS(space, 1, 2, spatial_dims=2)


# Each has a shape whose first side has room for the field, and says whether it has global layers.
MONAI = {
    "UNet": (lambda: nets.UNet(1, 1, 2, (2, 2, 2), (2, 3), 5, 3, 1, norm="batch"), (120,), False),
    "UNet 3D": (lambda: nets.UNet(3, 1, 2, (2, 2, 2), (2, (1, 2, 2)), num_res_units=2), (64, 8, 8), True),
    "BasicUNet": (lambda: nets.BasicUNet(1, features=(2,) * 6, norm="batch"), (333,), False),
    "BasicUNet, shuffle": (
        lambda: nets.BasicUNet(2, features=(2,) * 6, upsample="pixelshuffle"),
        (416, 32),
        True,
    ),
    "BasicUNet, linear": (
        lambda: nets.BasicUNet(1, features=(2,) * 6, upsample="nontrainable"),
        (400,),
        True,
    ),
    "BasicUNetPlusPlus": (lambda: nets.BasicUNetPlusPlus(1, features=(2,) * 6), (320,), True),
    "SegResNet": (
        lambda: nets.SegResNet(2, 2, norm="batch", blocks_down=(1, 2), blocks_up=(2,)),
        (80, 8),
        False,
    ),
    "SegResNetDS": (
        lambda: nets.SegResNetDS(3, 2, blocks_down=(1, 1, 1), resolution=(1, 1, 5)),
        (96, 4, 4),
        False,
    ),
    "DynUNet": (
        lambda: nets.DynUNet(2, 1, 2, [3, [5, 1], 3], [1, [2, 1], 2], [[2, 1], 2], WIDTHS, res_block=True),
        (96, 8),
        True,
    ),
    "AttentionUnet": (lambda: nets.AttentionUnet(2, 1, 2, (2, 4, 4), (2, 2), 5, 5), (112, 8), True),
    "VNet": (lambda: nets.VNet(2), (448, 16), False),
    "HighResNet": (lambda: nets.HighResNet(1), (128,), False),
    "FlexibleUNet": (
        lambda: nets.FlexibleUNet(1, 2, "efficientnet-b0", decoder_channels=WIDTHS),
        (1184, 32),
        True,
    ),
    "MedNeXt": (
        lambda: nets.MedNeXt(2, 2, kernel_size=3, blocks_down=(1, 1), blocks_up=(1, 1)),
        (128, 8),
        True,
    ),
    "RegUNet": (lambda: nets.RegUNet(2, 1, 2, 2, out_channels=2, pooling=False), (96, 8), False),
    "LocalNet": (lambda: nets.LocalNet(2, 1, 2, (0, 1), out_channels=2), (80, 8), False),
    "DiNTS": (dints, (128, 16), True),
}


@pytest.mark.parametrize("name", MONAI)
def test_monai_networks_match_brute_force(name):
    make, shape, is_global = MONAI[name]
    network = make()
    field = theoretical_field(network, shape)
    assert bool(field.global_layers) == is_global
    (first, last), *_ = field.centre
    assert 0 < first < last < shape[0] - 1
    # Spoiling all pixels up to a point reaches just those outputs whose box begins by then.
    halves = [slice(first), slice(first + 1), slice(last, None), slice(last + 1, None)]
    hits = reached(network, shape, 0, halves)[..., *field.centre_position[1:]]
    boxes = [field.box((index, *field.centre_position[1:]))[0] for index in range(field.output_shape[0])]
    assert hits.T.tolist() == [[a < first, a <= first, b >= last, b > last] for a, b in boxes]
    assert field.smallest[0] <= last - first + 1 <= field.largest[0]
    assert reached(network, shape, 0, [0], local_only=False).all() == is_global


@pytest.mark.parametrize(
    ("make", "layer"),
    [
        (lambda: nets.UNETR(1, 2, 64, 2, 12, 12, 2, norm_name="batch", spatial_dims=2), "vit.blocks.0.attn"),
        (
            lambda: nets.SwinUNETR(1, 2, depths=(1,) * 4, feature_size=12, spatial_dims=2),
            "encoder1.layer.norm1",
        ),
    ],
)
def test_transformers_are_reported_as_global(make, layer):
    network = make()
    assert layer in theoretical_field(network, (64, 64)).global_layers
    assert reached(network, (64, 64), 0, [0], local_only=False).all()
