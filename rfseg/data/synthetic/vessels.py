"""Thin structures, which a coarse grid would lose."""

import numpy as np

_PIXELS_PER_VESSEL = 48**2 / 2
_STUBS_PER_VESSEL = 2.5
_VESSEL_LENGTH, _STUB_LENGTH = 54, 6
_BORDER = 8


def draw_vessels(side: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Long winding lines about 2 pixels wide, among unlabelled short ones that are as bright, in noise.

    Returns the image and its 0/1 mask, both `uint8 (side, side)`. A larger image holds more lines.
    """
    from scipy import ndimage

    def lines(count: float, length: int) -> np.ndarray:
        canvas = np.zeros((side, side), bool)
        for _ in range(round(count)):
            heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.08, 2 * length))
            path = np.cumsum([np.sin(heading), np.cos(heading)], axis=1) / 2
            middle = rng.uniform(_BORDER, side - _BORDER, (2, 1))
            points = np.rint(path - path[:, [length]] + middle).astype(int)
            canvas[tuple(points[:, ((points >= 0) & (points < side)).all(0)])] = True
        return ndimage.binary_dilation(canvas, np.ones((2, 2)))

    count = side**2 / _PIXELS_PER_VESSEL
    vessels, stubs = lines(count, _VESSEL_LENGTH), lines(_STUBS_PER_VESSEL * count, _STUB_LENGTH)
    drawn = ndimage.gaussian_filter(1.0 * (vessels | stubs), 0.5)
    image = 110 + 30 * (3 * drawn + 0.6 * rng.normal(size=drawn.shape))
    return image.clip(0, 255).astype(np.uint8), vessels.astype(np.uint8)
