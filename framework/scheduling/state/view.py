"""The state, for those who may only read it: the API, the reports and the planning of a round.

It is the state itself under a narrower type, so it costs nothing, and mypy refuses any write.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from typing import Protocol

from executor.protocol.gpus import Reading
from executor.protocol.video_work import Progress
from framework.model import ids
from framework.model.app import App
from framework.model.array import Array, ArrayResult
from framework.model.deployment import Deployment, Folder, Release
from framework.model.findings import FailedStart, Findings
from framework.model.job import Job
from framework.model.node import Capacity, Drain, Node, NodeState, Quota
from framework.model.resources import Resources
from framework.model.task import Failure, Reservation, Task, TaskState
from framework.model.teams import NO_QUOTA, TeamQuota, team_of
from framework.model.usage import Use
from framework.model.work import History, Run, Work
from framework.scheduling.events import Connected, Probed
from framework.scheduling.refusals import Reason
from framework.scheduling.settings import Settings
from framework.scheduling.state.backoffs import Delay, StandIn
from framework.scheduling.state.evictors import Evictor
from framework.scheduling.state.gpu_demand import GpuDemand
from framework.scheduling.state.metrics import Waits
from framework.scheduling.state.node_holds import NodeHold, Withheld
from framework.scheduling.state.offer_book import OfferIndex
from framework.scheduling.state.queue import PendingTasks, Requirements
from framework.scheduling.state.streaks import Streak
from framework.scheduling.state.tables import Rows, TaskRows

FRAMEWORK_ID = "framework id"
RESTORED_TASKS = "restored tasks"  # the ids of the runs' tasks in the backup that was imported


def release_key(owner: str, version: int) -> str:
    return f"{owner}@{version}"


class DirectoryView(Protocol):
    def within(self, id: str) -> Set[str]: ...
    @property
    def service_ports(self) -> Mapping[int, int]: ...


class NodesView(Protocol):
    def state_of(self, capacity: Capacity) -> NodeState: ...
    def drained_as(self, node: Node) -> str | None: ...
    @property
    def departed(self) -> Mapping[str, tuple[Capacity, float]]: ...
    @property
    def quotas(self) -> Sequence[Quota]: ...
    @property
    def is_listed(self) -> bool: ...
    @property
    def gpus(self) -> int: ...
    @property
    def capacities(self) -> Mapping[str, Capacity]: ...
    @property
    def closing(self) -> Set[str]: ...
    @property
    def findings(self) -> Mapping[str, Findings]: ...
    @property
    def failed_starts(self) -> Sequence[FailedStart]: ...


class OffersView(Protocol):
    def draft(self, role: str) -> OfferIndex: ...


class GpuDemandView(Protocol):
    def unusable(self, cpus: float, mem: float, gpus: int) -> float: ...
    def including(self, waiting: Iterable[tuple[Resources, int]]) -> GpuDemand: ...
    @property
    def reserve(self) -> Resources | None: ...


class HoldsView(Protocol):
    def held_for(self, pending_id: int) -> tuple[str, ...]: ...
    @property
    def by_node(self) -> Mapping[str, NodeHold]: ...
    @property
    def vacated(self) -> Set[str]: ...
    @property
    def left_by_any(self) -> Set[str]: ...
    @property
    def withheld(self) -> Mapping[Requirements, Withheld]: ...
    @property
    def evictors(self) -> Mapping[str, Evictor]: ...
    @property
    def idlers(self) -> Mapping[str, int]: ...


class TaskNotesView(Protocol):
    @property
    def unconfirmed(self) -> Set[str]: ...
    @property
    def preemptible(self) -> Mapping[str, Iterable[str]]: ...
    @property
    def readiness(self) -> Mapping[str, Probed]: ...
    @property
    def idle_until(self) -> Mapping[str, float]: ...
    @property
    def usage(self) -> Mapping[str, Mapping[str, Reading]]: ...


class TeamGpusView(Protocol):
    @property
    def held(self) -> Mapping[str, int]: ...
    @property
    def lasting(self) -> Mapping[str, int]: ...
    @property
    def ending(self) -> Mapping[str, int]: ...
    @property
    def all_lasting(self) -> int: ...
    @property
    def task_ids(self) -> Mapping[str, Collection[str]]: ...


class BackoffsView(Protocol):
    @property
    def delays(self) -> Mapping[str, Delay]: ...
    @property
    def pauses(self) -> Mapping[str, Mapping[str, Delay]]: ...
    @property
    def stand_ins(self) -> Mapping[str, StandIn]: ...


class LeasesView(Protocol):
    @property
    def progress(self) -> Mapping[str, Progress]: ...
    @property
    def warnings(self) -> Mapping[str, Sequence[str]]: ...


class ArrayProgressView(Protocol):
    @property
    def size(self) -> int: ...
    @property
    def due(self) -> Sequence[int]: ...
    @property
    def active(self) -> Mapping[int, str]: ...
    @property
    def successes(self) -> int: ...
    @property
    def failed(self) -> Set[int]: ...
    @property
    def cancelled(self) -> int: ...


class MetricsView(Protocol):
    def frames_per_second(self, task_id: str, now: float) -> float | None: ...
    @property
    def frames(self) -> Mapping[str, int]: ...
    @property
    def waits(self) -> Mapping[bool, Waits]: ...
    @property
    def ended(self) -> Mapping[TaskState, int]: ...
    @property
    def refused(self) -> Mapping[Reason, int]: ...


class View(Protocol):
    """`State` says what each part is."""

    @property
    def facts(self) -> Mapping[str, str]: ...
    @property
    def apps(self) -> Mapping[str, int]: ...
    @property
    def folders(self) -> Mapping[str, Folder]: ...
    @property
    def releases(self) -> Rows[Release]: ...
    @property
    def deployments(self) -> Mapping[str, Deployment]: ...
    @property
    def past_deployments(self) -> Mapping[str, Deployment]: ...
    @property
    def tasks(self) -> TaskRows: ...
    @property
    def failures(self) -> Mapping[str, Failure]: ...
    @property
    def reservations(self) -> Rows[Reservation]: ...
    @property
    def work(self) -> Mapping[str, Work]: ...
    @property
    def jobs(self) -> Mapping[str, Job]: ...
    @property
    def next_runs(self) -> Mapping[str, float]: ...
    @property
    def runs(self) -> Rows[Run]: ...
    @property
    def arrays(self) -> Rows[Array]: ...
    @property
    def array_results(self) -> Rows[ArrayResult]: ...
    @property
    def histories(self) -> Mapping[str, History]: ...
    @property
    def quotas(self) -> Mapping[str, TeamQuota]: ...
    @property
    def drains(self) -> Mapping[str, Drain]: ...
    @property
    def usage(self) -> Mapping[str, Use]: ...
    @property
    def usage_totals(self) -> Mapping[str, Use]: ...
    @property
    def counted_until(self) -> Mapping[str, float]: ...

    @property
    def settings(self) -> Settings: ...
    @property
    def now(self) -> float: ...
    @property
    def version(self) -> int: ...
    @property
    def connection(self) -> Connected | None: ...
    @property
    def locks(self) -> Mapping[str, str]: ...
    @property
    def settled(self) -> Set[str]: ...
    @property
    def directory(self) -> DirectoryView: ...
    @property
    def nodes(self) -> NodesView: ...
    @property
    def offers(self) -> OffersView: ...
    @property
    def queue(self) -> Mapping[str, PendingTasks]: ...
    @property
    def waiting_gpus(self) -> Mapping[str, int]: ...
    @property
    def gpu_demand(self) -> GpuDemandView: ...
    @property
    def holds(self) -> HoldsView: ...
    @property
    def task_notes(self) -> TaskNotesView: ...
    @property
    def team_gpus(self) -> TeamGpusView: ...
    @property
    def backoffs(self) -> BackoffsView: ...
    @property
    def streaks(self) -> Mapping[str, Streak]: ...
    @property
    def leases(self) -> Mapping[str, LeasesView]: ...
    @property
    def array_progress(self) -> Mapping[str, ArrayProgressView]: ...
    @property
    def metrics(self) -> MetricsView: ...

    @property
    def framework_id(self) -> str | None:
        return self.facts.get(FRAMEWORK_ID)

    def release(self, owner: str, version: int) -> Release:
        return self.releases[release_key(owner, version)]

    def current(self, app_id: str) -> Release | None:
        """The app as users last set it."""
        return self.release(app_id, self.apps[app_id]) if app_id in self.apps else None

    def versions_of(self, app_id: str) -> list[Release]:
        """Newest first."""
        own = (each for each in self.releases.of(app_id) if not each.erased)
        return sorted(own, key=lambda each: -each.version)

    def streak_of(self, release: Release) -> Streak | None:
        """The recent failures of this configuration."""
        streak = self.streaks.get(release.owner)
        is_its_own = streak and streak.last.task.configured == release.configured
        return streak if streak and is_its_own and self.now < streak.ends_at else None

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

    def priority_of(self, release: Release) -> int:
        most = self.quotas.get(team_of(release.owner), NO_QUOTA).max_priority
        return release.app.priority if most is None else min(release.app.priority, most)

    def delayed_until(self, owner: str) -> float | None:
        delay = self.backoffs.delays.get(owner)
        return delay.until if delay and delay.until > self.now else None
