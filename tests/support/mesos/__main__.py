"""A cluster to try the product on: `scripts/mesos` runs this."""

import argparse
import os
import shlex
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.mesos.cluster import Cluster
from tests.support.mesos.isolated import WITHOUT_GPU_ISOLATOR, IsolatedCluster, NoIsolationError
from tests.support.mesos.library import NoMesosError


def isolated_cluster(folder, port):
    import pytest  # with which the stand-in says what it lacks

    from tests.support import driver

    folder.chmod(0o755)
    (folder / "driver").mkdir()
    try:
        driver.build(folder / "driver")
    except (pytest.skip.Exception, pytest.fail.Exception) as lack:
        raise NoMesosError(f"{lack}: scripts/test installs it") from None
    return IsolatedCluster(folder, folder / "driver", port=port, visible=[Path.cwd()])


def serve(cluster, options):
    cluster.start_master()
    size = f"cpus:{max(os.cpu_count(), 4)};mem:8192"
    flags = {"isolation": WITHOUT_GPU_ISOLATOR} if options.isolated else {}
    cluster.add_agent("cpu", size, **flags)
    cluster.add_agent("gpu", f"{size};gpus:{options.gpus}")
    gpus = "isolates 2 stand-in GPUs" if options.isolated else f"counts {options.gpus} GPUs"
    print(f"Mesos is up, with a CPU agent and one that {gpus}. Now run")
    print(f"\n    .venv/bin/framework run {shlex.join(cluster.options)} FILE\n")
    print("Ctrl-C ends the cluster and its tasks.", flush=True)
    signal.pause()


parser = argparse.ArgumentParser(prog="scripts/mesos", description="Real Mesos on this machine.")
parser.add_argument("--port", type=int, default=5050, help="the master's (default 5050)")
cards = parser.add_mutually_exclusive_group()
cards.add_argument("--gpus", type=int, default=2, help="what the GPU agent counts (default 2)")
cards.add_argument(
    "--isolated",
    action="store_true",
    help="with cgroups, the GPU isolator over two stand-in cards, TLS and executor authentication;"
    " it needs root and cgroups v1",
)
options = parser.parse_args()
signal.signal(signal.SIGTERM, signal.default_int_handler)

try:
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as folder:
        make = isolated_cluster if options.isolated else Cluster
        with make(Path(folder), port=options.port) as cluster:
            serve(cluster, options)
except (NoMesosError, NoIsolationError) as error:
    sys.exit(f"error: {error}")
