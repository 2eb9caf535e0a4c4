"""Asks `executor.video.viewing` for timelines, events, pictures and clips.

It runs in processes of its own, so no recording and no filter can stall or crash the scheduler.
"""

import asyncio
import atexit
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import psutil

from framework.api.replies import HttpError, Json

PATIENCE = 25.0  # seconds for an answer, which is less than a page waits
MOST_MEMORY = 3 * 2**30


class Process:
    """It starts at the first question, and answers one at a time."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "viewing")
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        atexit.register(self.stop)

    async def ask(self, output: str, question: str, **arguments: Any) -> tuple[Json, bytes]:
        """Raises an HttpError. If the caller leaves before its turn, nothing is asked."""
        asking = self._thread.submit(self._ask, output, question, arguments)
        return await asyncio.wrap_future(asking)

    def warm_up(self, output: str, question: str, **arguments: Any) -> None:
        """Starts it ahead of need. Imports and a first reading take most of a first answer."""
        if not self._is_alive():
            self._thread.submit(self._ask, output, question, arguments)

    def _ask(self, output: str, question: str, arguments: Json) -> tuple[Json, bytes]:
        try:
            child, connection = self._started()
            connection.send_bytes(json.dumps([output, question, arguments]).encode())
            _wait(child, connection)
            (status, found), content = json.loads(connection.recv_bytes()), connection.recv_bytes()
        except (HttpError, OSError, EOFError) as error:
            self.stop()
            if isinstance(error, HttpError):
                raise
            raise HttpError(502, "the process that reads the output has died") from error
        if status != 200:
            raise HttpError(status, found["message"])
        return found, content

    def _is_alive(self) -> bool:
        running = self._running
        return running is not None and running[0].poll() is None

    def _started(self) -> tuple[subprocess.Popen[bytes], Connection]:
        if self._running is None or not self._is_alive():
            self.stop()
            ours, theirs = Pipe()
            command = [sys.executable, "-P", "-m", "executor.video.viewing"]
            environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            with theirs:
                child = subprocess.Popen(command, stdin=theirs.fileno(), env=environment)
            self._running = child, ours
        return self._running

    def stop(self) -> None:
        running, self._running = self._running, None
        if running:
            running[0].kill()
            running[0].wait()
            running[1].close()


def _wait(child: subprocess.Popen[bytes], connection: Connection) -> None:
    began = time.monotonic()
    while not connection.poll(0.1):
        if time.monotonic() - began > PATIENCE:
            raise HttpError(422, f"it took over {PATIENCE:g} s, and was stopped")
        with suppress(psutil.Error):
            if psutil.Process(child.pid).memory_info().rss > MOST_MEMORY:
                raise HttpError(422, f"it took over {MOST_MEMORY >> 30} GiB, and was stopped")


# Apart, so that a slow filter or recording holds up no timeline.
tables, filters, decoding = Process(), Process(), Process()
