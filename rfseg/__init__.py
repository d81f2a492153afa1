"""Medical image segmentation on MONAI, with a receptive field that fits the anatomy.

Each command is a function of the same name, such as `rfseg.train`. docs/python.md has a tutorial.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_COMMANDS = "synth manifest check train predict score trf erf recommend design study report export"
# Each is imported on first use, since torch takes seconds. `__init__.pyi` lists them for type checkers.
_HOMES = {
    **{name: f"rfseg.workflows.{name}" for name in _COMMANDS.split()},
    **dict.fromkeys(("check_study", "study_script", "study_status"), "rfseg.workflows.study"),
    "RfsegError": "rfseg.errors",
    "RunFolder": "rfseg.run_folder",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rfseg' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
