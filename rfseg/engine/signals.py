"""Stopping in good order when a batch system asks."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from rfseg.errors import Interrupted


class _Signalled(BaseException):
    """Not an Exception, so that nothing on the way up mistakes it for a fault."""


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Turn SIGTERM and SIGUSR1 into `Interrupted`, so that a checkpoint being written is finished."""
    names = ("SIGTERM", "SIGUSR1") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]

    def stop(number: int, frame: FrameType | None) -> None:
        for each in numbers:
            signal.signal(each, signal.SIG_IGN)
        raise _Signalled(signal.Signals(number).name)

    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    except _Signalled as name:
        raise Interrupted(f"Stopped by {name}. Repeat the command to continue from the checkpoint.") from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
