"""The call that ends every bundle, for `python -m monai.bundle run`."""

import inspect
import shlex
import sys
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from rfseg.errors import RfsegError, exiting_on_error
from rfseg.options import in_monai_runner, parse_options
from rfseg.run_folder import RunFolder
from rfseg.workflows.config import with_overrides
from rfseg.workflows.train import train_config

_RUNNER_OPTIONS = (
    "config_file",
    "meta_file",
    "logging_file",
    "args_file",
    "run_id",
    "init_id",
    "final_id",
    "tracking",
)


def run() -> RunFolder:
    """Train the bundle that MONAI is running."""
    config = _calling_config()
    if not in_monai_runner():
        return train_config("bundle", config, shlex.join(["python", *sys.argv]))
    # The runner has turned a folder named 2024_01 into 202401, so read again what was typed.
    options, _ = parse_options(sys.argv[2:])
    files = options.get("config_file", "bundle")
    name = Path(str(files if isinstance(files, str) else files[0])).stem
    overrides = {key: value for key, value in options.items() if key not in _RUNNER_OPTIONS}
    command = shlex.join(["python", "-m", "monai.bundle", *sys.argv[1:]])
    with exiting_on_error():
        return train_config(name, with_overrides(config, overrides), command, overrides)


def _calling_config() -> dict[str, Any]:
    """MONAI hands a component only the keys that it names, and a mistyped setting is none of those."""
    frame = inspect.currentframe()
    while frame:
        if isinstance(parser := frame.f_locals.get("self"), ConfigParser):
            return dict(parser.get())
        frame = frame.f_back
    raise RfsegError("Only a bundle can make this call. From Python, use rfseg.train.")
