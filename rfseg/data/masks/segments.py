"""The named, layered segments of a Slicer file as one label map."""

from collections.abc import Mapping

import numpy as np

from rfseg.data.formats.stored import Segment, Stored, Unusable
from rfseg.data.masks.values import Notes, smallest_integers
from rfseg.errors import did_you_mean


def join_segments(
    stored: Stored, wanted: Mapping[str, int] | None
) -> tuple[np.ndarray, dict[int, str], Notes]:
    values, notes = _given_values(stored.segments, wanted) if wanted else _own_values(stored.segments)
    labels = np.zeros_like(stored.pixels[0], np.uint8 if max(values) < 256 else np.int32)
    names: dict[int, str] = {}
    named = 0
    for segment, value in zip(stored.segments, values, strict=True):
        region = stored.pixels[segment.layer] == segment.value
        named += int(np.count_nonzero(region))
        if value == 0:
            continue
        taken = labels[region]
        if len(clash := taken[(taken != 0) & (taken != value)]):
            raise Unusable(
                f"has segments that overlap: '{segment.name}' shares {len(clash):,} voxels with others, such "
                f"as '{names[int(clash[0])]}', and a voxel can have only one label. "
                "Remove the overlap in Slicer, or give one of them the value 0 to leave it out."
            )
        labels[region] = value
        names.setdefault(value, segment.name)
    if named < np.count_nonzero(stored.pixels):
        raise Unusable("has labelled voxels that belong to none of its segments. Save it again from Slicer.")
    return smallest_integers(labels), names, notes


def _given_values(segments: tuple[Segment, ...], wanted: Mapping[str, int]) -> tuple[list[int], Notes]:
    by_name = {name.strip().casefold(): value for name, value in wanted.items()}
    values = []
    for segment in segments:
        value = wanted.get(segment.name, by_name.get(segment.name.strip().casefold()))
        if value is None:
            raise Unusable(
                f"has a segment '{segment.name}' that is not among the labels. "
                "Rename it, add it to the labels, or give it the value 0 to leave it out. "
                f"{did_you_mean(segment.name, wanted)}"
            )
        values.append(value)
    changed = any(value != segment.value for value, segment in zip(values, segments, strict=True))
    return values, ("Segments were numbered by their names, not as in the file.",) if changed else ()


def _own_values(segments: tuple[Segment, ...]) -> tuple[list[int], Notes]:
    """The file's values. Layers may use a value twice; then the later segment gets a free one."""
    values: list[int] = []
    notes: Notes = ()
    for segment in segments:
        value = segment.value
        if value in values:
            value = max(*values, *(other.value for other in segments)) + 1
            notes += (f"Segment '{segment.name}' shares its value with another, so it was read as {value}.",)
        values.append(value)
    return values, notes
