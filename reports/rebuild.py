"""Rebuilds the report of each study in pipelines/, from the runs that its folder holds."""

import argparse
import logging
from pathlib import Path

from rfseg.errors import exiting_on_error
from rfseg.workflows.report import report
from rfseg.workflows.study import load_study, study

PIPELINES = Path(__file__).resolve().parents[1] / "pipelines"


def rebuild(file: Path, train: bool) -> str:
    folder = load_study(file).folder
    if train:
        states = study(file)  # which ends by writing the report
        finished = sum(run.state == "finished" for run in states)
        if finished < len(states):
            raise SystemExit(f"{finished} of {len(states)} runs finished. See: rfseg study {file} --status")
        return str(folder / "report" / "report.html")
    if not (folder / "study.json").is_file():
        return "no runs yet; name it with --train"
    return str(report(folder, folder / "report"))


def main() -> None:
    files = {file.stem: file for file in sorted(PIPELINES.glob("*.yaml"))}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(files)}; by default, all")
    parser.add_argument("--train", action="store_true", help="first train the runs that are missing")
    arguments = parser.parse_args()
    if set(arguments.studies) - set(files):
        parser.error(f"the studies are {', '.join(files)}")
    if arguments.train and not arguments.studies:
        parser.error("name the studies to train: the full ones need GPUs")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rfseg").setLevel(logging.INFO)
    for name in arguments.studies or files:
        print(f"{name}: {rebuild(files[name], arguments.train)}")


if __name__ == "__main__":
    with exiting_on_error():
        main()
