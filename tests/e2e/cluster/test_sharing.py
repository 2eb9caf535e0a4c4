"""Lending, taking back and maintenance, on real Mesos."""

import time

import pytest

from tests.support.running import NO_WAITS, lines_of, run, write
from tests.support.waiting import until


def test_headroom_lends_what_it_can_and_a_borrower_makes_way_with_its_grace(mesos, serve, tmp_path):
    mesos.add_agent("gpu", "cpus:6;mem:2048;gpus:2")
    framework = serve("--master", mesos.address, "--gpu-scheduling-behavior", "headroom")
    framework.add("/train", gpus=1, cpus=2)
    framework.add("/cpu", cpus=2, instances=2)
    framework.await_running("/cpu")
    until(lambda: "0 can be spared" in run("why", "/cpu", "--url", framework.url).stdout)

    log = tmp_path / "log"
    cmd = f"trap 'sleep 1; echo left >> {log}; exit' TERM; echo came >> {log}; sleep 600 & wait"
    at_once = {"minimumHealthCapacity": 0, "maximumOverCapacity": 0}
    framework.add("/borrower", cmd, cpus=2, labels={"PREEMPTIBLE": "true"}, upgradeStrategy=at_once)
    lines_of(log)
    framework.add("/more", f"echo trains >> {log}; sleep 600", gpus=1, cpus=2)
    assert lines_of(log, 3) == ["came", "left", "trains"]

    app = write(tmp_path / "app", {"id": "/big", "cmd": "true", "gpus": 4})
    foreseen = run("app", "add", "--dry-run", app, "--url", framework.url).stdout
    assert "1 would wait: needs 4 GPUs on one node; the most that any has is 2" in foreseen
    assert framework.call("GET", "/v2/apps/big").status_code == 404


@pytest.mark.parametrize("how", ["schedule", "drain"])
def test_tasks_move_off_an_agent_that_is_about_to_go_down(mesos, serve, how):
    mesos.add_agent("old", "cpus:1;mem:512", hostname="localhost")
    framework = serve("--master", mesos.address)
    framework.add("/a", labels=NO_WAITS)
    framework.await_running("/a")
    mesos.add_agent("new", "cpus:8;mem:512")
    (old,), (new,) = mesos.agent_ids("old"), mesos.agent_ids("new")
    if how == "drain":
        assert mesos.ask("DRAIN_AGENT", drain_agent={"agent_id": {"value": old}}) is not None
    else:
        soon = {"start": {"nanoseconds": time.time_ns() + 200 * 10**9}}
        machine = {"hostname": "localhost", "ip": "127.0.0.1"}
        schedule = {"schedule": {"windows": [{"machine_ids": [machine], "unavailability": soon}]}}
        assert (
            mesos.ask("UPDATE_MAINTENANCE_SCHEDULE", update_maintenance_schedule=schedule)
            is not None
        )
    until(lambda: [task["slaveId"] for task in framework.running("/a")] == [new])
    framework.add("/b")
    assert framework.await_running("/b")[0]["slaveId"] == new
