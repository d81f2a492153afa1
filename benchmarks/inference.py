"""AmygNet on a whole brain."""

from collections.abc import Iterator

import torch

from benchmarks.baselines import TILE, in_papers_order, plain_tiles, tile_corners
from benchmarks.clocks import peak_bytes, timed
from benchmarks.job import Job, Result
from benchmarks.masks import BRAIN, sides
from benchmarks.training import TOY_AMYGNET, plan_for
from rfseg.engine.windows import cut
from rfseg.run_folder import RunFolder
from rfseg.workflows.record import claim, describe
from rfseg.workflows.trained import TrainedRun

_TWO_TILES = 106


def amygnet_brain(job: Job) -> Iterator[Result]:
    """The weights are untrained, which changes no operation."""
    plan = plan_for(job, "amygnet", dataset="nuclei", count=7, image_size=32, **job.sized(TOY_AMYGNET, {}))
    run = RunFolder(job.new_folder())
    claim(run, describe(plan, "amygnet", "python -m benchmarks"), plan)
    torch.save(plan.network.state_dict(), run.model_file)
    trained, margin = TrainedRun(run, device=job.device), plan.inference.margin[0]
    network = in_papers_order(plan.network).to(job.device)

    shape = job.sized((8, 8, 8), BRAIN)
    image = torch.randn(1, 1, *shape)
    # Every plain tile is the same work, and on a CPU all of them take a quarter of an hour.
    corner = (
        image[..., :_TWO_TILES, :_TWO_TILES, :_TWO_TILES] if job.size == "quick" and not job.on_gpu else image
    )
    logits: dict[str, torch.Tensor] = {}
    if job.on_gpu:
        trained.logits(image)
        plain_tiles(network, image, margin, job.device)
    else:
        trained.logits(image[..., :1, :1, :1])  # loads the weights
    repeats = job.repeats(3) if job.on_gpu else job.repeats(1, 1)
    ours = timed(lambda: logits.update(ours=trained.logits(image)), job.device, repeats)
    peak = peak_bytes()
    plain = timed(
        lambda: logits.update(plain=plain_tiles(network, corner, margin, job.device)), job.device, repeats
    )

    precision = trained.execution.precision
    # Near its cut faces, a corner lacks context.
    inside = shape if corner is image else [_TWO_TILES - margin] * 3
    found, expected = (cut(logits[side].to(job.device), (0, 0, 0), inside) for side in ("ours", "plain"))
    error = float((found - expected).abs().max() / expected.abs().max())
    if not error < (1e-3 if precision == "float32" and not job.on_gpu else 0.1):
        raise RuntimeError(f"rfseg's logits differ from the plain ones by {error:.2g} of the largest.")
    tiles, timed_tiles = (len(tile_corners(each.shape[2:], margin)) for each in (image, corner))
    baseline = f"{tiles} plain {TILE}-voxel tiles" + f", scaled from the {timed_tiles} that were timed" * (
        timed_tiles < tiles
    )
    yield Result(
        f"AmygNet on a whole brain of {sides(shape)}, {precision}",
        ours,
        baseline,
        [seconds * tiles / timed_tiles for seconds in plain],
        target=3,
        peak_bytes=peak,
        note=f"The logits differ by {error:.1g} of the largest.",
    )
    if job.on_gpu:
        yield Result("the same", ours, limit=0.5, note="The limit is for an H100.")
    else:
        yield Result("the same under 0.5 s on an H100", [], note="needs a GPU")
