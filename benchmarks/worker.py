"""What runs in a process of its own: one row, or the description of the machine."""

import os
import platform
import sys
import time
import traceback
from dataclasses import asdict
from importlib import import_module
from importlib.metadata import version
from typing import Any

from benchmarks.job import Job, NotMeasuredError
from benchmarks.rows import ROWS
from rfseg.files import write_json

_LIBRARIES = ("rfseg", "torch", "monai", "numpy", "scipy")


def describe_machine(device: str) -> dict[str, Any]:
    import psutil

    from rfseg.engine.execution import Execution

    execution = Execution.choose(device)
    return {
        "torch_device": str(execution.device),
        **execution.hardware(),
        "precision": execution.precision,
        "memory_bytes": psutil.virtual_memory().total,
        "versions": {"Python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}},
    }


def measure_row(name: str, job: Job, record: dict[str, Any]) -> None:
    """Write the row's file again after each result, so that a later failure loses none."""
    os.environ["RFSEG_CACHE"] = str(job.scratch / "cache")
    module, function, *arguments = ROWS[name]
    start = time.perf_counter()

    def save(state: str) -> None:
        record.update(state=state, row_seconds=time.perf_counter() - start)
        write_json(job.output / f"{name}.json", record)

    try:
        for result in getattr(import_module(f"benchmarks.{module}"), str(function))(job, *arguments):
            record["results"].append(asdict(result))
            save(record["state"])
    except NotMeasuredError as reason:
        save(f"not measured: {reason}")
    except Exception as error:
        traceback.print_exc()
        save(f"failed: {type(error).__name__}")
        sys.exit(1)
    else:
        save("done")
