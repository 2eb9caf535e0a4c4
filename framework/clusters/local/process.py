"""One executor, as a child process."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from executor.protocol.pipe import Pipe
from executor.protocol.recordio import Json


class ExecutorProcess:
    def __init__(self, sandbox: Path, environment: Mapping[str, str], held: int) -> None:
        """`held` is a file descriptor that the executor keeps open for as long as it lives."""
        sandbox.mkdir(parents=True)
        ours, theirs = socket.socketpair()
        with theirs, (sandbox / "stdout").open("ab") as out, (sandbox / "stderr").open("ab") as err:
            self._process = subprocess.Popen(
                # -P: nothing that a task fetches into its sandbox may stand in for our modules.
                [sys.executable, "-P", "-m", "executor", "--pipe", str(theirs.fileno())],
                cwd=sandbox,
                env={**environment, "MESOS_SANDBOX": str(sandbox)},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                pass_fds=(theirs.fileno(), held),
                start_new_session=True,  # Ctrl-C is for the scheduler, which then stops its tasks
            )
        self._pipe = Pipe(ours)

    def tell(self, event: Json) -> None:
        self._pipe.write(event)

    def calls(self) -> Iterator[Json]:
        return self._pipe.read()

    def wait(self) -> int:
        """Its exit code. If it was killed before it could clean up, its session is ended here."""
        code = self._process.wait()
        for pid in psutil.pids() if code else ():
            with suppress(OSError):
                if os.getsid(pid) == self._process.pid:
                    os.kill(pid, signal.SIGKILL)
        return code
