"""Work that ends: video and runs of jobs."""

from collections.abc import Mapping

from attrs import field, frozen

from executor.protocol.video_work import Progress, Summary
from framework.model.job import Restart
from framework.model.node import Node
from framework.model.task import TaskState

UNKNOWN_END = "Its end is unknown: its task is gone, and the cluster no longer says how it went"


@frozen
class Work:
    owner: str
    configured: int  # a new configuration is new work
    began_at: float | None = None  # when its first task ran
    failures: int = 0
    drained: bool = False  # a worker found nothing left to lease, so more would not help
    progress: Progress | None = None  # of the workers that have ended
    warnings: tuple[str, ...] = ()
    summary: Summary | None = None
    error: str | None = None
    ended_at: float | None = None
    exit_code: int | None = None  # of the command whose failure ended it; -N for signal N
    # Of a gang's present attempt
    members_finished: int = 0
    is_broken: bool = False  # it has lost a member

    @property
    def succeeded(self) -> bool:
        return self.ended_at is not None and self.error is None


@frozen
class RunTask:
    id: str
    state: TaskState
    started_at: float | None = None
    ended_at: float | None = None
    node: Node | None = None  # where its logs are
    rank: int | None = None


@frozen
class Run:
    id: str
    job_id: str
    version: int
    created_at: float
    restart: Restart
    start_by: float | None = None
    tasks: tuple[RunTask, ...] = ()
    ended_at: float | None = None
    error: str | None = None
    origins: Mapping[str, int] = field(factory=dict)  # the runs that led to it: job id: version
    array_id: str | None = None
    index: int | None = None  # in its array
    exit_code: int | None = None  # as in Work

    @property
    def lineage(self) -> Mapping[str, int]:
        return {**self.origins, self.job_id: self.version}

    @property
    def key(self) -> str:
        return run_key(self.job_id, self.id)


def run_key(job_id: str, run_id: str) -> str:
    """The owner of a run's tasks. No app has such an id: theirs start with a slash."""
    return f"{job_id}/{run_id}"


def is_run(owner: str) -> bool:
    return not owner.startswith("/")


@frozen
class History:
    """A job's past runs: counts of them all, and the latest of each kind, newest first."""

    successes: int = 0
    failures: int = 0
    succeeded: tuple[Run, ...] = ()
    failed: tuple[Run, ...] = ()
    last_started_at: float | None = None
    unknown: tuple[Run, ...] = ()  # with UNKNOWN_END, and in neither count
    followed: Mapping[str, int] = field(factory=dict)  # each parent's last run that it has used

    @property
    def runs(self) -> tuple[Run, ...]:
        return (*self.succeeded, *self.failed, *self.unknown)
