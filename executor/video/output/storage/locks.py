"""Tells which workers are at an output, and lets one at a time change its tables.

On a file system a lock is a `flock`, which ends with its holder. At a URL it is a file that its
holder renews, and that lapses.
"""

import fcntl
import json
import os
import random
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import psutil

from executor.protocol.locations import is_url
from executor.protocol.output_layout import LOCKS
from executor.protocol.video_work import WorkError
from executor.video.output.storage.folder import MissingFileError, Output
from executor.video.sources.stopping import StoppedError

LAPSE_SECONDS = 60.0
_PATIENCE_AFTER_STOP = 2.0


class Locks(ABC):
    def __init__(self, output: Output, stop: threading.Event) -> None:
        self._output, self._stop = output, stop

    @abstractmethod
    def holding(self, name: str) -> AbstractContextManager[None]:
        """Of a name that nobody else uses."""

    @abstractmethod
    def exclusive(self) -> AbstractContextManager[Callable[[], None]]:
        """Gives a function that raises if the lock may have lapsed."""

    @abstractmethod
    def _is_held(self, path: str) -> bool: ...

    def held(self, prefix: str) -> list[str]:
        """Those that start so. The files of any that have lapsed are removed."""
        names = [name for name in self._output.names(LOCKS) if name.startswith(prefix)]
        live = [name for name in names if self._is_held(f"{LOCKS}/{name}")]
        self._output.remove(f"{LOCKS}/{name}" for name in names if name not in live)
        return live

    def _tries(self, longest_pause: float) -> Iterator[None]:
        give_up = float("inf")
        while time.monotonic() < give_up:
            yield
            time.sleep(random.uniform(0, longest_pause))
            if self._stop.is_set():
                give_up = min(give_up, time.monotonic() + _PATIENCE_AFTER_STOP)
        raise StoppedError


class _FileLocks(Locks):
    @contextmanager
    def _opened(self, path: str, mode: str = "ab") -> Iterator[int]:
        with self._output.writing():
            file = Path(self._output.at(path)).open(mode)  # noqa: SIM115
        with file:
            try:
                yield file.fileno()
            finally:
                with suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_UN)  # or a forked process would keep it

    def _take(self, descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            location = self._output.location
            raise WorkError(
                f"cannot lock files in {location}: {error.strerror}."
                f" Name the output local://{location}, which needs no locks"
            ) from error
        return True

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        with self._opened(f"{LOCKS}/{name}") as descriptor:
            self._take(descriptor)
            try:
                yield
            finally:
                with suppress(WorkError):
                    self._output.remove([f"{LOCKS}/{name}"])

    @contextmanager
    def exclusive(self) -> Iterator[Callable[[], None]]:
        with self._opened(f"{LOCKS}/tables") as descriptor:
            next(None for _ in self._tries(0.02) if self._take(descriptor))
            yield lambda: None

    def _is_held(self, path: str) -> bool:
        with suppress(MissingFileError), self._opened(path, "rb") as descriptor:
            return not self._take(descriptor, fcntl.LOCK_SH)
        return False


class _LapsingLocks(Locks):
    """Whoever writes a file, and then lists no other, is alone: listings are consistent."""

    @contextmanager
    def _renewing(self, name: str) -> Iterator[Callable[[], None]]:
        path, done, until = f"{LOCKS}/{name}", threading.Event(), 0.0

        def renew() -> None:
            nonlocal until
            later = time.time() + LAPSE_SECONDS
            self._output.write(path, json.dumps([later, _host(), os.getpid()]).encode())
            until = later

        def check() -> None:
            if time.time() > until - LAPSE_SECONDS / 4:
                raise WorkError(f"the lock on the output {self._output.location} has lapsed")

        def keep() -> None:
            while not done.wait(LAPSE_SECONDS / 6):
                with suppress(WorkError):
                    if name.startswith("tables"):
                        check()  # once it has lapsed, it may be another's
                    renew()

        renew()
        keeper = threading.Thread(target=keep, daemon=True)
        keeper.start()
        try:
            yield check
        finally:
            done.set()
            keeper.join()
            with suppress(WorkError):
                self._output.remove([path])

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        with self._renewing(name):
            yield

    @contextmanager
    def exclusive(self) -> Iterator[Callable[[], None]]:
        for _ in self._tries(0.5):
            name = f"tables-{secrets.token_hex(8)}"
            with self._renewing(name) as check:
                if self.held("tables-") == [name]:
                    yield check
                    return

    def _is_held(self, path: str) -> bool:
        with suppress(MissingFileError, ValueError, TypeError):
            until, host, pid = json.loads(self._output.read([path])[0])
            return bool(time.time() < until) and (host != _host() or psutil.pid_exists(pid))
        return False


def _host() -> str:
    """The same wherever a process id means the same."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return secrets.token_hex(8)


def locks_for(output: Output, stop: threading.Event) -> Locks:
    return (_LapsingLocks if is_url(output.location) else _FileLocks)(output, stop)
