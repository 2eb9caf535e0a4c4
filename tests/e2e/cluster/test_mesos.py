"""Scheduling on a real master and real agents."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from base64 import b64decode
from contextlib import closing

import pytest

from framework.clusters.mesos.cluster import Identity, MesosCluster
from framework.clusters.mesos.master import MasterAccess
from framework.model.app import Backoff
from framework.scheduling.events import Deploy
from framework.scheduling.reports.explain import explain
from framework.scheduling.settings import Settings
from framework.service.service import Service
from framework.store.sqlite import SqliteStore
from tests.support.api.event_stream import Stream
from tests.support.api.served import job
from tests.support.running import FRAMEWORK, NO_WAITS, is_alive, lines_of, run, write
from tests.support.waiting import until
from tests.support.world import app

SMALL = "cpus:2;mem:1024"


def declined(framework):
    """The reasons for which the first waiting app has declined offers."""
    queue = framework.get("/v2/queue")["queue"]
    rows = queue[0]["processedOffersSummary"]["rejectSummaryLastOffers"] if queue else []
    return [row["reason"] for row in rows if row["declined"]]


def test_restricted_keeps_a_cpu_task_off_a_free_gpu_until_the_gpu_is_taken(mesos, serve):
    mesos.add_agent("gpu", f"{SMALL};gpus:1")
    framework = serve("--master", mesos.address, "--gpu-scarce")
    framework.add("/cpu")
    assert until(lambda: declined(framework)) == ["DeclinedScarceResources"]
    framework.add("/exempt", labels={"GPU_SCHEDULING_BEHAVIOR": "unrestricted"})
    framework.await_running("/exempt")
    assert [task["name"] for task in mesos.tasks()] == ["exempt"]
    framework.add("/gpu", gpus=1)
    framework.await_running("/cpu")


def test_unrestricted_lets_a_cpu_task_onto_a_free_gpu(mesos, serve):
    mesos.add_agent("gpu", f"{SMALL};gpus:1")
    framework = serve("--master", mesos.address, "--gpu-scheduling-behavior", "unrestricted")
    framework.add("/cpu")
    assert [framework.await_running("/cpu")[0]["slaveId"]] == mesos.agent_ids("gpu")


def test_each_kind_of_task_lands_on_its_kind_of_agent_with_its_kind_of_executor(mesos, serve):
    mesos.add_agent("cpu", SMALL)
    mesos.add_agent("gpu", f"{SMALL};gpus:2")
    framework = serve("--master", mesos.address)
    framework.add("/cpu")
    framework.add("/gpu", gpus=1, instances=3)
    tasks = until(lambda: len(running := mesos.tasks()) == 3 and running)
    for task in tasks:
        assert [task["agent_id"]["value"]] == mesos.agent_ids(task["name"])
        gpus = [each["scalar"]["value"] for each in task["resources"] if each["name"] == "gpus"]
        assert gpus == ([1] if task["name"] == "gpu" else [])
        assert ("executor_id" in task) == bool(gpus)  # with no isolator, ours locks the cards
    assert until(lambda: declined(framework)) == ["InsufficientGpus"]


def test_mesoss_own_task_error_for_half_a_gpu_is_shown_and_not_repeated(mesos, tmp_path):
    """No definition can ask for it, so it is put straight into the scheduler."""
    mesos.add_agent("gpu", f"{SMALL};gpus:1")

    async def scenario(store):
        service = Service(store, MesosCluster(MasterAccess(mesos.address), Identity()), Settings())
        service.start()
        service.request(Deploy("d", {"/half": app("/half", gpus=0.5, backoff=Backoff(0, 1, 0))}))
        await asyncio.to_thread(until, lambda: service.state.failures)
        await asyncio.sleep(2)
        await service.stop()
        return explain(service.state, "/half").reason

    with closing(SqliteStore(tmp_path / "state.db")) as store:
        reason = asyncio.run(scenario(store))
    assert "TASK_ERROR" in reason and "The 'gpus' resource must be an unsigned integer" in reason
    assert mesos.master.log.read_text().count("Sending status update TASK_ERROR") == 1


def test_reserved_resources_and_a_groups_own_role_are_used(mesos, serve):
    mesos.add_agent("a", "cpus(web):1;mem(web):64;cpus(shop):1;mem(shop):64;cpus:0.1;mem:32")
    framework = serve("--master", mesos.address, "--role", "web")
    framework.add("/mine", cpus=1.1, mem=64)
    framework.add("/shop/own", cpus=1, mem=64, role="shop")
    until(lambda: len(mesos.tasks()) == 2)
    tasks = {task["name"]: task for task in mesos.tasks()}
    for name, expected in (("mine", {"web": 1, "*": 0.1}), ("own.shop", {"shop": 1})):
        cpus = [each for each in tasks[name]["resources"] if each["name"] == "cpus"]
        roles = [each.get("reservations", [{"role": "*"}])[-1]["role"] for each in cpus]
        assert dict(zip(roles, (each["scalar"]["value"] for each in cpus), strict=True)) == expected


def test_a_persistent_volume_follows_its_instance_and_goes_with_its_app(mesos, serve, tmp_path):
    for name in ("a", "b"):
        disk = {"source": {"type": "PATH", "path": {"root": str(tmp_path / "disks" / name)}}}
        amounts = [
            ("cpus", 2, {}),
            ("mem", 1024, {}),
            ("disk", 64, {}),
            ("disk", 64, {"disk": disk}),
        ]
        ports = {"ranges": {"range": [{"begin": 31000, "end": 31009}]}}  # none is ever bound
        resources = [
            {"name": "ports", "type": "RANGES", **ports},
            *({"name": n, "type": "SCALAR", "scalar": {"value": v}, **d} for n, v, d in amounts),
        ]
        mesos.add_agent(name, json.dumps(resources))
    framework = serve("--master", mesos.address, "--role", "data")
    on_disk_b = {"type": "path", "constraints": [["path", "LIKE", ".*/b"]]}
    volumes = [
        {"containerPath": "kept", "mode": "RW", "persistent": {"size": 16}},
        {"containerPath": "fast", "mode": "RW", "persistent": {"size": 16, **on_disk_b}},
    ]
    cmd = f"echo visit | tee -a kept/log fast/log; wc -l < kept/log >> {tmp_path}/visits; sleep 600"
    framework.add("/db", cmd, labels=NO_WAITS, container={"type": "MESOS", "volumes": volumes})

    def reserved():
        agents = mesos.ask("GET_AGENTS")["agents"]
        return {r["name"] for a in agents for r in a["total_resources"] if r.get("reservations")}

    lines_of(tmp_path / "visits")
    assert reserved() == {"cpus", "mem", "disk", "ports"}
    for change in ({"instances": 0}, {"instances": 1}, {"env": {"A": "b"}}):
        framework.await_deployments()
        framework.put("/v2/apps/db", change)
    assert lines_of(tmp_path / "visits", 3) == ["1", "2", "3"]
    (log,) = (tmp_path / "disks" / "b").rglob("log")
    assert log.read_text() == "visit\n" * 3
    framework.delete("/v2/apps/db")
    until(lambda: not reserved() and not log.exists())


CUSTOM_EXECUTOR = """
import sys, threading
from executor.protocol.mesos.agent import AgentLink

