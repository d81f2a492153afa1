"""The call that ends every bundle, for `python -m monai.bundle run`."""

import shlex
import sys
from pathlib import Path

from monai.bundle import ConfigParser

from rfseg.errors import RfsegError, exiting_on_error
from rfseg.run_folder import RunFolder
from rfseg.workflows.config import with_overrides
from rfseg.workflows.runner import caller, in_monai_runner, typed_options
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
    # MONAI hands a component only the keys that it names, and a mistyped setting is none of those.
    if (parser := caller(ConfigParser)) is None:
        raise RfsegError("Only a bundle can make this call. From Python, use rfseg.train.")
    config = dict(parser.get())
    if not in_monai_runner():
        return train_config("bundle", config, shlex.join(["python", *sys.argv]))
    options = typed_options()
    files = options.get("config_file", "bundle")
    name = Path(str(files if isinstance(files, str) else files[0])).stem
    overrides = {key: value for key, value in options.items() if key not in _RUNNER_OPTIONS}
    command = shlex.join(["python", "-m", "monai.bundle", *sys.argv[1:]])
    with exiting_on_error():
        return train_config(name, with_overrides(config, overrides), command, overrides)
