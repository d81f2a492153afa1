"""Every network of a data set side by side: its effective field above, and its prediction below."""

import textwrap
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from rfseg.reporting.arms import Arm, grouped
from rfseg.reporting.erf_figure import draw_field, load_erf
from rfseg.reporting.examples import draw_overlay, label_colours, load_example
from rfseg.reporting.style import panel_grid, styled
from rfseg.reporting.table import Column

_MOST_COLUMNS = 10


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
    cell = (side - 0.06, 2 * side * min(1, max(0.4, *(height / width for height, width in shapes))))
    figure, cells = panel_grid(
        len(lines) * columns, columns, cell, (0.06, room + 0.25), (0.05, 0.05, room, 0.25)
    )
    for index, lower in enumerate(cells):
        line, column = lines[index // columns], index % columns
        lower.set_axis_off()
        if column >= len(line):
            continue
        arm = line[column]
        field, example, metrics = pictures[arm]
        x, y, width, height = lower.get_position().bounds
        lower.set_position((x, y, width, 0.485 * height))
        figure.text(x + width / 2, y + 1.02 * height, titles[arm], ha="center", va="bottom", size=7)
        if field:
            upper = figure.add_axes((x, y + 0.515 * height, width, 0.485 * height))
            draw_field(upper, field.planes[0], "after")
        if example:
            labels = {*(arm.data.get("labels") or ()), *arm.summary["labels"]}
            draw_overlay(
                lower, example.planes[0], label_colours([int(label) for label in labels]), 0.3 * side
            )
            dice = Column("dice").value({"dice": metrics.loc[metrics["case"] == example.case, "dice"].mean()})
            caption = f"case {case_numbers.get(example.case, '?')}: {dice}"
            figure.text(x + width / 2, y - 0.02 * height, caption, ha="center", va="top", size=7)
    return figure


def _title(arm: Arm, inches: float) -> str:
    return textwrap.fill(arm.name.replace("_trf", " trf"), int(inches / 0.06))
