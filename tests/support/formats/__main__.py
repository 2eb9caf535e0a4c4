"""Drives the scheduler until every table and every kind of value is stored, and keeps that."""

import gzip
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import get_args, get_type_hints

import attrs

from executor.protocol.gpus import Binding, Card, Devices, Finding, Inventory
from executor.protocol.messages import Ending
from executor.protocol.video_work import FailedRecording, Outcome, Progress, Summary
from framework import definitions
from framework.model.task import TaskState
from framework.scheduling import events
from framework.service import submission
from framework.store import backup, sqlite, zookeeper
from framework.store.election import Election
from framework.store.migrations import latest_format
from framework.store.session import Address, Session
from tests.support.formats import FOLDER
from tests.support.world import World
from tests.support.zookeeper import ZooKeeper

CARDS = (Card("GPU-00000000-0000-4000-8000-000000000000", "Tesla T4", 16 * 2**30),)
FINDING = Finding(Devices(Binding.BOUND, CARDS), Inventory(CARDS))
SMALL = {"cpus": 0.1, "mem": 32, "disk": 0}
CSI = {
    "pluginName": "nfs",
    "capability": {"accessMode": "MULTI_NODE_MULTI_WRITER", "accessType": "mount", "fsType": "nfs"},
}
WEB = {
    "id": "web",
    "cmd": "serve",
    **SMALL,
    "instances": 2,
    "env": {"GREETING": "héllo\t'", "PASSWORD": {"secret": "s"}},
    "secrets": {"s": {"source": "/shop/password"}},
    "labels": {"tier": "front"},
    "fetch": [{"uri": "https://example.com/web.tgz", "cache": True}],
    "constraints": [["rack", "GROUP_BY", "1"]],
    "resourceLimits": {"cpus": "unlimited", "mem": 64},
    "networks": [{"mode": "container/bridge"}],
    "container": {
        "type": "MESOS",
        "docker": {"image": "web:1"},
        "portMappings": [{"containerPort": 80, "hostPort": 0, "name": "http"}],
        "linuxInfo": {"seccomp": {"unconfined": True}, "ipcInfo": {"mode": "PRIVATE"}},
        "volumes": [
            {"containerPath": "/etc/web", "hostPath": "/srv/web", "mode": "RO"},
            {"containerPath": "key", "secret": "s"},
            {
                "containerPath": "shared",
                "mode": "RW",
                "external": {"provider": "csi", "name": "v", "options": CSI},
            },
        ],
    },
    "healthChecks": [{"protocol": "MESOS_HTTP", "path": "/health"}],
    "check": {"tcp": {"portIndex": 0}},
    "dependencies": ["db"],
}
DB = {
    "id": "db",
    "args": ["db", "--fast"],
    **SMALL,
    "container": {
        "type": "MESOS",
        "volumes": [{"containerPath": "data", "mode": "RW", "persistent": {"size": 16}}],
    },
}
DVDI = {"provider": "dvdi", "name": "disk", "options": {"dvdi/driver": "rexray"}}
UNREADY = {
    "id": "/unready",
    "cmd": "wait",
    **SMALL,
    "portDefinitions": [{"name": "http-api"}],
    "readinessChecks": [{}],
    "container": {
        "type": "MESOS",
        "volumes": [{"containerPath": "disk", "mode": "RW", "external": DVDI}],
    },
}
VIDEO = {
    "inputs": ["/recordings"],
    "output": "/out",
    "fps": 2,
    "tensors": {"size": [224, 224]},
    "thumbnails": {"width": 320},
}
JOB = {
    "id": "nightly",
    "run": {"cmd": "report", **SMALL},
    "schedules": [{"id": "s", "cron": "30 2 * * *", "timezone": "Europe/Berlin"}],
}


def lived_in():
    world, context = World(role="shop"), definitions.Context("shop")
    world.add_node("cpu-1", rack="r1")
    world.add_node("gpu-1", gpus=2, rack="r2")

    def deploy(document):
        value = definitions.read_definition(document, context).value
        world.send(submission.deployment_of(world.state, [value], force=True))
        world.settle()

    def tell(owner, state, **details):
        for task in world.alive(owner):
            world.tell(task.id, state, **details)

    deploy({"id": "/shop", "apps": [WEB, DB], "enforceRole": True})
    check = {"type": "TCP", "tcp": {"succeeded": True}}
    tell("/shop/web", TaskState.RUNNING, healthy=True, check=check, addresses=("192.0.2.7",))
    deploy({"id": "/frames", **SMALL, "gpus": 1, "video": VIDEO})
    summary = Summary(2, 50, ("cpu",), 1, (FailedRecording("/recordings/a.mp4", "cut short"),))
    ending = Ending(Outcome(Progress(2, 900, 0, 900, 50), summary, ("a warning",)))
    tell("/frames", TaskState.FINISHED, ending=ending)
    deploy({"id": "/trainer", "cmd": "train", **SMALL, "gpus": 1})
    tell("/trainer", TaskState.FAILED, message="Command exited with status 1")
    world.settle()
    tell("/trainer", TaskState.RUNNING, finding=FINDING)
    deploy(UNREADY)
    world.send(events.SetJob(definitions.read_job(JOB, context).value))
    for state in (TaskState.FINISHED, TaskState.FAILED, TaskState.RUNNING):
        world.send(events.StartRun("nightly"))
        world.settle()
        tell(next(iter(world.state.runs)), state)
    world.state.facts["back end"] = "mesos"
    world.send()
    return world


def kinds_in_type(hint, found):
    if attrs.has(hint) and hint not in found:
        found.add(hint)
        hints = get_type_hints(hint).values()
    else:
        hints = get_args(hint)
    for each in hints:
        kinds_in_type(each, found)
    return found


def kinds_in_value(value, found):
    if attrs.has(type(value)):
        found.add(type(value))
        value = attrs.astuple(value, recurse=False)
    value = tuple(value.values()) if isinstance(value, dict) else value
    for each in value if isinstance(value, tuple) else ():
        kinds_in_value(each, found)
    return found


def keep(suffix, text):
    with (FOLDER / f"{latest_format()}.{suffix}").open("x") as file:
        file.write(text)


def main(folder):
    world = lived_in()
    tables = world.state.tables()
    wanted = kinds_in_type(tuple[tuple(each.row_type for each in tables.values())], set())
    missing = wanted - kinds_in_value(tuple(map(dict, tables.values())), set())
    assert all(tables.values()) and not missing, f"store these too: {missing}"
    stored = [(*key, row) for key, row in world.stored.items()]
    with closing(sqlite.SqliteStore(path := folder / "state.db")) as store:
        store.write(stored)
    keep("json", "".join(backup.export(sqlite.peek(path))))
    with closing(sqlite3.connect(path)) as database:
        marks = [
            f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("application_id", "user_version")
        ]
        keep("sql", "\n".join([*database.iterdump(), *marks, ""]))
    with ZooKeeper(folder / "zookeeper") as server, server.client() as client:
        with closing(Session(Address.of(f"zk://{server.address}/f"), 20)) as session:
            store = zookeeper.take(Election(session))
            store.write([("facts", "removed", '"later"')])
            store.write([*stored, ("facts", "removed", None)])
        log = b"".join(client.get(f"/f/state/{number}")[0] for number in range(2))
        keep("zookeeper", f"{client.get('/f/state')[0].decode()}\n{gzip.decompress(log).decode()}")


with tempfile.TemporaryDirectory() as name:
    main(Path(name))
