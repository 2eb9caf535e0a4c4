"""How soon `framework exec` shows output, and what an array costs for each of its runs.

    python benchmarks/runs.py [--repeats 5] [--sizes 1000 10000]

The first is on the embedded back end, with one declared GPU. The second is the scheduler's own CPU
time, with the real store, over a cluster on which every task ends at once.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from framework.service.service import Service
from framework.store.sqlite import SqliteStore
from tests.support.api import served
from tests.support.running import FRAMEWORK, Framework
from tests.support.waiting import until

ONE_GPU = {"FRAMEWORK_GPU_COUNT": "1", "FRAMEWORK_GPU_MEMORY_BYTES": str(2**34)}


def executing(framework, script):
    options = ["--url", framework.url, "--gpus", "1", "--cpus", "0.1", "--mem", "64"]
    line = [FRAMEWORK, "exec", *options, "sh", "-c", script]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def from_typing(framework):
    began = time.time()
    with executing(framework, "echo") as client:
        assert client.stdout.readline()
        return time.time() - began


def from_a_free_gpu(framework):
    """From the last act of the task that held it."""
    go = framework.folder / "go"
    go.unlink(missing_ok=True)
    script = f"echo; until [ -e {go} ]; do sleep 0.05; done; date +%s.%N"
    with executing(framework, script) as holder:
        holder.stdout.readline()
        with executing(framework, "echo") as client:
            until(lambda: framework.get("/v1/queue"))
            go.touch()
            assert client.stdout.readline()
            return time.time() - float(holder.stdout.readline())


def array_cost(size, folder):
    """CPU seconds, and the bytes of the state."""
    served.CheckedService = Service  # the tests' own checks would cost more than the work
    path = folder / f"{size}.db"
    api = served.Served(store=lambda: SqliteStore(path))
    api.post("/v1/jobs", served.job("sweep", "true"))
    began = api.on_loop(time.thread_time)
    api.post("/v1/jobs/sweep/arrays", {"indexes": f"1-{size}"})
    while not (array := api.get("/v1/jobs/sweep/arrays")[0])["completedAt"]:
        time.sleep(0.5)
    seconds = api.on_loop(time.thread_time) - began
    api.close()
    assert array["counts"]["succeeded"] == size
    return seconds, path.stat().st_size


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--sizes", type=int, nargs="*", default=[1000, 10000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        framework = Framework(Path(name) / "embedded", environment=ONE_GPU).start()
        try:
            for measure in (from_a_free_gpu, from_typing) if options.repeats else ():
                times = [measure(framework) for _ in range(options.repeats)]
                what = measure.__name__.replace("_", " ")
                median = statistics.median(times)
                print(f"first output, {what}: median {median:.2f} s, most {max(times):.2f} s")
        finally:
            framework.stop()
        for size in options.sizes:
            seconds, stored = array_cost(size, Path(name))
            each = f"{1000 * seconds / size:.2f} ms of CPU and {stored // size} bytes"
            print(f"an array of {size:,}: {each} for each run")


if __name__ == "__main__":
    main()
