"""The error that users see: a cause and a remedy, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class RfsegError(Exception):
    """Bad input. The message names the file or setting, the cause and the remedy."""


def did_you_mean(word: str, options: Iterable[str]) -> str:
    """A sentence that suggests the closest option, or lists them all when none is close."""
    known = sorted(options)
    closest = get_close_matches(word.lower(), known, n=1)
    return f"Did you mean '{closest[0]}'?" if closest else f"Choose from: {', '.join(known)}."
