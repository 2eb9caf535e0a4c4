"""All that the scheduler knows.

`Stored` survives a restart. The rest is rebuilt from it, or learned again from the cluster.
"""

import math
from collections import Counter, OrderedDict
from operator import attrgetter
from random import Random
from typing import Any

from attrs import Factory, define, fields, frozen

from executor.protocol.gpus import Reading
from framework.model import ids
from framework.model.app import App, Behavior
from framework.model.deployment import Deployment, Folder, Release
from framework.model.findings import FailedStart, Findings
from framework.model.job import Job
from framework.model.node import Capacity
from framework.model.offer import UNRESERVED, Offer
from framework.model.resources import Resources
from framework.model.task import Failure, Reservation, Task
from framework.model.work import History, Run, Work
from framework.scheduling.actions import Action, Notice, Probe
from framework.scheduling.events import Connected, Probed
from framework.scheduling.offers.matching import Requirements
from framework.scheduling.refusals import Reason
from framework.scheduling.state.backoffs import Delay
from framework.scheduling.state.directory import Directory
from framework.scheduling.state.gpu_demand import GpuDemand
from framework.scheduling.state.leases import WorkerLeases
from framework.scheduling.state.metrics import Metrics
from framework.scheduling.state.offer_book import OfferIndex
from framework.scheduling.state.queue import Queue
from framework.scheduling.state.tables import Table
from framework.scheduling.state.timers import Timers

FRAMEWORK_ID = "framework id"


@frozen
class Settings:
    role: str = UNRESERVED
    app_behavior: Behavior = Behavior.RESTRICTED
    job_behavior: Behavior = Behavior.RESTRICTED
    reserve: Resources | None = None  # for each free GPU under headroom, in place of the learned
    exclusive: bool = (
        False  # no other framework shares the cluster, so offers are never handed back
    )
    refusals_per_round: int = 2000  # the most that are recorded
    require_binding: bool = False  # no GPU task may run as generic


def _table(row_type: type, owner: str | None = None) -> Any:
    return Factory(lambda: Table(row_type, attrgetter(owner) if owner else None))


@define
class Stored:
    """store/pins.py says how these tables, and all that they hold, are stored."""

    facts: Table[str] = _table(str)
    apps: Table[int] = _table(int)  # the current version of each
    folders: Table[Folder] = _table(Folder)
    releases: Table[Release] = _table(Release, "owner")  # by `release_key`
    deployments: Table[Deployment] = _table(Deployment)
    past_deployments: Table[Deployment] = _table(Deployment)
    tasks: Table[Task] = _table(Task, "owner")
    failures: Table[Failure] = _table(Failure)  # the last of each owner
    reservations: Table[Reservation] = _table(Reservation, "owner")
    work: Table[Work] = _table(Work)  # by owner
    jobs: Table[Job] = _table(Job)
    next_runs: Table[float] = _table(float)  # by job id
    runs: Table[Run] = _table(Run, "job_id")  # the active ones, by key
    histories: Table[History] = _table(History)  # by job id

    def tables(self) -> dict[str, Table[Any]]:
        return {each.name: getattr(self, each.name) for each in fields(Stored)}


def release_key(owner: str, version: int) -> str:
    return f"{owner}@{version}"


@frozen
class NodeHold:
    """A node that is kept for a waiting GPU task."""

    owner: str
    requirements: Requirements
    evicts: bool
    overdue: bool = False  # its eviction has long been blocked

    def admits(self, other: Requirements) -> bool:
        may_borrow = other.preemptible and self.requirements.may_evict(
            other.resources, other.priority
        )
        if may_borrow:
            return not self.evicts
        return other.priority > self.requirements.priority


@define
class OfferBook:
    """How things stand with the cluster's allocator. It starts afresh with each connection."""

    offers: dict[str, Offer] = Factory(dict)  # held
    shelves: dict[str, OfferIndex] = Factory(dict)  # the same offers, by role
    awaited: set[str] = Factory(set)  # nodes that should answer the last revive
    round_is_due: bool = False
    decide_by: float | None = None
    roles: frozenset[str] = frozenset()  # that the framework holds
    open_roles: frozenset[str] = frozenset()  # that are not suppressed
    look_again: bool = True  # what was declined may fit now
    revived_at: float = -math.inf


