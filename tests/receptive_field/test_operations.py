import copy

import numpy as np
import pytest
import torch
from brute_force import Forward, ends
from monai.data import MetaTensor
from monai.networks.blocks import ChannelSELayer
from torch import nn
from torch.nn import functional as F

from rfseg.networks import UNet
from rfseg.receptive_field import FieldError, theoretical_field

SHAPE = (12, 16)


def blur(x):
    return F.avg_pool2d(x, (3, 5), 1, (1, 2))


def mixed(x):
    """Four channels with different fields."""
    return torch.cat([x, blur(x), x.roll(2, 3), F.pad(x, (0, 0, 3, -3))], dim=1)


def add_to_a_view(x):
    y = mixed(x)
    y[:, :1, 2:7, ::2] += blur(x)[..., 5:10, 1::2]
    return y[:, 0:1]


def overwrite_a_view(x):
    y = blur(x)
    seen_later = y.transpose(2, 3)
    y[:, :, 4:8].copy_(x[:, :, :4])
    y[..., 3].zero_()
    return seen_later.transpose(2, 3)


def fill_a_canvas(x):
    canvas = torch.zeros(len(x), 2, x.shape[2] + 3, x.shape[3])
    canvas[:, 1:, 3:] = blur(x)
    return canvas


def shuffle_by_reshape(x):
    batch, _, height, width = x.shape
    pieces = mixed(x).reshape(batch, 1, 2, 2, height, width).permute(0, 1, 4, 2, 5, 3)
    return pieces.reshape(batch, 1, 2 * height, 2 * width)


def norm_of_tokens(x):
    tokens = F.linear(F.layer_norm(mixed(x).flatten(2).transpose(1, 2), [4]), torch.ones(3, 4))
    return tokens.transpose(1, 2).unflatten(2, x.shape[2:])


def window_attention(x):
    batch, _, height, width = x.shape
    windows = x.reshape(batch, height // 3, 3, width // 4, 4).transpose(2, 3).reshape(-1, 12, 1)
    attended = (windows @ windows.mT).softmax(-1) @ windows
    return attended.view(batch, height // 3, width // 4, 3, 4).transpose(2, 3).reshape(x.shape)


def resized(mode, **options):
    return lambda x: F.interpolate(x, mode=mode, **options)


OPERATIONS = {
    "in place on a view": add_to_a_view,
    "overwriting a view": overwrite_a_view,
    "filling a canvas": fill_a_canvas,
    "shuffle by reshape": shuffle_by_reshape,
    "layer norm over channels": norm_of_tokens,
    "window attention": window_attention,
    "pixel shuffle": lambda x: F.pixel_shuffle(mixed(x), 2),
    "pixel unshuffle": lambda x: F.pixel_unshuffle(blur(x), 2)[:, 1:2],
    "channel shuffle": lambda x: F.channel_shuffle(mixed(x), 2)[:, 1:2],
    "chunks": lambda x: mixed(x).chunk(4, dim=1)[2],
    "gated unit": lambda x: F.glu(mixed(x), 1)[:, :1],
    "groups": lambda x: F.conv2d(mixed(x), torch.ones(2, 2, 1, 2), groups=2)[:, 1:],
    "stack and reduce": lambda x: torch.stack([x, x.roll(1, 2)]).amax(0).softmax(1),
    "einsum": lambda x: torch.einsum("bchw,oc->bohw", mixed(x), torch.ones(2, 4)),
    "flip": lambda x: x + blur(x).flip(-1),
    "rotation": lambda x: blur(x).rot90(1, (2, 3)),
    "diagonal shift": lambda x: x + F.pad(x, (3, -3, 2, -2)),
    "side by side": lambda x: blur(torch.cat([x[..., -2:], torch.zeros_like(x[..., :3]), x], dim=3)),
    "repeats": lambda x: blur(x.repeat(1, 2, 2, 1).repeat_interleave(2, dim=3)),
    "indices": lambda x: blur(x)[:, :, torch.tensor([5, 1, 1])].index_select(3, torch.tensor([9, 0])),
    "unfold": lambda x: x.unfold(2, 3, 2).unfold(3, 2, 3).mean((4, 5)),
    "control flow": lambda x: blur(blur(x)) if x.shape[2] > 4 and torch.ones(2).sum() == 2 else x,
    "conversions": lambda x: blur(MetaTensor(x).double().cpu()).as_tensor().type_as(x),
    "adaptive pooling": lambda x: F.adaptive_max_pool2d(F.adaptive_avg_pool2d(x, (5, 19)), (3, 7)),
    "transposed with gaps": lambda x: F.conv_transpose2d(
        x, torch.ones(1, 1, 2, 2), stride=3, output_padding=1
    ),
    **{
        f"{mode} {options}": resized(mode, **options)
        for mode in ("bilinear", "bicubic")
        for size in ({"size": (23, 6)}, {"scale_factor": (3, 1.05)}, {"scale_factor": (1.02, 1.03)})
        for aligned in (False, True)
        for smooth in (False, True)
        for options in [{**size, "align_corners": aligned, "antialias": smooth}]
    },
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_box_matches_brute_force(name):
    network = Forward(OPERATIONS[name])
    field = theoretical_field(network, SHAPE)
    assert not field.global_layers
    expected = torch.stack([torch.stack(ends(network, SHAPE, axis), dim=-1) for axis in (0, 1)], dim=-2)
    for position in np.ndindex(field.output_shape):
        if expected[position][0, 1] < 0:
            with pytest.raises(FieldError, match="depends on no pixel"):
                field.box(position)
        else:
            assert np.array_equal(field.box(position), expected[position]), position


def test_unpooling_may_put_a_value_anywhere_in_its_window():
    network = Forward(lambda x: F.max_unpool2d(*F.max_pool2d(blur(x), 2, return_indices=True), 2))
    field = theoretical_field(network, SHAPE)
    assert field.largest == field.smallest == (4, 6)
    assert field.box((5, 6)) == ((3, 6), (4, 9))


def self_attention(x, attention):
    tokens = x.flatten(2).mT
    return x + attention(tokens, tokens, tokens, need_weights=False)[0].mT.reshape(x.shape)


@pytest.mark.parametrize(
    "layer",
    [
        nn.InstanceNorm2d(4),
        nn.GroupNorm(2, 4),
        nn.BatchNorm2d(4, track_running_stats=False),
        nn.LayerNorm([4, *SHAPE]),
        ChannelSELayer(2, 4),
        Forward(lambda x: x - x.mean((2, 3), keepdim=True)),
        Forward(lambda x: x * F.avg_pool2d(x, x.shape[2:])),
        Forward(lambda x: x + x.amax(3, keepdim=True)),
        Forward(self_attention, nn.MultiheadAttention(4, 2, batch_first=True)),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_global_layers_are_named_and_left_out(layer):
    field = theoretical_field(nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), layer, nn.Conv2d(4, 1, 3)), SHAPE)
    assert field.global_layers and all(name.split(".")[0] == "1" for name in field.global_layers)
    assert field.largest == field.smallest == (5, 5)


def test_stored_statistics_and_a_pool_that_happens_to_cover_the_map_are_not_global():
    network = nn.Sequential(nn.InstanceNorm2d(1, track_running_stats=True), UNet(channels=(2, 2, 2, 2)))
    field = theoretical_field(network, (8, 8))
    assert (field.global_layers, field.largest, field.centre) == ((), (100, 100), ((0, 7), (0, 7)))


def test_a_field_that_grows_with_the_image_is_given_within_it():
    network = Forward(lambda x: F.interpolate(blur(F.adaptive_avg_pool2d(x, 4)), x.shape[2:]))
    field = theoretical_field(network, (40, 40))
    assert field.limited_by_image
    assert field.largest == (30, 40)


def test_padding_is_seen_through_even_where_a_dilation_skips_the_whole_image():
    field = theoretical_field(nn.Conv1d(1, 1, 3, padding=500, dilation=500), [20])
    assert (field.largest, field.centre) == ((1001,), ((10, 10),))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.cumsum(2), "'cumsum' is not known"),
        (lambda x: torch.fft.fft2(x).real, "fft"),
        (lambda x: F.grid_sample(x, torch.zeros(1, 4, 4, 2), align_corners=True), "grid_sampler"),
        (lambda x: x if x.sum() > 0 else -x, "the image's values"),
        (lambda x: F.conv2d(x, x[..., :3, :3]), "weights are computed"),
        (lambda x: x.mean((2, 3)), "needs a map"),
        (lambda x: torch.ones_like(x), "does not depend"),
        (lambda x: F.conv2d(x, torch.ones(1, 1, 13, 1)), "cannot take an image of shape"),
        (lambda x: x + x[..., 1:], "cannot take an image of shape"),
    ],
)
def test_refusals_name_the_cause(function, message):
    with pytest.raises(FieldError, match=message):
        theoretical_field(Forward(function), SHAPE)


