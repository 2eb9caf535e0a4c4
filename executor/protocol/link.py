"""An executor's two ends: the link to whoever started it, and what that link calls."""

from typing import Protocol

from executor.protocol.recordio import Json


class Listener(Protocol):
    def launch(self, task: Json) -> None: ...

    def kill(self, grace: float | None = None) -> None:
        """End the task. Without a grace period here, the task's own applies."""

    def shut_down(self, within: float | None = None) -> None:
        """End the task, and with it the executor, in at most so many seconds."""

    def receive(self, message: bytes) -> None: ...


class Link(Protocol):
    def open(self, listener: Listener) -> None: ...

    def update(self, status: Json) -> None:
        """Send a status update, and keep it until it has been acknowledged."""

    def send(self, message: bytes) -> None:
        """Send a message to the scheduler. It may be lost."""

    def close(self) -> None:
        """Wait until every update has been acknowledged, or none ever can be."""
