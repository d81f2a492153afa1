import csv
import itertools
import math
import random
import re

import numpy as np
import pytest
import torch
from torch.nn import functional

from rfseg.advice.design import design_family, design_network, nearest_design
from rfseg.advice.design_widths import Skeleton
from rfseg.data.synthetic.shapes import draw_shapes
from rfseg.errors import RfsegError
from rfseg.networks import UNet
from rfseg.receptive_field import theoretical_field
from rfseg.resources import PUBLISHED


def build(design, in_channels=1, out_channels=1):
    arguments = design.network_def | {"in_channels": in_channels, "out_channels": out_channels, "gate": None}
    del arguments["_target_"]
    return UNet(**arguments)


def assert_fits(design, trf, parameters):
    widths = design.network_def["channels"]
    assert design.trf == pytest.approx(np.broadcast_to(trf, len(design.trf)), rel=0.05)
    assert design.parameters == pytest.approx(parameters, rel=0.02)
    assert widths[0] >= 8
    assert all(upper <= lower <= 3 * upper for upper, lower in itertools.pairwise(widths))


@pytest.mark.parametrize("spatial_dims", [2, 3])
def test_every_small_field_is_reachable_on_the_smallest_budget(spatial_dims):
    for trf in range(20, 80):
        assert_fits(design_network(trf, 50_000, spatial_dims), trf, 50_000)


@pytest.mark.parametrize("seed", range(24))
def test_designs_measure_what_they_claim(seed):
    rng = random.Random(seed)
    axes, inputs, outputs = rng.choice([2, 3]), rng.randint(1, 4), rng.choice([1, 3, 11])
    trf, parameters = round(20 * 25 ** rng.random()), round(50_000 * 600 ** rng.random())
    spacing = [1] * axes
    if seed % 2:
        trf, spacing = trf + 40, [rng.choice([0.5, 0.8]), 0.8, rng.choice([2, 3, 5])][-axes:]
    design = design_network(trf, parameters, axes, spacing, inputs, outputs)
    assert_fits(design, trf, parameters)

    with torch.device("meta"):
        network = build(design, inputs, outputs)
    shape = [2 * step for step in network.grid]
    measured = theoretical_field(network, shape, inputs)
    assert np.multiply(measured.largest, spacing) == pytest.approx(design.trf)
    assert measured.parameters == design.parameters
    assert measured.flops == pytest.approx(design.flops * math.prod(shape))


@pytest.mark.parametrize("trf", [20, 24, 32, 40, 54, 100, 160])
def test_every_pixel_sees_a_third_of_the_field_on_each_side(trf):
    network = build(design_network(trf, 100_000))
    side = 16 * network.grid[0] + 2 * trf
    field = theoretical_field(network, (side, side))
    for at in range(side // 2, side // 2 + network.grid[0]):
        first, last = field.box((at, at))[0]
        assert min(at - first, last - at) + 0.5 >= field.largest[0] / 3


def test_designs_cost_less_than_the_published_networks_of_their_field_and_size():
    with (PUBLISHED / "unet_configurations.csv").open() as file:
        for row in csv.DictReader(file):
            design = design_network(int(row["trf_largest"]), int(row["parameters"]))
            assert design.flops * 576**2 / 1e9 < 0.7 * float(row["forward_gflop"])


def test_no_sane_widths_are_much_cheaper():
    skeleton, budget = Skeleton([9, 9, 9], [4, 4], 1, 1), 200_000
    top, middle, bottom = widths = np.mgrid[8:60, 8:80, 8:140]
    parameters, flops = skeleton.cost(widths)
    sane = (top <= middle) & (middle <= 3 * top) & (middle <= bottom) & (bottom <= 3 * middle)
    cheapest = flops[sane & (abs(parameters / budget - 1) <= 0.005)].min()
    assert skeleton.cost(skeleton.widths_for(budget))[1] <= 1.02 * cheapest


def test_thick_slices_are_pooled_less():
    design = design_network(60, 1_000_000, 3, spacing=(0.7, 0.7, 3))
    assert design.network_def["strides"][0] == [2, 2, 1]
    assert design.network_def["kernel_size"][0] == [3, 3, 1]


def test_a_family_has_one_size():
    fields = [30, 60, 120, 240]
    for trf, design in zip(fields, design_family(fields, 300_000), strict=True):
        assert_fits(design, trf, 300_000)


@pytest.mark.parametrize(
    ("trf", "parameters", "options"),
    [
        (3, 100_000, {}),
        (200, 1000, {}),
        (1e9, 10**15, {}),
        (2000, 20_000, {"spatial_dims": 3}),
        (30, 500_000, {"spatial_dims": 3, "spacing": (0.7, 0.8, 4)}),
    ],
)
def test_an_impossible_request_names_a_possible_one(trf, parameters, options):
    with pytest.raises(RfsegError) as refusal:
        design_network(trf, parameters, **options)
    fields, size = re.search(r"--trf (\S+) --parameters (\d+)", str(refusal.value)).groups()
    fields = [float(field) for field in fields.split(",")]
    assert_fits(design_network(fields, int(size), **options), fields, int(size))
    assert nearest_design(trf, parameters, **options).parameters == int(size)


@pytest.mark.parametrize("trf", [24, 54, 130])
def test_designs_learn_to_fill_outlines(trf):
    torch.manual_seed(0)
    cases = [draw_shapes("shapes_a_large_contour", 32, np.random.default_rng(index)) for index in range(176)]
    images, masks = torch.tensor(np.array(cases)).float().split(1, dim=1)
    images = (images - images.mean()) / images.std()
    network = build(design_network(trf, 50_000))
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    for image, mask in zip(images[16:].split(4), masks[16:].split(4), strict=True):
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(network(image), mask).backward()
        optimizer.step()
    with torch.no_grad():
        predicted = network.eval()(images[:16]) > 0
    assert 2 * (predicted * masks[:16]).sum() / (predicted.sum() + masks[:16].sum()) > 0.9
