"""Time the theoretical field of each U-Net, and an effective field beside a full-image gradient.

python benchmarks/receptive_field.py [--device cuda] [--repeats 3] [--cpu_time]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from rfseg.receptive_field import effective_fields, theoretical_field
from rfseg.resources import bundle_names, find_bundle
from rfseg.workflows.config import build_network, load_config

SHAPE = (576, 576)


def seconds(work: Callable[[], object], options: argparse.Namespace) -> list[float]:
    clock = time.process_time if options.cpu_time else time.perf_counter
    times = []
    for _ in range(options.repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return times


def full_gradient(network: nn.Module, image: torch.Tensor) -> torch.Tensor:
    """The plain way, which already spares the weights' gradients."""
    image = image.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(network(image)[0, 0, SHAPE[0] // 2, SHAPE[1] // 2], image)
    return gradient[0, 0].abs().cpu()


def main(options: argparse.Namespace) -> None:
    print("| network | first call | median |\n|---|---|---|")
    for name in sorted(
        (name for name in bundle_names() if name.startswith("unet_trf")), key=lambda n: int(n[8:])
    ):
        with torch.device("meta"):
            network = build_network(load_config(find_bundle(name)))
        times = seconds(partial(theoretical_field, network, SHAPE), options)
        print(f"| {name} | {times[0]:.3f} s | {statistics.median(times):.3f} s |", flush=True)

    torch.manual_seed(0)
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    network = build_network(load_config(find_bundle("unet_trf204"))).to(options.device).eval()
    image, field = torch.rand(1, 1, *SHAPE, device=options.device), theoretical_field(network, SHAPE)
    results = {}
    ours = seconds(lambda: results.update(ours=effective_fields(network, image, field)[0].cpu()), options)
    plain = seconds(lambda: results.update(plain=full_gradient(network, image)), options)
    expected = results["plain"][*(slice(first, last + 1) for first, last in field.centre)]
    torch.testing.assert_close(results["ours"], expected / expected.max(), atol=1e-3, rtol=0)
    fast, slow = statistics.median(ours), statistics.median(plain)
    print(f"\nERF of unet_trf204: {fast:.3g} s; full-image gradient: {slow:.3g} s; {slow / fast:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu_time", action="store_true", help="Count CPU seconds, for a busy machine.")
    main(parser.parse_args())
