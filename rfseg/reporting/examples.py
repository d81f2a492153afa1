"""Test cases kept as pictures: the prediction filled, and the reference outlined, over the scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from rfseg.data.scan import Geometry
from rfseg.reporting.planes import grey_picture, read_planes, small_mask, write_planes
from rfseg.reporting.style import YELLOW, panel_grid, styled
from rfseg.run_folder import RunFolder

Rank = Literal["best", "median", "worst", "first"]
# For a volume whose axes run towards left, posterior and inferior, as radiologists view it:
# the axis that a plane cuts, its name, and the sides at its left, right, top and bottom.
_ANATOMICAL_PLANES = ((2, "axial", "RLAP"), (1, "coronal", "RLSI"), (0, "sagittal", "APSI"))
_LEAST_MARGIN = 24


@dataclass(frozen=True)
class Plane:
    """One picture. `size` is its true height and width; `sides` is empty where they are unknown."""

    name: str
    sides: str
    size: Sequence[float]
    image: np.ndarray
    reference: np.ndarray
    prediction: np.ndarray


@dataclass(frozen=True)
class Example:
    case: str
    planes: list[Plane]


def choose_examples(metrics: pd.DataFrame) -> dict[Rank, str]:
    """The cases to pass to `save_example`: three by mean Dice, and the first by name that holds a label.

    The first is the same for every network on a split, so that a study's gallery can show them side by side.
    """
    dice = metrics.groupby("case")["dice"].mean().dropna().sort_values(kind="stable")
    if dice.empty:
        return {}
    labelled = metrics.loc[metrics["status"].isin(["ok", "missed"]), "case"]
    first = min(labelled, default=min(metrics["case"]))
    cases = dice.index
    return {"best": cases[-1], "median": cases[(len(cases) - 1) // 2], "worst": cases[0], "first": first}


def save_example(
    run: RunFolder,
    rank: Rank,
    case: str,
    image: np.ndarray,
    reference: np.ndarray,
    prediction: np.ndarray,
    geometry: Geometry,
) -> None:
    """Keep what the reports draw of one case: the picture, or three planes through a volume's structure.

    Args:
        image: `(channels, *shape)` on the source grid. The first channel is shown.
        reference, prediction: `(*shape)`, in the user's label values.
    """
    arrays = [np.asarray(array) for array in (image[0], reference, prediction)]
    spacing = np.array(geometry.spacing or [1.0] * reference.ndim)
    if reference.ndim == 2:
        planes = [_plane("", "", arrays, spacing)]
    else:
        planes = _three_planes(arrays, spacing, geometry.affine)
    write_planes(run.figures / f"{rank}.npz", {"case": case, "planes": [vars(plane) for plane in planes]})


def load_example(run: RunFolder, rank: Rank) -> Example | None:
    stored = read_planes(run.figures / f"{rank}.npz")
    return Example(stored["case"], [Plane(**plane) for plane in stored["planes"]]) if stored else None


@styled
def example_figure(example: Example, colours: dict[int, str]) -> Figure:
    """A case's planes in a row."""
    tallest = max(plane.size[0] / plane.size[1] for plane in example.planes)
    count = len(example.planes)
    size = (3.2, 3.2 * min(max(tallest, 0.3), 1 if count == 1 else 0.85))
    figure, panels = panel_grid(count, count, size, (0.08, 0), (0, 0, 0.22 * (count > 1), 0))
    for panel, plane in zip(panels, example.planes, strict=True):
        draw_overlay(panel, plane, colours)
        panel.set_title(plane.name)
    return figure


