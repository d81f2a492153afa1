"""Working ahead in threads, with memory that stays level."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def usable_cores() -> int:
    """Those that this process may use, which in a batch job are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ahead(started: Iterable[Item], count: int) -> Iterator[Item]:
    """The items of a generator that starts work as it goes, each drawn `count` places early.

    `Executor.map` would start it all at once, hold every result, and make Ctrl-C wait.
    """
    waiting: deque[Item] = deque()
    for item in started:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()
