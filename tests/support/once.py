"""Folders that are costly to fill. A fixture alone would fill one in each of pytest's processes."""

import fcntl
import os
import shutil


def filled_once(tmp_path_factory, name, fill):
    """The whole run's folder of this name. The first to ask calls `fill` on it, and others wait."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"once-{name}"
    with folder.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.with_suffix(".done").exists():
            shutil.rmtree(folder, ignore_errors=True)  # of an attempt that failed
            folder.mkdir()
            fill(folder)
            folder.with_suffix(".done").touch()
    return folder
