"""`framework node drain`, on both back ends."""

import pytest

from tests.support.running import lines_of, run
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def start_run(framework, cmd):
    framework.post("/v1/jobs", {"id": "j", "run": {"cmd": cmd, "cpus": 0.1, "mem": 32, "disk": 0}})
    framework.post("/v1/jobs/j/runs")


def states(framework):
    return {node["id"]: node["state"] for node in framework.get("/v2/nodes")["nodes"]}


def test_on_mesos_a_service_moves_and_a_run_has_until_the_deadline(mesos, serve, tmp_path):
    mesos.add_agent("old", "cpus:1;mem:512")
    framework, log = serve("--master", mesos.address), tmp_path / "log"
    framework.add("/web", labels={"MIN_HEALTHY_SECONDS": "0", "SHUTDOWN_DELAY_SECONDS": "0"})
    start_run(framework, f"echo began >> {log}; sleep 600")
    framework.await_running("/web"), lines_of(log)
    mesos.add_agent("new", "cpus:1;mem:512")
    (old,), (new,) = map(mesos.agent_ids, ("old", "new"))

    done = run("node", "drain", old, "--deadline", "3s", "--wait", "--url", framework.url)
    assert done.returncode == 0 and done.stdout.endswith(f"{old} is drained\n"), done
    assert "its run may finish first" in done.stdout
    assert [task["slaveId"] for task in framework.running("/web")] == [new]
    lines_of(log, 2)
    assert framework.get("/v1/jobs/j", embed="history")["history"]["failureCount"] == 0
    framework.stop()
    framework.start()
    until(lambda: states(framework) == {old: "draining", new: "ready"})


def test_on_one_machine_a_run_finishes_and_a_service_says_why_it_stays(serve, tmp_path):
    framework, go = serve("--cpus", "1"), tmp_path / "go"
    url = ("--url", framework.url)
    framework.add("/web", labels={"MIN_HEALTHY_SECONDS": "0"})
    start_run(framework, f"echo >> {tmp_path}/log; until test -e {go}; do sleep 0.1; done")
    (task,), _ = framework.await_running("/web"), lines_of(tmp_path / "log")
    done = run("node", "drain", "localhost", "--timeout", "3", *url)
    assert done.returncode == 1 and "/web: its minimum health needs a replacement" in done.stdout
    go.touch()
    until(lambda: framework.get("/v1/jobs/j", embed="history")["history"]["successCount"])
    assert run("node", "undrain", "localhost", *url).returncode == 0
    assert framework.running("/web")[0]["id"] == task["id"]
    assert states(framework) == {"local": "ready"}
