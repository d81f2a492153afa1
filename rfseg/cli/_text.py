"""What several commands read and print."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from rfseg.errors import RfsegError

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Patient = Annotated[
    str | None,
    typer.Option(
        help="A pattern whose group is the patient, such as '^([^_]+)_'; a CSV of names and patients; "
        "'folder'; or 'file'."
    ),
]
TrustImageHeader = Annotated[
    bool, typer.Option("--trust_image_header", help="Lay masks of the right shape on their images' grids.")
]


def numbers(option: str, text: str, kind: type) -> list[Any]:
    """From `1,2`, `1 2`, `1x2` or `[1, 2]`."""
    try:
        return [kind(part) for part in re.split(r"[,x\s]+", text.strip("[]() "))]
    except ValueError:
        wanted = "whole numbers" if kind is int else "numbers"
        raise RfsegError(f"{option} cannot be '{text}'. Give {wanted}, with commas between them.") from None


def aligned(rows: Sequence[Sequence[str]], flush_left: int | None = None) -> str:
    """Cells in columns. Those after the first `flush_left` are flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    left = len(widths) if flush_left is None else flush_left
    lines = (
        [*map(str.ljust, row[:left], widths), *map(str.rjust, row[left:], widths[left:])] for row in rows
    )
    return "\n".join("  ".join(line).rstrip() for line in lines)
