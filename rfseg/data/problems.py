"""Faults in a data set, gathered so that the user hears of them all at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from rfseg.errors import RfsegError

MAX_LISTED = 20


@dataclass(frozen=True)
class Problem:
    """Something that would stop a run. `cause` and `remedy` are sentences."""

    file: str
    cause: str
    remedy: str

    def __str__(self) -> str:
        named = self.cause if self.file in self.cause else f"{self.file}: {self.cause}"
        return f"{named} {self.remedy}"

    @classmethod
    def from_error(cls, file: object, error: RfsegError) -> "Problem":
        """An error's last sentence is its remedy."""
        cause, _, remedy = str(error).rpartition(". ")
        return cls(str(file), f"{cause}.", remedy) if cause else cls(str(file), remedy, "Correct the file.")


def refuse(name: str, problems: Sequence[Problem]) -> None:
    """Raise one error that lists the problems, if there are any."""
    if not problems:
        return
    lines = [f"- {problem}" for problem in problems[:MAX_LISTED]]
    if len(problems) > MAX_LISTED:
        lines.append(f"... and {len(problems) - MAX_LISTED} more. `rfseg check` lists them all.")
    raise RfsegError("\n".join([f"The data set '{name}' has {counted(len(problems), 'problem')}:", *lines]))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some(items: Sequence[object], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    listed = ", ".join(map(str, items[:limit]))
    return listed if len(items) <= limit else f"{listed} and {len(items) - limit} more"
