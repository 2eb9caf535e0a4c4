"""Mesos as a `Cluster`. The driver's thread brings events, and ours makes the calls in order."""

import logging
import queue
import socket
import threading
import time
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any, assert_never
from urllib.parse import urlsplit

from attrs import evolve, frozen

from executor.protocol import messages
from executor.protocol.mesos.transport import CALL_TIMEOUT, RefusedError, UnreachableError
from executor.protocol.recordio import Json
from executor.protocol.tasks import DEFAULT_GRACE
from framework.clusters.cluster import ClusterError, Excerpt, Post
from framework.clusters.launching import KILL_PATIENCE, OurExecutor, describe
from framework.clusters.mesos import agents, sandbox
from framework.clusters.mesos.driver import FAILOVER_TIMEOUT, Driver
from framework.clusters.mesos.isolation import Isolation
from framework.clusters.mesos.master import Master, MasterAccess
from framework.clusters.mesos.node_capacity import WHILE_WAITING, NodeLister
from framework.clusters.mesos.operations import operations
from framework.clusters.status import NEVER_SUBSCRIBED, read_status
from framework.clusters.taskinfo import executor_id
from framework.model.offer import UNRESERVED
from framework.model.task import Task, TaskState
from framework.scheduling import actions, events
from framework.scheduling.actions import Action
from framework.store.rows import StoreError

log = logging.getLogger(__name__)

PROVISIONAL_TIMEOUT = 10.0  # seconds for which the master keeps a framework whose id is not stored
FINAL_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


@frozen
class Identity:
    name: str = "framework"
    role: str = UNRESERVED
    user: str = ""  # whom tasks run as, unless they name another
    executor: OurExecutor = OurExecutor()
    failover_timeout: float = FAILOVER_TIMEOUT
    gpu_isolation: bool | None = None  # None: ask each agent
    url: str | None = None  # of the API; Admin Router sends /service/NAME there


