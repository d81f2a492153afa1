import random

import numpy as np
import pytest
import torch
from brute_force import ends
from random_networks import random_network

from rfseg.receptive_field import FieldError, effective_fields, theoretical_field

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
SIDES = {1: (20, 60), 2: (12, 24), 3: (7, 10)}


def usable_network(seed, shape, periodic=False):
    """Random layers may leave nothing of a small image, or a flood of pixels; then the next seed has a go."""
    for attempt in range(seed * 100, seed * 100 + 100):
        network = random_network(attempt, len(shape), periodic).eval()
        try:
            output = network(torch.full((1, 1, *shape), torch.nan))
        except (RuntimeError, AssertionError):
            continue
        if (
            0 < output[0, 0].numel() <= 2 * np.prod(shape)
            and output[0, 0, *np.array(output.shape[2:]) // 2].isnan()
        ):
            return network
    raise AssertionError("no usable network")


def box_or_gap(field, position):
    try:
        return field.box(position)
    except FieldError:
        return [(side, -1) for side in field.input_shape]


@pytest.mark.parametrize("seed", range(48))
def test_every_box_matches_brute_force(seed):
    chance, axes = random.Random(seed), (1, 1, 2, 2, 2, 3)[seed % 6]
    shape = [chance.randint(*SIDES[axes]) for _ in range(axes)]
    network = usable_network(seed, shape)
    field = theoretical_field(network, shape)
    assert not field.global_layers
    boxes = np.array([box_or_gap(field, position) for position in np.ndindex(field.output_shape)])
    for axis in range(axes):
        expected = torch.stack(ends(network, shape, axis), dim=-1).reshape(-1, 2)
        np.testing.assert_array_equal(boxes[:, axis], expected)


@pytest.mark.parametrize("seed", range(16))
def test_a_small_image_gives_the_sizes_found_in_the_middle_of_a_large_one(seed):
    network = usable_network(seed, [31], periodic=True)
    field = theoretical_field(network, [31])
    first, last = (end[len(end) // 3 : -len(end) // 3] for end in ends(network, [601], 0))
    sizes = (last - first + 1)[last >= 0]
    assert (field.smallest, field.largest) == ((sizes.min(),), (sizes.max(),))
    boxes = set(zip(first[last >= 0].tolist(), last[last >= 0].tolist(), strict=True))
    (period,) = field.period
    assert all((a + period, b + period) in boxes for a, b in boxes if b + period < last.max() - sizes.max())


@pytest.mark.parametrize("seed", range(16))
def test_the_effective_field_is_the_plain_gradient(seed):
    shape = [(401,), (70, 61)][seed % 2]
    network = usable_network(seed, shape, periodic=True)
    field = theoretical_field(network, shape)
    images = torch.rand(2, 1, *shape, requires_grad=True)
    for share in (0, 0.4, 0.999):
        position = [int(share * side) for side in field.output_shape]
        box = box_or_gap(field, position)
        if box[0][1] >= 0:
            (gradient,) = torch.autograd.grad(network(images)[:, 1, *position].sum(), images)
            inside = gradient.abs()[:, 0, *(slice(first, last + 1) for first, last in box)]
            assert torch.isclose(inside.sum(), gradient.abs().sum())
            expected = torch.stack([each / each.max() for each in inside]).nan_to_num()
            found = effective_fields(network, images, field, position)
            torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
