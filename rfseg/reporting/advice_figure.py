"""The picture of a recommendation: the field on an image, the evidence for it, and any experiment."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from scipy import ndimage

from rfseg.advice.recommendation import Measurement, Recommendation
from rfseg.advice.sampling import Example
from rfseg.reporting.planes import grey_picture
from rfseg.reporting.style import BRIGHT, COLOURS, GREY, YELLOW, panel_grid, styled


@styled
def advice_figure(advice: Recommendation, example: Example) -> Figure:
    """`example` is a training image that holds the label which needs the most."""
    figure, panels = panel_grid(3 if advice.measured else 2, 3, (2.9, 2.6), margins=(0.1, 0.15, 0.3, 0.5))
    _draw_field(panels[0], advice, example)
    _draw_evidence(panels[1], advice)
    if advice.measured:
        _draw_experiment(panels[2], advice.measured, advice.trf)
    return figure


def _draw_field(panel: Axes, advice: Recommendation, example: Example) -> None:
    """The field around the structure's innermost pixel; for a volume, on the slice that shows the most."""
    image, pixel = example.image[0], list(example.pixel)
    inside = example.classes == advice.labels.index(advice.deciding) + 1
    if image.ndim == 3:
        across = 2 - int(np.argmax(np.round(pixel[::-1], 1)))
        index = int(np.moveaxis(inside, across, 0).sum((1, 2)).argmax())
        image, inside = (np.rot90(volume.take(index, across)) for volume in (image, inside))
        pixel = np.delete(pixel, across)[::-1].tolist()
    height, width = np.multiply(image.shape, pixel)
    rows, columns = ((np.arange(side) + 0.5) * step for side, step in zip(image.shape, pixel, strict=True))
    panel.imshow(grey_picture(image), cmap="gray", vmin=0, vmax=255, extent=(0, width, height, 0))
    if min(inside.shape) > 1:
        panel.contour(columns, rows, inside, [0.5], colors=BRIGHT[0], linewidths=0.8)
    row, column = np.unravel_index(ndimage.distance_transform_edt(inside, pixel).argmax(), inside.shape)
    corner = (float(columns[column]) - advice.trf / 2, float(rows[row]) - advice.trf / 2)
    panel.add_patch(Rectangle(corner, advice.trf, advice.trf, fill=False, edgecolor=YELLOW, linewidth=1.5))
    panel.plot(columns[column], rows[row], "+", color=YELLOW)
    millimetres = f", {advice.trf_mm:g} mm" if advice.trf_mm else ""
    panel.set_title(f"Advised field: {advice.trf} pixels{millimetres}")
    panel.set_axis_off()


def _draw_evidence(panel: Axes, advice: Recommendation) -> None:
    tested = [label for label in advice.labels if label.dice]
    for index, label in enumerate(tested):
        style: dict[str, Any] = {
            "color": COLOURS[index % len(COLOURS)],
            "linestyle": "-" if index < len(COLOURS) else "-.",
        }
        # A legend leaves out a name that starts with an underscore, hence the value in front.
        name = f"{label.label} {label.name[:24]}" if index < 2 * len(COLOURS) else None
        panel.plot(advice.windows, label.dice, marker=".", label=name, **style)
    if baseline := advice.deciding.paper_rule_trf:
        panel.axvline(baseline, color=GREY, linestyle=":", label=f"rule of Loos et al., {baseline}")
    panel.set(title="A small classifier, on held-out patients", ylabel="Dice", ylim=(0, 1.02))
    _finish(panel, "Window (source pixels)", advice.trf)


def _draw_experiment(panel: Axes, measured: Measurement, advised: int) -> None:
    panel.plot(measured.fields, measured.dice, marker="o", color=COLOURS[0])
    dice = measured.dice[measured.fields.index(measured.saturation)]
    name = f"saturation, {measured.saturation:.0f}"
    panel.plot(measured.saturation, dice, "o", markersize=10, fillstyle="none", color=COLOURS[1], label=name)
    panel.set(title=f"U-Nets of {measured.parameters:,} parameters", ylabel="Validation Dice")
    _finish(panel, "Field (source pixels)", advised)


def _finish(panel: Axes, x_label: str, advised: int) -> None:
    panel.axvline(advised, color="black", linestyle="--", linewidth=1, label=f"advice, {advised}")
    panel.set(xscale="log", xlabel=x_label)
    panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.grid(axis="y")
    panel.legend(loc="best", fontsize=7, frameon=True, edgecolor="none")
