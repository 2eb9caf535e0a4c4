"""Copying all that the executor and its task print into the sandbox, on the embedded back end."""

import select
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from executor.protocol import task_logs

PAUSE = 0.02  # seconds, while a log waits for its reader


class LogCopier:
    def __init__(self, pipes: Sequence[int]) -> None:
        """`pipes` are the reading ends of this process's own stdout and stderr."""
        paths = (Path(name).absolute() for name in task_logs.STREAMS)
        self._paths = dict(zip(pipes, paths, strict=True))
        self._copying = threading.Lock()
        threading.Thread(target=self._keep_copying, name="logs", daemon=True).start()

    def finish(self) -> None:
        """Just before the process exits. Nothing is copied after it."""
        self._copying.acquire()
        for pipe, path in self._paths.items():
            task_logs.copy_the_rest(pipe, path)

    def _keep_copying(self) -> None:
        readiness = select.poll()
        for pipe in self._paths:
            readiness.register(pipe, select.POLLIN)
        while True:
            ready = [fd for fd, _ in readiness.poll() if not task_logs.is_full(self._paths[fd])]
            if not ready:
                time.sleep(PAUSE)
            for pipe in ready:
                with self._copying:
                    if not task_logs.copy(pipe, self._paths[pipe]):
                        readiness.unregister(pipe)
