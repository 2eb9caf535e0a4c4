"""What the service needs of a back end."""

from collections.abc import Callable
from typing import Protocol

from attrs import frozen

from framework.model.task import Task
from framework.scheduling.actions import Action
from framework.scheduling.events import FromCluster


class ClusterError(Exception):
    """One line that names the cause. Posted in place of an event, it ends the service."""


Post = Callable[[FromCluster | Exception], None]


@frozen
class Excerpt:
    data: bytes
    offset: int
    size: int  # of the whole file


class Cluster(Protocol):
    kind: str  # a stored state belongs to one kind

    def start(self, framework_id: str | None, post: Post) -> None:
        """Connect in the background. `post` may be called from any thread."""

    def act(self, action: Action) -> None:
        """Never waits for the network. Actions take effect in order, or are lost."""

    def read(self, task: Task, name: str, offset: int, length: int) -> Excerpt:
        """A part of a file in the task's sandbox. A negative offset counts from the end."""

    def keep(self, task: Task, name: str, offset: int) -> bool:
        """Its follower still wants a log from `offset` on. False if some was never written."""

    def stop(self, *, unregister: bool) -> None:
        """Unregistering ends every task, and the framework's id with them."""
