"""The theoretical field of each U-Net, and an effective field beside a full-image gradient."""

import statistics
from collections.abc import Iterator
from functools import partial

import torch

from benchmarks.clocks import timed
from benchmarks.job import Job, Result
from benchmarks.masks import sides
from benchmarks.training import TOY_UNET, unet_names
from rfseg.receptive_field import effective_fields, theoretical_field
from rfseg.resources import find_bundle
from rfseg.workflows.config import build_network, load_config, with_overrides

SHAPE = (576, 576)


def trf_exact(job: Job) -> Iterator[Result]:
    seconds = {}
    for name in job.sized(["unet_trf204"], unet_names()):
        network = build_network(load_config(find_bundle(name)))
        seconds[name] = timed(partial(theoretical_field, network, SHAPE), "cpu", 1 + job.repeats(3, 9))
    slowest = max(seconds, key=lambda name: statistics.median(seconds[name][1:]))
    first_call = next(iter(seconds.values()))[0]
    yield Result(
        f"exact TRF at {sides(SHAPE)} of {slowest}, the slowest of {len(seconds)} U-Net(s)",
        seconds[slowest][1:],
        limit=0.1,
        note=f"The process's first call took {first_call:.2g} s. The authors' code was not run.",
        figures={"seconds_by_network_with_first_call": seconds},
    )


def erf_crop(job: Job) -> Iterator[Result]:
    torch.manual_seed(0)
    torch.backends.cudnn.conv.fp32_precision = "ieee"  # type: ignore[attr-defined]
    shape = job.sized((64, 64), SHAPE)
    config = with_overrides(load_config(find_bundle("unet_trf204")), job.sized(TOY_UNET, {}))
    network = build_network(config).to(job.device).eval()
    image, field = torch.rand(1, 1, *shape, device=job.device), theoretical_field(network, shape)
    maps = {}

    def cropped() -> None:
        maps["ours"] = effective_fields(network, image, field)[0].cpu()

    def whole() -> None:
        """The plain way, which already spares the weights' gradients."""
        pixels = image.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(network(pixels)[0, 0, shape[0] // 2, shape[1] // 2], pixels)
        maps["plain"] = gradient[0, 0].abs().cpu()

    repeats = job.repeats(3 if job.on_gpu else 1)
    ours, plain = (timed(work, job.device, 1 + repeats)[1:] for work in (cropped, whole))
    expected = maps["plain"][*(slice(first, last + 1) for first, last in field.centre)]
    torch.testing.assert_close(maps["ours"], expected / expected.max(), atol=1e-3, rtol=0)
    yield Result(f"ERF of one image, TRF 204 at {sides(shape)}", ours, "a full-image gradient", plain, 8)
