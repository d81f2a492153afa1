"""Smooth random fields, for deformations, bias fields and texture."""

from collections.abc import Sequence

import numpy as np


def smooth_field(shape: Sequence[int], widths: Sequence[float], rng: np.random.Generator) -> np.ndarray:
    """Gaussian noise of variance 1, as if blurred by `widths` pixels along each axis, in `float32`.

    Its slope along an axis has a standard deviation of `1 / (width * sqrt(2))` a pixel.
    """
    weights = []
    for side, width in zip(shape, np.maximum(widths, 1), strict=True):
        # One random value for each width is enough to carry the field, and far cheaper than a blur.
        knots = np.arange(-2, side / width + 3)
        bumps = np.exp(-0.5 * (np.arange(side) / width - knots[:, None]) ** 2)
        weights.append(bumps / np.linalg.norm(bumps, axis=0))
    field = rng.standard_normal([len(bumps) for bumps in weights])
    for bumps in weights:
        field = np.tensordot(field, bumps, axes=(0, 0))
    return field.astype(np.float32)
