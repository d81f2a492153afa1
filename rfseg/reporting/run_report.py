"""The `report.html` of one run."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rfseg.files import write_text
from rfseg.reporting.erf_figure import erf_figure, load_erf
from rfseg.reporting.examples import example_figure, load_example
from rfseg.reporting.page import embedded, render_page
from rfseg.reporting.statistics import SCORES, STATUSES, WITH_UNIT
from rfseg.reporting.style import COLOURS, GREY, label_colours, panel_grid, render, styled
from rfseg.reporting.table import PART_COLUMNS, PART_TABLES, Column, Table, part_name, part_rows, unit_rows
from rfseg.run_folder import RunFolder

_HEADLINES = ("dice", "jaccard", "assd", "hd95")
_LOWEST_CASES = 10


def write_run_report(run: RunFolder) -> Path:
    """Write the run's page from its other files. The page names cases: it is for the data's owners."""
    config, summary, metrics = run.config(), run.summary(), run.metrics()
    data = config.get("data", {})
    names = data.get("labels") or {}
    colours = label_colours([int(label) for label in {*names, *summary.get("labels", {})}])
    history = run.history() if run.history_file.is_file() else pd.DataFrame()
    curves = None if history.empty else learning_curves(history, summary.get("best_epoch"))
    erf = load_erf(run)
    cases = _case_scores(metrics)
    splits = run.split().groupby("split") if run.split_file.is_file() else []
    page = render_page(
        "run.html",
        config=config,
        data=data,
        summary=summary,
        headlines=_scores(summary, _HEADLINES),
        more_scores=_scores(summary, [score for score in SCORES if score not in _HEADLINES]),
        tables=[_removal_table(summary), *_part_tables(summary, names)],
        lowest=Table(
            "lowest",
            "The test cases with the lowest Dice",
            "Means over each case's labels. metrics.csv has every case.",
            ["case", "patient", "dice", "assd", "hd95", "unit", "missed", "spurious"],
            list(cases.values())[:_LOWEST_CASES],
        ),
        examples=_examples(run, cases, colours),
        legend=[(part_name(str(label), names), colour) for label, colour in colours.items()],
        curves=embedded(render(curves, "svg"), "svg") if curves else None,
        erf=embedded(render(erf_figure(erf), "png", dpi=160)) if erf else None,
        field=_field_figures(summary),
        splits={name: (len(part), part["patient"].nunique()) for name, part in splits},
        settings={key: _as_text(value) for key, value in run.settings().items() if value not in (None, [])},
        records={
            key.capitalize(): {name: _as_text(value) for name, value in config[key].items()}
            for key in ("preparation", "inference", "hardware", "versions")
            if isinstance(config.get(key), dict)
        },
    )
    write_text(run.report_file, page)
    return run.report_file


@styled
def learning_curves(history: pd.DataFrame, best_epoch: int | None) -> Figure:
    """Losses, validation Dice and learning rate by epoch, with the epoch whose weights were kept."""
    figure, (loss, dice, rate) = panel_grid(3, 3, (2.75, 1.9))
    lines = (
        (loss, "train_loss", "training", COLOURS[0], "--"),
        (loss, "val_loss", "validation", COLOURS[1], "-"),
        (dice, "val_dice", None, COLOURS[1], "-"),
        (rate, "learning_rate", None, "black", "-"),
    )
    for panel, column, label, colour, dashes in lines:
        known = history.reindex(columns=["epoch", column]).astype(float).dropna().to_numpy()
        marker = "o" if len(known) <= 30 else ""
        panel.plot(*known.T, dashes, color=colour, label=label, marker=marker, markersize=3)
    for panel, title in (
        (loss, "Loss"),
        (dice, "Validation Dice"),
        (rate, "Learning rate, as each epoch starts"),
    ):
        if best_epoch is not None:
            panel.axvline(best_epoch, color=GREY, linestyle=":", label=f"best epoch, {best_epoch}")
        panel.set(title=title, xlabel="Epoch")
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        panel.yaxis.set_major_formatter("{x:.4g}")
        panel.grid(axis="y")
    rate.set_ylim(0, rate.get_ylim()[1] * 1.05)
    loss.legend(loc="upper right", frameon=True, edgecolor="none", framealpha=0.9)
    return figure


def _scores(summary: Mapping[str, Any], keys: Sequence[str]) -> list[tuple[Column, dict[str, Any], str]]:
    """Each score with its row and unit. A distance appears once for each unit that the cases have."""
    rows = unit_rows(summary)
    return [
        (Column(key, interval=True), row, (row.get("unit") or "") if key in WITH_UNIT else "")
        for key in keys
        for row in ((rows[1:] or rows) if key in WITH_UNIT else rows[:1])
        if key in row
    ]


def _part_tables(summary: Mapping[str, Any], names: Mapping[str, str]) -> list[Table]:
    return [
        Table(kind, title, note, PART_COLUMNS, part_rows(summary, kind, names))
        for kind, (title, note) in PART_TABLES.items()
    ]


def _removal_table(summary: Mapping[str, Any]) -> Table:
    stages = {"before": summary["before_removal"], "after": summary} if summary.get("before_removal") else {}
    scores = [Column(key, interval=True) for key in ("dice", "assd", "hd95")]
    return Table(
        "removal",
        "Before and after the removal of isolated regions",
        "All other scores on this page, and the saved masks, are those after removal.",
        [Column("stage", "Removal"), *scores, "unit", "isolated_regions", *STATUSES],
        [{"stage": stage, **row} for stage, part in stages.items() for row in unit_rows(part)],
    )


def _case_scores(metrics: pd.DataFrame | None) -> dict[str, dict[str, Any]]:
    """Each case's means over its labels, from the lowest Dice up."""
    if metrics is None or metrics.empty:
        return {}
    flagged = metrics.assign(**{status: metrics["status"] == status for status in ("missed", "spurious")})
    how = {"dice": "mean", "assd": "mean", "hd95": "mean", "missed": "sum", "spurious": "sum"}
    how |= {key: "first" for key in ("patient", "unit") if key in metrics}
    cases = flagged.groupby("case", as_index=False).agg(how).sort_values("dice", kind="stable")
    return {row["case"]: row for row in cases.to_dict("records")}


def _examples(run: RunFolder, cases: Mapping[str, Any], colours: dict[int, str]) -> list[dict[str, Any]]:
    return [
        {
            "rank": rank,
            "case": example.case,
            "dice": Column("dice").value(cases.get(example.case, {})),
            "volume": len(example.planes) > 1,
            "oriented": bool(example.planes[0].sides),
            "source": embedded(render(example_figure(example, colours), "png", dpi=160)),
        }
        for rank in ("best", "median", "worst")
        if (example := load_example(run, rank))
    ]


def _field_figures(summary: Mapping[str, Any]) -> dict[str, str]:
    def per_axis(sizes: Any) -> str:
        # An axis is given as its size, or as its first and last pixel.
        return " \N{MULTIPLICATION SIGN} ".join(
            str(size if np.ndim(size) == 0 else size[1] - size[0] + 1) for size in sizes
        )

    sizes = {
        "TRF, largest": summary.get("trf_per_axis"),
        "TRF of the centre pixel": summary.get("trf_centre"),
    }
    figures = {title: per_axis(values) for title, values in sizes.items() if values}
    columns = [Column(key) for key in ("erf_rate_before_training", "erf_rate", "object_rate")]
    return figures | {column.title: column.value(summary) for column in columns}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
