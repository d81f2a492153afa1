"""Reading an image and its label together, on one grid."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from rfseg.data.alignment import align_mask
from rfseg.data.reading import Spacing, read_image, read_mask, with_spacing
from rfseg.data.scan import Scan
from rfseg.errors import RfsegError


def read_pair(
    images: Sequence[Path],
    labels: Sequence[Path],
    *,
    spacing: Spacing = None,
    fill_outlines: bool = False,
    segments: Mapping[str, int] | None = None,
    trust_image_header: bool = False,
) -> tuple[Scan, Scan]:
    """An image `(channels, *shape)`, and its mask `(*shape)` on the same grid.

    Args:
        images: A file for each channel, or one for all.
        labels: One file, or several to be joined, such as the left and the right lung.
        spacing: As for `read_image`.
        fill_outlines: Whether the labels are outlines that stand for the area inside them.
        segments: As for `read_mask`.
        trust_image_header: As for `align_mask`.
    """
    image = read_image(images)
    masks = []
    for path in labels:
        mask = read_mask(path, segments)
        if fill_outlines:
            from rfseg.data.outlines import filled

            mask = replace(mask, pixels=filled(mask.pixels))
        masks.append(align_mask(mask, image.geometry, trust_image_header))
    return with_spacing(image, spacing), with_spacing(reduce(_join, masks), spacing)


def _join(first: Scan, second: Scan) -> Scan:
    for value, name in second.segment_names.items():
        if first.segment_names.get(value, name) != name:
            raise RfsegError(
                f"{second.source} uses the value {value} for '{name}', and {first.source} for "
                f"'{first.segment_names[value]}'. List the labels by name, each with a value of its own."
            )
    clashes = np.count_nonzero((first.pixels != second.pixels) & (first.pixels != 0) & (second.pixels != 0))
    if clashes:
        raise RfsegError(
            f"{second.source} overlaps the case's other labels ({first.source}) with another value in "
            f"{clashes:,} pixels, and a pixel can have only one label. Remove the overlap from one of them."
        )
    return replace(
        first,
        pixels=np.maximum(first.pixels, second.pixels),
        notes=tuple(dict.fromkeys(first.notes + second.notes)),
        segment_names=first.segment_names | second.segment_names,
    )
