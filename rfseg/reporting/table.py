"""A table of results, and its text as Markdown and LaTeX."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rfseg.reporting.statistics import STATUSES

EMPTY = "\N{EN DASH}"
HEADINGS = {
    "dice": "Dice",
    "jaccard": "Jaccard",
    "assd": "ASSD",
    "hd95": "HD95",
    "surface_dice": "Surface Dice",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "accuracy": "Accuracy",
    "slice_dice": "Dice, mean over slices",
    "reference_volume": "Reference volume",
    "predicted_volume": "Predicted volume",
    "volume_to_surface": "Volume to surface",
    "isolated_regions": "Isolated regions",
    "trf": "TRF",
    "erf_rate_before_training": "ERF rate before training",
    "erf_rate": "ERF rate after training",
    "object_rate": "Object rate",
    "best_epoch": "Best epoch",
    "gflop": "GFLOP",
    "dataset": "Data set",
    **{status: status for status in STATUSES},
}
_FORMATS = {
    **dict.fromkeys(("dice", "jaccard", "surface_dice", "slice_dice", "sensitivity", "precision"), ".3f"),
    **dict.fromkeys(("specificity", "accuracy", "erf_rate", "erf_rate_before_training"), ".4f"),
    **dict.fromkeys(("assd", "hd95", "volume_to_surface", "isolated_regions", "object_rate"), ".2f"),
    **dict.fromkeys(("reference_volume", "predicted_volume", "parameters"), ",.0f"),
    **dict.fromkeys(("minutes", "gflop"), ",.2f"),
}
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", EMPTY: "--"},
}


@dataclass(frozen=True)
class Column:
    """A key of the rows. The heading and the number format default to the key's usual ones."""

    key: str
    heading: str = ""
    number_format: str = ""
    interval: bool = False
    """Whether to show `KEY_low` and `KEY_high` too."""

    @property
    def title(self) -> str:
        return self.heading or heading(self.key)

    def value(self, row: Mapping[str, Any], suffix: str = "") -> str:
        value = row.get(self.key + suffix)
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return EMPTY
        if isinstance(value, str):
            return value
        return format(value, self.number_format or _FORMATS.get(self.key, "g"))

    def ends(self, row: Mapping[str, Any]) -> str:
        low, high = self.value(row, "_low"), self.value(row, "_high")
        return f"{low} to {high}" if self.interval and low != EMPTY else ""

    def text(self, row: Mapping[str, Any]) -> str:
        return f"{self.value(row)} ({ends})" if (ends := self.ends(row)) else self.value(row)


class Table:
    """Rows of plain values. Columns that are empty in every row are dropped."""

    def __init__(
        self,
        name: str,
        title: str,
        note: str,
        columns: Sequence[Column | str],
        rows: Sequence[dict[str, Any]],
    ) -> None:
        self.name, self.title, self.note, self.rows = name, title, note, rows
        every = [Column(column) if isinstance(column, str) else column for column in columns]
        self.columns = [column for column in every if any(column.value(row) != EMPTY for row in rows)]
        self.text_keys = {key for row in rows for key, value in row.items() if isinstance(value, str)}

    def __bool__(self) -> bool:
        return bool(self.rows)

    def csv_columns(self) -> list[str]:
        ends = {False: ("",), True: ("", "_low", "_high")}
        return [column.key + end for column in self.columns for end in ends[column.interval]]

    def markdown(self) -> str:
        def escape(text: str) -> str:
            plain = re.sub(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
            return plain.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

        head, *body = ([escape(cell) for cell in line] for line in self._lines())
        rule = [":--" if column.key in self.text_keys else "--:" for column in self.columns]
        lines = [f"| {' | '.join(line)} |" for line in (head, rule, *body)]
        return "\n".join([f"**{escape(self.title)}.** {escape(self.note)}", "", *lines, ""])

    def latex(self) -> str:
        def escape(text: str) -> str:
            return " ".join(text.split()).translate(str.maketrans(_LATEX))

        head, *body = (" & ".join(map(escape, line)) + r" \\" for line in self._lines())
        sides = "".join("l" if column.key in self.text_keys else "r" for column in self.columns)
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs,longtable}",
                rf"\begin{{longtable}}{{{sides}}}",
                rf"\caption{{{escape(self.title)}. {escape(self.note)}}}\label{{tab:{self.name}}} \\",
                *(r"\toprule", head, r"\midrule", r"\endfirsthead"),
                *(r"\toprule", head, r"\midrule", r"\endhead"),
                *body,
                *(r"\bottomrule", r"\end{longtable}", ""),
            ]
        )

    def _lines(self) -> list[list[str]]:
        body = [[column.text(row) for column in self.columns] for row in self.rows]
        return [[column.title for column in self.columns], *body]


def heading(key: str) -> str:
    return HEADINGS.get(key, key.replace("_", " ").capitalize())


def summary_row(summary: Mapping[str, Any]) -> dict[str, Any]:
    """A result of `summarise` as one flat row, with `dice_low`, `dice_high` and so on."""
    row = {key: value for key, value in summary.items() if not isinstance(value, dict)}
    for key, ends in summary.get("intervals", {}).items():
        row[f"{key}_low"], row[f"{key}_high"] = ends or (None, None)
    return row | summary.get("counts", {})


def unit_rows(summary: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The summary's row, followed by one for each unit where it mixes millimetres and pixels."""
    return [summary_row(part) for part in (summary, *summary.get("by_unit", {}).values())]


def part_rows(summary: Mapping[str, Any], kind: str, names: Mapping[str, str]) -> list[dict[str, Any]]:
    """A row for each of a summary's "labels" or "groups", and for each unit where it mixes them."""
    return [
        {"label": key, "label_name": part_name(key, names), **summary_row(part)}
        for whole in summary.get("by_unit", {"": summary}).values()
        for key, part in whole.get(kind, {}).items()
    ]


def part_name(key: str, names: Mapping[str, str]) -> str:
    """A label's name, or what the two names of a group share: "basal" for left and right basal."""
    members = [str(names.get(label, f"label {label}")) for label in key.split("+")]
    sideless = {re.sub(r"(?i)(?<![a-z])(left|right)(?![a-z])", "", name).strip(" _-,()") for name in members}
    shared = sideless.pop() if len(members) > 1 and len(sideless) == 1 else ""
    return shared or " + ".join(members)


PART_COLUMNS = (
    Column("label_name", "Name"),
    Column("label", "Value"),
    Column("dice", interval=True),
    Column("assd", interval=True),
    *("hd95", "unit", "reference_volume", "predicted_volume", "volume_to_surface", "isolated_regions"),
    *STATUSES,
)
PART_TABLES = {
    "labels": (
        "Scores by label",
        "Means over cases, with 95% intervals over patients. Volumes are in the unit cubed (2D: squared).",
    ),
    "groups": (
        "Scores by left-right group",
        "Each is the mean of its left and right labels, from the largest volume-to-surface ratio down.",
    ),
}
