"""The tables of a study's report. None holds the name of a case or a patient, or a path."""

from collections.abc import Mapping, Sequence
from typing import Any

from rfseg.advice.curves import SATURATION_TOLERANCE
from rfseg.reporting import published
from rfseg.reporting.arms import Arm, grouped, plain_text
from rfseg.reporting.comparisons import Pair, comparable, gate_pairs, saturation
from rfseg.reporting.statistics import SCORES, STATUSES
from rfseg.reporting.study_runs import StudyRun, without_paths
from rfseg.reporting.table import PART_COLUMNS, PART_TABLES, Column, Table, part_rows, summary_row, unit_rows

Datasets = Mapping[str, list[Arm]]
Columns = list[Column | str]
Tests = Mapping[Pair, dict[str, Any]]
_ARM = ("dataset", "network")
_DICE, _ASSD = Column("dice", interval=True), Column("assd", interval=True)
_DICE_GAIN = Column("dice_gain", "Dice difference", "+.4f", interval=True)
_ASSD_GAIN = Column("assd_gain", "ASSD difference", "+.2f", interval=True)
_TEST_COLUMNS = (
    *(*_ARM, "against", "patients"),
    *(_DICE_GAIN, Column("dice_p", "p", ".2g"), Column("dice_p_holm", "p, Holm", ".2g")),
    *(_ASSD_GAIN, "unit", Column("assd_p", "p", ".2g"), Column("assd_p_holm", "p, Holm", ".2g")),
)
_TEST_NOTE = (
    "Differences on the same test cases, with 95% intervals over patients. p is from Wilcoxon's two-sided "
    "signed-rank test on each patient's mean difference; Holm's correction covers every pair of arms on the "
    "data set. The tests cover the choice of patients, not that of seeds."
)


def all_arms(datasets: Datasets) -> list[Arm]:
    return [arm for arms in datasets.values() for arm in arms]


def overview_table(datasets: Datasets) -> Table:
    rows = [
        {**best.row, "arms": len(same), "kind": "synthetic" if best.data.get("synthetic") else None}
        for arms in datasets.values()
        for same in comparable(arms)
        for best in [_best(same)]
    ]
    columns: Columns = ["dataset", "kind", Column("cases", "Test cases"), "patients", "arms"]
    columns += [Column("network", "Highest Dice"), _DICE, _ASSD, "unit"]
    note = (
        "A row for each set of test cases. The highest of several scores is a little optimistic: "
        "the paired tests show which differences hold."
    )
    return Table("overview", "Data sets", note, columns, rows)


def score_tables(datasets: Datasets) -> list[Table]:
    arms = all_arms(datasets)
    rows = [
        row
        for arm in arms
        for row in (arm.row, *(arm.identity | part for part in unit_rows(arm.summary)[1:]))
    ]
    main: Columns = [
        *_ARM,
        _DICE,
        Column("dice_seed_sd", "SD over seeds", ".4f"),
        _ASSD,
        Column("hd95", interval=True),
    ]
    others = [Column(key, interval=True) for key in SCORES if key not in ("dice", "assd", "hd95")]
    note = "Means over test cases and labels, with 95% bootstrap intervals over patients."
    return [
        Table(
            "scores",
            "Main scores",
            f"{note} Folds are pooled and seeds averaged; each status is counted over all seeds.",
            [*main, "unit", "cases", "folds", "seeds", *STATUSES],
            rows,
        ),
        Table("more_scores", "Further scores", note, [*_ARM, *others, *STATUSES], [arm.row for arm in arms]),
    ]


