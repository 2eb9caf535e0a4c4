"""What tasks get of the scheduler's own environment."""

import ctypes
import os
import pwd
from collections.abc import Iterable
from pathlib import Path

from executor.gpus.records import FOLDER_VARIABLE

# What an executor needs to start, and to find this machine's cards.
BARE = (
    *("PATH", "LANG", "LC_ALL", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME"),
    *("CUDA_HOME", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", FOLDER_VARIABLE),
)
PR_SET_DUMPABLE = 4
ENV_START, ENV_END = 47, 48  # among the fields of /proc/PID/stat that follow the command's name


def inherited() -> dict[str, str]:
    """For the owner's own tasks: all but this framework's settings."""
    ours = ("FRAMEWORK_", "MESOS_")
    own = {k: v for k, v in os.environ.items() if k in BARE or not k.startswith(ours)}
    return _account() | own


def withheld() -> dict[str, str]:
    """For other people's tasks: a bare one, and the rest is put out of the reach of /proc."""
    for name, value in os.environb.items():
        if name:
            os.putenv(name, value)  # the C library now has a copy, apart from what /proc shows
    fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
    start, end = int(fields[ENV_START]), int(fields[ENV_END])
    ctypes.memset(start, 0, end - start)
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # only root can then read our memory
    return _account() | _only(BARE)


def _account() -> dict[str, str]:
    """Of the user that tasks run as."""
    try:
        user = pwd.getpwuid(os.geteuid())
    except KeyError:  # as in a container that is given a bare user id
        return _only(("HOME", "USER", "LOGNAME"))
    return {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}


def _only(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}
