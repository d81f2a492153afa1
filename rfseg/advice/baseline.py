"""The rule of Loos et al., from the size and the contrast of a structure. It is only a baseline."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

_BINS = 10
_LOW_CONTRAST, _HIGH_CONTRAST = 0.1, 0.15
_SMALLEST_FIELD = 54 / 576  # The paper's smallest network, as a share of the side of its images.


def object_sizes(mask: np.ndarray, pixel: Sequence[float]) -> list[float]:
    """The longest side of the box around each connected object."""
    objects, _ = ndimage.label(mask, np.ones((3,) * mask.ndim))
    return [
        max((span.stop - span.start) * step for span, step in zip(box, pixel, strict=True))
        for box in ndimage.find_objects(objects)
    ]


def histogram_contrast(image: np.ndarray, mask: np.ndarray) -> float:
    """The mean absolute difference of the normalised histograms inside and outside a mask: 0 to 0.2."""
    everywhere, edges = np.histogram(image, _BINS)
    inside = np.histogram(image[mask], edges)[0]
    outside = everywhere - inside
    return float(np.abs(inside / max(inside.sum(), 1) - outside / max(outside.sum(), 1)).mean())


def paper_rule(size: float, contrast: float, image_side: float) -> float | None:
    """The field in the unit of `size` and `image_side`. With no contrast at all, the rule has no answer."""
    if contrast > _HIGH_CONTRAST:
        return size
    if contrast >= _LOW_CONTRAST:
        return _SMALLEST_FIELD * image_side
    return size * _LOW_CONTRAST / contrast if contrast else None
