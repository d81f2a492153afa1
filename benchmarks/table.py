"""The Markdown tables, from the rows' JSON files."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.job import Result
from benchmarks.rows import GROUPS
from rfseg.files import read_json, write_text

TABLE = "results.md"
_HEADINGS = (
    "row",
    "work",
    "time",
    "baseline",
    "its time",
    "ratio",
    "target",
    "verdict",
    "peak memory",
    "notes",
)
_METHOD = (
    "Wall time: the median, then the range and the number of repeats where there were several. "
    "A ratio is the baseline's time over rfseg's. A command's time includes Python's start and its imports, "
    "and its peak memory is that of its largest process."
)


def write_table(folder: Path) -> None:
    """A section for each machine and size, so that rows of unlike runs never share a heading."""
    sections: dict[str, dict[str, list[list[str]]]] = {}
    for group, names in GROUPS.items():
        for file in filter(Path.is_file, (folder / f"{name}.json" for name in names)):
            record = read_json(file)
            sections.setdefault(_conditions(record), {}).setdefault(group, []).extend(lines_of(record))
    parts = ["# Benchmarks", _METHOD]
    for conditions, groups in sections.items():
        for group, lines in groups.items():
            parts += [f"## {group.capitalize()}", conditions, _markdown(lines)]
    write_text(folder / TABLE, "\n\n".join(parts) + "\n")


def lines_of(record: dict[str, Any]) -> Iterator[list[str]]:
    def unmeasured(work: str, reason: str) -> list[str]:
        return [record["row"], work, reason, *[""] * (len(_HEADINGS) - 3)]

    for result in (Result(**each) for each in record["results"]):
        if not result.seconds:
            yield unmeasured(result.work, f"not measured: {result.note}")
            continue
        ratio = result.target and f"{result.target:.3g}x"
        targets = filter(None, (ratio, result.limit and f"under {result.limit:g} s", result.condition))
        yield [
            record["row"],
            result.work,
            _times(result.seconds),
            result.baseline,
            _times(result.baseline_seconds),
            f"{result.ratio:.2f}x" if result.ratio else "",
            "; ".join(map(str, targets)),
            # A toy's times say nothing about a target.
            "" if record["size"] == "toy" else result.verdict,
            f"{result.peak_bytes / 1e6:,.0f} MB" if result.peak_bytes else "",
            result.note,
        ]
    if record["state"] != "done":
        yield unmeasured("", record["state"])


def _times(seconds: list[float]) -> str:
    def number(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    spread = f" ({number(min(seconds))} to {number(max(seconds))}, n={len(seconds)})" if seconds[1:] else ""
    return f"{number(statistics.median(seconds))} s{spread}" if seconds else ""


def _conditions(record: dict[str, Any]) -> str:
    machine = record["machine"]
    gpu = "no GPU used" if machine["device"] == "cpu" else machine["device"]
    versions = ", ".join(f"{name} {number}" for name, number in machine["versions"].items())
    sizes = {"toy": "Toy sizes, whatever a row says", "quick": "Quick sizes", "full": "Full sizes"}
    return (
        f"{sizes[record['size']]}. {machine['processor']}, {machine['threads']} thread(s), "
        f"{machine['memory_bytes'] / 2**30:.0f} GiB, {gpu}; {machine['precision']} by default. {versions}."
    )


def _markdown(lines: list[list[str]]) -> str:
    columns = [column for column in zip(_HEADINGS, *lines, strict=True) if any(column[1:])]
    headings, *rows = (f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))
    return "\n".join([headings, "|---" * len(columns) + "|", *rows])
