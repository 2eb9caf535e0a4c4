"""Everything that can happen to the scheduler."""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import field, frozen

from executor.protocol.gpus import Finding, Inventory
from executor.protocol.messages import Ending, FromWorker
from framework.model.app import App
from framework.model.deployment import Folder
from framework.model.error_codes import ErrorCode
from framework.model.job import Job
from framework.model.node import Capacity, Quota
from framework.model.offer import Offer
from framework.model.task import TaskState
from framework.model.teams import TeamQuota

# From the cluster


EMBEDDED = "embedded"  # in place of a master's address


@frozen
class Connected:
    framework_id: str
    master: str = ""
    region: str | None = None


@frozen
class Disconnected:
    cause: str


@frozen
class Removed:
    """The master has ended this framework and all its tasks, and will not take its id again."""


@frozen
class NodesListed:
    """Every node of the cluster, whether or not it has anything to offer."""

    capacities: tuple[Capacity, ...]
    quotas: tuple[Quota, ...] = ()


@frozen
class Inspected:
    """The back end has looked at a node's cards itself."""

    node_id: str
    inventory: Inventory


@frozen
class Offered:
    offers: tuple[Offer, ...]


@frozen
class Rescinded:
    offer_id: str


@frozen
class Status:
    task_id: str
    state: TaskState
    node_id: str | None = None
    message: str = ""
    healthy: bool | None = None
    check: Mapping[str, Any] | None = None
    addresses: tuple[str, ...] = ()
    ending: Ending | None = None
    receipt: str | None = None  # the update is repeated until this is acknowledged
    finding: Finding | None = None
    executor_died: bool = False  # with DROPPED: the agent could not even start it
    is_second_try_due: bool = False  # with Mesos's executor, so this is no failure of the app's
    drained: bool = False  # its agent ended it, on an operator's order
    is_end_unknown: bool = False  # it may have succeeded
    exit_code: int | None = None  # of its command; -N if signal N ended it
    at: float | None = None  # by the clock of whoever made the update


@frozen
class WorkerSaid:
    message: FromWorker


@frozen
class ExecutorSaid:
    """A custom executor's message. It is only passed on."""

    executor_id: str
    node_id: str
    data: str  # in Base64


@frozen
class Probed:
    task_id: str
    check: int | None  # the index of a health check, or None for the readiness check
    status: int | None = None  # of an HTTP reply
    content_type: str = ""
    body: str = ""
    error: str | None = None  # why there was no answer


@frozen
class ClockJumped:
    """The wall clock has been set, and that much time has not really passed."""

    seconds: float


# From users. These may be `Rejected`, and then nothing has changed.


@frozen
class Deploy:
    """Set these apps and groups, or remove those that map to None."""

    id: str
    apps: Mapping[str, App | None] = field(factory=dict)
    folders: Mapping[str, Folder | None] = field(factory=dict)
    force: bool = False
    restart: frozenset[str] = frozenset()  # apps whose tasks are replaced even if nothing changed
    victims: tuple[str, ...] = ()  # tasks to kill, which a scale-down then need not choose
    user: str | None = None


@frozen
class CancelDeployment:
    id: str
    rollback_id: str | None = None  # None leaves the apps as the deployment set them


@frozen
class KillTasks:
    task_ids: tuple[str, ...]
    wipe: bool = False  # destroy their persistent volumes too


@frozen
class ResetDelay:
    owner: str


@frozen
class SetJob:
    job: Job
    user: str | None = None


@frozen
class RemoveJob:
    job_id: str
    stop_runs: bool = False


@frozen
class StartRun:
    job_id: str
    user: str | None = None
    changed: Job | None = None  # for this run only
    is_followed: bool = False  # a client reads its output as it comes


@frozen
class StartArray:
    job: Job  # the stored one, with `env` in it
    env: Mapping[str, str]
    indexes: str
    max_parallel: int | None = None
    user: str | None = None


@frozen
class RetryArray:
    job: Job  # likewise
    env: Mapping[str, str]
    array_id: str
    max_parallel: int | None = None
    user: str | None = None


@frozen
class StartExec:
    job: Job
    user: str | None = None


@frozen
class RenewExec:
    job_id: str


@frozen
class StopWork:
    """End a job's run, an array, or an app's finite video work, as failed."""

    owner: str
    cause: str


@frozen
class SetQuota:
    team: str
    quota: TeamQuota | None  # None removes it


@frozen
class DrainNode:
    host: str  # a hostname, or a node's id
    within: float | None = None  # seconds, for the runs there to finish


@frozen
class UndrainNode:
    host: str


# From the scheduler's own timers


@frozen
class DrainDue:
    pass


@frozen
class WorkloadDue:
    owner: str


@frozen
class TaskDue:
    task_id: str


@frozen
class WorkerDue:
    task_id: str


@frozen
class ProbeDue:
    task_id: str
    check: int | None


@frozen
class ScheduleDue:
    job_id: str


@frozen
class ExecDue:
    job_id: str


@frozen
class ReconcileDue:
    pass


@frozen
class CountDue:
    pass


@frozen
class OffersDue:
    purpose: Literal["revive", "decide", "evict"]


@frozen
class HoldDue:
    node_id: str


@frozen
class FindingsDue:
    node_id: str


@frozen
class PauseDue:
    owner: str
    node_id: str


Timer = (
    WorkloadDue
    | TaskDue
    | WorkerDue
    | ProbeDue
    | ScheduleDue
    | ExecDue
    | ReconcileDue
    | CountDue
    | OffersDue
    | HoldDue
    | PauseDue
    | FindingsDue
    | DrainDue
)
Request = (
    Deploy
    | CancelDeployment
    | KillTasks
    | ResetDelay
    | SetJob
    | RemoveJob
    | StartRun
    | StartArray
    | RetryArray
    | StartExec
    | RenewExec
    | StopWork
    | SetQuota
    | DrainNode
    | UndrainNode
)
# The work that follows one of these is charged to its `user`.
Submission = Deploy | SetJob | StartRun | StartArray | RetryArray | StartExec
FromCluster = (
    Connected
    | Disconnected
    | Removed
    | NodesListed
    | Inspected
    | Offered
    | Rescinded
    | Status
    | WorkerSaid
    | ExecutorSaid
)
Event = FromCluster | Probed | ClockJumped | Request | Timer


class RejectedError(Exception):
    """A request that cannot be carried out. The message says why, as Marathon would."""


class NotFoundError(RejectedError):
    pass


class InvalidError(RejectedError):
    pass


class ConflictError(RejectedError):
    def __init__(
        self, message: str, deployments: tuple[str, ...] = (), code: ErrorCode | None = None
    ) -> None:
        super().__init__(message)
        self.deployments = deployments
        self.code = ErrorCode.LOCKED if deployments else code