class Listener:
    def launch(self, task):
        link.update({"task_id": task["task_id"], "state": "TASK_RUNNING"})
        link.send(sys.argv[1].encode())

link = AgentLink()
link.open(Listener())
threading.Event().wait()
"""


def test_a_custom_executor_gets_its_arguments_and_is_heard_on_the_event_stream(mesos, serve):
    mesos.add_agent("a", SMALL)
    framework = serve("--master", mesos.address)
    stream = Stream(framework, "framework_message_event")
    framework.add("/a", None, executor=sys.executable, args=["-c", CUSTOM_EXECUTOR, "it's $me"])
    (task,) = framework.await_running("/a")
    (event,) = stream.up_to("framework_message_event")
    assert (event["executorId"], event["slaveId"]) == (f"marathon-{task['id']}", task["slaveId"])
    assert b64decode(event["message"]) == b"it's $me"


@pytest.fixture
def one_task(mesos, serve, tmp_path):
    """A framework, and its one task's id and pid. The task exits when the file `go` appears."""
    mesos.add_agent("a", SMALL)
    framework = serve("--master", mesos.address)
    cmd = f"echo $$ >> {tmp_path}/pids; until test -e {tmp_path}/go; do sleep 0.1; done; exit 7"
    framework.add("/a", cmd, backoffSeconds=100)
    (task,) = framework.await_running("/a")
    return framework, task["id"], int(lines_of(tmp_path / "pids")[0])


