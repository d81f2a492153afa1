"""Every network of a data set side by side: its effective field above, and its prediction below."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rfseg.reporting.arms import Arm, grouped
from rfseg.reporting.erf_figure import draw_field, load_erf
from rfseg.reporting.examples import draw_overlay, load_example
from rfseg.reporting.style import (
    DPI,
    GREY,
    bitmap,
    draw_legend,
    label_colours,
    legend_shape,
    panel_grid,
    styled,
)
from rfseg.reporting.table import Column, part_name

_MOST_COLUMNS = 10
_MOST_LABELS_IN_KEY = 16
_CAPTION_ROOM, _EDGE = 0.22, 0.03  # inches


@styled
def gallery(arms: Sequence[Arm], case_numbers: Mapping[str, int]) -> Figure | None:
    """The pictures of each arm's first fold and seed, or None if the runs kept none."""
    pictures = {}
    for arm in arms:
        run = min(arm.runs, key=lambda run: (run.settings.get("fold") or 0, run.settings.get("seed") or 0))
        example = load_example(run.folder, "first") or load_example(run.folder, "median")
        pictures[arm] = load_erf(run.folder), example, run.metrics
    series = grouped((arm for arm in arms if any(pictures[arm][:2])), lambda arm: arm.series).values()
    if not series:
        return None
    lines = list(series) if max(map(len, series)) > 1 else [[arm for line in series for arm in line]]
    columns = min(_MOST_COLUMNS, max(map(len, lines)))
    lines = [line[start : start + columns] for line in lines for start in range(0, len(line), columns)]
    side = min(2.2, 11 / columns)
    titles = {arm: _title(arm, side) for line in lines for arm in line}
    room = 0.15 * max(title.count("\n") + 1 for title in titles.values()) + 0.1
    shapes: list[Sequence[float]] = [field.planes[0].shape for field, _, _ in pictures.values() if field]
    shapes += [example.planes[0].size for _, example, _ in pictures.values() if example]
    tall = side * min(1, max(0.4, *(height / width for height, width in shapes)))
    names = arms[0].data.get("labels") or {}
    colours = label_colours(
        [int(label) for label in {*names, *(k for a in arms for k in a.summary["labels"])}]
    )
    key = _colour_key(colours, names)
    across, _, high = legend_shape(key, columns * side)
    top = high + 0.15 * bool(key)
    step = 2 * tall + room + _CAPTION_ROOM
    figure = Figure(figsize=(columns * side, top + len(lines) * step), dpi=DPI)
    if key:
        draw_legend(figure, key, across)
    stamp = _Stamp(figure, side, tall)
    for row, line in enumerate(lines):
        y = (len(lines) - 1 - row) * step + _CAPTION_ROOM
        for column, arm in enumerate(line):
            x, (field, example, metrics) = column * side, pictures[arm]
            stamp.write(titles[arm], x, y + 2 * tall, "bottom")
            if field:
                draw_field(stamp.panel, field.planes[0], "after")
                stamp.press(x, y + tall)
            if example:
                draw_overlay(stamp.panel, example.planes[0], colours, max(0.5, 0.3 * side))
                stamp.press(x, y)
                dice = metrics.loc[metrics["case"] == example.case, "dice"].mean()
                caption = (
                    f"case {case_numbers.get(example.case, '?')}: {Column('dice').value({'dice': dice})}"
                )
                stamp.write(caption, x, y, "top")
    return figure


class _Stamp:
    """One panel that is drawn on and copied to each place, since making a panel costs more than filling it.

    Sizes and places are in inches, from the bottom left.
    """

    def __init__(self, figure: Figure, width: float, height: float) -> None:
        self._figure, self._width = figure, width
        inside = (width - 2 * _EDGE, height - 2 * _EDGE)
        self._scratch, (self.panel,) = panel_grid(1, 1, inside, margins=(_EDGE, _EDGE, _EDGE, _EDGE))

    def press(self, x: float, y: float) -> None:
        picture = np.asarray(bitmap(self._scratch))
        self._figure.figimage(picture, round(x * DPI), round(y * DPI), origin="upper")
        for artist in (*self.panel.images, *self.panel.lines, *self.panel.patches, *self.panel.texts):
            artist.remove()

    def write(self, text: str, x: float, y: float, side: str) -> None:
        inches = self._figure.dpi_scale_trans
        self._figure.text(x + self._width / 2, y, text, transform=inches, ha="center", va=side, size=7)


def _colour_key(colours: Mapping[int, str], names: Mapping[str, str]) -> dict[str, Patch]:
    """Empty where there is one label, or too many to list."""
    if not 1 < len(colours) <= _MOST_LABELS_IN_KEY:
        return {}
    return {
        f"{part_name(str(label), names)} ({label})": Patch(facecolor=colour, edgecolor=GREY, linewidth=0.5)
        for label, colour in colours.items()
    }


def _title(arm: Arm, inches: float) -> str:
    return textwrap.fill(arm.name.replace("_trf", " trf"), int(inches / 0.06))