def test_shapes_and_positions_are_checked():
    for shape in [(), (4, 0), (2**21,), (4,) * 4]:
        with pytest.raises(FieldError, match="1 to 3 sides"):
            theoretical_field(nn.Identity(), shape)
    for position in [(12, 0), (-1, 0), (1,)]:
        with pytest.raises(FieldError, match="outside the output"):
            theoretical_field(nn.Identity(), SHAPE).box(position)
    with pytest.raises(FieldError, match="lazy"):
        theoretical_field(nn.LazyConv2d(1, 3), SHAPE)


class Restless(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(2, 2, 3), nn.BatchNorm2d(2), nn.Dropout(), nn.Conv2d(2, 1, 3))
        self.register_buffer("calls", torch.zeros(()))
        self.cache = {}

    def forward(self, image):
        self.calls += 1
        self.last = self.cache["image"] = image
        return {"logits": [self.layers(image + torch.randn(1)), image]}


def test_the_network_and_the_random_state_are_left_alone():
    network = Restless().to(memory_format=torch.channels_last)
    network.layers[2].eval()
    weights, chance = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    with torch.autocast("cpu"):
        assert theoretical_field(network, SHAPE, in_channels=2).largest == (5, 5)
    torch.testing.assert_close(network.state_dict(), weights)
    assert torch.equal(torch.get_rng_state(), chance)
    assert [layer.training for layer in network.layers] == [True, True, False, True]
    assert not network.cache and not hasattr(network, "last")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "wrap", [nn.DataParallel, torch.jit.script, nn.Module.half, lambda net: net.to("meta")]
)
def test_wrappers_types_and_devices_change_nothing(wrap):
    network = wrap(nn.Sequential(nn.Conv2d(1, 2, 3, 2), nn.BatchNorm2d(2), nn.ReLU(True), nn.Conv2d(2, 1, 2)))
    assert theoretical_field(network, SHAPE).largest == (5, 5)
    assert network.training
