"""`janitor.py FOLDER` kills every process of the cluster that works there.

Executors outlive their agent by design. They, their tasks, and the launchers and fetchers that
come before them all have the folder in one of Mesos's variables.
"""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path


def processes_of(folder):
    mark, found = os.fsencode(f"{folder}/"), []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            variables = path.read_bytes().split(b"\0")
            if any(each.startswith(b"MESOS_") and mark in each for each in variables):
                found.append(int(path.parent.name))
    return found


if __name__ == "__main__":
    quiet = 0
    while quiet < 2:  # a process shows no environment in the middle of an exec
        pids = processes_of(sys.argv[1])
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        quiet = 0 if pids else quiet + 1
        time.sleep(0.02)
