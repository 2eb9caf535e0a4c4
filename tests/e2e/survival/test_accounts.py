"""Accounts across a real failover, against the times that the tasks themselves wrote down."""

import json
import signal
import time

import pytest

from tests.support.running import lines_of, run
from tests.support.waiting import until

SIZE = {"cpus": 0.1, "mem": 32, "disk": 0}


def usage(framework):
    done = run("usage", "--by", "app", "--json", "--url", framework.url)
    return {each["app"]: each["gpuSeconds"] for each in json.loads(done.stdout)}


def test_a_run_that_ends_with_no_leader_is_charged_until_its_end(mesos, serve, zk_url, tmp_path):
    mesos.add_agent("gpu", "cpus:2;mem:1024;gpus:2")
    options = ("--master", mesos.address, "--zk-session-timeout", 3)
    old = serve(*options, state=zk_url)
    times, stop = tmp_path / "times", tmp_path / "stop"
    cmd = f"date +%s.%N > {times}; until [ -e {stop} ]; do sleep 0.1; done; date +%s.%N >> {times}"
    task = {"cmd": cmd, **SIZE, "gpus": 2}
    old.post("/v1/jobs", {"id": "vision.train", "run": task})
    asked = time.time()
    old.post("/v1/jobs/vision.train/runs")
    lines_of(times)
    old.stop(signal.SIGKILL)
    time.sleep(2)
    stop.touch()
    began, ended = map(float, lines_of(times, 2))
    time.sleep(3)

    new = serve(*options, state=zk_url)
    until(lambda: not new.get("/v1/jobs/vision.train/runs") and new.get("/v2/usage")["usage"])
    charged = usage(new)["vision.train"]
    assert 2 * (ended - began) <= charged < 2 * (ended + 3 - asked)
    exported = json.loads(run("state", "export", "--state", zk_url).stdout)["rows"]
    held = sum(row["held"] for table, _, row in exported if table == "usage")
    assert held == pytest.approx(charged, abs=0.001)


def test_an_embedded_scheduler_charges_its_tasks_as_it_stops(serve):
    one_gpu = {"FRAMEWORK_GPU_COUNT": "1", "FRAMEWORK_GPU_MEMORY_BYTES": str(2**34)}
    framework, asked = serve(environment=one_gpu), time.time()
    framework.post("/v1/jobs", {"id": "j", "run": {"cmd": "sleep 600", **SIZE, "gpus": 1}})
    framework.post("/v1/jobs/j/runs")
    before = until(lambda: usage(framework))["j"]
    assert framework.stop() == 0
    stopped = time.time()
    assert before < usage(framework.start())["j"] < stopped - asked
