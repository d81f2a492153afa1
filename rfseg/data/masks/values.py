"""From a mask file's pixels to label values: colours, Slicer segments, smoothing, and images in disguise."""

from collections.abc import Mapping

import numpy as np

from rfseg.data.formats.stored import Segment, Stored, Unusable
from rfseg.errors import did_you_mean

MAX_LABELS = 2000
Notes = tuple[str, ...]


def label_values(
    stored: Stored, segments: Mapping[str, int] | None, highest_label: int = 0
) -> tuple[np.ndarray, dict[int, str], Notes]:
    """The labels `(*shape)`, the name of each value where the file has names, and what was changed."""
    if stored.segments:
        return _join_segments(stored, segments)
    notes: Notes = ()
    if stored.colour:
        pixels, notes = _from_colours(stored.pixels, segments or {})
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
    labels, changes = _whole_labels(pixels, stored.lossy, highest_label)
    return labels, {}, notes + changes


def smallest_integers(labels: np.ndarray) -> np.ndarray:
    """Whole numbers as uint8, int16 or int32, which NumPy, PyTorch and every volume format all handle."""
    if labels.dtype != np.uint8:
        low, high = labels.min(), labels.max()
        dtype = (
            np.uint8
            if low >= 0 and high < 2**8
            else np.int16
            if -(2**15) <= low <= high < 2**15
            else np.int32
        )
        return labels.astype(dtype)
    return labels if labels.flags.writeable and min(labels.strides) >= 0 else labels.copy()


def _whole_labels(pixels: np.ndarray, lossy: bool, highest_label: int) -> tuple[np.ndarray, Notes]:
    low, high = float(pixels.min()), float(pixels.max())
    rounded = np.rint(pixels) if pixels.dtype.kind == "f" else pixels
    whole = rounded is pixels or float(np.abs(pixels - rounded).max()) < 0.02
    labels = smallest_integers(rounded) if whole and low > -0.5 and high < 2**31 else None
    if labels is not None:
        top = round(high)
        binary = top <= 1 or np.count_nonzero(labels) == np.count_nonzero(labels == top)
        if binary or (top <= 32 and not lossy):
            return labels, ()
    if (thresholded := _threshold(pixels, low, high, lossy, labels is not None)) is not None:
        cause = "JPEG compression" if lossy else "smoothing"
        return thresholded, (f"A binary mask blurred by {cause} was thresholded at half its height.",)
    if labels is not None and not lossy and (high <= highest_label or _has_regions(labels)):
        return labels, ()
    if labels is not None:
        cause = f"it has {len(np.unique(labels))} values that do not form regions"
    else:
        cause = f"its values, {low:.6g} to {high:.6g}, are not whole numbers from 0 up"
    raise Unusable(
        f"does not look like a mask: {cause}. Check that image and label are not swapped. A mask of several "
        "labels must be saved without JPEG compression, and resized by nearest neighbour."
    )


def _threshold(pixels: np.ndarray, low: float, high: float, lossy: bool, whole: bool) -> np.ndarray | None:
    """The binary mask that these pixels are a blurred copy of, if they are one."""
    if lossy and high < 8:  # 0 and 1, with ripples as tall as the mask
        return (pixels > 0).view(np.uint8) if np.mean(pixels[pixels > 0] > 1) < 0.1 else None
    value = next((full for full in (1, 255, 65535) if 0.75 * full <= high <= 1.35 * full), None)
    height = float(np.median(pixels[pixels > high / 2])) if lossy and high < 255 else value
    if height is None or low < -0.35 * height or (whole and not lossy and _has_other_labels(pixels)):
        return None
    inside = pixels >= height / 2
    at_top = np.abs(pixels - np.float32(height)) < 0.05 * height
    between = (pixels > 0.15 * height) & (pixels < 0.85 * height)
    # Away from its edge a blurred mask is level, and all that lies between its levels slopes along that edge.
    blurred = (
        _share(at_top, inside) >= 0.2
        and _share(at_top, ~_near(~inside, 3)) >= 0.6
        and _share(pixels < 0.02 * height, ~_near(inside, 3)) >= 0.6
        and _share(_near(inside, 8) & _near(~inside, 8), between) >= 0.95
        and _share(~_is_flat(pixels), between) >= 0.8
    )
    return smallest_integers(inside * np.int32(255 if lossy else height)) if blurred else None


