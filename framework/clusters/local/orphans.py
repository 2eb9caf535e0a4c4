"""Finding the processes of a task whose executor was killed, with or without its scheduler.

A process's id may be another's by now, so they are known by what they inherited: the variable that
names their sandbox, or the pipes of their logs. The other members of their sessions go with them.
"""

import os
import signal
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import psutil
from attrs import frozen

SANDBOX_VARIABLE = "MESOS_SANDBOX"
SUFFIX = ".running"  # of a file beside the sandbox, which is there until the task is known gone


@frozen
class Marks:
    sandbox: Path
    pipes: tuple[str, ...]  # as /proc names them

    @classmethod
    def record(cls, sandbox: Path, pipes: Iterable[int]) -> "Marks":
        marks = cls(sandbox, tuple(f"pipe:[{os.fstat(each).st_ino}]" for each in pipes))
        Path(f"{sandbox}{SUFFIX}").write_text(" ".join((_origin(sandbox.parent), *marks.pipes)))
        return marks

    def forget(self) -> None:
        Path(f"{self.sandbox}{SUFFIX}").unlink(missing_ok=True)


def recorded(sandboxes: Path) -> list[Marks]:
    found = []
    for file in sandboxes.glob(f"*{SUFFIX}"):
        with suppress(FileNotFoundError):  # its scheduler is still there, and stopping
            words = file.read_text().split()
            is_ours = words[:1] == [_origin(sandboxes)]
            found.append(Marks(file.with_suffix(""), tuple(words[1:]) if is_ours else ()))
    return found


def resume(tasks: Collection[Marks]) -> None:
    """A stopped executor would never notice that its scheduler has gone."""
    _signal(_members(_sessions_of(tasks)), signal.SIGCONT)


def end(tasks: Collection[Marks], *sessions: int) -> None:
    """Returns once they are gone."""
    known = set(sessions)
    while True:
        known |= _sessions_of(tasks)  # one may have forked
        if not _signal(_members(known), signal.SIGKILL):
            return
        time.sleep(0.02)


def _origin(sandboxes: Path) -> str:
    """After a reboot the pipes are anyone's. In a copy of the folder they are the original's."""
    boot, folder = Path("/proc/sys/kernel/random/boot_id").read_text().strip(), sandboxes.stat()
    return f"{boot}:{folder.st_dev}:{folder.st_ino}"


def _sessions_of(tasks: Collection[Marks]) -> set[int]:
    sandboxes = {str(each.sandbox) for each in tasks}
    pipes = {pipe for each in tasks for pipe in each.pipes}
    sessions = set()
    for pid in psutil.pids() if tasks else ():
        with suppress(psutil.Error, OSError):
            is_marked = psutil.Process(pid).environ().get(SANDBOX_VARIABLE) in sandboxes
            outputs = (str(Path(f"/proc/{pid}/fd/{each}").readlink()) for each in (1, 2))
            if is_marked or not pipes.isdisjoint(outputs):
                sessions.add(os.getsid(pid))
    return sessions - {0, os.getsid(0)}


def _members(sessions: Collection[int]) -> list[int]:
    found = []
    for pid in psutil.pids() if sessions else ():
        with suppress(psutil.Error, OSError):
            if os.getsid(pid) in sessions and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
    return found


def _signal(pids: Iterable[int], number: signal.Signals) -> bool:
    """Whether any was there, and ours to signal."""
    has_sent = False
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
            has_sent = True
    return has_sent
