"""The worker's end of a decoder process, which is separate so that a crash can be survived."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path

from executor.video.worker.messages import DecodeJob, Reply, Setup

# The package may have been found through this process's sys.path rather than an installation.
_START = (
    "import gc, sys; gc.disable(); sys.path.append(sys.argv[1]);"
    " from executor.video.worker.decoding.decoder_process import main;"
    " main(*map(int, sys.argv[2:]))"
)


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """A process started meanwhile never hears Ctrl-C. The worker does, and decides."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _spawn(theirs: Connection) -> "subprocess.Popen[bytes]":
    arguments = [str(Path(__file__).parents[3]), str(theirs.fileno()), str(os.getpid())]
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _START, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=2,  # decoders and plugins print, and ours may be JSON
        pass_fds=[theirs.fileno()],
    )


def _may_fork() -> bool:
    """Only a process with no other thread, and no library that may have threads of its own."""
    alone = threading.active_count() == 1 and not {"numpy", "fsspec"} & sys.modules.keys()
    return alone and sys.platform == "linux"


class _Fork:
    """Like `_spawn`, without starting Python again: a fifth of the time to the first frame."""

    def __init__(self, ours: Connection, theirs: Connection) -> None:
        parent = os.getpid()

        def become_child() -> None:
            gc.disable()
            ours.close()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(2, 1)
            from executor.video.worker.decoding.decoder_process import main

            main(theirs.fileno(), parent)

        process = self._process = multiprocessing.get_context("fork").Process(target=become_child)
        process.start()
        self.wait, self.kill = process.join, process.kill

    def poll(self) -> int | None:
        return self._process.exitcode


class CrashError(Exception):
    """The message says how the process ended."""


class DecoderProcess:
    def __init__(self, setup: Setup) -> None:
        self._connection, theirs = Pipe()
        self._process: subprocess.Popen[bytes] | _Fork
        with theirs, _interrupts_blocked():
            if _may_fork():
                self._process = _Fork(self._connection, theirs)
            else:
                self._process = _spawn(theirs)
        self.send(setup)

    def send(self, message: Setup | DecodeJob) -> None:
        with suppress(OSError):  # `receive` will find it dead
            self._connection.send(message)

    @staticmethod
    def wait_for_any(processes: "Iterable[DecoderProcess]", timeout: float) -> None:
        wait([each._connection for each in processes], timeout)

    def receive(self) -> Reply | None:
        """Without waiting."""
        with suppress(EOFError, OSError):
            if self._connection.poll():
                reply: Reply = self._connection.recv()
                return reply
            if self._process.poll() is None:
                return None
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self.close()
        code = self._process.poll()
        assert code is not None
        if code >= 0:
            raise CrashError(f"exited with code {code}")
        hint = ", perhaps for lack of memory" if code == -signal.SIGKILL else ""
        raise CrashError(f"died of signal {-code} ({signal.strsignal(-code)}){hint}")

    def close(self) -> None:
        """Nothing in it needs saving: what is not committed will be done again."""
        self._process.kill()
        self._process.wait()
        self._connection.close()