def published_tables(datasets: Datasets) -> list[Table]:
    def beside(**formats: str) -> Columns:
        return [
            column
            for key, number_format in formats.items()
            for column in (Column(key), Column(f"published_{key}", "published", number_format))
        ]

    rows = [arm.row for arm in all_arms(datasets) if "published_dice" in arm.row]
    dice = [_DICE, Column("published_dice", "published", ".3f"), Column("corrected_dice", "corrected", ".3f")]
    return [
        Table(
            "published",
            "Beside the published scores",
            published.NOTE,
            [*_ARM, *dice, *beside(jaccard=".3f", precision=".3f", accuracy=".4f")],
            rows,
        ),
        Table(
            "published_fields",
            "Beside the published object rates and epochs",
            "The same arms and source.",
            [*_ARM, *beside(object_rate=".2f", best_epoch="g")],
            rows,
        ),
    ]


def field_tables(datasets: Datasets) -> list[Table]:
    arms = all_arms(datasets)
    series = grouped((arm for arm in arms if arm.row["trf"]), lambda arm: (arm.dataset, arm.series))
    swept = {key: line for key, line in series.items() if len({arm.row["trf"] for arm in line}) > 1}
    fields = sorted({arm.row["trf"] for line in swept.values() for arm in line})
    return [
        Table(
            "dice_by_trf",
            "Dice by TRF",
            "The TRF is the largest over output pixels, not cut by the image's edge.",
            [*_ARM, *(Column(f"trf_{trf:g}", f"{trf:g}", ".3f") for trf in fields)],
            [
                {"dataset": dataset, "network": name} | {f"trf_{a.row['trf']:g}": a.row["dice"] for a in line}
                for (dataset, name), line in swept.items()
            ],
        ),
        Table(
            "saturation",
            "Saturation",
            f"Dice saturates at the smallest field that comes within {SATURATION_TOLERANCE} of the best. "
            "The rank correlation (Spearman's) shows whether Dice rises with the field. The published "
            "range was judged by its authors without a stated rule.",
            [
                *(*_ARM, Column("fields", "Fields tried"), Column("best_dice", "Best Dice", ".3f")),
                *(Column("best_trf", "at TRF"), Column("saturates_from", "Saturates above")),
                *(Column("saturates_to", "and by"), Column("rank_correlation", "", "+.2f"), "published"),
            ],
            [row for same in datasets.values() for row in saturation(same)],
        ),
        Table(
            "fields",
            "Receptive fields",
            "Means over each arm's runs. They are empty where a network's field could not be analysed.",
            [*_ARM, "trf", "erf_rate_before_training", "erf_rate", "object_rate", "dice"],
            [arm.row for arm in arms],
        ),
    ]


def cost_table(datasets: Datasets) -> Table:
    return Table(
        "cost",
        "Cost",
        "Means over each arm's runs. GFLOP are for one forward pass. Minutes compare only on like hardware.",
        [
            *_ARM,
            "dice",
            "parameters",
            "gflop",
            "best_epoch",
            Column("minutes", "Training minutes"),
            "hardware",
        ],
        [
            arm.row | {"hardware": "; ".join(sorted(set(map(_hardware, arm.runs))))}
            for arm in all_arms(datasets)
        ],
    )


def gate_table(datasets: Datasets, tests: Tests) -> Table:
    pairs = [pair for arms in datasets.values() for pair in gate_pairs(arms) if pair in tests]
    rows = [tests[gated, plain] | {"trf": gated.row["trf"], "series": gated.series} for gated, plain in pairs]
    return Table("gates", "Attention U-Net against U-Net", _TEST_NOTE, _TEST_COLUMNS, rows)


def paired_tables(datasets: Datasets, tests: Tests) -> tuple[Table, Table]:
    """Each arm against the best of its comparable set, and every pair once."""
    sets = [same for arms in datasets.values() for same in comparable(arms)]
    against_best = [
        tests[arm, best] for same in sets for best in [_best(same)] for arm in same if arm is not best
    ]
    every = [
        tests[arm, earlier] for same in sets for index, arm in enumerate(same) for earlier in same[:index]
    ]
    return (
        Table("against_best", "Each arm against the highest Dice", _TEST_NOTE, _TEST_COLUMNS, against_best),
        Table("all_pairs", "Every pair of arms", _TEST_NOTE, _TEST_COLUMNS, every),
    )