class MesosCluster:
    kind = "mesos"

    def __init__(
        self, access: MasterAccess, identity: Identity, fence: Callable[[], None] | None = None
    ) -> None:
        """Where instances take turns, `fence` raises `StoreError` unless this one leads."""
        self._fence = fence
        self._may_reclaim = fence is not None
        self._master = Master(access)
        self._identity = identity
        self._isolation = Isolation(self._master, identity.gpu_isolation)
        self._outbox: queue.SimpleQueue[Action | None] = queue.SimpleQueue()
        self._subscribed = threading.Event()
        self._stopping = threading.Event()
        self._has_subscribed = False
        self._open_roles: frozenset[str] = frozenset()
        self._kill_deadlines: dict[str, float | None] = {}  # of tasks known to have our executor

    def start(self, framework_id: str | None, post: Post) -> None:
        identity, principal = self._identity, self._master.access.principal
        info = {
            "name": identity.name,
            "user": identity.user,
            "roles": [identity.role],
            "hostname": socket.gethostname(),
            "failover_timeout": identity.failover_timeout if framework_id else PROVISIONAL_TIMEOUT,
            **({"id": {"value": framework_id}} if framework_id else {}),
            **({"principal": principal} if principal else {}),
            **({"webui_url": identity.url} if identity.url else {}),
        }
        self._post, self._is_new = post, framework_id is None
        self._is_provisional = self._is_new
        self._lister = NodeLister(self._master, post, {identity.role}, self._isolation)
        self._driver = Driver(self, info, self._master)
        self._caller = self._in_background(self._make_calls)
        self._in_background(self._keep_listing)
        self._driver.start()

    def act(self, action: Action) -> None:
        self._outbox.put(action)

    def read(self, task: Task, name: str, offset: int, length: int) -> Excerpt:
        return self._read(task.id, task.node.id, name, offset, length)

    def keep(self, task: Task, name: str, offset: int) -> bool:
        """Logs are the agent's business. By default it keeps them whole."""
        return True

    def _read(self, task_id: str, agent_id: str, name: str, offset: int, length: int) -> Excerpt:
        agent = self._lister.agents.get(agent_id)
        if agent is None:
            raise ClusterError(f"the agent {agent_id} is not registered with the master")
        url = self._master.agent_url(agent_id, agents.address_of(agent))
        executors = f"/frameworks/{self._driver.framework_id}/executors"
        paths = [f"{executors}/{id}/runs/latest/{name}" for id in (task_id, executor_id(task_id))]
        with self._master.session(agents.hostname_of(agent)) as session:
            return sandbox.read(session, url, paths, offset, length)

    def stop(self, *, unregister: bool) -> None:
        self._stopping.set()
        self._outbox.put(None)
        self._caller.join(CALL_TIMEOUT)
        try:
            if unregister and self._driver.framework_id:
                self._driver.teardown()
        except (UnreachableError, RefusedError) as error:
            raise ClusterError(f"cannot unregister from {self._master.access}: {error}") from error
        finally:
            self._driver.stop()

    def _in_background(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._post(error)

        thread = threading.Thread(target=guarded, name=work.__name__, daemon=True)
        thread.start()
        return thread

    def _keep_listing(self) -> None:
        while not self._stopping.wait(WHILE_WAITING / 2):
            if self._subscribed.is_set():
                self._lister.list_if_due(waiting=bool(self._open_roles))

    def _make_calls(self) -> None:
        while action := self._outbox.get():
            try:
                self._call(action)
            except (UnreachableError, RefusedError) as error:
                self._recover(action, error)

    def _recover(self, action: Action, error: Exception) -> None:
        is_invalid = isinstance(error, RefusedError) and error.status == HTTPStatus.BAD_REQUEST
        is_invalid = is_invalid and "stream ID" not in str(error)  # that subscription is over
        if is_invalid and isinstance(action, actions.Accept):
            for placement in action.placements:
                self._post(events.Status(placement.task.id, TaskState.ERROR, message=str(error)))
            self.act(actions.Decline(action.offer_ids, seconds=0))
        elif is_invalid and isinstance(action, actions.HoldRoles):
            self._post(ClusterError(f"Mesos refuses the roles {sorted(action.roles)}: {error}"))
        elif is_invalid:
            log.error("Mesos refused %s: %s", type(action).__name__, error)
        elif self._subscribed.is_set():
            # Nobody knows whether it arrived. Subscribing again takes back every offer, repeats
            # every unacknowledged update, and makes the scheduler reconcile.
            log.warning("lost a call to Mesos (%s): %s", type(action).__name__, error)
            self._subscribed.clear()
            self._driver.hang_up()

    def _call(self, action: Action) -> None:
        driver = self._driver
        if self._is_provisional and self._has_subscribed:
            # Any action follows the step that stored the id, and that step always has one.
            self._is_provisional = False
            driver.set_failover_timeout(self._identity.failover_timeout)
        if not self._subscribed.is_set():
            raise UnreachableError("not subscribed")
        match action:
            case actions.Accept():
                steps = operations(action, self._describe, self._master.access.principal)
                driver.acceptOffers(_ids(action.offer_ids), steps, {"refuse_seconds": 0})
            case actions.Decline():
                driver.declineOffer(_ids(action.offer_ids), {"refuse_seconds": action.seconds})
            case actions.HoldRoles():
                self._lister.roles = action.roles
                driver.hold_roles(action.roles)
            case actions.Revive():
                self._open_roles = action.roles
                driver.reviveOffers(sorted(action.roles))
            case actions.Suppress():
                self._open_roles -= action.roles
                driver.suppressOffers(sorted(action.roles))
            case actions.Kill():
                driver.kill(action.task_id, action.node_id, action.grace)
                self._shut_down_if_stuck(action)
            case actions.Acknowledge():
                task, agent = _ids((action.task_id, action.node_id))
                status = {"task_id": task, "agent_id": agent, "uuid": action.receipt}
                driver.acknowledgeStatusUpdate(status)
            case actions.Reconcile():
                driver.reconcile((task.id, task.node.id) for task in action.tasks)
            case actions.Tell():
                executor, agent = _ids((executor_id(action.task.id), action.task.node.id))
                data = b64encode(messages.encode(action.answer)).decode()
                driver.sendFrameworkMessage(executor, agent, data)
            case _:
                assert_never(action)

    def _shut_down_if_stuck(self, kill: actions.Kill) -> None:
        """An agent only passes a kill on. Told to shut an executor down, it ends the container."""
        if kill.node_id and kill.task_id in self._kill_deadlines:
            grace, now = DEFAULT_GRACE if kill.grace is None else kill.grace, time.monotonic()
            deadline = self._kill_deadlines.get(kill.task_id) or now + grace + KILL_PATIENCE
            self._kill_deadlines[kill.task_id] = deadline
            if now > deadline:
                self._driver.shut_down(executor_id(kill.task_id), kill.node_id)

    def _describe(self, placement: actions.Placement) -> Json:
        """Each task names its user, as a master keeps the one that the framework first had."""
        app = evolve(placement.app, user=placement.app.user or self._identity.user)
        allowance = self._isolation.allowance(placement.task.node.id)
        executor = evolve(self._identity.executor, allowance=allowance)
        return describe(evolve(placement, app=app), executor)

    def confirm_lead(self) -> None:
        try:
            if self._fence:
                self._fence()
        except StoreError as error:
            self._post(error)
            raise UnreachableError(str(error)) from error

    # pymesos's Scheduler interface

    def registered(self, _: Driver, framework_id: Json, master: Json) -> None:
        if self._is_new and not self._has_subscribed:
            self._lister.warn_of_abandoned(self._identity.name)
        self._has_subscribed = True
        self._lister.list_nodes()
        self._subscribed.set()
        leader = urlsplit(self._master.url).netloc.rpartition("@")[2]
        self._post(events.Connected(framework_id["value"], leader, agents.region(master)))

    def disconnected(self, _: Driver, error: Exception) -> None:
        self._subscribed.clear()
        refused = isinstance(error, RefusedError) and error.status in FINAL_REFUSALS
        if refused and not self._has_subscribed:
            self._post(ClusterError(f"the Mesos master at {self._master.access} says {error}"))
        else:
            cause = f"cannot reach the Mesos master at {self._master.access}: {error}"
            self._post(events.Disconnected(cause))

    def error(self, driver: Driver, message: str) -> None:
        if "failed over" in message and self._may_reclaim:
            # A deposed leader may have been paused just before its SUBSCRIBE went out. That
            # happens once: more would mean that another scheduler has a copy of our state.
            self._may_reclaim = False
            raise UnreachableError("another scheduler subscribed as this framework")
        driver.stop()
        if "removed" in message:
            self._post(events.Removed())
            message += ". Its tasks have ended; start again to register anew"
        self._post(ClusterError(f"the Mesos master at {self._master.access} says: {message}"))

    def resourceOffers(self, _: Driver, offers: list[Json]) -> None:
        self._lister.list_if_changed(offers)
        self._post(events.Offered(tuple(map(agents.read_offer, offers))))

    def inverseOffers(self, _: Driver, offers: list[Json]) -> None:
        """Mesos asks for agents back. The list of nodes brings the schedule, and tasks move."""
        self._lister.list_nodes()

    def offerRescinded(self, _: Driver, offer_id: Json) -> None:
        self._post(events.Rescinded(offer_id["value"]))

    def statusUpdate(self, _: Driver, status: Json) -> None:
        update = read_status(status)
        if update.state.ended:
            self._kill_deadlines.pop(update.task_id, None)

        def post_with_last_words() -> None:
            message = update.message + self._last_words(update)
            if not self._stopping.is_set():  # else the next scheduler is told again
                self._post(evolve(update, message=message))

        is_unexplained = update.executor_died or status.get("reason") == NEVER_SUBSCRIBED
        if is_unexplained and update.receipt and update.state is TaskState.FAILED:
            self._in_background(post_with_last_words)  # the agent may be slow to answer
        else:
            self._post(update)

    def _last_words(self, update: events.Status) -> str:
        """Mesos says only "Executor terminated", even for one that is not installed."""
        with suppress(OSError, ClusterError):
            tail = self._read(update.task_id, update.node_id or "", "stderr", -300, 300).data
            for line in tail.decode(errors="replace").strip().splitlines()[-1:]:
                return f"; the last line of its stderr is: {line}"
        return ""

    def frameworkMessage(self, _: Driver, executor: Json, agent: Json, data: str) -> None:
        if message := messages.decode_from_worker(b64decode(data)):
            self._kill_deadlines.setdefault(message.task_id, None)
            self._post(events.WorkerSaid(message))
        else:
            self._post(events.ExecutorSaid(executor["value"], agent["value"], data))

    def _ignore(self, *_: Any) -> None:
        """Any bytes on the stream count as a heartbeat, and the rest needs no answer."""

    processHeartBeat = inverseOfferRescinded = operationStatusUpdate = _ignore


def _ids(values: tuple[str, ...]) -> list[Json]:
    return [{"value": value} for value in values]
