"""Time rfseg beside its baselines: a JSON file for each row, and a Markdown table of all in the folder."""

import argparse
import multiprocessing
import sys
import textwrap
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.job import Job
from benchmarks.rows import GROUPS, ROWS
from benchmarks.table import TABLE, lines_of, write_table
from benchmarks.worker import describe_machine, measure_row
from rfseg.errors import did_you_mean, exiting_on_error
from rfseg.files import read_json, write_json


def _rows(text: str) -> list[str]:
    names = [row for name in text.split(",") for row in GROUPS.get(name, [name])]
    for name in names:
        if name not in ROWS:
            raise argparse.ArgumentTypeError(
                f"There is no row '{name}'. {did_you_mean(name, [*GROUPS, *ROWS])}"
            )
    return list(dict.fromkeys(names))


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("Give a whole number from 1.")
    return int(text)


def _folder(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _options() -> argparse.Namespace:
    listing = [textwrap.fill(f"{group}: {', '.join(rows)}", 100) for group, rows in GROUPS.items()]
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("-o", "--output", type=_folder, required=True, help="the folder; a row replaces its own earlier file")
    add("--quick", dest="size", action="store_const", const="quick", default="full", help="less work a row")
    add("--toy", dest="size", action="store_const", const="toy", help="only test the harness")
    add(
        "--only",
        type=_rows,
        metavar="ROW,...",
        help="rows or groups; by default speed, with accuracy if --data and peers if --nnunet",
    )
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add("--repeats", type=_count, metavar="N", help="by default each row has its own number")
    add("--inputs", type=_folder, metavar="FOLDER", help="keep the made-up inputs here, and use them again")
    add("--nnunet", type=_folder, metavar="ENV", help="a virtual environment that holds nnunetv2")
    add("--data", type=_folder, metavar="FOLDER", help="the folder that holds hc18 and Task04_Hippocampus")
    return parser.parse_args()


def _machine(device: str) -> dict[str, Any]:
    """Asked elsewhere: torch would add to every row's peak memory, and hold some of the GPU's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(describe_machine, device).result()


def _in_own_process(name: str, job: Job, machine: dict[str, Any]) -> bool:
    """Whether the row ended well. Its file says so even if the process is killed."""
    record = {
        "row": name,
        "size": job.size,
        "machine": machine,
        "state": "failed: it was stopped",
        "results": [],
    }
    write_json(job.output / f"{name}.json", record)
    process = multiprocessing.get_context("spawn").Process(target=measure_row, args=(name, job, record))
    process.start()
    process.join()
    return process.exitcode == 0


def main() -> None:
    options, failed = _options(), []
    machine = _machine(options.device)
    with TemporaryDirectory() as inputs:
        for name in options.only or _rows(
            "speed" + ",accuracy" * bool(options.data) + ",peers" * bool(options.nnunet)
        ):
            print(f"{name}...", flush=True)
            with TemporaryDirectory() as scratch:
                folders = options.output, options.inputs or Path(inputs), Path(scratch)
                job = Job(
                    options.size,
                    machine["torch_device"],
                    options.repeats,
                    *folders,
                    options.nnunet,
                    options.data,
                )
                if not _in_own_process(name, job, machine):
                    failed.append(name)
            write_table(options.output)
            for line in lines_of(read_json(options.output / f"{name}.json")):
                print("   ", " | ".join(filter(None, line[1:])), flush=True)
    print(f"Wrote {options.output / TABLE}")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    with exiting_on_error():
        main()
