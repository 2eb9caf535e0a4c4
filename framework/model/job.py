"""Work that runs to its end, on request or on a schedule."""

from collections.abc import Mapping
from enum import StrEnum

from attrs import evolve, frozen

from framework.model.app import App


class RestartPolicy(StrEnum):
    NEVER = "NEVER"
    ON_FAILURE = "ON_FAILURE"


class Concurrency(StrEnum):
    ALLOW = "ALLOW"
    FORBID = "FORBID"


@frozen
class Restart:
    policy: RestartPolicy = RestartPolicy.NEVER
    deadline: int | None = None  # seconds from the run's creation; None retries for ever


@frozen
class Schedule:
    id: str
    cron: str
    timezone: str = "UTC"
    starting_deadline: int = 900  # seconds
    concurrency: Concurrency = Concurrency.ALLOW
    enabled: bool = True


@frozen
class Job:
    id: str  # dot-separated, with no slash
    run: App  # its id is "/" + the job's; `backoff.max_seconds` is the job's maxLaunchDelay
    description: str | None = None
    dependencies: tuple[str, ...] = ()  # ids of jobs
    schedules: tuple[Schedule, ...] = ()
    restart: Restart = Restart()
    is_exec: bool = False  # it is removed once its client no longer renews it

    def with_env(self, variables: Mapping[str, str]) -> "Job":
        return evolve(self, run=self.run.with_env(variables))

    @property
    def labels(self) -> Mapping[str, str]:
        return self.run.labels
