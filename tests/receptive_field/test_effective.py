import numpy as np
import pytest
import torch
from brute_force import Forward
from scipy.stats import gaussian_kde, norm
from torch import nn
from torch.nn import functional

from rfseg.networks import AmygNet, UNet
from rfseg.receptive_field import (
    FieldError,
    effective_fields,
    erf_density,
    erf_radius,
    erf_rate,
    theoretical_field,
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def plain(network, images, field, position, channel):
    images = images.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(network.eval()(images)[:, channel, *position].sum(), images)
    inside = gradient.norm(dim=1)[:, *(slice(first, last + 1) for first, last in field.box(position))]
    return torch.stack([each / each.max() for each in inside])


def shapes_computed_on(network):
    shapes = []
    network.register_forward_pre_hook(lambda _, x: None if x[0].is_meta else shapes.append(x[0].shape[2:]))
    return shapes


@pytest.mark.parametrize(
    ("make", "shape", "crop"),
    [
        (lambda: UNet(2, 2, 2, (8, 8, 8), gate="oktay"), (128, 96), (48, 48)),
        (lambda: UNet(2, 2, 2, (4, 4), kernel_size=4), (61, 75), (29, 29)),
        (lambda: AmygNet(2, 2, widths=(4, 4, 4), dilations=(2, 1), head_widths=[4]), (14, 15, 16), (9, 9, 9)),
    ],
)
def test_a_crop_gives_the_whole_image_s_gradient(make, shape, crop):
    network, images = make(), torch.randn(2, 2, *shape)
    field, shapes = theoretical_field(network, shape, 2), shapes_computed_on(network)
    for position in field.centre_position, (1,) * len(shape), [side - 2 for side in field.output_shape]:
        found = effective_fields(network, images, field, position, channel=0)
        torch.testing.assert_close(found, plain(network, images, field, position, 0), atol=1e-4, rtol=0)
    assert np.all(np.less_equal(shapes[0], crop))


@pytest.mark.parametrize(
    "middle",
    [
        nn.InstanceNorm2d(2),
        nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
        Forward(lambda x: x + torch.linspace(-3, 3, x.shape[-1])),
        Forward(lambda x: functional.interpolate(x, (80, 80))),
        Forward(lambda x: x.tanh() if x.shape[-1] > 30 else x),
        Forward(lambda x: x * x.shape[-1] / 10),
    ],
)
def test_what_depends_on_the_image_s_size_or_place_is_not_cropped(middle):
    network = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1), middle, nn.Tanh(), nn.Conv2d(2, 1, 3, padding=1))
    images, field = torch.randn(1, 1, 40, 40), theoretical_field(network, (40, 40))
    expected = plain(network, images, field, (25, 11), 0)
    torch.testing.assert_close(effective_fields(network, images, field, (25, 11)), expected)


def test_the_default_logit_is_each_image_s_highest_after_the_background():
    network = nn.Conv1d(1, 3, 3)
    network.weight.data = torch.tensor([[[1.0, 1, 1]], [[4, 2, 1]], [[-1, 0, -2]]])
    network.bias.data = torch.tensor([99.0, 0, 0])
    images = torch.tensor([1.0, -1]).reshape(2, 1, 1).expand(2, 1, 9)
    field = theoretical_field(network, [9])
    assert effective_fields(network, images, field).tolist() == [[1, 0.5, 0.25], [0.5, 0, 1]]
    with pytest.raises(FieldError, match="no channel 3"):
        effective_fields(network, images, field, channel=3)
    with pytest.raises(FieldError, match="is for shape"):
        effective_fields(network, images[..., 1:], field)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_caller_s_modes_change_nothing_and_the_network_is_left_alone(mode):
    network, images = UNet(channels=(4, 4)), torch.randn(2, 1, 32, 32)
    field, parameters = theoretical_field(network, (32, 32)), list(network.parameters())
    with mode(), torch.autocast("cpu"):
        found = effective_fields(network, images.clone(), field)
    assert network.training and not network.encoders[0].norm1.num_batches_tracked
    assert all(now is before for now, before in zip(network.parameters(), parameters, strict=True))
    assert all(parameter.requires_grad and parameter.grad is None for parameter in parameters)
    torch.testing.assert_close(found, plain(network, images, field, (16, 16), 0))


def test_no_gradient_has_rate_and_radius_zero():
    network = nn.Conv2d(1, 1, 3)
    nn.init.zeros_(network.weight)
    (found,) = effective_fields(network, torch.ones(1, 1, 8, 8), theoretical_field(network, (8, 8)))
    assert (found.count_nonzero(), erf_rate(found), erf_radius(found, (1, 1))) == (0, 0, 0)


def scaled(samples):
    return samples.abs() / samples.abs().max()


@pytest.mark.parametrize("power", [1, 3, 12])
def test_the_density_matches_scipy(power):
    magnitudes = scaled(torch.randn(60, 50) ** power)
    found = erf_density(magnitudes)
    every = slice(None, None, len(found.values) // 200)
    expected = gaussian_kde(magnitudes.flatten(), 1.06 * 3000**-0.2)(found.values[every])
    np.testing.assert_allclose(found.density[every], expected, atol=1e-3 * expected.max())


def test_two_modes_are_split_at_their_trough():
    magnitudes = scaled(torch.cat([0.1 * torch.randn(6000), 0.6 + 0.12 * torch.randn(4000)]))
    between = np.linspace(0.1, 0.5, 401)
    trough = between[gaussian_kde(magnitudes, 1.06 * 10_000**-0.2)(between).argmin()]
    found = erf_density(magnitudes)
    assert found.bimodal and found.threshold == pytest.approx(trough, abs=0.005)
    assert erf_rate(magnitudes) == pytest.approx(
        float((1 + magnitudes[magnitudes > trough]).sum()) / 10_000, abs=0.003
    )


def test_one_mode_ends_where_its_slope_is_a_hundredth_of_the_steepest():
    quantiles = torch.tensor(norm.ppf(np.linspace(0, 1, 20_002)[1:-1]))
    bump = torch.full((200,), 0.8)
    magnitudes = torch.cat([0.2 + 0.03 * quantiles, bump, torch.ones(1)])
    width = np.hypot(0.03, 1.06 * float(magnitudes.std()) * len(magnitudes) ** -0.2)
    found = erf_density(magnitudes)
    # A bell curve's slope, z * exp(-z^2 / 2), falls to 1% of its steepest at z = 3.572.
    assert not found.bimodal and found.threshold == pytest.approx(0.2 + 3.572 * width, abs=0.002)


def test_pixels_that_all_count_alike_all_contribute():
    assert erf_rate(torch.ones(5, 5)) == erf_rate(torch.ones(1)) == 2
    assert erf_rate(scaled(1 + 0.01 * torch.randn(40, 40))) > 1.9


def test_the_radius_of_a_gaussian_field():
    rows, columns = torch.meshgrid(torch.arange(121) - 50.0, torch.arange(61) - 30.0, indexing="ij")
    magnitudes = torch.exp(-((0.5 * rows) ** 2 + columns**2) / (2 * 6.0**2))
    assert erf_radius(magnitudes, (50, 30), (0.5, 1)) == pytest.approx(
        6 * np.sqrt(-2 * np.log(0.05)), rel=0.01
    )
