"""The charts of a study's report. A series keeps its colour and its marker from one chart to the next."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import cbook
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from rfseg.advice.curves import SATURATION_TOLERANCE
from rfseg.reporting.arms import grouped
from rfseg.reporting.statistics import WITH_UNIT
from rfseg.reporting.style import COLOURS, GREY, LETTER_WIDTH, draw_legend, legend_shape, panel_grid, styled
from rfseg.reporting.table import heading

Row = Mapping[str, Any]
Looks = Mapping[str, dict[str, Any]]
_MARKERS = "osD^vPX<>*"
_PAGE_WIDTH = 9.6
_TICK_STEPS = (1, 2, 2.5, 5, 10)
_LONGEST_STRUCTURE = 19
_SEED_DASH: dict[str, Any] = {"linestyle": "", "marker": "_", "markersize": 8, "markeredgewidth": 0.7}
_AXIS_TITLES = {
    "trf": "TRF (pixels)",
    "gflop": "GFLOP a forward pass",
    "minutes": "Training minutes",
    "erf_rate": "ERF rate",
    "best_epoch": "Epochs to the best model",
    "dice_gain": "Dice difference",
    "assd_gain": "ASSD difference",
    "volume_to_surface": "Volume-to-surface ratio",
}
# A second line beside a series: its key in a row, and its entry in the legend.
_COMPANIONS = {"erf_rate": ("erf_rate_before_training", "before training")}


def series_looks(names: Sequence[str]) -> Looks:
    """Colour and marker both differ, so that a grey print loses nothing."""
    return {
        name: {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}
        for index, name in enumerate(dict.fromkeys(names))
    }


@styled
def chart(rows: Sequence[Row], x: str, y: str, looks: Looks, joined: bool = True) -> Figure | None:
    """`y` against `x`, with a panel per `dataset` and a line per `series`. None if nothing can be compared.

    Bars show `Y_low` to `Y_high`, dashes show `Y_by_seed`, and a dotted line shows `published_Y`.
    A chart that is not `joined` is one of Dice against a cost.
    """
    known = [row for row in rows if np.isfinite(_values([row], x) + _values([row], y)).all()]
    parts = grouped(known, lambda row: row["dataset"]).items()
    panels = {
        title: part for title, part in parts if (len({row[x] for row in part}) if joined else len(part)) > 1
    }
    if not panels:
        return None
    companion, companion_name = _COMPANIONS.get(y, (f"published_{y}", "published"))
    shown = [row for part in panels.values() for row in part]
    legend = {row["series"]: Line2D([], [], linestyle="", **looks[row["series"]]) for row in shown}
    if joined and any(row.get(companion) is not None for row in shown):
        legend[companion_name] = Line2D([], [], color=GREY, linestyle=":", marker="o", fillstyle="none")
    if any(_seed_means(row, y) for row in shown):
        legend["each seed"] = Line2D([], [], color=GREY, **_SEED_DASH)
    figure, axes = _panels_under_legend(len(panels), legend)
    for panel, (title, part) in zip(axes, panels.items(), strict=True):
        for name, line in grouped(sorted(part, key=lambda row: row[x]), lambda row: row["series"]).items():
            _draw_series(panel, line, x, y, looks[name], companion if joined else None)
        if y.endswith("_gain"):
            panel.axhline(0, color=GREY, linewidth=0.8)
        panel.set_title(_wrapped(title, 2.3 if len(panels) > 2 else 4))
        _finish_axis(panel, "x", x, part)
        _finish_axis(panel, "y", y, part)
        panel.grid(axis="y")
        if x == "volume_to_surface":
            _name_structures(panel, part)
        elif not joined:
            _name_best_value(panel, part, x)
    return figure


@styled
def box_plots(
    panels: Mapping[str, Mapping[str, np.ndarray]],
    title: str,
    colours: Mapping[str, str],
    shared: bool = False,
) -> Figure | None:
    """Tukey's box plots of `{panel: {arm: values}}`, with the arms' names down the left.

    With `shared`, all panels have one scale.
    """
    panels = {
        name: {arm: values[np.isfinite(values)] for arm, values in boxes.items() if np.isfinite(values).any()}
        for name, boxes in panels.items()
    }
    panels = {name: boxes for name, boxes in panels.items() if boxes}
    if not panels:
        return None
    columns = min(4, len(panels))
    names = list(panels)
    # Each row of panels lists the arms that any of its panels has.
    rows = [
        list(dict.fromkeys(arm for name in names[start : start + columns] for arm in panels[name]))
        for start in range(0, len(names), columns)
    ]
    left = 0.25 + LETTER_WIDTH * max(len(arm) for row in rows for arm in row)
    width = min(4.5, max(1.6, (_PAGE_WIDTH - left) / columns - 0.3))
    size = (width, 0.25 + 0.17 * max(map(len, rows)))
    figure, axes = panel_grid(len(panels), columns, size, (0.3, 0.9), (left, 0.2, 0.45, 0.5))
    for index, (panel, (name, boxes)) in enumerate(zip(axes, panels.items(), strict=True)):
        arms = rows[index // columns]
        _draw_boxes(panel, {arms.index(arm): (values, colours[arm]) for arm, values in boxes.items()})
        panel.set(ylim=(len(arms) - 0.4, -0.6), xlabel=title, title=_wrapped(name, width))
        named = arms if index % columns == 0 else []
        panel.set_yticks(range(len(named)), named)
        panel.tick_params("y", length=0)
        panel.grid(axis="x")
        scaled_by = panels.values() if shared else [boxes]
        _scale_boxes(panel, np.concatenate([values for part in scaled_by for values in part.values()]))
    return figure


def _draw_series(
    panel: Axes, line: Sequence[Row], x: str, y: str, look: dict[str, Any], companion: str | None
) -> None:
    places = _values(line, x)
    panel.plot(places, _values(line, y), linestyle="-" if companion else "", **look)
    ends = _values(line, f"{y}_low"), _values(line, f"{y}_high")
    if np.isfinite(ends).any():
        panel.vlines(places, *ends, color=look["color"], linewidth=0.9, alpha=0.7)
    if seeds := [(row[x], value) for row in line for value in _seed_means(row, y)]:
        panel.plot(*zip(*seeds, strict=True), color=look["color"], **_SEED_DASH)
    if companion and np.isfinite(others := _values(line, companion)).any():
        panel.plot(places, others, linestyle=":", linewidth=1, fillstyle="none", **look)


def _seed_means(row: Row, key: str) -> Sequence[float]:
    return row.get(f"{key}_by_seed", ()) if row.get("seeds", 1) > 1 else ()


def _name_structures(panel: Axes, rows: Sequence[Row]) -> None:
    """Write each structure's name up from the axis, unless it would run into its neighbour's."""
    low, high = panel.get_xlim()
    least_gap, last = 0.13 * (high - low) * panel.figure.dpi / panel.bbox.width, -np.inf
    bottom, top = panel.get_ylim()
    panel.set_ylim(bottom - 0.45 * (top - bottom), top)
    for ratio, name in sorted({(row["volume_to_surface"], row["label_name"]) for row in rows}):
        if ratio - last >= least_gap:
            short = name if len(name) <= _LONGEST_STRUCTURE else f"{name[: _LONGEST_STRUCTURE - 3]}..."
            where = panel.get_xaxis_transform()
            panel.text(ratio, 0.02, short, transform=where, rotation=90, ha="center", color=GREY, size=7)
            last = ratio


def _name_best_value(panel: Axes, rows: Sequence[Row], cost: str) -> None:
    """Ring and name the cheapest arm whose Dice is within the saturation margin of the highest."""
    enough = max(row["dice"] for row in rows) - SATURATION_TOLERANCE
    best = min((row for row in rows if row["dice"] >= enough), key=lambda row: (row[cost], -row["dice"]))
    panel.plot(best[cost], best["dice"], "o", color="black", fillstyle="none", markersize=9, clip_on=False)
    bottom, top = panel.get_ylim()
    panel.set_ylim(bottom - 0.12 * (top - bottom), top)
    name = _wrapped(f"\N{WHITE CIRCLE} {best['network']}", 1.2 * panel.bbox.width / panel.figure.dpi)
    panel.text(0.98, 0.02, name, transform=panel.transAxes, ha="right", va="bottom", size=7)


def _draw_boxes(panel: Axes, boxes: Mapping[int, tuple[np.ndarray, str]]) -> None:
    """A few collections draw ten times as fast as Matplotlib's seven artists for each box."""
    places, colours = list(boxes), [colour for _, colour in boxes.values()]
    stats = [cbook.boxplot_stats(values)[0] for values, _ in boxes.values()]
    panel.hlines(places, _values(stats, "whislo"), _values(stats, "whishi"), colours, linewidth=0.9)
    panel.hlines(places, _values(stats, "q1"), _values(stats, "q3"), colours, linewidth=7, alpha=0.6)
    panel.plot(_values(stats, "med"), places, "|", color="black", markersize=8)
    fliers = [box["fliers"] for box in stats]
    panel.plot(
        np.concatenate(fliers), np.repeat(places, list(map(len, fliers))), ".", color=GREY, markersize=2
    )