def assert_undisturbed(mesos, framework, id, pid):
    framework.add("/probe")
    framework.await_running("/probe")  # so it has reconciled, and takes offers again
    assert [task["id"] for task in framework.running("/a")] == [id] and is_alive(pid)
    assert len(mesos.frameworks()) == 1 and len(mesos.tasks()) == 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_tasks_outlive_their_scheduler(mesos, one_task, number):
    one_task[0].stop(number)
    assert mesos.frameworks()[0]["framework_info"]["failover_timeout"] == 7 * 24 * 3600
    one_task[0].start()
    assert_undisturbed(mesos, *one_task)


def test_a_new_state_warns_of_the_framework_that_was_left(mesos, one_task, serve):
    framework_id = one_task[0].get("/v2/info")["frameworkId"]
    assert "new framework" not in one_task[0].log.read_text()
    one_task[0].stop()
    until(lambda: not mesos.frameworks()[0].get("connected"))
    assert (
        f"may still have tasks: {framework_id}" in serve("--master", mesos.address).log.read_text()
    )


def test_mesos_soon_gives_up_on_finite_work_whose_state_is_private(mesos, tmp_path):
    mesos.add_agent("a", SMALL)
    file = write(tmp_path / "job.json", job("long"))
    command = [FRAMEWORK, "run", file, "--master", mesos.address, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command) as process:
        try:
            until(mesos.tasks)
            assert mesos.frameworks()[0]["framework_info"]["failover_timeout"] == 60
        finally:
            process.terminate()


def test_tasks_outlive_the_master(mesos, one_task):
    mesos.master.kill()
    until(lambda: "cannot reach the Mesos master" in one_task[0].log.read_text())
    assert run("app", "list", "--url", one_task[0].url).stderr.count("may be old") == 1
    mesos.start_master()
    assert_undisturbed(mesos, *one_task)


def test_an_update_made_while_the_agent_is_down_is_not_lost(mesos, one_task, tmp_path):
    framework, _, pid = one_task
    mesos.agents["a"].kill()
    (tmp_path / "go").touch()
    until(lambda: not is_alive(pid))
    mesos.agents["a"].start()
    failure = until(lambda: framework.app("/a").get("lastTaskFailure"))
    assert failure["message"] == "Command exited with status 7"
    until(lambda: not mesos.processes())


def test_teardown_ends_the_tasks_and_the_next_run_starts_afresh(mesos, one_task):
    framework, id, pid = one_task
    options = framework.arguments
    assert "another framework is running" in run("teardown", *options).stderr
    framework.stop()
    assert "ended 1 task." in run("teardown", *options).stdout
    until(lambda: not is_alive(pid) and not mesos.frameworks())
    assert framework.start().await_running("/a")[0]["id"] != id


def test_a_framework_that_an_operator_removed_says_so_and_can_start_again(mesos, one_task):
    framework, id, _ = one_task
    framework.stop()
    mesos.ask("TEARDOWN", teardown={"framework_id": mesos.frameworks()[0]["framework_info"]["id"]})
    assert framework.start(wait=False).process.wait(60) == 1
    assert "Framework has been removed" in framework.log.read_text()
    assert framework.start().await_running("/a")[0]["id"] != id


def test_a_task_whose_executor_dies_fails_without_upsetting_the_driver(mesos, one_task):
    framework, id, pid = one_task
    for process in mesos.processes(id):
        if process.pid != pid and "framework-executor" in " ".join(process.cmdline()):
            os.kill(process.pid, signal.SIGKILL)
    assert until(lambda: framework.app("/a").get("lastTaskFailure"))["state"] == "TASK_FAILED"
    assert framework.log.read_text().count("connected to") == 1
