"""The process that trains a study's runs, so that a crash costs one run and not the study.

Given a run as its argument, it trains that one. Given none, it reads runs from standard input, a line each,
and answers each with an exit status: torch is then imported once for all of them.
"""

import gc
import json
import logging
import os
import signal
import sys
import threading
from queue import SimpleQueue

import torch

from rfseg.errors import Interrupted, RfsegError
from rfseg.workflows.study.grid import Run
from rfseg.workflows.study.state import LOG, record_failure
from rfseg.workflows.train import train

logger = logging.getLogger("rfseg")


def _train(run: Run) -> int:
    """Only errors that rfseg foresees are survived: after any other, the GPU may be unusable."""
    try:
        train(run.bundle, **run.settings)
    except RfsegError as error:
        logger.error("%s", error)
        if not isinstance(error, Interrupted):
            record_failure(run, str(error))
        return error.exit_status
    except Exception as error:
        record_failure(run, f"{type(error).__name__}: {error} See {run.folder.path / LOG}")
        raise
    return 0


def _serve() -> None:
    answers = os.dup(sys.stdout.fileno())
    lines: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[lines], daemon=True).start()
    while line := lines.get():
        run = Run(**json.loads(line))
        # The descriptors themselves, so that the log also gets what C libraries print.
        with (run.folder.path / LOG).open("ab") as log:
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
                os.dup2(log.fileno(), stream.fileno())
        status = _train(run)
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()
        os.write(answers, b"%d\n" % status)


def _listen(lines: SimpleQueue[bytes]) -> None:
    """The input closes when the study ends, even by SIGKILL. A run in progress then saves and stops."""
    with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as requests:
        for line in requests:
            lines.put(line)
    lines.put(b"")
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    if sys.argv[1:]:
        sys.exit(_train(Run(**json.loads(sys.argv[1]))))
    _serve()
