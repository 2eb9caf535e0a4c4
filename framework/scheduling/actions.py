"""Everything that the scheduler can ask for or announce.

An action may be lost. The scheduler finds out, by reconciling or by a timer, and asks again.
"""

from enum import StrEnum

from attrs import frozen

from executor.protocol.gpus import GpuRequest
from executor.protocol.messages import Answer
from framework.model.app import App
from framework.model.app_parts.checks import HealthCheck, IpProtocol, Protocol
from framework.model.deployment import Deployment
from framework.model.offer import ResourceSlice
from framework.model.task import Task
from framework.model.work import Run, Work
from framework.scheduling.events import Connected, Disconnected, ExecutorSaid

# For the cluster


@frozen
class Placement:
    task: Task
    app: App
    slices: tuple[ResourceSlice, ...]
    reserves: bool = False  # the slices must first be reserved, and their volumes created
    run: Run | None = None
    role_enforced: bool = False
    gpus: GpuRequest | None = None  # for our executor
    gang: tuple[Task, ...] = ()  # all of its members, by rank


@frozen
class Accept:
    offer_ids: tuple[str, ...]
    placements: tuple[Placement, ...] = ()
    released: tuple[ResourceSlice, ...] = ()  # reservations to undo, with their volumes


@frozen
class Decline:
    offer_ids: tuple[str, ...]
    seconds: float


@frozen
class HoldRoles:
    roles: frozenset[str]


@frozen
class Revive:
    roles: frozenset[str]


@frozen
class Suppress:
    roles: frozenset[str]


@frozen
class Kill:
    task_id: str
    node_id: str | None
    grace: float | None = None


@frozen
class Acknowledge:
    task_id: str
    node_id: str
    receipt: str


@frozen
class Reconcile:
    """Ask for the state of these tasks or, with none, of all that the cluster knows."""

    tasks: tuple[Task, ...] = ()


@frozen
class Tell:
    task: Task
    answer: Answer


Action = Accept | Decline | HoldRoles | Revive | Suppress | Kill | Acknowledge | Reconcile | Tell


@frozen
class Probe:
    """Ask a task how it is, and report `Probed`."""

    task_id: str
    check: int | None
    protocol: Protocol
    host: str
    port: int
    path: str
    timeout: float
    ip_protocol: IpProtocol = IpProtocol.V4


# For whoever watches


@frozen
class TaskChanged:
    task: Task
    message: str = ""


@frozen
class KillDecided:
    task_id: str
    cause: str


@frozen
class HealthChanged:
    task: Task


@frozen
class CheckFailed:
    task: Task
    check: HealthCheck
    cause: str
    kills: bool


class Phase(StrEnum):
    STEP_BEGAN = "step began"
    STEP_ENDED = "step ended"
    SUCCEEDED = "succeeded"
    CANCELLED = "cancelled"


@frozen
class DeploymentChanged:
    deployment: Deployment
    phase: Phase


@frozen
class AppChanged:
    """A definition was stored or removed. Its tasks follow."""

    app_id: str
    before: App | None
    after: App | None
    version: int


@frozen
class JobChanged:
    """It was stored or removed, or the time of its next run has moved."""

    job_id: str
    is_new: bool = False


@frozen
class RunStarted:
    run: Run


@frozen
class WorkerWarned:
    task: Task
    text: str


@frozen
class WorkEnded:
    work: Work


Notice = (
    Connected
    | Disconnected
    | ExecutorSaid
    | TaskChanged
    | KillDecided
    | HealthChanged
    | CheckFailed
    | DeploymentChanged
    | AppChanged
    | JobChanged
    | RunStarted
    | WorkerWarned
    | WorkEnded
)
