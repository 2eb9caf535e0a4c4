"""A task that is a command."""

import signal
import time
from collections.abc import Mapping

from executor.protocol.recordio import Json
from executor.protocol.tasks import describe_exit
from executor.tasks.children import Children
from executor.tasks.task import Result, Stop

POLL = 0.1


class CommandTask:
    def __init__(self, command: Json, environment: Mapping[str, str], children: Children) -> None:
        self._environment = environment
        self._command = command
        self._children = children

    def start(self) -> None:
        self._process = self._children.start(self._command, self._environment)

    def wait(self, stop: Stop) -> Result:
        while self._process.poll() is None and not stop.requested.wait(POLL):
            self._children.reap_adopted()
        if stop.requested.is_set():
            self._end(stop)
        code = self._process.wait()
        return Result(code == 0, f"Command {describe_exit(code)}")

    def receive(self, message: bytes) -> None:
        """Commands take no messages."""

    def _end(self, stop: Stop) -> None:
        """The grace period is for every process: a shell dies at once, its server may not."""
        self._children.signal_all(signal.SIGTERM)
        while self._children.alive() and not stop.overdue:
            time.sleep(POLL / 2)
        self._process.kill()