def part_tables(datasets: Datasets) -> list[Table]:
    arms = [arm for arm in all_arms(datasets) if len(arm.summary["labels"]) > 1]
    tables = []
    for kind, (title, note) in PART_TABLES.items():
        rows = [
            arm.identity | row
            for arm in arms
            for row in part_rows(arm.summary, kind, arm.data.get("labels") or {})
        ]
        by_part = grouped(rows, lambda row: (row["dataset"], row["label"]))
        tables.append(
            Table(kind, title, note, [*_ARM, *PART_COLUMNS], [r for p in by_part.values() for r in p])
        )
    return tables


def gain_table(gains: Sequence[dict[str, Any]]) -> Table:
    return Table(
        "structure_gains",
        "Gains by structure",
        "Paired differences from the arm with the smallest field, with 95% intervals over patients, "
        "not corrected for their number.",
        [*_ARM, "against", Column("label_name", "Name"), "volume_to_surface", _DICE_GAIN, _ASSD_GAIN, "unit"],
        gains,
    )


def region_table(datasets: Datasets) -> Table:
    rows = []
    for arm in all_arms(datasets):
        before = arm.summary_before_removal
        if before:
            rows.append({**arm.identity, "stage": "before", **summary_row(before)})
        rows.append(arm.row | {"stage": "after" if before else None})
    return Table(
        "isolated_regions",
        "Isolated regions",
        "Predicted regions that do not touch the label's reference: the mean per case and label.",
        [*_ARM, Column("stage", "Removal"), Column("isolated_regions", interval=True), _DICE, _ASSD, "unit"],
        rows,
    )


def settings_table(datasets: Datasets) -> Table:
    arms = all_arms(datasets)
    keys = dict.fromkeys(
        key for arm in arms for key, value in arm.settings.items() if value not in (None, [])
    )
    rows = [arm.texts | _fitted_values(arm) | arm.identity for arm in arms]
    note = "A value that could hold a path or a name is only numbered: equal numbers mean equal values."
    return Table("settings", "Settings", note, [*_ARM, *(Column(key, key) for key in keys)], rows)


def run_table(runs: Sequence[StudyRun], names: Mapping[StudyRun, str], datasets: Datasets) -> Table:
    arm_of = {run: arm for arm in all_arms(datasets) for run in arm.runs}
    rows = [
        {
            "run": run.number,
            "state": run.state,
            "dataset": names.get(run),
            "network": arm_of[run].name if run in arm_of else without_paths(run.config.get("bundle")) or None,
            "remark": run.remark or None,
            **{key: run.settings.get(key) for key in ("fold", "seed")},
            **{key: run.summary.get(key) for key in ("dice", "best_epoch")},
        }
        for run in sorted(runs, key=lambda run: run in arm_of)
    ]
    columns: Columns = ["run", "state", *_ARM, "fold", Column("seed", "Seed", "d")]
    columns += ["dice", "best_epoch", "remark"]
    return Table("runs", "Runs", "Those that are not counted come first.", columns, rows)


def _fitted_values(arm: Arm) -> dict[str, str]:
    return {
        key: ", ".join(sorted({plain_text(run.settings[key]) for run in arm.runs}))
        for key, value in arm.settings.items()
        if value == "auto"
    }


def _best(arms: Sequence[Arm]) -> Arm:
    return max(arms, key=lambda arm: arm.row["dice"] or 0)


def _hardware(run: StudyRun) -> str:
    hardware = run.config.get("hardware") or {}
    device = str(hardware.get("device", "")).partition(":")[0]
    threads = f"threads: {hardware['threads']}" if hardware.get("threads") and device == "cpu" else None
    return ", ".join(str(part) for part in (device, hardware.get("processor"), threads) if part)
