"""Launched tasks. Times are Unix seconds."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from attrs import frozen

from executor.protocol.gpus import Devices
from framework.model.deployment import Release
from framework.model.node import Node
from framework.model.resources import Resources


class TaskState(StrEnum):
    STAGING = "TASK_STAGING"
    STARTING = "TASK_STARTING"
    RUNNING = "TASK_RUNNING"
    KILLING = "TASK_KILLING"
    UNREACHABLE = "TASK_UNREACHABLE"
    FINISHED = "TASK_FINISHED"
    FAILED = "TASK_FAILED"
    KILLED = "TASK_KILLED"
    ERROR = "TASK_ERROR"
    DROPPED = "TASK_DROPPED"
    LOST = "TASK_LOST"
    GONE = "TASK_GONE"
    GONE_BY_OPERATOR = "TASK_GONE_BY_OPERATOR"
    UNKNOWN = "TASK_UNKNOWN"

    @property
    def ended(self) -> bool:
        return self not in PROGRESSION and self is not TaskState.UNREACHABLE


PROGRESSION = (TaskState.STAGING, TaskState.STARTING, TaskState.RUNNING, TaskState.KILLING)


class Move(StrEnum):
    """Why a task has to leave its node."""

    EVICTED = "evicted"
    DRAINED = "drained"


@frozen
class Health:
    """What one health check has found."""

    alive: bool | None = None  # None until a result counts
    failures: int = 0  # in a row
    first_success: float | None = None
    last_success: float | None = None
    last_failure: float | None = None
    cause: str | None = None


@frozen
class Task:
    id: str
    owner: str  # an app's id or a job run's key
    version: int  # of the release that it runs
    configured: int
    node: Node
    role: str
    resources: Resources  # its executor's included
    staged_at: float
    ports: tuple[int | None, ...] = ()  # on the host, for each declared port
    reservation: str | None = None
    state: TaskState = TaskState.STAGING
    started_at: float | None = None
    addresses: tuple[str, ...] = ()
    health: tuple[Health, ...] = ()  # for each health check
    ready: bool = True
    check: Mapping[str, Any] | None = None  # Mesos's CheckStatusInfo
    killed_at: float | None = None  # when it was first asked to end
    unreachable_since: float | None = None
    written_off: bool = False  # unreachable for so long that it is replaced
    devices: Devices | None = None  # None with no GPU, or until its executor has told
    moving: Move | None = None
    kill_cause: str = ""
    delisted_until: float | None = None  # load balancers have until then to drop it
    rank: int | None = None  # in its gang
    gpu_profile: str = ""  # of the MIG slice that it was launched for

    def is_of(self, release: Release) -> bool:
        """Whether it can stay as one of the release's tasks, or has to be replaced."""
        return self.configured == release.configured and self.moving is None

    @property
    def counts(self) -> bool:
        """Whether it is one of its app's `instances`."""
        return self.killed_at is None and not self.written_off

    @property
    def healthy(self) -> bool | None:
        """None with no health check, or while one has no result."""
        results = {health.alive for health in self.health}
        return False if False in results else True if results == {True} else None

    @property
    def serving(self) -> bool:
        running = self.counts and self.state is TaskState.RUNNING
        return running and self.ready and all(health.alive for health in self.health)

    @property
    def has_passed_checks(self) -> bool:
        """At some time."""
        return self.ready and all(health.first_success for health in self.health)

    @property
    def serving_since(self) -> float:
        """Of a task that is serving."""
        return max([self.started_at or 0, *(health.first_success or 0 for health in self.health)])


@frozen
class Failure:
    task: Task
    message: str
    at: float


@frozen
class Reservation:
    """Resources and persistent volumes that are kept on a node for one instance of an app."""

    id: str
    owner: str
    node: Node
    role: str
    confirmed: bool = False  # Mesos is known to have made it
    released_at: float | None = None  # since when it waits to be destroyed
