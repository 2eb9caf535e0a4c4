"""One executor, as a child process. Only `start`, `calls` and `wait` ever wait for it."""

import os
import queue
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from executor.protocol import task_logs
from executor.protocol.pipe import Pipe
from executor.protocol.recordio import Json
from executor.protocol.tasks import DEFAULT_GRACE, grace_seconds, kill_policy
from framework.clusters.launching import KILL_PATIENCE
from framework.clusters.local import orphans


class ExecutorProcess:
    def __init__(
        self, sandbox: Path, task: Json, environment: Mapping[str, str], *, has_reader: bool = False
    ) -> None:
        self._sandbox, self._task, self._has_reader = sandbox, task, has_reader
        self._environment = {**environment, orphans.SANDBOX_VARIABLE: str(sandbox)}
        self._process: subprocess.Popen[bytes] | None = None
        self._outbox: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        self._deadlines: list[threading.Timer] = []
        self.was_forced = False
        self.tell({"type": "LAUNCH", "task": task})

    def start(self, held: int) -> None:
        """`held` is a file descriptor that the executor keeps open for as long as it lives."""
        self._sandbox.mkdir(parents=True)
        with ExitStack() as theirs, ExitStack() as ours:
            our_end, their_end = socket.socketpair()
            ours.enter_context(our_end)
            link = theirs.enter_context(their_end).fileno()
            self._logs, outputs = {}, []
            for name in task_logs.STREAMS:
                reading, writing = os.pipe()
                ours.callback(os.close, reading)
                theirs.callback(os.close, writing)
                os.set_blocking(reading, False)
                self._logs[reading] = self._sandbox / name
                self._logs[reading].touch()
                if self._has_reader:
                    task_logs.await_reader(self._logs[reading])
                outputs.append(writing)
            self._marks = orphans.Marks.record(self._sandbox, self._logs)
            ours.callback(self._marks.forget)
            arguments = ["--pipe", str(link), "--logs", *map(str, self._logs)]
            self._process = subprocess.Popen(
                # -P: nothing that a task fetches into its sandbox may stand in for our modules.
                [sys.executable, "-P", "-m", "executor", *arguments],
                cwd=self._sandbox,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=outputs[0],
                stderr=outputs[1],
                pass_fds=(link, held, *self._logs),
                start_new_session=True,  # Ctrl-C is for the scheduler, which then stops its tasks
            )
            self._ours = ours.pop_all()
        self._pipe = Pipe(our_end)
        threading.Thread(target=self._keep_telling, daemon=True).start()

    def tell(self, event: Json) -> None:
        self._outbox.put(event)

    def kill(self, grace: float | None = None) -> None:
        """Also one that is stopped or stuck. Without a grace period, the task's own applies."""
        self.tell({"type": "KILL", **kill_policy(grace)})
        self._signal(signal.SIGCONT)
        periods = (grace, grace_seconds(self._task), DEFAULT_GRACE)
        seconds = next(each for each in periods if each is not None) + KILL_PATIENCE
        deadline = threading.Timer(seconds, self._force)
        deadline.daemon = True
        self._deadlines.append(deadline)
        deadline.start()

    def calls(self) -> Iterator[Json]:
        return self._pipe.read()

    def wait(self) -> int:
        """Its exit code. If it was killed before it could clean up, that is done here."""
        assert self._process
        with self._ours:
            if code := self._process.wait():
                orphans.end([self._marks], self._process.pid)
            while self._logs:
                task_logs.copy_the_rest(*self._logs.popitem())  # the last words of one that crashed
        self._outbox.put(None)
        for deadline in self._deadlines:
            deadline.cancel()
        return code

    def _keep_telling(self) -> None:
        while event := self._outbox.get():
            self._pipe.write(event)

    def _force(self) -> None:
        self.was_forced = True
        self._signal(signal.SIGKILL)

    def _signal(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)
