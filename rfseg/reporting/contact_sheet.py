"""One page of cases with their masks, on which a flipped, shifted or hollow mask shows at a glance."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from nibabel.orientations import apply_orientation, io_orientation

from rfseg.data.survey import DecodedCase
from rfseg.files import write_bytes
from rfseg.reporting.planes import grey_picture, small_mask
from rfseg.reporting.style import label_colours, panel_grid, render, styled

MOST_CASES = 48
MOST_NAMED_LABELS = 16
_SIDES = (("P", "A"), ("L", "R"), ("L", "R"))
"""What lies at the left and the right of a sagittal, a coronal and an axial picture."""


@styled
def write_contact_sheet(path: Path, cases: Sequence[DecodedCase], labels: dict[int, str]) -> None:
    """Draw up to `MOST_CASES` cases, spread evenly through the set, as a PNG or PDF."""
    chosen = np.linspace(0, len(cases) - 1, min(len(cases), MOST_CASES)).round().astype(int)
    colours = label_colours(list(labels))
    named = [Patch(color=colours[value], label=f"{value}: {name[:24]}") for value, name in labels.items()]
    named = named[:MOST_NAMED_LABELS]
    columns = min(4, len(chosen))
    margins = (0.1, 0.1, 0.55, 0.25 + 0.18 * -(-len(named) // columns))
    figure, panels = panel_grid(len(chosen), 8, (1.7, 1.7), (0.08, 0.3), margins)
    for axes, index in zip(panels, chosen, strict=True):
        _draw(axes, cases[index], colours)
    figure.suptitle(f"{len(chosen)} of {len(cases)} cases", y=1 - 0.08 / figure.get_figheight())
    if named:
        figure.legend(handles=named, loc="lower center", ncols=columns)
    write_bytes(path, render(figure, path.suffix.lower()[1:], dpi=130))


def overlay(case: DecodedCase, colours: dict[int, str]) -> tuple[np.ndarray, float, tuple[str, ...]]:
    """A case's picture in RGB, the height of a pixel over its width, and the letters of its two sides.

    Of a volume it is the slice with the most labelled voxels: across the thickest axis, or else the last.
    """
    image, mask = case.image()[0], case.label()
    spacing = np.array(case.geometry.spacing or [1.0] * mask.ndim)
    sides: tuple[str, ...] = ()
    if mask.ndim == 3:
        if case.geometry.affine:
            turn = io_orientation(np.array(case.geometry.affine))
            image, mask = apply_orientation(image, turn), apply_orientation(mask, turn)
            spacing = spacing[np.argsort(turn[:, 0])]
        axis = int(spacing.argmax()) if spacing.max() > 1.5 * spacing[2] and not case.geometry.frames else 2
        counts = np.count_nonzero(mask, axis=tuple({0, 1, 2} - {axis}))
        index = counts.argmax() if counts.any() else len(counts) // 2
        image, mask, spacing = image.take(index, axis), mask.take(index, axis), np.delete(spacing, axis)
        if case.geometry.affine:
            image, mask, spacing, sides = np.rot90(image), np.rot90(mask), spacing[::-1], _SIDES[axis]
    picture = np.repeat(grey_picture(image)[..., None] / 255, 3, axis=2)
    mask = small_mask(mask)
    for value in np.unique(mask[mask != 0]).tolist():
        picture[mask == value] = 0.55 * picture[mask == value] + 0.45 * np.array(
            to_rgb(colours.get(value, "r"))
        )
    return picture, float(spacing[0] / spacing[1]), sides


def _draw(axes: Axes, case: DecodedCase, colours: dict[int, str]) -> None:
    picture, aspect, sides = overlay(case, colours)
    axes.imshow(picture, aspect=aspect)
    name = case.case.name
    axes.set_title(name if len(name) <= 26 else f"{name[:10]}...{name[-13:]}", fontsize=7, pad=2)
    axes.set_axis_off()
    for x, side in zip((0.05, 0.95), sides, strict=False):
        box = {"facecolor": "black", "linewidth": 0, "pad": 1}
        axes.text(x, 0.5, side, color="white", bbox=box, ha="center", va="center", transform=axes.transAxes)
