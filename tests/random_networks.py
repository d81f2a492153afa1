"""Seeded random networks, made of every kind of layer whose field rfseg knows. All keep two channels."""

import random

import torch
from brute_force import Forward
from torch import nn
from torch.nn import functional

LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


def random_network(seed, axes, periodic=False):
    """With `periodic`, the field does not depend on the image's size."""
    torch.manual_seed(seed)
    maker = _Maker(random.Random(seed), axes, periodic)
    return nn.Sequential(maker.layer("Conv", 1, 2, 1), maker.chain(depth=2))


class _Maker:
    def __init__(self, chance, axes, periodic):
        self.chance, self.axes, self.periodic = chance, axes, periodic

    def layer(self, kind, *args, **kwargs):
        return getattr(nn, f"{kind}{self.axes}d")(*args, **kwargs)

    def numbers(self, *choices):
        return [self.chance.choice(choices) for _ in range(self.axes)]

    def chain(self, depth):
        kinds = [self.convolution, self.transposed, self.pool, self.resize, self.pad, self.crop, self.norm]
        kinds += [self.branches] * 3 * bool(depth)
        chosen = self.chance.choices(kinds, k=self.chance.randint(1, 2 + depth))
        return nn.Sequential(*(kind(depth - 1) if kind == self.branches else kind() for kind in chosen))

    def convolution(self):
        mode = self.chance.choice(["zeros", "zeros", "reflect", "replicate", "circular"])
        sizes = (
            self.numbers(1, 2, 3, 4),
            self.numbers(1, 1, 2, 3),
            self.numbers(0, 1, 2),
            self.numbers(1, 1, 2, 3),
        )
        return self.layer("Conv", 2, 2, *sizes, groups=self.chance.choice([1, 2]), padding_mode=mode)

    def transposed(self):
        stride = self.numbers(1, 2, 2, 3)
        kernel = [step + self.chance.randint(0, 2) for step in stride]
        extra = [self.chance.randrange(step) for step in stride]
        dilation = [self.chance.choice([1, 1, 5 - step if step > 1 else 2]) for step in stride]
        return self.layer("ConvTranspose", 2, 2, kernel, stride, self.numbers(0, 1), extra, dilation=dilation)

    def pool(self):
        sizes = self.numbers(2, 3), self.numbers(1, 2, 2), self.numbers(0, 1)
        ceil_mode = self.chance.random() < 0.5
        if self.chance.random() < 0.5:
            return self.layer("AvgPool", *map(tuple, sizes), ceil_mode=ceil_mode)
        return self.layer("MaxPool", *sizes, self.numbers(1, 2), ceil_mode=ceil_mode)

    def resize(self):
        modes = ["nearest", "nearest-exact", LINEAR[self.axes], *["bicubic"] * (self.axes == 2)]
        mode = self.chance.choice(modes if self.periodic else [*modes, "area"])
        factors = self.numbers(0.5, 1, 2, 3) if self.periodic else self.numbers(0.5, 0.7, 1, 1.5, 2, 3)
        options = {}
        if mode in (LINEAR[self.axes], "bicubic"):
            options["align_corners"] = not self.periodic and self.chance.random() < 0.5
            options["antialias"] = self.axes == 2 and self.chance.random() < 0.3
        return Forward(lambda x: functional.interpolate(x, scale_factor=factors, mode=mode, **options))

    def pad(self):
        mode = self.chance.choice(["constant", "reflect", "replicate", "circular"])
        amounts = self.numbers(0, 1, 2) + self.numbers(0, 1, 3)
        return Forward(lambda x: functional.pad(x, amounts, mode))

    def crop(self):
        cuts = list(map(slice, self.numbers(0, 1, 2), self.numbers(None, -1), self.numbers(1, 1, 2)))
        return Forward(lambda x: x[..., *cuts])

    def norm(self):
        return nn.Sequential(self.layer("BatchNorm", 2), self.chance.choice([nn.PReLU, nn.GELU, nn.Tanh])())

    def branches(self, depth):
        """Two paths, the second brought back to the first's grid, and joined by a sum, a gate or a cat."""
        join, factor = self.chance.choice(["sum", "gate", "cat"]), self.chance.choice([1, 2, 2, 3])
        kernels = self.numbers(1, 2, 3), self.numbers(2, 3, 5)
        inner = self.branches(depth - 1) if depth else self.norm()
        if not self.periodic and self.chance.random() < 0.5:
            inner = self.chain(depth)
        first = self.layer("Conv", 2, 2, kernels[0], padding="same")
        second = nn.Sequential(
            self.layer("MaxPool", factor, ceil_mode=True),
            self.layer("Conv", 2, 2, kernels[1], padding="same", dilation=self.numbers(1, 2)),
            inner,
            self.layer("ConvTranspose", 2, 2, factor, factor),
        )

        def joined(x, first, second, mix):
            a, b = first(x), second(x)
            b = functional.pad(
                b, [n for d in range(-1, -self.axes - 1, -1) for n in (0, a.shape[d] - b.shape[d])]
            )
            return {
                "sum": lambda: a + b,
                "gate": lambda: a * b.sigmoid(),
                "cat": lambda: mix(torch.cat([a, b], 1)),
            }[join]()

        return Forward(joined, first, second, self.layer("Conv", 4, 2, 1, groups=self.chance.choice([1, 2])))
