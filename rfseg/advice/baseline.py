"""The rule of Loos et al., from the size and the contrast of a structure. It is only a baseline."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

_BINS = 10
_LOW_CONTRAST, _HIGH_CONTRAST = 0.1, 0.15
_SMALLEST_FIELD = 54 / 576  # The paper's smallest network, as a share of the side of its images.


def sizes_and_contrasts(
    image: np.ndarray, classes: np.ndarray, pixel: Sequence[float]
) -> Iterator[tuple[int, list[float], float]]:
    """Each class of one image, the sizes of its connected objects, and its contrast.

    A size is the longest side of a box. Contrast is the mean absolute difference of the normalised
    histograms inside and outside the class, from 0 to 0.2.
    """
    everywhere, edges = np.histogram(image, _BINS)
    for value, box in enumerate(ndimage.find_objects(classes), start=1):
        if box is None:
            continue
        mask = classes[box] == value
        objects = ndimage.find_objects(ndimage.label(mask, np.ones((3,) * mask.ndim))[0])
        sizes = [
            float(max(np.multiply([span.stop - span.start for span in spans], pixel))) for spans in objects
        ]
        inside = np.histogram(image[box][mask], edges)[0]
        outside = everywhere - inside
        yield value, sizes, float(np.abs(inside / inside.sum() - outside / max(outside.sum(), 1)).mean())


def paper_rule(size: float, contrast: float, image_side: float) -> float | None:
    """The field in the unit of `size` and `image_side`. With no contrast at all, the rule has no answer."""
    if contrast > _HIGH_CONTRAST:
        return size
    if contrast >= _LOW_CONTRAST:
        return _SMALLEST_FIELD * image_side
    return size * _LOW_CONTRAST / contrast if contrast else None
