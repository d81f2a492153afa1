"""Masks that were saved in colour, or with transparency."""

from collections.abc import Mapping

import numpy as np

from rfseg.data.formats.stored import Unusable
from rfseg.data.masks.values import Notes


def from_colours(channels: np.ndarray, segments: Mapping[str, int]) -> tuple[np.ndarray, Notes]:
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
