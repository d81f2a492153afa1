"""The effective receptive field drawn inside its theoretical box, beside the density that sets its rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from rfseg.reporting.planes import grey_picture, read_planes, write_planes
from rfseg.reporting.style import COLOURS, YELLOW, panel_grid, styled
from rfseg.run_folder import RunFolder

_COLOUR_MAP = "inferno"
_POWER = 0.25  # Most of a field's weight lies in outskirts a hundred times fainter than its peak.


@dataclass(frozen=True)
class ErfDensity:
    """The `density` of the gradient magnitudes at `values` (0 to 1), its threshold, and the ERF rate."""

    values: np.ndarray
    density: np.ndarray
    threshold: float
    rate: float


@dataclass(frozen=True)
class ErfView:
    """One output pixel's effective field, in 2D or 3D.

    Attributes:
        image: The network's input `(*grid)`.
        before, after: Gradient magnitudes `(*box)` before and after training. `before` may be None.
        box: The theoretical field on the grid: for each axis, its first and last index.
        point: The output pixel's index on the grid.
        spacing: Millimetres per pixel along each axis, or None.
    """

    image: np.ndarray
    before: np.ndarray | None
    after: np.ndarray
    box: Sequence[Sequence[int]]
    point: Sequence[int]
    spacing: Sequence[float] | None
    before_density: ErfDensity | None
    after_density: ErfDensity | None


@dataclass(frozen=True)
class ErfPlane:
    """A plane through the point. `heat` holds each stage's magnitudes to `_POWER`, from 0 to 255."""

    name: str
    image: np.ndarray
    shape: Sequence[int]
    box: Sequence[Sequence[int]]
    aspect: float
    heat: dict[str, np.ndarray]


@dataclass(frozen=True)
class ErfPicture:
    """All that the figure needs of a view. The stages are "before" and "after"."""

    planes: list[ErfPlane]
    densities: dict[str, ErfDensity]


def save_erf(run: RunFolder, view: ErfView) -> None:
    picture = _cut(view)
    content = {
        "planes": [vars(plane) for plane in picture.planes],
        "densities": {stage: vars(density) for stage, density in picture.densities.items()},
    }
    write_planes(run.figures / "erf.npz", content)


def load_erf(run: RunFolder) -> ErfPicture | None:
    stored = read_planes(run.figures / "erf.npz")
    if stored is None:
        return None
    densities = {stage: ErfDensity(**density) for stage, density in stored["densities"].items()}
    return ErfPicture([ErfPlane(**plane) for plane in stored["planes"]], densities)


@styled
def erf_figure(view: ErfView | ErfPicture) -> Figure:
    """For each stage, the field over the image (three planes of a volume), then its density."""
    picture = _cut(view) if isinstance(view, ErfView) else view
    stages = list(picture.planes[0].heat)
    count = len(stages) * (len(picture.planes) + 1)
    figure, panels = panel_grid(count, 4, (2.1, 2.1), (0.5, 0.8), (0.1, 0.2, 0.3, 0.6))
    unused = iter(panels)
    for stage in stages:
        title = f"{stage.capitalize()} training"
        for plane in picture.planes:
            panel = next(unused)
            draw_field(panel, plane, stage, zoom=True)
            panel.set_title(f"{title}, {plane.name}" if plane.name else title)
        _draw_density(next(unused), picture.densities.get(stage))
    width, height = figure.get_size_inches()
    bar = figure.add_axes((0.2 / width, 0.42 / height, 1.9 / width, 0.08 / height))
    scale = ScalarMappable(PowerNorm(_POWER, 0, 1), _COLOUR_MAP)
    ticks = [0, 0.01, 0.1, 1]
    figure.colorbar(
        scale, bar, orientation="horizontal", ticks=ticks, label="Relative magnitude", format="%g"
    )
    return figure


