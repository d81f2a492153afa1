"""From a mask file's pixels to label values."""

from collections.abc import Mapping

import numpy as np

from rfseg.data.formats.stored import Stored, Unusable
from rfseg.data.masks.colours import from_colours
from rfseg.data.masks.segments import join_segments
from rfseg.data.masks.values import Notes, whole_labels

ON_VALUES = {1, 255, 65535}
"""What a binary mask holds, by how it was saved. Other values, such as 2, are labels in their own right."""


def label_values(
    stored: Stored, segments: Mapping[str, int] | None, highest_label: int = 0
) -> tuple[np.ndarray, dict[int, str], Notes]:
    """The labels `(*shape)`, the name of each value where the file has names, and what was changed."""
    if stored.segments:
        return join_segments(stored, segments)
    notes: Notes = ()
    if stored.colour:
        pixels, notes = from_colours(stored.pixels, segments or {})
    elif len(stored.pixels) == 1:
        pixels = stored.pixels[0]
    else:
        raise Unusable(
            f"has {len(stored.pixels)} channels, so it does not look like a mask. If it is one, save it as a "
            "single channel with a value for each label."
        )
    if pixels.dtype.kind == "b":
        return (pixels.view(np.uint8) != 0).view(np.uint8), {}, ("A 1-bit mask was read as 0 and 1.",)
    if pixels.dtype.kind == "f" and not (finite := np.isfinite(pixels)).all():
        pixels = np.where(finite, pixels, 0)
        notes += ("NaN and infinite values in the mask became background.",)
    labels, changes = whole_labels(pixels, stored.lossy, highest_label)
    return labels, {}, notes + changes
