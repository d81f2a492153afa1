"""One report over many runs: a page, with its tables and figures as files of their own."""

import gc
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from rfseg.advice.curves import SATURATION_TOLERANCE
from rfseg.reporting import study_tables as tables
from rfseg.reporting.arms import Arm, dataset_names, find_arms
from rfseg.reporting.comparisons import (
    comparable,
    labels_of,
    paired_tests,
    structure_gains,
)
from rfseg.reporting.galleries import gallery
from rfseg.reporting.page import render_page
from rfseg.reporting.report_folder import ReportFolder
from rfseg.reporting.statistics import SCORES
from rfseg.reporting.study_figures import Looks, box_plots, chart, series_looks
from rfseg.reporting.study_runs import StudyRun, without_paths
from rfseg.reporting.study_tables import Datasets, all_arms
from rfseg.reporting.table import Table, heading, part_name

_MOST_BOX_PANELS = 24
_BARS = "Bars are 95% intervals over patients."
_BOXES = "Boxes span the quartiles of the cases; whiskers reach the last case within 1.5 boxes of them."


@dataclass(frozen=True)
class Chart:
    """A figure to publish, if there is one. The page hides a `folded` one until it is asked for."""

    name: str
    title: str
    note: str
    figure: Figure | None
    folded: bool = False
    scans: bool = False


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """Figures are many small objects. Searching them at the usual rate takes a tenth of a report's time."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_rare_garbage_collection()
def write_study_report(runs: Sequence[StudyRun], output: Path, galleries: bool = True) -> Path:
    """Write the report into the folder `output`, and return the path of its page."""
    folder = ReportFolder(output)
    names = dataset_names(runs)
    datasets = find_arms(names)
    tests = {pair: row for arms in datasets.values() for pair, row in paired_tests(arms).items()}
    against_best, all_pairs = tables.paired_tables(datasets, tests)
    looks = series_looks([arm.series for arm in all_arms(datasets)])
    key = _number_cases(datasets)
    sections = {
        "Overview": [tables.overview_table(datasets)],
        "Scores": _scores(datasets, looks),
        "Receptive field": _fields(datasets, looks),
        "Paired tests": _pairs(tables.gate_table(datasets, tests), against_best, looks),
        "Cost": _costs(datasets, looks),
        "Structures": _structures(datasets, looks),
        "Galleries": _galleries(datasets, key) if galleries else [],
        "Runs": [tables.run_table(runs, names, datasets), tables.settings_table(datasets)],
    }
    with folder.writing():
        shown = {
            title: [block for item in items if (block := _publish(item, folder))]
            for title, items in sections.items()
        }
        folder.write_table(all_pairs)
        folder.write_csv("cases", *_case_scores(datasets, key))
        folder.write_key(runs, key)
        folder.write_page(
            render_page(
                "study.html",
                sections={title: blocks for title, blocks in shown.items() if blocks},
                states=Counter(run.state for run in runs),
                runs=len(runs),
                left_out=sum(run.state == "finished" and bool(run.remark) for run in runs),
                arms=len(all_arms(datasets)),
                datasets=list(datasets),
                synthetic=[name for name, arms in datasets.items() if arms[0].data.get("synthetic")],
                unpaired=[name for name, arms in datasets.items() if len(comparable(arms)) > 1],
                credits={
                    name: [without_paths(arms[0].data.get(key)) for key in ("source", "licence")]
                    for name, arms in datasets.items()
                },
            )
        )
    return folder.page


def _publish(item: Table | Chart, folder: ReportFolder) -> Any:
    """Write an item's files, and return what the page shows of it. Figures are let go one by one."""
    if isinstance(item, Table):
        folder.write_table(item)
        return {"table": item} if item else None
    if item.figure is None:
        return None
    source = folder.write_figure(item.name, item.figure, item.scans)
    return vars(item) | {"figure": None, "source": source, "width": round(115 * item.figure.get_figwidth())}


def _series_rows(datasets: Datasets) -> list[dict[str, Any]]:
    return [arm.row | {"series": arm.series} for arm in all_arms(datasets)]


def _scores(datasets: Datasets, looks: Looks) -> Iterator[Table | Chart]:
    yield from tables.score_tables(datasets)
    yield from tables.published_tables(datasets)
    for score in ("dice", "assd"):
        panels = {
            _with_unit(name, arms, score): {arm.name: _case_means(arm, score) for arm in arms}
            for name, arms in datasets.items()
        }
        figure = box_plots(panels, heading(score), _arm_colours(datasets, looks))
        yield Chart(f"{score}_boxes", f"{heading(score)} of the test cases", _BOXES, figure, score != "dice")


def _fields(datasets: Datasets, looks: Looks) -> Iterator[Table | Chart]:
    rows = _series_rows(datasets)
    by_trf, saturation, fields = tables.field_tables(datasets)
    notes = {
        "dice": _BARS,
        "erf_rate": "The share of the theoretical field that counts, before and after training.",
        "object_rate": "The structure's box over the centre pixel's field: above 1, it does not fit.",
        "best_epoch": "The epoch whose weights were kept, as a mean over runs.",
    }
    for key in (*notes, "assd", "jaccard", "sensitivity", "specificity", "accuracy"):
        title = f"{heading(key).removesuffix(' after training')} against TRF"
        yield Chart(
            f"{key}_by_trf", title, notes.get(key, _BARS), chart(rows, "trf", key, looks), key not in notes
        )
        if key == "dice":
            yield from (by_trf, saturation)
    yield fields


