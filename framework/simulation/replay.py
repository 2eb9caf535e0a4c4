"""Plays the part of the cluster and of its users. Each task is one run of a job."""

import heapq
import itertools
import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from random import Random

from attrs import evolve

from framework.clusters.allocator import Allocator
from framework.model.app import App
from framework.model.job import Job
from framework.model.labels import GANG_SIZE, GPU_MODEL, PREEMPTIBLE
from framework.model.node import Capacity
from framework.model.offer import ResourceSlice
from framework.model.resources import Ports
from framework.model.task import Task, TaskState
from framework.model.teams import TeamQuota
from framework.scheduling import actions, core, events
from framework.scheduling.events import Event
from framework.scheduling.settings import Settings
from framework.scheduling.state import State
from framework.simulation.metrics import ReplayMetrics, Stay
from framework.simulation.trace import Arrival

PORTS = Ports(((31000, 32000),))  # as an agent has by default


class Replay:
    def __init__(
        self,
        nodes: Sequence[Capacity],
        arrivals: Sequence[Arrival],
        settings: Settings,
        preemptible_qos: Collection[str] = (),
        quotas: Mapping[str, TeamQuota] | None = None,
        grace: float = 0.0,
    ) -> None:
        """An evicted task takes `grace` seconds to end."""
        if any(each.gang_size > 1 for each in arrivals):  # no other task takes a port
            nodes = [evolve(each, ports=PORTS) for each in nodes]
        self.metrics = ReplayMetrics(nodes, arrivals)
        self.state = State(
            settings=evolve(settings, refusals_per_round=0, keeps_accounts=False), random=Random(0)
        )
        self.now = 0.0
        self.inbox: list[Event] = [events.NodesListed(tuple(nodes))]
        self._teams: dict[str, str] = {}
        for team, quota in (quotas or {}).items():
            self.inbox.append(events.SetQuota(self._name_of(team), quota))
        self._grace = grace
        self._nodes, self._arrivals, self._preemptible_qos = nodes, arrivals, preemptible_qos
        self._allocator = Allocator(settings.role)
        self._jobs: dict[Hashable, str] = {}
        self._rows: dict[str, int] = {}  # by the key of the run
        self._departures: list[tuple[float, int, str, TaskState]] = []
        self._running: dict[str, tuple[Task, Stay]] = {}
        self._order = itertools.count()

    def run(self, until: float = math.inf) -> ReplayMetrics:
        offers = (
            self._allocator.offer(each.node, ResourceSlice(each.total, each.ports))
            for each in self._nodes
        )
        self.inbox.append(events.Offered(tuple(offers)))
        if self.metrics.is_timed:
            self._follow_the_clock(until)
        else:
            self._try_each_once()
        return self.metrics

    def _try_each_once(self) -> None:
        for row in range(len(self._arrivals)):
            self.submit(row)
            self.settle()
            self.give_up_waiting()
            self.metrics.sample(row + 1)

    def _follow_the_clock(self, until: float) -> None:
        """A task that waits still runs for its whole duration, and so does an evicted one."""
        coming = sorted(
            ((each.at or 0, row) for row, each in enumerate(self._arrivals)), reverse=True
        )
        while self.now < until and (coming or self._departures or self._may_yet_move()):
            self.now = min(
                coming[-1][0] if coming else math.inf,
                self._departures[0][0] if self._departures else math.inf,
                self.state.timers.next_time() or math.inf,
            )
            while self._departures and self._departures[0][0] <= self.now:
                self._end(*heapq.heappop(self._departures)[2:])
            while coming and coming[-1][0] <= self.now:
                self.submit(coming.pop()[1])
            self.settle()
            self.metrics.sample(self.now)

    def _may_yet_move(self) -> bool:
        return bool(self.state.queue) and self.state.timers.next_time() is not None

    def submit(self, row: int) -> None:
        self._handle_inbox()
        core.handle(self.state, events.StartRun(self._job_for(self._arrivals[row])), self.now)
        started = self.state.notices[-1]
        assert isinstance(started, actions.RunStarted)
        self._rows[started.run.key] = row

    def give_up_waiting(self) -> None:
        self.inbox += [
            events.StopWork(owner, "It is tried only once") for owner in self.state.queue
        ]

    def settle(self) -> None:
        """Until the scheduler has nothing more to do at this moment."""
        while True:
            self._handle_inbox()
            for action in core.conclude(self.state, self.now).actions:
                self.act(action)
            due = self.state.timers.next_time()
            has_events = self.inbox and (self.state.queue or self.metrics.is_timed)
            if not has_events and (due is None or due > self.now):
                return

    def act(self, action: actions.Action | actions.Probe) -> None:
        if isinstance(action, actions.Accept):
            self.inbox.append(events.Offered((self._allocator.leftover(action),)))
            for placement in action.placements:
                self.start(placement.task)
        elif isinstance(action, actions.Kill) and self._grace and self.metrics.is_timed:
            self._end_in(self._grace, action.task_id, TaskState.KILLED)
        elif isinstance(action, actions.Kill):
            self._end(action.task_id, TaskState.KILLED)

    def start(self, task: Task) -> None:
        row = self._rows[task.owner]
        self._running[task.id] = task, self.metrics.start(row, task.node, self.now)
        if self.metrics.is_timed:
            self.inbox.append(events.Status(task.id, TaskState.RUNNING))
        if (duration := self._arrivals[row].duration) is not None:
            self._end_in(duration, task.id, TaskState.FINISHED)

    def _end_in(self, seconds: float, task_id: str, state: TaskState) -> None:
        heapq.heappush(self._departures, (self.now + seconds, next(self._order), task_id, state))

    def _end(self, task_id: str, state: TaskState) -> None:
        if task_id in self._running:
            task, stay = self._running.pop(task_id)
            self.metrics.end(stay, task.node, self.now, evicted=state is TaskState.KILLED)
            self.inbox += [
                events.Offered((self._allocator.freed(task),)),
                events.Status(task_id, state),
            ]

    def _handle_inbox(self) -> None:
        inbox, self.inbox = self.inbox, []
        for event in inbox:
            core.handle(self.state, event, self.now)

    def _name_of(self, team: str) -> str:
        """A trace's own names need not be fit for an id."""
        return self._teams.setdefault(team, f"team-{len(self._teams)}")

    def _job_for(self, arrival: Arrival) -> str:
        is_preemptible = arrival.qos in self._preemptible_qos
        team, size = self._name_of(arrival.team), arrival.gang_size
        kind = (arrival.resources, arrival.gpu_models, is_preemptible, team, size)
        if kind not in self._jobs:
            id = self._jobs[kind] = f"{team}.kind-{len(self._jobs)}"
            labels = {GPU_MODEL.name: arrival.gpu_models, PREEMPTIBLE.name: str(is_preemptible)}
            labels |= {GANG_SIZE.name: str(size)} if size > 1 else {}
            run = App(f"/{id}", resources=arrival.resources, labels=labels)
            core.handle(self.state, events.SetJob(Job(id, run)), self.now)
        return self._jobs[kind]
