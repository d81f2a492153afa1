"""A tiny volume that a network as costly as AmygNet can learn in a few dozen steps."""

import numpy as np

from rfseg.data.synthetic.random_fields import smooth_field

BRICK_LABELS = {label: f"brick {label}" for label in range(1, 11)}
_GRID = (3, 2, 2)
_GREY_STEP, _NOISE, _BEND = 20, 2, 0.6


def draw_bricks(side: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An `int16` image and a `uint8` mask: twelve bent bricks in random order, two of them background.

    Each label has a grey value of its own, and nothing else tells the labels apart.
    """
    shape = (side,) * 3
    places = (
        np.indices(shape) + 0.5 + _BEND * np.stack([smooth_field(shape, [side / 4] * 3, rng) for _ in _GRID])
    )
    cells = [
        np.clip(place * count // side, 0, count - 1).astype(int)
        for place, count in zip(places, _GRID, strict=True)
    ]
    mask = rng.permutation([0, 0, *BRICK_LABELS]).astype(np.uint8).reshape(_GRID)[*cells]
    return np.rint(_GREY_STEP * mask + _NOISE * rng.standard_normal(shape)).astype(np.int16), mask
