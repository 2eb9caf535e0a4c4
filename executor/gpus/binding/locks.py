"""Cards held for one task, against every other executor on the node.

It is a lock on a file for each card, so it ends when its last holder does, however that dies.
The executor holds it, and so do the task's processes. Since those may close what they inherit, a
warden holds it too: if the executor is killed, it ends what is left of the task, and only then
lets go.
"""

import os
import subprocess
import sys
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress

import psutil

from executor.gpus import records
from executor.protocol.gpus import Card

MARK = "FRAMEWORK_GPU_CLAIM"  # in the environment of each of the task's processes
# A shell does the waiting, as it takes a twentieth of Python's memory.
_WARDEN = 'read never; exec "$0" -P -m executor.gpus.binding.locks "$1"'


def lock_some(cards: Iterable[Card], count: int) -> dict[Card, int]:
    """The first `count` that are free, or fewer, each with the descriptor that holds it."""
    held: dict[Card, int] = {}
    for card in cards:
        if len(held) < count and (descriptor := records.lock(card.uuid)) is not None:
            held[card] = descriptor
    return held


class CardLock:
    def __init__(self, held: Mapping[Card, int]) -> None:
        self.cards, self.locks = tuple(held), tuple(held.values())
        self.mark = uuid.uuid4().hex
        self.warden = subprocess.Popen(
            ["/bin/sh", "-c", _WARDEN, sys.executable, self.mark],
            stdin=subprocess.PIPE,
            pass_fds=self.locks,
            start_new_session=True,  # the agent ends a dead executor's session
        )

    def release(self) -> None:
        """Once the task's processes are gone."""
        self.warden.kill()
        self.warden.communicate()
        for descriptor in self.locks:
            os.close(descriptor)


def _marked(mark: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(MARK) == mark and process.pid != os.getpid():
                found.append(process)
    return found


def _end_orphans(mark: str) -> None:
    while orphans := _marked(mark):  # one may have forked
        for process in orphans:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(orphans, timeout=0.2)


if __name__ == "__main__":
    _end_orphans(sys.argv[1])