@define
class State(Stored):
    settings: Settings = Settings()
    random: Random = Factory(Random)
    now: float = 0.0
    version: int = 0  # of the latest change

    connection: Connected | None = None
    market: OfferBook = Factory(OfferBook)
    is_surveyed: bool = False
    capacities: dict[str, Capacity] = Factory(dict)  # by node id
    closing: set[str] = Factory(set)  # ids of nodes that are about to go down
    unconfirmed: set[str] = Factory(set)  # tasks not heard of since reconciliation began
    start_by: dict[str, float] = Factory(dict)  # for tasks that are in sight and not yet running

    directory: Directory = Factory(Directory)  # of the current versions
    locks: dict[str, str] = Factory(dict)  # app id: deployment id
    settled: set[str] = Factory(set)  # apps that are done with their deployment's current step
    queue: Queue = Factory(Queue)
    delays: dict[str, Delay] = Factory(dict)  # this and the next by owner
    leases: dict[str, WorkerLeases] = Factory(dict)
    readiness: dict[str, Probed] = Factory(dict)  # the last reply of each task that is not ready

    gpu_demand: GpuDemand = Factory(GpuDemand)
    holds: dict[str, NodeHold] = Factory(dict)  # this and the next two by node id
    lent: dict[str, set[str]] = Factory(dict)  # the ids of preemptible tasks
    vacated: set[str] = Factory(set)  # where a GPU task has ended since the last round
    pauses: dict[str, dict[str, Delay]] = Factory(dict)  # by evicted owner, then by node id
    refused: Counter[Reason] = Factory(Counter)  # offers, since the scheduler started
    metrics: Metrics = Factory(Metrics)

    findings: dict[str, Findings] = Factory(dict)  # by node id
    failed_starts: list[FailedStart] = Factory(list)
    usage: dict[str, dict[str, Reading]] = Factory(dict)  # by task id, then by card

    timers: Timers = Factory(Timers)
    to_reconcile: OrderedDict[str, None] = Factory(OrderedDict)  # an ordered set of owners
    actions: list[Action | Probe] = Factory(list)
    notices: list[Notice] = Factory(list)

    @property
    def framework_id(self) -> str | None:
        return self.facts.get(FRAMEWORK_ID)

    def release(self, owner: str, version: int) -> Release:
        return self.releases[release_key(owner, version)]

    def current(self, app_id: str) -> Release | None:
        """The app as users last set it."""
        return self.release(app_id, self.apps[app_id]) if app_id in self.apps else None

    def deployment_of(self, app_id: str) -> Deployment | None:
        return self.deployments[self.locks[app_id]] if app_id in self.locks else None

    def known_deployments(self) -> list[Deployment]:
        return [*self.deployments.values(), *self.past_deployments.values()]

    def app_of(self, task: Task) -> App:
        return self.release(task.owner, task.version).app

    def enforced_role(self, owner: str) -> str | None:
        group = ids.top_group(owner) if owner.startswith(ids.ROOT) else None
        folder = self.folders.get(f"/{group}") if group else None
        return group if folder and folder.enforce_role else None

    def role_of(self, release: Release) -> str:
        if self.settings.exclusive:  # roles only divide a cluster among frameworks
            return self.settings.role
        return release.app.role or self.enforced_role(release.owner) or self.settings.role

    def delayed_until(self, owner: str) -> float | None:
        delay = self.delays.get(owner)
        return delay.until if delay and delay.until > self.now else None

    def gives_way(self, node_id: str) -> bool:
        """Whether the claim on the node now keeps out only the tasks that it would evict."""
        claim = self.holds.get(node_id)
        return bool(claim and claim.overdue and self.eviction_is_blocked(node_id))

    def eviction_is_blocked(self, node_id: str) -> bool:
        """Whether a task that must leave the node still waits for its replacement."""
        lent = (self.tasks[id] for id in self.lent.get(node_id, ()))
        return any(task.moving and task.killed_at is None for task in lent)

    def reconcile_soon(self, owner: str) -> None:
        """Have the owner's tasks compared with what it should have, before this step ends."""
        self.to_reconcile[owner] = None

    def new_version(self) -> int:
        self.version = max(round(self.now * 1000), self.version + 1)
        return self.version

    def new_uuid(self) -> str:
        digits = f"{self.random.getrandbits(128):032x}"
        return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