def _scale_boxes(panel: Axes, values: np.ndarray) -> None:
    if values.max() > 20 * max(np.median(values), 1):  # a miss costs the image's diagonal
        panel.set_xscale("symlog", linthresh=1, linscale=0.5)
        panel.set_xlim(0, 1.5 * values.max())
    else:
        margin = 0.06 * np.ptp(values) or 0.05
        panel.set_xlim(values.min() - margin, values.max() + margin)
        panel.xaxis.set_major_locator(MaxNLocator(4, steps=_TICK_STEPS))
    panel.xaxis.set_major_formatter("{x:g}")


def _panels_under_legend(count: int, legend: Mapping[str, Line2D]) -> tuple[Figure, list[Axes]]:
    columns = count if count < 5 else 3 if count in (5, 6, 9) else 4
    width = min(3.8, (_PAGE_WIDTH - 0.15) / columns - 0.75)
    across, wide, high = legend_shape(legend, columns * (width + 0.75))
    margins = (0.75, max(0.15, wide + 0.2 - columns * (width + 0.75)), 0.55 + high, 0.5)
    figure, axes = panel_grid(count, columns, (width, 0.75 * width), (0.75, 0.85), margins)
    draw_legend(figure, legend, across)
    return figure, axes


def _finish_axis(panel: Axes, which: str, key: str, rows: Sequence[Row]) -> None:
    axis = panel.xaxis if which == "x" else panel.yaxis
    width, height = np.divide(panel.bbox.size, panel.figure.dpi)
    units = {row["unit"] for row in rows if row.get("unit")}
    unit = f" ({' or '.join(sorted(units))})" if key.removesuffix("_gain") in WITH_UNIT and units else ""
    if which == "x" or unit or panel.bbox.x0 < panel.figure.dpi:  # else the first of its row says it
        axis.set_label_text(_AXIS_TITLES.get(key, heading(key)) + unit)
    companion = _COMPANIONS.get(key, (key,))[0]
    values = np.concatenate([_values(rows, key), _values(rows, companion)])
    low, high = np.nanmin(values), np.nanmax(values)
    if key in ("object_rate", "erf_rate", "gflop", "minutes") and low > 0 and high > 20 * low:
        panel.set(**{f"{which}scale": "log"})
        axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 3)))
        axis.set_minor_locator(NullLocator())
    else:
        bins = 6 if width > 2 else 5
        axis.set_major_locator(MaxNLocator(bins, steps=_TICK_STEPS, integer=key in ("trf", "best_epoch")))
    axis.set_major_formatter("{x:g}")
    # A fixed place spares a search through the tick labels.
    axis.set_label_coords(*((0.5, -0.27 / height) if which == "x" else (-0.5 / width, 0.5)))


def _values(rows: Sequence[Row], key: str) -> np.ndarray:
    return np.array([row.get(key) for row in rows], dtype=float)


def _wrapped(text: str, inches: float) -> str:
    return textwrap.fill(text, int(inches / 0.075), max_lines=2, placeholder="...")
