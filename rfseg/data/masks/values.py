"""Telling labels from a blurred binary mask, and from an image in disguise."""

import numpy as np

from rfseg.data.formats.stored import Unusable

MAX_LABELS = 2000
Notes = tuple[str, ...]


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


def whole_labels(pixels: np.ndarray, lossy: bool, highest_label: int) -> tuple[np.ndarray, Notes]:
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
