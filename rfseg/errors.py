"""The error that users see: a cause and a remedy, with no traceback."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class RfsegError(Exception):
    """Bad input. The message names the file or setting, the cause and the remedy."""

    exit_status = 1


class Interrupted(RfsegError):
    """A signal stopped a run that can be continued."""

    exit_status = 75  # EX_TEMPFAIL


@contextmanager
def exiting_on_error() -> Iterator[None]:
    """For commands: end with the message and a failing status in place of a traceback."""
    try:
        yield
    except (RfsegError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))


def did_you_mean(word: str, options: Iterable[str]) -> str:
    """A sentence that suggests the closest option, or lists them all when none is close."""
    known = sorted(options)
    closest = get_close_matches(word.lower(), known, n=1)
    return f"Did you mean '{closest[0]}'?" if closest else f"Choose from: {', '.join(known)}."