def draw_overlay(panel: Axes, plane: Plane, colours: dict[int, str], thickness: float = 0.8) -> None:
    """Fill the prediction and outline the reference in each label's colour (yellow for a lone label)."""
    height, width = plane.size
    picture = np.repeat(plane.image[..., None], 3, axis=-1)
    for label in np.intersect1d(plane.prediction[plane.prediction != 0], list(colours)):
        inside = plane.prediction == label
        tinted = 0.55 * np.arange(256)[:, None] + 0.45 * 255 * to_rgba_array(colours[label])[0, :3]
        picture[inside] = tinted.astype(np.uint8)[plane.image[inside]]
    panel.imshow(picture, extent=(0, width, height, 0), interpolation="none")
    for label in np.intersect1d(plane.reference[plane.reference != 0], list(colours)):
        rows, columns = (_outline(plane.reference == label) * plane.size / plane.reference.shape).T
        colour = YELLOW if len(colours) == 1 else colours[label]
        # A dark edge sets the line apart from the fill and from bright tissue.
        for layer, (shade, wide) in enumerate((("black", 1.8 * thickness), (colour, thickness))):
            panel.plot(columns, rows, color=shade, linewidth=wide, zorder=2 + layer / 2, snap=False)
    panel.set(xlim=(0, width), ylim=(height, 0))
    places = ((0.04, 0.5), (0.96, 0.5), (0.5, 0.95), (0.5, 0.05))
    for side, (x, y) in zip(plane.sides, places, strict=False):
        backing = {"facecolor": "black", "edgecolor": "none", "alpha": 0.6, "pad": 1}
        panel.text(
            x, y, side, color="white", ha="center", va="center", bbox=backing, transform=panel.transAxes
        )
    panel.set_axis_off()


def _outline(mask: np.ndarray) -> np.ndarray:
    """The pixel edges around a mask as `(points, 2)`: start, end and a NaN gap for each edge."""
    padded = np.pad(mask, 1)
    across = np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1])[:, None] + [(0, 0), (0, 1), (np.nan, np.nan)]
    down = np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1])[:, None] + [(0, 0), (1, 0), (np.nan, np.nan)]
    return np.concatenate([across, down]).reshape(-1, 2)


def _three_planes(
    arrays: list[np.ndarray], spacing: np.ndarray, affine: list[list[float]] | None
) -> list[Plane]:
    cuts: Sequence[tuple[int, str, str]] = [(axis, f"across axis {axis}", "") for axis in range(3)]
    if affine is not None:
        from nibabel import orientations

        turn = orientations.ornt_transform(
            orientations.io_orientation(np.array(affine)), orientations.axcodes2ornt("LPI")
        )
        arrays = [orientations.apply_orientation(array, turn) for array in arrays]
        spacing, cuts = spacing[np.argsort(turn[:, 0])], _ANATOMICAL_PLANES
    structure = (arrays[1] if arrays[1].any() else arrays[2]) != 0
    planes = []
    for axis, name, sides in cuts:
        others = [other for other in range(3) if other != axis]
        areas = structure.sum(axis=tuple(others))
        fullest = np.flatnonzero(areas == areas.max())
        cut = [np.moveaxis(array, axis, 0)[fullest[len(fullest) // 2]] for array in arrays]
        if sides:
            cut, others = [array.T for array in cut], others[::-1]
        window = _surroundings((cut[1] != 0) | (cut[2] != 0), spacing[others])
        planes.append(_plane(name, sides, [array[window] for array in cut], spacing[others]))
    return planes


def _surroundings(mask: np.ndarray, spacing: np.ndarray) -> tuple[slice, ...]:
    """A square around all that is labelled in a plane, so that a small nucleus is not lost in a brain."""
    if not mask.any():
        return (slice(None), slice(None))
    points = np.argwhere(mask)
    first, last = points.min(axis=0), points.max(axis=0) + 1
    length = ((last - first) * spacing).max()
    reach = (length / 2 + max(length / 4, _LEAST_MARGIN * spacing.min())) / spacing
    middle = (first + last) / 2
    return tuple(slice(max(0, int(m - r)), int(np.ceil(m + r))) for m, r in zip(middle, reach, strict=True))


def _plane(name: str, sides: str, arrays: list[np.ndarray], spacing: np.ndarray) -> Plane:
    image, reference, prediction = arrays
    size = (spacing * image.shape).tolist()
    return Plane(name, sides, size, grey_picture(image), small_mask(reference), small_mask(prediction))
