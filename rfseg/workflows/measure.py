"""Checking advice by experiment: small networks of one size and many fields, judged on validation Dice."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rfseg.advice.curves import first_saturated
from rfseg.advice.grid import coarsest_faithful
from rfseg.advice.recommendation import SMALLEST_FIELD, Measurement, Recommendation, network_for
from rfseg.advice.source import MOST_PIXELS, Source
from rfseg.bundle_file import bundle_text, write_bundle
from rfseg.files import fingerprint
from rfseg.workflows.train import train

logger = logging.getLogger(__name__)

NETWORKS = 6
PARAMETERS = 50_000
STEPS = 400
_BATCH = {2: 8, 3: 2}


def measure(
    source: Source,
    advice: Recommendation,
    data: Mapping[str, Any],
    contents: list[Any],
    images: int,
    folder: Path,
    epochs: int | None = None,
) -> Measurement:
    """Train the family, or read those of its runs that have finished. Its fields do not depend on the advice.

    Args:
        data: The settings that name the data set and its split.
        contents: What identifies the cases and their split: other contents get other runs.
        images: The size of the training split.
        folder: Where the runs go.
        epochs: For each network; by default as many as make `STEPS` steps.
    """
    fewest = coarsest_faithful(source, [label.dice for label in advice.labels])
    pixel = source.coarse_pixel(min(fewest or MOST_PIXELS, MOST_PIXELS))
    grid = tuple(np.maximum(np.rint(source.pixel * source.shape / pixel), 1).astype(int).tolist())
    batch = _BATCH[len(grid)]
    settings = {**data, "batch_size": batch, "epochs": epochs or math.ceil(STEPS * batch / images)}
    if grid != source.shape and source.preparation.spacing:
        settings["spacing"] = (pixel * min(source.preparation.spacing)).round(3).tolist()
    elif grid != source.shape:
        settings["image_size"] = grid

    wanted = np.geomspace(SMALLEST_FIELD * pixel.min(), source.windows()[-1], NETWORKS)
    networks = [network_for((field / pixel).round(1).tolist(), PARAMETERS, source) for field in wanted]
    family = {round(network.trf[pixel.argmin()] * float(pixel.min()), 1): network for network in networks}
    fields, dice = sorted(family), []
    for number, field in enumerate(fields, start=1):
        text = bundle_text(family[field].network_def, **settings)
        path = folder / f"trf{field:.0f}-{fingerprint([text, contents])[:8]}.json"
        write_bundle(path, text, overwrite=True)
        with _without_test_scores():
            run = train(path, output_dir=path.with_suffix(""))
        dice.append(round(float(run.history()["val_dice"].fillna(0).max()), 4))
        logger.info(f"Network {number} of {len(fields)}: field {field:.0f}, validation Dice {dice[-1]:.3f}")
    saturation = fields[first_saturated(dice)]
    return Measurement(tuple(fields), tuple(dice), saturation, PARAMETERS, grid, str(folder))


@contextmanager
def _without_test_scores() -> Iterator[None]:
    """A choice of field must not be swayed by the test Dice that training announces."""
    announcer = logging.getLogger(train.__module__)
    level = announcer.level
    announcer.setLevel(logging.WARNING)
    try:
        yield
    finally:
        announcer.setLevel(level)
