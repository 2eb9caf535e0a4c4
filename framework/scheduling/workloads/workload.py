"""What the kinds of workload differ in. kinds.py says which kind a release is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from attrs import frozen

from framework.model.behavior import Behavior
from framework.model.deployment import Release
from framework.model.task import Task
from framework.scheduling.events import Status
from framework.scheduling.settings import Settings
from framework.scheduling.state import State


@frozen
class Changes:
    launch: int = 0
    kill: tuple[Task, ...] = ()
    settled: bool = False  # a deployment need not wait for this app any longer
    stand_in: Release | None = None  # the earlier version that the launches are of, if any


@frozen
class Workload(ABC):
    release: Release

    @property
    @abstractmethod
    def is_finite(self) -> bool:
        """Whether its tasks are meant to finish."""

    @abstractmethod
    def default_behavior(self, settings: Settings) -> Behavior: ...

    @abstractmethod
    def changes(self, state: State, tasks: Sequence[Task]) -> Changes:
        """What turns the owner's tasks, of any release, into those that this one wants."""

    @abstractmethod
    def needs_replacement(self, leaving: Sequence[Task], tasks: Sequence[Task]) -> bool:
        """Whether others must serve before these of the owner's `tasks` may be evicted."""

    @abstractmethod
    def on_update(self, state: State, task: Task) -> None:
        """One of this release's tasks has been heard of, and lives."""

    @abstractmethod
    def on_end(self, state: State, task: Task, status: Status) -> None:
        """One of this release's tasks has ended, and is gone from the state."""
