"""The framework on real Mesos: launches beside a bare pymesos loop, and the API under offers.

    python benchmarks/latency.py [--tasks 200] [--agents 200]

Both run on loopback, with the tests' Mesos and its default allocation interval of a second.
"""

import argparse
import getpass
import statistics
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from framework.clusters.mesos.driver import Driver
from framework.clusters.mesos.master import Master, MasterAccess
from tests.support.mesos.cluster import Cluster
from tests.support.running import Framework
from tests.support.waiting import until

CPUS, MEM, COMMAND = 0.1, 32, "sleep 600"
WAITING_APPS = 10


@contextmanager
def cluster():
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(folder, allocation_interval="1secs") as mesos,
    ):
        yield mesos.start_master()


@contextmanager
def framework_on(mesos):
    framework = Framework(mesos.folder / "framework", "--master", mesos.address).start()
    try:
        yield framework
    finally:
        framework.stop()


@contextmanager
def ours(mesos, tasks):
    with framework_on(mesos) as framework:
        yield lambda: framework.add(
            "/a", COMMAND, cpus=CPUS, mem=MEM, instances=tasks, portDefinitions=[]
        )


@contextmanager
def bare(mesos, tasks):
    """The least that a scheduler can do: no state, no choice, everything on the first offer."""
    submitted = threading.Event()

    def on_offers(driver, offers):
        if not submitted.is_set():
            return driver.declineOffer([each["id"] for each in offers], {"refuse_seconds": 600})
        submitted.clear()
        amounts = (("cpus", CPUS), ("mem", MEM))
        task = {
            "name": "bare",
            "agent_id": offers[0]["agent_id"],
            "command": {"value": COMMAND},
            "resources": [
                {"name": n, "type": "SCALAR", "scalar": {"value": v}} for n, v in amounts
            ],
        }
        infos = [{**task, "task_id": {"value": str(number)}} for number in range(tasks)]
        return driver.launchTasks(offers[0]["id"], infos)

    def submit():
        submitted.set()
        driver.reviveOffers()

    scheduler = Mock(resourceOffers=on_offers, statusUpdate=Driver.acknowledgeStatusUpdate)
    info = {"name": "bare", "user": getpass.getuser(), "roles": ["*"]}
    driver = Driver(scheduler, info, Master(MasterAccess(mesos.address)))
    driver.start()
    until(lambda: scheduler.registered.called)
    yield submit
    driver.stop()


def launch_times(scheduler, tasks):
    """Seconds until the master has all the tasks, and until all are running."""

    def count(*states):
        metrics = {
            each["name"]: each["value"]
            for each in mesos.ask("GET_METRICS", get_metrics={})["metrics"]
        }
        return sum(metrics[f"master/tasks_{state}"] for state in states)

    with cluster() as mesos:
        size = f"cpus:{tasks};mem:{tasks * 64}"
        mesos.add_agent("a", size, executor_registration_timeout="10mins")
        with scheduler(mesos, tasks) as submit:
            time.sleep(2)
            began = time.monotonic()
            submit()
            until(lambda: count("staging", "starting", "running") == tasks, pause=0.01)
            accepted = time.monotonic() - began
            until(lambda: count("running") == tasks, 600, pause=0.25)
            return accepted, time.monotonic() - began


def under_offers(agents):
    """Apps that no node can hold keep offers coming, while one is changed and others are read."""
    with cluster() as mesos:
        mesos.add_agent("many", "cpus:4;mem:4096;gpus:1", count=agents)
        with framework_on(mesos) as framework:
            process = psutil.Process(framework.process.pid)
            time.sleep(2)
            process.cpu_percent()
            time.sleep(60)
            idle = process.cpu_percent()
            for number in range(WAITING_APPS):
                framework.add(f"/waits-{number}", gpus=2 + number)
            seconds = []
            for number in range(2000):
                began = time.monotonic()
                if number % 100:
                    framework.get(
                        ("/v2/apps", "/v2/queue", "/v2/tasks", "/v2/why/waits-1")[number % 4]
                    )
                else:
                    framework.put("/v2/apps/waits-0", {"mem": 32 + number}, force=True)
                seconds.append(time.monotonic() - began)
                time.sleep(0.01)
            queue = framework.get("/v2/queue")["queue"]
            offers = queue[1]["processedOffersSummary"]["processedOffersCount"]
            return idle, offers, statistics.quantiles(seconds, n=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=200, help="0 leaves the launches out")
    parser.add_argument("--agents", type=int, default=200, help="0 leaves the offers out")
    options = parser.parse_args()
    if options.tasks:
        both = (launch_times(each, options.tasks) for each in (ours, bare))
        for what, mine, peers in zip(("accepted", "running"), *both, strict=True):
            times = f"{mine:.2f} s, bare {peers:.2f} s, ratio {mine / peers:.2f}"
            print(f"{options.tasks} tasks {what}: {times}")
    if options.agents:
        idle, offers, percentiles = under_offers(options.agents)
        median, p99 = percentiles[49] * 1000, percentiles[98] * 1000
        print(f"API under {offers} offers: median {median:.1f} ms, 99th percentile {p99:.1f} ms")
        print(f"idle with {options.agents} agents: {idle:.2f}% of a core")


if __name__ == "__main__":
    main()