def _pairs(gates: Table, against_best: Table, looks: Looks) -> Iterator[Table | Chart]:
    figure = chart(gates.rows, "trf", "dice_gain", looks)
    yield Chart("gate_gain", "What attention gates add", f"Attention U-Net minus U-Net. {_BARS}", figure)
    yield from (gates, against_best)


def _costs(datasets: Datasets, looks: Looks) -> Iterator[Table | Chart]:
    note = (
        f"A point for each arm; a ring marks the cheapest within {SATURATION_TOLERANCE} of the best. {_BARS}"
    )
    for key, title in (("gflop", "FLOPs"), ("minutes", "training time")):
        figure = chart(_series_rows(datasets), key, "dice", looks, joined=False)
        yield Chart(f"dice_by_{key}", f"Dice against {title}", note, figure)
    yield tables.cost_table(datasets)


def _structures(datasets: Datasets, looks: Looks) -> Iterator[Table | Chart]:
    yield from tables.part_tables(datasets)
    colours = _arm_colours(datasets, looks)
    for number, (name, arms) in enumerate(datasets.items(), 1):
        for kind in ("groups", "labels") if len(arms[0].summary["labels"]) > 1 else ():
            keys = list(arms[0].summary[kind])
            more = f" The first {_MOST_BOX_PANELS} are shown." if len(keys) > _MOST_BOX_PANELS else ""
            for score in ("dice", "assd"):
                panels = {
                    f"{part_name(key, arms[0].data.get('labels') or {})} ({key})": {
                        arm.name: _case_means(arm, score, labels_of(key)) for arm in arms
                    }
                    for key in keys[:_MOST_BOX_PANELS]
                }
                figure = box_plots(panels, _with_unit(heading(score), arms, score), colours, shared=True)
                title = f"{name}: {heading(score)} by {kind[:-1]}"
                yield Chart(f"set{number}_{score}_by_{kind[:-1]}", title, _BOXES + more, figure)
    gains = [row for arms in datasets.values() for row in structure_gains(arms)]
    lines = [
        row | {"series": row["network"], "dataset": f"{row['dataset']}, against {row['against']}"}
        for row in gains
    ]
    for score in ("dice", "assd"):
        figure = chart(lines, "volume_to_surface", f"{score}_gain", _arm_looks(datasets, looks))
        title = f"{heading(score)} difference against volume-to-surface ratio"
        note = f"A point for each left-right group, or label outside one; the thinnest is leftmost. {_BARS}"
        yield Chart(f"{score}_gain_by_ratio", title, note, figure)
    yield tables.gain_table(gains)
    figure = chart(_series_rows(datasets), "trf", "isolated_regions", looks)
    yield Chart(
        "isolated_regions_by_trf", "Isolated regions against TRF", f"Per case and label. {_BARS}", figure
    )
    yield tables.region_table(datasets)


def _galleries(datasets: Datasets, key: pd.DataFrame) -> Iterator[Chart]:
    note = (
        "Above, the effective field after training, inside the yellow TRF box. "
        "Below, a test case and its Dice, with the prediction filled and the reference outlined."
    )
    for number, (name, arms) in enumerate(datasets.items(), 1):
        cases = key[key["dataset"] == name]
        numbers = dict(zip(cases["case"], cases["case_number"], strict=True))
        yield Chart(f"set{number}_gallery", name, note, gallery(arms, numbers), scans=True)


def _case_means(arm: Arm, score: str, labels: Sequence[int] | None = None) -> Any:
    """Each case's mean over seeds and labels. There are no distances for an arm that mixes units."""
    values = arm.by_case[score][: 0 if score == "assd" and arm.summary["unit"] is None else None]
    if labels:
        values = values[values.index.isin(labels, level="label")]
    return values.groupby(level="case").mean().to_numpy(float)


def _with_unit(title: str, arms: Sequence[Arm], score: str) -> str:
    units = sorted({arm.summary["unit"] for arm in arms} - {None})
    return f"{title} ({' or '.join(units)})" if score == "assd" and units else title


def _arm_colours(datasets: Datasets, looks: Looks) -> dict[str, str]:
    return {arm.name: looks[arm.series]["color"] for arm in all_arms(datasets)}


def _arm_looks(datasets: Datasets, looks: Looks) -> Looks:
    """The series' looks, and new ones for the arms of a series that has several."""
    several = [arm.name for arm in all_arms(datasets) if len(arm.summary["labels"]) > 1]
    return series_looks([*looks, *several])


def _number_cases(datasets: Datasets) -> pd.DataFrame:
    cases = sorted({(arm.dataset, *case) for arm in all_arms(datasets) for case in arm.test_cases})
    key = pd.DataFrame(cases, columns=["dataset", "patient", "case"])
    return key.assign(
        case_number=key.groupby(["dataset", "case"], sort=False).ngroup() + 1,
        patient_number=key.groupby(["dataset", "patient"], sort=False).ngroup() + 1,
    )


def _case_scores(datasets: Datasets, key: pd.DataFrame) -> tuple[Iterator[dict[str, Any]], list[str]]:
    """Every counted run's scores, under the numbers of their cases and patients."""
    numbers = {(row["dataset"], row["patient"], row["case"]): row for row in key.to_dict("records")}
    rows = (
        row | numbers[arm.dataset, row["patient"], row["case"]] | {"network": arm.name, "run": run.number}
        for arm in all_arms(datasets)
        for run in arm.runs
        for row in run.metrics.to_dict("records")
    )
    return rows, [
        "dataset",
        "network",
        "run",
        "case_number",
        "patient_number",
        "label",
        "status",
        *SCORES,
        "unit",
    ]
