"""Runs a command, and prints its wall time, CPU time and peak memory as JSON.

A child's peak memory starts at that of its parent, so the parent has to be a process as small as this one.
"""

import json
import os
import sys
import time

BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024

if __name__ == "__main__":
    start = time.perf_counter()
    child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
    _, status, usage = os.wait4(child, 0)
    taken = time.perf_counter() - start
    print(json.dumps([taken, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * BYTES_PER_UNIT]))
    sys.exit(os.waitstatus_to_exitcode(status))
