"""AmygNet on a whole brain."""

from collections.abc import Iterator

import torch

from benchmarks.baselines import TILE, in_papers_order, plain_tiles, tile_corners
from benchmarks.clocks import timed
from benchmarks.job import Job, Result
from benchmarks.masks import BRAIN, sides
from benchmarks.training import TOY_AMYGNET, plan_for
from rfseg.run_folder import RunFolder
from rfseg.workflows.record import claim, describe
from rfseg.workflows.trained import TrainedRun

_EIGHT_TILES = (106, 106, 106)


def amygnet_brain(job: Job) -> Iterator[Result]:
    """The weights are untrained, which changes no operation."""
    plan = plan_for(job, "amygnet", dataset="nuclei", count=7, image_size=32, **job.sized(TOY_AMYGNET, {}))
    run = RunFolder(job.new_folder())
    claim(run, describe(plan, "amygnet", "python -m benchmarks"), plan)
    torch.save(plan.network.state_dict(), run.model_file)
    trained, margin = TrainedRun(run, device=job.device), plan.inference.margin[0]
    network = in_papers_order(plan.network).to(job.device)

    shape = job.sized((8, 8, 8), BRAIN if job.on_gpu else _EIGHT_TILES, BRAIN)
    image = torch.randn(1, 1, *shape)
    logits: dict[str, torch.Tensor] = {}
    if job.on_gpu:
        trained.logits(image)
        plain_tiles(network, image, margin, job.device)
    else:
        trained.logits(image[..., :1, :1, :1])  # loads the weights
    repeats = job.repeats(3) if job.on_gpu else job.repeats(1, 1)
    ours = timed(lambda: logits.update(ours=trained.logits(image)), job.device, repeats)
    plain = timed(
        lambda: logits.update(plain=plain_tiles(network, image, margin, job.device)), job.device, repeats
    )

    precision, part = trained.execution.precision, shape != BRAIN
    error = float((logits["ours"].to(job.device) - logits["plain"]).abs().max() / logits["plain"].abs().max())
    if not error < (1e-3 if precision == "float32" and not job.on_gpu else 0.1):
        raise RuntimeError(f"rfseg's logits differ from the plain ones by {error:.2g} of the largest.")
    work = f"AmygNet on {'a block' if part else 'a whole brain'} of {sides(shape)}, {precision}"
    baseline = f"{len(tile_corners(shape, margin))} plain {TILE}-voxel tiles"
    note = f"The logits differ by {error:.1g} of the largest."
    if part:
        note += f" A whole brain takes {len(tile_corners(BRAIN, margin))} tiles, and was not timed."
    yield Result(work, ours, baseline, plain, target=3, part=part, note=note)
    if job.on_gpu:
        yield Result("the same", ours, limit=0.5, part=part, note="The limit is for an H100.")
    else:
        yield Result("the same under 0.5 s on an H100", [], note="needs a GPU")
