"""This machine as a `Cluster`: it makes offers, and runs our executor for every task."""

import fcntl
import os
import threading
import uuid
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import evolve, frozen

from executor.protocol import messages
from executor.protocol.gpus import Inventory
from executor.protocol.task_logs import HAS_READER
from executor.protocol.tasks import describe_exit, describe_failure_to_start, variables_of
from framework.clusters.allocator import Allocator
from framework.clusters.cluster import Excerpt, Post
from framework.clusters.launching import OurExecutor, describe
from framework.clusters.local import orphans
from framework.clusters.local.machine import Share
from framework.clusters.local.process import ExecutorProcess
from framework.clusters.local.sandboxes import Sandboxes
from framework.clusters.status import read_status
from framework.model.node import Capacity
from framework.model.offer import Offer
from framework.model.task import Task, TaskState
from framework.scheduling import actions, events
from framework.scheduling.actions import Action, Placement
from framework.scheduling.events import Status


@frozen
class Running:
    process: ExecutorProcess
    watcher: threading.Thread


class LocalCluster:
    kind = "embedded"

    def __init__(
        self,
        shares: Sequence[Share],
        sandboxes: Path,
        role: str,
        inventory: Inventory,
        environment: Mapping[str, str],
    ) -> None:
        self._environment = environment
        self._inventory = inventory
        self._shares = shares
        self._sandboxes = Sandboxes(sandboxes)
        self._directory = Path.cwd()
        self._allocator = Allocator(role)
        self._running: dict[str, Running] = {}
        self._latest: dict[str, Status] = {}
        self._lock = threading.RLock()

    def start(self, framework_id: str | None, post: Post) -> None:
        self._post = post
        self._occupied = os.open(self._sandboxes.folder / ".lock", os.O_CREAT | os.O_RDWR, 0o600)
        id = framework_id or f"embedded-{uuid.uuid4()}"
        threading.Thread(target=self._connect, args=[id], daemon=True).start()

    def _connect(self, framework_id: str) -> None:
        orphans.resume(orphans.recorded(self._sandboxes.folder))
        # Executors inherit this lock. Those of a scheduler that was killed are stopping their
        # tasks, and until they have, a launch would double a task or share its GPU.
        fcntl.flock(self._occupied, fcntl.LOCK_EX)
        orphans.end(left := orphans.recorded(self._sandboxes.folder))  # of executors killed too
        for each in left:
            each.forget()
        listed = (Capacity(s.node, s.slice.resources, ports=s.slice.ports) for s in self._shares)
        self._post(events.NodesListed(tuple(listed)))
        for share in self._shares:
            if share.slice.resources.gpus:
                self._post(events.Inspected(share.node.id, self._inventory))
        self._post(events.Connected(framework_id, events.EMBEDDED))
        self._offer(*(self._allocator.offer(share.node, share.slice) for share in self._shares))

    def act(self, action: Action) -> None:
        """The scheduler is `alone` here, so it never declines, suppresses or revives."""
        with self._lock:
            match action:
                case actions.Accept():
                    self._offer(self._allocator.leftover(action))
                    for placement in action.placements:
                        self._launch(placement)
                case actions.Kill() if running := self._running.get(action.task_id):
                    running.process.kill(action.grace)
                case actions.Kill():
                    self._post(self._state_of(action.task_id))
                case actions.Reconcile():
                    for task in action.tasks:
                        self._post(self._reconciled(task))
                case actions.Tell() if running := self._running.get(action.task.id):
                    data = b64encode(messages.encode(action.answer)).decode()
                    running.process.tell({"type": "MESSAGE", "data": data})

    def read(self, task: Task, name: str, offset: int, length: int) -> Excerpt:
        return Excerpt(*self._sandboxes.read(task.id, name, offset, length))

    def keep(self, task: Task, name: str, offset: int) -> bool:
        return self._sandboxes.keep(task.id, name, offset)

    def stop(self, *, unregister: bool) -> None:
        with self._lock:
            running = list(self._running.values())
        for each in running:
            each.process.kill()
        for each in running:
            each.watcher.join()
        os.close(self._occupied)

    def _offer(self, *offers: Offer) -> None:
        self._post(events.Offered(offers))

    def _state_of(self, task_id: str, gone: TaskState = TaskState.UNKNOWN) -> Status:
        ended = Status(task_id, gone, message="It ended with the last scheduler")
        return self._latest.get(task_id, ended)

    def _reconciled(self, task: Task) -> Status:
        """UNKNOWN, of a task that was never seen running, would say that it was never launched."""
        may_have_run = task.started_at is None and self._sandboxes.of(task.id).exists()
        return self._state_of(task.id, TaskState.KILLED if may_have_run else TaskState.UNKNOWN)

    def _launch(self, placement: Placement) -> None:
        task, app = placement.task, placement.app
        if app.video and app.video.plugins:
            # Its module may lie in the current directory, and the task's own is its sandbox.
            given = app.env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
            paths = os.pathsep.join(filter(None, (given, str(self._directory))))
            app = evolve(app, env={**app.env, "PYTHONPATH": paths})
        info = describe(evolve(placement, app=app), OurExecutor())
        own = variables_of(info.get("executor", {}).get("command", {}))
        sandbox, environment = self._sandboxes.of(task.id), {**self._environment, **own}
        process = ExecutorProcess(sandbox, info, environment, has_reader=HAS_READER in app.env)
        watcher = threading.Thread(target=self._watch, args=[task, process], daemon=True)
        self._running[task.id] = Running(process, watcher)
        self._latest[task.id] = Status(task.id, TaskState.STAGING)
        watcher.start()

    def _watch(self, task: Task, process: ExecutorProcess) -> None:
        """The last update waits for the executor's exit: only then are its GPUs really free."""
        try:
            last = self._run(task, process)
            with self._lock:
                del self._running[task.id], self._latest[task.id]
                # The offer goes first, or the task's end could cause an eviction.
                self._offer(self._allocator.freed(task))
                self._post(last)
            self._sandboxes.drop_old(self._running.copy)
        except Exception as error:
            self._post(error)

    def _run(self, task: Task, process: ExecutorProcess) -> Status:
        try:
            process.start(self._occupied)
        except (OSError, ValueError) as error:
            return Status(task.id, TaskState.FAILED, message=describe_failure_to_start(error))
        last, code = self._relay(task, process), process.wait()
        if last is None and process.was_forced:
            return Status(task.id, TaskState.KILLED, message="Its executor was stuck, and killed")
        return last or Status(task.id, TaskState.FAILED, message=f"Executor {describe_exit(code)}")

    def _relay(self, task: Task, process: ExecutorProcess) -> Status | None:
        for call in process.calls():
            if call["type"] == "UPDATE":
                status = evolve(read_status(call["status"]), receipt="not needed")
                if status.state.ended:
                    return status
                self._latest[task.id] = evolve(status, receipt=None)
                self._post(status)
            elif message := messages.decode_from_worker(b64decode(call["data"])):
                self._post(events.WorkerSaid(message))
        return None
