"""The one loop: events in, decide, store, act. All of it runs on the asyncio thread."""

import asyncio
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from framework.clusters.cluster import Cluster, ClusterError
from framework.model.task import Task
from framework.scheduling import core
from framework.scheduling.actions import AppChanged, JobChanged, Notice, Probe, TaskChanged
from framework.scheduling.clock import LEAST_JUMP
from framework.scheduling.events import (
    ClockJumped,
    Disconnected,
    Event,
    RejectedError,
    Removed,
    Request,
)
from framework.scheduling.settings import Settings
from framework.scheduling.state import State
from framework.scheduling.state.view import View
from framework.service.probes import Prober
from framework.store import rows
from framework.store.rows import Store, StoreError

BACK_END = "back end"
ENDED_TASKS_KEPT = 1000
EVENTS_PER_STEP = 24
PAUSE = 0.004  # seconds between steps in a backlog: a request needs several turns of the loop
LONGEST_SLEEP = 30.0  # timers follow the wall clock, which may jump or be suspended

Watcher = Callable[[Notice], None]


class UnavailableError(Exception):
    """The service has stopped or failed. The request is stored whole or not at all."""


class Service:
    def __init__(self, store: Store, cluster: Cluster, settings: Settings) -> None:
        self._state = State(settings=settings)
        self.state: View = self._state
        """To be read on the loop's thread, where it is always as stored."""
        self.cluster = cluster
        self.ended_tasks: OrderedDict[str, Task] = OrderedDict()  # whose logs may still be wanted
        self._store = store
        self._loop = asyncio.get_running_loop()
        self.failure: asyncio.Future[Exception] = self._loop.create_future()
        self._inbox: deque[Event | Exception] = deque()
        self._watchers: list[Watcher] = [self._remember]
        self._prober = Prober(self.post)
        self._alarm: asyncio.Handle | None = None
        self._running = self._is_woken = False
        self._outage: str | None = None
        self._clock_offset = time.time() - time.monotonic()

        rows.revive(store.read(), self._state, time.time())
        if (kind := self._state.facts.setdefault(BACK_END, cluster.kind)) != cluster.kind:
            raise StoreError(f"this state is of the {kind} back end, not of the {cluster.kind} one")

    def start(self) -> None:
        self.cluster.start(self._state.framework_id, self.post)
        self._running = True
        self._loop.call_soon(self._step)  # not now, or the caller's watchers could miss it

    async def connection(self, patience: float) -> None:
        """Wait to be connected. Raises if the cluster still cannot be reached after `patience`."""
        deadline = time.monotonic() + patience
        while self._state.connection is None:
            if self.failure.done():
                raise self.failure.result()
            if self._outage and time.monotonic() > deadline:
                raise ClusterError(self._outage)
            await asyncio.sleep(0.005)

    async def stop(self, *, unregister: bool = False) -> None:
        """Unregistering ends every task. The definitions stay."""
        was_running, self._running = self._running, False
        self._prober.stop()
        if self._alarm:
            self._alarm.cancel()
        await asyncio.to_thread(self.cluster.stop, unregister=unregister)
        if unregister and not self.failure.done():
            core.handle(self._state, Removed(), time.time())
            self._store.write(rows.dump(core.conclude(self._state, time.time()).changes))
        elif was_running and self._state.settings.exclusive:  # its tasks have ended with it
            self._follow_clock(now := time.time())
            with suppress(StoreError):  # no more is lost than in a crash
                self._store.write(rows.dump(core.wind_up(self._state, now)))

    def post(self, event: Event | Exception) -> None:
        """From any thread. Events that arrive together make one step, and one write."""
        self._inbox.append(event)
        if not self._is_woken:  # or steps that post events would crowd all else out of the loop
            self._is_woken = True
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._step_if_needed)

    def request(self, request: Request) -> list[Notice]:
        """Carry out a user's request, or raise `RejectedError`. On return it has been stored."""
        notices = self._step(request)
        if notices is None:
            self.vouch()
            raise UnavailableError("The framework is stopping")
        return notices

    def record(self, facts: Mapping[str, str]) -> None:
        """Store these among the state's facts."""
        self._state.facts.update(facts)
        self._step()
        self.vouch()

    def vouch(self) -> None:
        """Raises after a failure, since `state` may then hold what was never stored."""
        if self.failure.done():
            raise UnavailableError(f"The framework is stopping: {self.failure.result()}")

    @contextmanager
    def watching(self, watcher: Watcher) -> Iterator[None]:
        self._watchers.append(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    def _step_if_needed(self) -> None:
        self._is_woken = False
        if self._inbox:
            self._step()

    def _step(self, request: Request | None = None) -> list[Notice] | None:
        if not self._running:
            return None
        now, may_reject = time.time(), request is not None
        try:
            self._follow_clock(now)
            if request:
                core.handle(self._state, request, now)
                may_reject = False
            fatal = None if request else self._handle_inbox(now)
            step = core.conclude(self._state, now)
            if step.changes or request:  # a deposed leader must not say "it is so already"
                self._store.write(rows.dump(step.changes))
            self._carry_out(step)
        except Exception as error:
            if may_reject and isinstance(error, RejectedError):
                raise
            self._fail(error)  # the state may be ahead of the store, so nothing can go on
            return None
        if fatal:
            self._fail(fatal)
        return step.notices

    def _follow_clock(self, now: float) -> None:
        before, self._clock_offset = self._clock_offset, now - time.monotonic()
        if abs(self._clock_offset - before) > LEAST_JUMP:
            core.handle(self._state, ClockJumped(self._clock_offset - before), now)

    def _handle_inbox(self, now: float) -> Exception | None:
        for _ in range(min(len(self._inbox), EVENTS_PER_STEP)):
            event = self._inbox.popleft()
            if isinstance(event, Exception):
                return event
            core.handle(self._state, event, now)
        return None

    def _carry_out(self, step: core.Step) -> None:
        for action in step.actions:
            if isinstance(action, Probe):
                self._prober.begin(action)
            else:
                self.cluster.act(action)
        self._forget_namesakes(step.notices)
        for notice in step.notices:
            for watcher in self._watchers.copy():
                watcher(notice)
        if self._alarm:
            self._alarm.cancel()
        self._is_woken = False
        if self._inbox:
            self._is_woken = True
            self._alarm = self._loop.call_later(PAUSE if step.changes else 0, self._step)
        elif (at := self._state.timers.next_time()) is not None:
            self._alarm = self._loop.call_later(min(at - time.time(), LONGEST_SLEEP), self._step)

    def _remember(self, notice: Notice) -> None:
        if isinstance(notice, Disconnected):
            self._outage = notice.cause
        elif isinstance(notice, TaskChanged) and notice.task.state.ended:
            self.ended_tasks[notice.task.id] = notice.task
            if len(self.ended_tasks) > ENDED_TASKS_KEPT:
                self.ended_tasks.popitem(last=False)

    def _forget_namesakes(self, notices: list[Notice]) -> None:
        """A new app or job shows no task of a removed one that had its id."""
        new = {n.app_id for n in notices if isinstance(n, AppChanged) and n.before is None}
        new |= {n.job_id for n in notices if isinstance(n, JobChanged) and n.is_new}
        for task in list(self.ended_tasks.values()) if new else ():
            if task.owner in new or task.owner.partition("/")[0] in new:
                del self.ended_tasks[task.id]

    def _fail(self, error: Exception) -> None:
        self._running = False
        self.failure.set_result(error)
