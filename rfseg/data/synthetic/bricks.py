"""A tiny volume that a network as costly as AmygNet can learn in a few dozen steps."""

import numpy as np

from rfseg.data.synthetic.random_fields import smooth_field

BRICK_LABELS = {label: f"brick {label}" for label in range(1, 11)}
_LAYOUT = np.array([[[0, 7], [8, 1]], [[9, 2], [3, 10]], [[4, 6], [5, 0]]], np.uint8)
_GREY_STEP, _NOISE, _BEND = 20, 2, 0.6


def draw_bricks(side: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An `int16` image and a `uint8` mask: twelve randomly bent bricks, two of them background.

    Each label has a grey value and a place of its own.
    """
    shape = (side,) * 3
    places = (
        np.indices(shape) + 0.5 + _BEND * np.stack([smooth_field(shape, [side / 4] * 3, rng) for _ in shape])
    )
    cells = [
        np.clip(place * count // side, 0, count - 1).astype(int)
        for place, count in zip(places, _LAYOUT.shape, strict=True)
    ]
    mask = _LAYOUT[*cells]
    return np.rint(_GREY_STEP * mask + _NOISE * rng.standard_normal(shape)).astype(np.int16), mask