def draw_field(panel: Axes, plane: ErfPlane, stage: str, zoom: bool = False) -> None:
    """The image, the heat map and the yellow box. `zoom` keeps to the surroundings of a small box."""
    (top, bottom), (left, right) = ((first, last + 1) for first, last in plane.box)
    height, width = plane.shape
    panel.imshow(plane.image, "gray", vmin=0, vmax=255, extent=(0, width, height, 0), interpolation="none")
    heat = matplotlib.colormaps[_COLOUR_MAP](plane.heat[stage], bytes=True)
    heat[..., 3] = np.minimum(255, 90 + plane.heat[stage].astype(int))
    panel.imshow(heat, extent=(left, right, bottom, top), interpolation="none", aspect=plane.aspect)
    corner, size = (left, top), (right - left, bottom - top)
    panel.add_patch(Rectangle(corner, *size, fill=False, edgecolor=YELLOW, linewidth=1.2, clip_on=False))
    reach = max(size) if zoom else max(height, width)
    panel.set_xlim(min(left, max(0, left - reach)), max(right, min(width, right + reach)))
    panel.set_ylim(max(bottom, min(height, bottom + reach)), min(top, max(0, top - reach)))
    panel.set_axis_off()


def _draw_density(panel: Axes, curve: ErfDensity | None) -> None:
    if curve is None or not np.any(curve.density):
        panel.text(0.5, 0.5, "The magnitudes\nhave no density.", ha="center", transform=panel.transAxes)
        panel.set_axis_off()
        return
    values, density = np.asarray(curve.values), np.asarray(curve.density)
    density = density / density.max()
    panel.plot(values, density, color=COLOURS[0])
    panel.fill_between(values, density, where=values >= curve.threshold, color=COLOURS[0], alpha=0.25)
    panel.axvline(curve.threshold, color=COLOURS[1], linestyle="--", label=f"threshold {curve.threshold:.2g}")
    # Most magnitudes lie near zero, so the axis stops where the curve has nothing more to show.
    reach = max(values[density > 0.01].max() * 1.2, curve.threshold * 2.5)
    panel.set(xlim=(0, min(1, reach) or 1), ylim=(0, 1.2), title=f"ERF rate {curve.rate:.3g}")
    panel.set(xlabel="Relative magnitude", ylabel="Density", yticks=[])
    panel.locator_params("x", nbins=4)
    panel.legend(loc="upper right", borderaxespad=0, frameon=True, edgecolor="none", framealpha=1)


def _cut(view: ErfView) -> ErfPicture:
    image = np.asarray(view.image)
    spacing = view.spacing or [1.0] * image.ndim
    fields = {"before": view.before, "after": view.after}
    heat = {stage: _heat(np.asarray(field)) for stage, field in fields.items() if field is not None}
    planes = []
    for axes in combinations(range(image.ndim), 2):
        on_grid = tuple(slice(None) if axis in axes else int(at) for axis, at in enumerate(view.point))
        in_box = tuple(
            at if isinstance(at, slice) else int(np.clip(at, first, last) - first)
            for at, (first, last) in zip(on_grid, view.box, strict=True)
        )
        planes.append(
            ErfPlane(
                name="" if image.ndim == 2 else f"axes {axes[0]} and {axes[1]}",
                image=grey_picture(image[on_grid]),
                shape=image[on_grid].shape,
                box=[list(view.box[axis]) for axis in axes],
                aspect=spacing[axes[0]] / spacing[axes[1]],
                heat={stage: field[in_box] for stage, field in heat.items()},
            )
        )
    curves = {"before": view.before_density, "after": view.after_density}
    return ErfPicture(planes, {stage: curve for stage, curve in curves.items() if curve is not None})


def _heat(magnitudes: np.ndarray) -> np.ndarray:
    magnitudes = np.nan_to_num(np.abs(magnitudes))
    return ((magnitudes / (magnitudes.max() or 1)) ** _POWER * 255).round().astype(np.uint8)
