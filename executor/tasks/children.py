"""The processes below this executor. None outlives it, however it was started."""

import ctypes
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

from executor.gpus.binding.locks import CardLock
from executor.protocol.recordio import Json
from executor.protocol.tasks import variables_of

PR_SET_CHILD_SUBREAPER = 36


class Children:
    def __init__(self) -> None:
        # A daemon whose parent has exited becomes our child instead of init's, so we can find it.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._started: list[subprocess.Popen[bytes]] = []
        self._lock = threading.Lock()
        self._held: Sequence[int] = ()
        self._warden: int | None = None

    def share(self, card_lock: CardLock) -> None:
        """Commands hold the card lock's files too. Its warden is no part of the task."""
        self._held, self._warden = card_lock.locks, card_lock.warden.pid

    def start(self, command: Json, environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        """Run a Mesos CommandInfo, in a process group of its own."""
        if command.get("shell", True):
            program, arguments = "/bin/sh", ["sh", "-c", command["value"]]
        else:
            program, arguments = command["value"], command.get("arguments") or [command["value"]]
        with self._lock:
            process = subprocess.Popen(
                arguments,
                executable=program,
                env={**environment, **variables_of(command)},
                stdin=subprocess.DEVNULL,
                pass_fds=self._held,
                process_group=0,
            )
            self._started = [each for each in self._started if each.returncode is None] + [process]
        return process

    def reap_adopted(self) -> None:
        """Collect adopted processes that have exited. Those we started are left to their `wait`."""
        with self._lock, suppress(ChildProcessError):
            while exited := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if any(exited.si_pid == each.pid for each in self._started):
                    return
                os.waitpid(exited.si_pid, 0)

    def signal_all(self, number: signal.Signals) -> None:
        for process in self.alive():
            with suppress(psutil.Error):
                process.send_signal(number)

    def kill_all(self) -> None:
        while survivors := [each for each in self.alive() if _kill(each)]:  # one may have forked
            psutil.wait_procs(survivors, timeout=0.05)

    def alive(self) -> list[psutil.Process]:
        below = psutil.Process().children(recursive=True)
        return [each for each in below if each.pid != self._warden and _is_alive(each)]


def _kill(process: psutil.Process) -> bool:
    try:
        process.kill()
    except psutil.Error:  # gone, or it has become another user's
        return False
    return True


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
