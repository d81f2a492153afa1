"""What MONAI's bundle runner knows, and does not hand to the components that it calls."""

import inspect
import sys
from typing import Any, TypeVar

from rfseg.options import parse_options

Caller = TypeVar("Caller")


def in_monai_runner() -> bool:
    """Whether this process is `python -m monai.bundle`."""
    module = getattr(sys.modules["__main__"], "__spec__", None)
    return module is not None and module.name == "monai.bundle.__main__"


def typed_options() -> dict[str, Any]:
    """The runner's options, read again: it has turned a folder named 2024_01 into 202401."""
    return parse_options(sys.argv[2:])[0] if in_monai_runner() else {}


def caller(kind: type[Caller]) -> Caller | None:
    """The nearest object of `kind` among those whose methods led to this call."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), kind):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None
