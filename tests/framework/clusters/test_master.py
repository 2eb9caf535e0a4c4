"""The real master's opinion of our TaskInfos."""

import json
import signal
from contextlib import suppress

import psutil
import requests

from framework.definitions import Invalid, load
from tests.support.documents import ANYWHERE, DOCUMENTS, VIDEO_APP, apps_of, launched, read
from tests.support.needs import ROOT, samples
from tests.support.waiting import until

ECHOED = ("labels", "discovery", "container", "health_check", "kill_policy", "limits")
RESOURCES = [
    {"name": "cpus", "type": "SCALAR", "scalar": {"value": 0.1}},
    {"name": "mem", "type": "SCALAR", "scalar": {"value": 32}},
]


def every_task():
    found = [read(document) for document in DOCUMENTS]
    for path in [*ROOT.glob("examples/*.json"), *samples("apps")]:
        with suppress(Invalid):
            found.append(load(path, ANYWHERE).value)
    tasks = {}
    for index, app in enumerate(app for each in found for app in apps_of(each)):
        id = f"{index}{app.id.replace('/', '_')}"
        ours = {"executor_command": "framework-executor"} if app.video else {}
        tasks[id] = launched(app, id, resources=RESOURCES, executor_resources=RESOURCES, **ours)
    return tasks


def events(stream):
    while length := stream.raw.readline():
        yield json.loads(stream.raw.read(int(length)))


def holds(whole, part):
    """Mesos drops keys that it does not know, so a misspelt one would be missing from its echo."""
    if isinstance(part, dict):
        return all(not value or holds(whole.get(key, {}), value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_the_master_accepts_and_understands_every_task(mesos):
    agent = mesos.add_agent("large", "cpus:1000;mem:1000000")
    tasks = every_task()
    wrong = launched(read(VIDEO_APP), "wrong", resources=RESOURCES, executor_command="true")
    wrong["health_check"] = {"type": "HTTP", "http": {"port": 80, "path": "no-slash"}}

    url = f"http://{mesos.address}/api/v1/scheduler"
    info = {"user": "nobody", "name": "taskinfos"}
    subscribe = {"type": "SUBSCRIBE", "subscribe": {"framework_info": info}}
    with requests.post(url, json=subscribe, stream=True, timeout=30) as stream:
        received = events(stream)
        [offer] = next(event["offers"]["offers"] for event in received if "offers" in event)
        # The agent must never get these tasks: it would fetch their URLs and run their commands.
        agent.process.send_signal(signal.SIGSTOP)
        until(lambda: psutil.Process(agent.process.pid).status() == psutil.STATUS_STOPPED)
        infos = [task | {"agent_id": offer["agent_id"]} for task in [*tasks.values(), wrong]]
        launch = {"type": "LAUNCH", "launch": {"task_infos": infos}}
        accept = {"offer_ids": [offer["id"]], "operations": [launch]}
        reply = requests.post(
            url,
            json={"type": "ACCEPT", "framework_id": offer["framework_id"], "accept": accept},
            headers={"Mesos-Stream-Id": stream.headers["Mesos-Stream-Id"]},
            timeout=30,
        )
        assert reply.ok, reply.text

        # Tasks are judged in order, so the first refusal must be that of the last.
        status = next(event["update"]["status"] for event in received if "update" in event)
        assert (status["task_id"]["value"], status["state"]) == ("wrong", "TASK_ERROR"), status
        until(lambda: len(mesos.tasks("TASK_STAGING")) == len(tasks))
        for echo in mesos.tasks("TASK_STAGING"):
            sent = tasks[echo["task_id"]["value"]]
            assert holds(echo, {key: sent.get(key) for key in ECHOED}), (echo, sent)
        executors = [each["executor_info"] for each in mesos.ask("GET_EXECUTORS")["executors"]]
        for sent in filter(None, (task.get("executor") for task in tasks.values())):
            assert any(holds(echo, sent) for echo in executors), sent