def _has_other_labels(pixels: np.ndarray) -> bool:
    """Whether the values between 0 and the highest are labels, rather than the highest one's soft edge."""
    top = pixels == pixels.max()
    other = (pixels != 0) & ~top
    if _share(_is_flat(pixels), other) > 0.3:
        return True
    values = np.unique(pixels[other])
    if len(values) > 8:
        return False
    # A few thin labels pass for a soft edge only if they line the highest one, and nothing else.
    return bool(
        len(values) == 1
        or values[-1] < 0.1 * pixels.max()
        or _share(_near(top, 3) & _near(pixels == 0, 3), other) < 0.95
        or _share(_near(other, 1), top & _near(~top, 1)) < 0.5
    )


def _share(condition: np.ndarray, among: np.ndarray) -> float:
    """The share of the pixels `among` that meet a condition; 1 if there are none."""
    total = np.count_nonzero(among)
    return np.count_nonzero(condition & among) / total if total else 1.0


def _near(region: np.ndarray, reach: int) -> np.ndarray:
    from scipy import ndimage

    return ndimage.maximum_filter(region, 2 * reach + 1)


def _is_flat(pixels: np.ndarray) -> np.ndarray:
    """Where a pixel equals the next one along every axis."""
    flat = np.ones_like(pixels, bool)
    for axis in range(pixels.ndim):
        along = np.moveaxis(pixels, axis, 0)
        np.moveaxis(flat, axis, 0)[:-1] &= along[:-1] == along[1:]
    return flat


def _has_regions(labels: np.ndarray) -> bool:
    """Whether there are few values, or most of them fill regions, as an image's grey levels do not."""
    labelled = labels != 0
    values, counts = np.unique(labels[labelled], return_counts=True)
    if len(values) <= 8 or len(values) > MAX_LABELS:
        return len(values) <= 8
    flat_values, flat_counts = np.unique(labels[labelled & _is_flat(labels)], return_counts=True)
    solid = flat_counts >= 0.2 * counts[np.searchsorted(values, flat_values)]
    return bool(solid.sum() >= len(values) / 2)


def _from_colours(channels: np.ndarray, segments: Mapping[str, int]) -> tuple[np.ndarray, Notes]:
    colours = channels[: 1 if len(channels) < 3 else 3]
    if len(channels) in (2, 4):
        alpha = channels[-1]
        visible = alpha > alpha.max() // 2
        if visible.any() or (colours.min(axis=0) == colours.max()).all():
            colours = colours * visible
        if not colours.any() and visible.any() and not visible.all():
            return visible * np.uint8(255), ("The mask's opaque part was read as 255.",)
    values = {name.lower(): value for name, value in segments.items() if name.startswith("#")}
    brightest = colours.max(axis=0)
    if not values and (colours == brightest).all():
        return brightest, ()
    if colours.dtype != np.uint8:
        raise Unusable("is a colour mask of more than 8 bits. Save it as grey, with a value for each label.")
    red, green, blue = np.broadcast_to(colours, (3, *brightest.shape)).astype(np.int32)
    packed = red << 16 | green << 8 | blue
    codes, counts = np.unique(packed[packed != 0], return_counts=True)
    names = [f"#{code:06x}" for code in codes[np.argsort(-counts)[:256]]]
    if values and len(codes) <= 256 and set(names) <= set(values):
        labels = np.zeros(packed.shape, np.int32)
        for name in names:
            labels[packed == int(name[1:], 16)] = values[name]
        return labels, ()
    if not values and (len(codes) == 1 or (len(codes) > 8 and _is_one_hue(colours, brightest))):
        scaled = brightest * (255 / np.median(brightest[brightest > brightest.max() // 2]))
        return scaled.clip(0, 255).round().astype(np.uint8), ("A mask of one colour was read as 255.",)
    if len(codes) > 32:
        raise Unusable(
            f"does not look like a mask: it has {len(codes)} colours. "
            "Check that image and label are not swapped."
        )
    raise Unusable(
        f"has the colours {', '.join(names)}, and does not say which label each is. Name each label by its "
        f"colour, as in '{names[0]}', or save the mask as grey or with a palette."
    )


def _is_one_hue(colours: np.ndarray, brightest: np.ndarray) -> bool:
    """Whether the bright pixels are one colour, give or take compression and soft edges."""
    bright = brightest > brightest.max() // 2
    hues = colours[:, bright] / brightest[bright]
    return bool((np.abs(hues - np.median(hues, axis=1, keepdims=True)).max(axis=0) < 0.35).mean() > 0.98)


def _join_segments(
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
