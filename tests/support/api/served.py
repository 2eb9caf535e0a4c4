"""The API and the real scheduler in this process, over a cluster that pretends to run tasks."""

import asyncio
import threading
from concurrent.futures import Future
from pathlib import Path

import requests
from click.testing import CliRunner

from framework.api.access.admission import Access
from framework.api.server import LeaderSwitch, opened
from framework.cli import main
from framework.clusters.allocator import Allocator
from framework.clusters.cluster import Excerpt
from framework.clusters.local.machine import Share
from framework.definitions import Context
from framework.model.node import Capacity, Node
from framework.model.offer import ResourceSlice
from framework.model.resources import Ports, Resources
from framework.model.task import TaskState
from framework.scheduling import actions, events
from framework.scheduling.settings import Settings
from tests.support.invariants import CheckedService
from tests.support.running import Framework
from tests.support.waiting import until


def share(name, **resources):
    node = Node(f"{name}-id", name, {"rack": "r1"})
    return Share(node, ResourceSlice(Resources(disk=1000, **resources), Ports(((31000, 32000),))))


NODES = (share("cpu-1", cpus=8, mem=8192), share("gpu-1", cpus=4, mem=4096, gpus=1))
# What becomes of a task, by its cmd. Any other runs until it is killed or told to end.
FATES = {
    "stall": (),
    "true": (TaskState.RUNNING, TaskState.FINISHED),
    "false": (TaskState.RUNNING, TaskState.FAILED),
}


class Pretence:
    kind = "pretence"

    def __init__(self, nodes, connects, role="*"):
        self.logs = {}  # by task id and stream: bytes, or the error of reading them
        self._nodes, self._connects = nodes, connects
        self._allocator = Allocator(role)
        self._tasks = {}

    def start(self, framework_id, post):
        self.post = post
        if self._connects:
            self.connect()

    def connect(self):
        self.post(
            events.NodesListed(tuple(Capacity(n.node, n.slice.resources) for n in self._nodes))
        )
        self.post(events.Connected("framework-1", "master:5050"))
        self.post(
            events.Offered(tuple(self._allocator.offer(n.node, n.slice) for n in self._nodes))
        )

    def act(self, action):
        match action:
            case actions.Accept():
                self.post(events.Offered((self._allocator.leftover(action),)))
                for each in action.placements:
                    self._tasks[each.task.id] = each.task
                    for state in FATES.get(each.app.cmd, [TaskState.RUNNING]):
                        self.report(each.task.id, state, message="as its cmd says")
            case actions.Kill() if action.task_id in self._tasks:
                self.report(action.task_id, TaskState.KILLED)

    def report(self, task_id, state, **details):
        if state.ended:
            self.post(events.Offered((self._allocator.freed(self._tasks.pop(task_id)),)))
        self.post(events.Status(task_id, state, **details))

    def runs(self, task_id):
        """The scheduler may not yet have heard that it has ended."""
        return task_id in self._tasks

    def read(self, task, name, offset, length):
        log = self.logs.get((task.id, name), FileNotFoundError())
        if isinstance(log, Exception):
            raise log
        start = offset if offset >= 0 else max(len(log) + offset, 0)
        return Excerpt(log[start : start + length], start, len(log))

    def keep(self, task, name, offset):
        return True

    def stop(self, *, unregister):
        pass


class Forgetful:
    def read(self):
        return ()

    def write(self, changes):
        pass

    def close(self):
        pass


class Served(Framework):
    """Has the ways of asking that a `framework run` process has."""

    def __init__(self, nodes=NODES, connects=True, access=None, store=Forgetful, role="*"):
        self._access, self._store, self._role = access, store, role
        self.cluster = Pretence(nodes, connects, role)
        self.session = requests.Session()
        started = Future()
        self._thread = threading.Thread(
            target=asyncio.run, args=[self._serve(started)], daemon=True
        )
        self._thread.start()
        self.url = started.result(60)
        until(lambda: self.service.state.framework_id or not connects, pause=0.001)

    async def _serve(self, started):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        store = self._store()
        self.service = CheckedService(store, self.cluster, Settings(self._role, exclusive=True))
        switch = LeaderSwitch()
        async with opened(switch, "127.0.0.1", 0, self._access or Access()) as url:
            with switch.leading_to(self.service, Context()):
                self.service.start()
                started.set_result(url)
                await self._stopping.wait()
        await self.service.stop()
        store.close()

    def close(self):
        self.session.close()
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()
        assert not self.service.failure.done(), repr(self.service.failure.result())

    def on_loop(self, function, *arguments, **keywords):
        async def call():
            return function(*arguments, **keywords)

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result(60)

    def report(self, task_id, state, **details):
        self.on_loop(self.cluster.report, task_id, state, **details)

    def deployed(self, id, **fields):
        """Its tasks."""
        self.add(id, **fields)
        self.await_deployments()
        return self.app(id)["tasks"]

    def command(self, *arguments, status=0, input=None):
        return command(*arguments, status=status, input=input, url=self.url)


def command(*arguments, url, status=0, input=None):
    """Runs `framework ...` in this process. The result has `stdout` and `stderr`."""
    arguments = [str(each) if isinstance(each, Path | int) else each for each in arguments]
    result = CliRunner().invoke(
        main, arguments, input=input, env={"FRAMEWORK_URL": url}, catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result


def job(id, cmd="sleep 600", **fields):
    return {"id": id, "run": {"cmd": cmd, "cpus": 0.1, "mem": 32, "disk": 0}, **fields}


def app(id, cmd="sleep 600", **fields):
    return {"id": id, "cmd": cmd, "cpus": 0.1, "mem": 32, **fields}
