"""One report over many runs."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from rfseg.reporting.study_report import write_study_report
from rfseg.reporting.study_runs import read_runs
from rfseg.run_folder import RunPath

logger = logging.getLogger(__name__)


def report(runs: RunPath | Iterable[RunPath], output: str | Path, galleries: bool = True) -> Path:
    """Write a report that numbers its cases, and return the path of its page.

    Args:
        runs: Run folders, or folders that hold them at any depth, such as a study's.
        output: The folder for `report.html`, `tables`, `figures` and the private keys. An earlier report
            there is replaced.
        galleries: Turn this off where the scans' pixels may not be shared.
    """
    found = read_runs([runs] if isinstance(runs, str | os.PathLike) else runs)
    page = write_study_report(found, Path(output).expanduser(), galleries)
    finished = sum(run.state == "finished" for run in found)
    logger.info(
        "%d of %d runs are finished. Share the report without its private_*.csv keys.", finished, len(found)
    )
    return page
