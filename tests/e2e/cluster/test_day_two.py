"""Quotas, drains and restores, on real Mesos."""

import pytest

from tests.support.running import lines_of, run, write
from tests.support.waiting import until

pytestmark = pytest.mark.slow

LENT = {"labels": {"PREEMPTIBLE": "true"}, "upgradeStrategy": {"minimumHealthCapacity": 0}}


def start_run(framework, id, cmd, **fields):
    size = {"cpus": 0.1, "mem": 32, "disk": 0}
    framework.post("/v1/jobs", {"id": id, "run": {"cmd": cmd, **size, **fields}})
    framework.post(f"/v1/jobs/{id}/runs")


def history(framework, id):
    return framework.get(f"/v1/jobs/{id}", embed="history")["history"]


def reason(framework, id):
    return framework.get(f"/v2/why{id}")["why"][0]["reason"]


def test_nobody_is_evicted_beyond_a_quota_or_for_a_port_that_stays_taken(mesos, serve, tmp_path):
    def limit(gpus):
        config = {"role": "team", "limits": {"gpus": {"value": gpus}}}
        assert mesos.ask("UPDATE_QUOTA", update_quota={"quota_configs": [config]}) == {}

    mesos.add_agent("gpu", "cpus:4;mem:2048;gpus:3;ports:[31000-31009]")
    limit(1)
    framework = serve("--master", mesos.address)
    framework.post("/v2/groups", {"id": "/team", "enforceRole": True})
    framework.add("/model", gpus=1, requirePorts=True, portDefinitions=[{"port": 31005}])
    framework.await_running("/model")
    framework.add("/team/train", gpus=1)
    framework.add("/lent", gpus=1, **LENT)
    framework.await_deployments()

    framework.put("/v2/apps/team/train", {"instances": 2})
    framework.put("/v2/apps/model", {"cmd": "sleep 601"})
    until(lambda: framework.log.read_text().count(" waits: ") >= 2)
    assert "quota limits the role team to 1, with 1 in use" in reason(framework, "/team/train")
    assert "needs port 31005. The old version holds" in reason(framework, "/model")
    more = write(tmp_path / "more", {"id": "/team/more", "cmd": "true", "gpus": 1})
    assert "quota" in run("app", "add", "--dry-run", more, "--url", framework.url).stdout
    assert "killing" not in framework.log.read_text()

    limit(2)
    framework.await_running("/team/train", 2)
    assert "It is evicted for /team/train" in framework.log.read_text()


def test_a_drained_run_starts_again_and_each_node_tells_its_state(mesos, serve, tmp_path):
    def states():
        nodes = framework.get("/v2/nodes")["nodes"]
        return {
            n["attributes"]["name"]: (n["state"], *(g["state"] for g in n["gpus"])) for n in nodes
        }

    mesos.add_agent("drained", "cpus:1;mem:512;gpus:1")
    framework = serve("--master", mesos.address, "--no-gpu-scarce")
    log = tmp_path / "log"
    start_run(framework, "j", f"echo began >> {log}; test $(wc -l < {log}) = 2 || sleep 600")
    lines_of(log)
    for name in ("dead", "deactivated"):
        mesos.add_agent(name, "cpus:0.05;mem:512;gpus:1")
    mesos.add_agent("ready", "cpus:1;mem:512;gpus:1")
    mesos.agents["dead"].kill()
    for call, name in (("DEACTIVATE_AGENT", "deactivated"), ("DRAIN_AGENT", "drained")):
        mesos.ask(call, **{call.lower(): {"agent_id": {"value": mesos.agent_ids(name)[0]}}})
    until(lambda: history(framework, "j")["successCount"])
    assert history(framework, "j")["failureCount"] == 0
    assert "was drained" in framework.log.read_text()
    expected = {
        "drained": ("draining", "offline"),
        "dead": ("down", "offline"),
        "deactivated": ("deactivated", "offline"),
        "ready": ("ready", "free"),
    }
    until(lambda: states() == expected)


def test_a_restore_warns_logs_its_kills_and_repeats_no_run(mesos, serve, tmp_path):
    mesos.add_agent("cpu", "cpus:2;mem:512")
    framework = serve("--master", mesos.address)
    log, go, backup = (tmp_path / name for name in ("log", "go", "backup"))
    state = ("--state", framework.folder / "state.db")
    cmd = f"echo its words; echo began >> {log}; until test -e {go}; do sleep 0.1; done"
    policies = {"once": "NEVER", "retried": "ON_FAILURE"}
    for id, policy in policies.items():
        start_run(framework, id, cmd, restart={"policy": policy})
    lines_of(log, 2)
    run("state", "export", backup, *state)
    go.touch()
    framework.add("/newer")
    [newer] = framework.await_running("/newer")
    until(lambda: all(history(framework, id)["successCount"] for id in policies))
    framework.stop()

    warnings = run("state", "import", backup, "--replace", *state).stderr
    assert "will be killed" in warnings and "filed as unknown, and not repeated: once/" in warnings
    framework.start()
    until(lambda: not mesos.tasks())
    assert f"killing {newer['id']}: It is not in the state" in framework.log.read_text()
    for id in policies:
        until(lambda id=id: "unknownFinishedRuns" in history(framework, id))
        assert history(framework, id)["failureCount"] == 0
    assert run("job", "runs", "retried", "--url", framework.url).stdout.split()[6] == "unknown"
    assert len(lines_of(log)) == 2
    framework.stop()
    assert "its words" in run("task", "log", "once", "--url", framework.start().url).stdout


def test_a_task_that_its_executors_check_kills_says_what_the_check_found(serve):
    framework = serve("--cpus", "1")
    quick = {"delaySeconds": 0, "gracePeriodSeconds": 0, "maxConsecutiveFailures": 1}
    check = {"protocol": "COMMAND", "command": {"value": "exit 7"}, **quick}
    framework.add("/a", healthChecks=[check])
    failure = until(lambda: framework.app("/a").get("lastTaskFailure"))
    cause = "Its COMMAND health check failed once: its command exited with status 7"
    assert failure["message"] == cause
