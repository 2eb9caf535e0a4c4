"""All that the scheduler knows.

`Stored` survives a restart. The rest is rebuilt from it, or learned again from the cluster. Each
part keeps its own indexes, and is changed only through its methods.
"""

from collections import OrderedDict
from collections.abc import Mapping, Set
from operator import attrgetter
from random import Random
from typing import Any

from attrs import Factory, define, fields

from framework.model.array import Array, ArrayResult
from framework.model.deployment import Deployment, Folder, Release
from framework.model.job import Job
from framework.model.node import Drain
from framework.model.task import Failure, Reservation
from framework.model.teams import TeamQuota
from framework.model.usage import Meter
from framework.model.work import History, Run, Work
from framework.scheduling.actions import Action, Notice, Probe
from framework.scheduling.events import Connected
from framework.scheduling.settings import Settings
from framework.scheduling.state.array_progress import ArrayProgress
from framework.scheduling.state.backoffs import Backoffs
from framework.scheduling.state.directory import Directory
from framework.scheduling.state.gpu_demand import GpuDemand
from framework.scheduling.state.leases import WorkerLeases
from framework.scheduling.state.metrics import Metrics
from framework.scheduling.state.node_holds import NodeHolds
from framework.scheduling.state.nodes import Nodes
from framework.scheduling.state.offer_book import OfferBook
from framework.scheduling.state.queue import PendingTasks, Queue
from framework.scheduling.state.streaks import Streak
from framework.scheduling.state.tables import Deployments, Table, Tasks
from framework.scheduling.state.task_notes import TaskNotes
from framework.scheduling.state.team_gpus import TeamGpus
from framework.scheduling.state.timers import Timers
from framework.scheduling.state.usage import Metering, UseTable
from framework.scheduling.state.view import View, release_key


def _table(row_type: type, owner: str | None = None) -> Any:
    return Factory(lambda: Table(row_type, attrgetter(owner) if owner else None))


@define
class Stored:
    """store/pins.py says how these tables, and all that they hold, are stored."""

    facts: Table[str] = _table(str)
    apps: Table[int] = _table(int)  # the current version of each
    folders: Table[Folder] = _table(Folder)
    releases: Table[Release] = _table(Release, "owner")  # by `release_key`
    deployments: Deployments = Factory(Deployments)
    past_deployments: Table[Deployment] = _table(Deployment)
    tasks: Tasks = Factory(Tasks)
    failures: Table[Failure] = _table(Failure)  # the last of each owner
    reservations: Table[Reservation] = _table(Reservation, "owner")
    work: Table[Work] = _table(Work)  # by owner
    jobs: Table[Job] = _table(Job)
    next_runs: Table[float] = _table(float)  # by job id
    runs: Table[Run] = _table(Run, "job_id")  # the active ones, by key
    histories: Table[History] = _table(History)  # by job id
    quotas: Table[TeamQuota] = _table(TeamQuota)  # by team
    submitters: Table[str] = _table(str)  # by job id: who set it last
    usage: UseTable = Factory(UseTable)  # by period
    usage_totals: UseTable = Factory(UseTable)  # for counters, which never fall
    counted_until: Table[float] = _table(float)  # see accounts.py
    ended_unseen: Table[Meter] = _table(Meter)  # by task id: its agent may yet say when
    drains: Table[Drain] = _table(Drain)  # by hostname or node id
    arrays: Table[Array] = _table(Array, "job.id")  # by key
    array_results: Table[ArrayResult] = _table(ArrayResult, "array_key")  # by `result_key`
    waiting_since: Table[float] = _table(float)  # by owner. The queue's own times start afresh

    def tables(self) -> dict[str, Table[Any]]:
        return {each.name: getattr(self, each.name) for each in fields(Stored)}


@define
class State(Stored, View):
    settings: Settings = Settings()
    random: Random = Factory(Random)
    now: float = 0.0
    version: int = 0  # of the latest change
    connection: Connected | None = None

    directory: Directory = Factory(Directory)  # of the current versions
    nodes: Nodes = Factory(Nodes)
    offers: OfferBook = Factory(OfferBook)
    queue: Queue = Factory(Queue)
    gpu_demand: GpuDemand = Factory(GpuDemand)
    holds: NodeHolds = Factory(NodeHolds)
    task_notes: TaskNotes = Factory(TaskNotes)
    team_gpus: TeamGpus = Factory(TeamGpus)
    backoffs: Backoffs = Factory(Backoffs)
    streaks: dict[str, Streak] = Factory(dict)  # by owner
    leases: dict[str, WorkerLeases] = Factory(dict)  # by owner
    array_progress: dict[str, ArrayProgress] = Factory(dict)  # by key
    metrics: Metrics = Factory(Metrics)
    metering: Metering = Factory(Metering)
    timers: Timers = Factory(Timers)

    # Of the step under way
    to_reconcile: OrderedDict[str, None] = Factory(OrderedDict)  # an ordered set of owners
    actions: list[Action | Probe] = Factory(list)
    notices: list[Notice] = Factory(list)

    @property
    def locks(self) -> Mapping[str, str]:
        return self.deployments.locks

    @property
    def settled(self) -> Set[str]:
        return self.deployments.settled

    @property
    def waiting_gpus(self) -> Mapping[str, int]:
        return self.queue.gpus_of

    def waiting_gangs(self, team: str) -> list[PendingTasks]:
        return self.queue.gangs(team)

    def set_app(self, app_id: str, release: Release | None) -> None:
        """Make the release the current one. None removes the app."""
        if before := self.current(app_id):
            self.directory.remove(before.app)
        if release:
            self.directory.add(release.app)
            self.releases[release_key(app_id, release.version)] = release
        self.apps.set(app_id, release.version if release else None)

    def reconcile_soon(self, owner: str) -> None:
        """Have the owner's tasks compared with what it should have, before this step ends."""
        self.to_reconcile[owner] = None

    def new_version(self) -> int:
        self.version = max(round(self.now * 1000), self.version + 1)
        return self.version
