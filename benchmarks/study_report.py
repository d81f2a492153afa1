"""Time `rfseg report` over 280 made-up runs, the first paper's full size.

Usage: python benchmarks/study_report.py [FOLDER]. Runs that FOLDER already holds are used again.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from made_up_runs import case_names, made_up_run, made_up_scores

FIELDS = (54, 100, 146, 204, 230, 298, 360, 412, 486, 570)


def make_study(folder: Path) -> None:
    """Fourteen data sets of 150 test cases, twenty networks, and pictures of 576 x 576 scans."""
    for dataset in range(14):
        for gain, family in ((0, "unet"), (0.01, "attention_unet")):
            for trf in FIELDS:
                dice = 0.93 + gain - 0.3 * 2 ** (-trf / (30 + 8 * dataset))
                table = made_up_scores(case_names(150), dice=dice, seed=trf + len(family))
                bundle, name = f"{family}_trf{trf}", f"made_up_{dataset:02}"
                made_up_run(folder / name / bundle, bundle, table, data={"name": name}, shape=(576, 576))


def main(folder: Path) -> None:
    if not (folder / "runs").exists():
        make_study(folder / "runs")
    start = time.perf_counter()
    command = [sys.executable, "-m", "rfseg", "report", folder / "runs", "-o", folder / "report"]
    subprocess.run(command, check=True)
    cpu = os.times().children_user + os.times().children_system
    size = (folder / "report" / "report.html").stat().st_size / 1e6
    print(f"{time.perf_counter() - start:.1f} s, {cpu:.1f} s of CPU time; a page of {size:.1f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else temporary))
