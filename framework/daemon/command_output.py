"""Printing all that the commands of finite work write, since their sandboxes go when it ends."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product

from executor.protocol.task_logs import (
    BEYOND_THE_END,
    LARGEST_WITH_LITTLE_ROOM,
    READER_PATIENCE,
    STREAMS,
)
from framework.clusters.cluster import Cluster, ClusterError
from framework.clusters.local.sandboxes import KEPT
from framework.model.task import Task

log = logging.getLogger("framework")

EXCERPT = 2**20
# Less than this waits for the end, where it mixes with no progress bar and no other command's text.
MOST_HELD = LARGEST_WITH_LITTLE_ROOM // 2
MOST_ENDED_HELD = KEPT // 2  # tasks, whose sandboxes must still be there


class CommandOutput:
    def __init__(self, cluster: Cluster, show: Callable[[str, bytes], None]) -> None:
        """`show` is given "stdout" or "stderr", and a command's text."""
        self._cluster, self._show = cluster, show
        self._offsets: dict[tuple[str, str], int] = {}  # by task id and stream
        self._printed: set[str] = set()  # the ended tasks of which nothing is left to print
        self.incomplete: set[str] = set()  # the owners that have lost some

    async def is_urgent(self, ended: Sequence[Task], running: Sequence[Task]) -> bool:
        """Whether some could be lost if it waited for the end. Mesos keeps whole logs."""
        if self._cluster.kind == "mesos":
            return False
        if sum(task.id not in self._printed for task in ended) > MOST_ENDED_HELD:
            return True
        return bool(running) and await asyncio.to_thread(self._most_unprinted, running) > MOST_HELD

    async def catch_up(self, ended: Sequence[Task], running: Sequence[Task]) -> None:
        """The ended go first, so that a task's output comes before that of its next try."""
        printing = asyncio.ensure_future(asyncio.to_thread(self._print_all, ended, running))
        await asyncio.wait([printing], timeout=READER_PATIENCE / 4)
        while not printing.done():  # a pager is in no hurry
            await asyncio.to_thread(self._most_unprinted, running)
            await asyncio.wait([printing], timeout=READER_PATIENCE / 4)
        printing.result()

    def _most_unprinted(self, tasks: Sequence[Task]) -> int:
        """Also has them go on waiting for us."""
        most = 0
        for task, name in product(tasks, STREAMS):
            with suppress(OSError):  # it is starting
                most = max(most, self._cluster.read(task, name, 0, 0).size - self._keep(task, name))
        return most

    def _print_all(self, ended: Sequence[Task], running: Sequence[Task]) -> None:
        new = [task for task in ended if task.id not in self._printed]
        for task, name in product([*new, *running], STREAMS):
            self._print(task, name)
        self._printed.update(task.id for task in new)

    def _print(self, task: Task, name: str) -> None:
        try:
            end = self._cluster.read(task, name, 0, 0).size - (0 if task.state.ended else MOST_HELD)
            while self._keep(task, name) < end and self._print_excerpt(task, name):
                pass
        except BrokenPipeError:  # as with `| head`
            self._offsets[task.id, name] = BEYOND_THE_END
        except FileNotFoundError:
            if task.started_at:
                log.warning("%s: some %s may be missing: its sandbox is gone", task.owner, name)
        except ClusterError as error:
            log.warning("%s: some %s may be missing: %s", task.owner, name, error)
        except OSError as error:
            self._note_loss(task, f"some {name} could not be printed: {error}")

    def _print_excerpt(self, task: Task, name: str) -> bool:
        offset = self._offsets.get((task.id, name), 0)
        excerpt = self._cluster.read(task, name, offset, EXCERPT)
        if excerpt.offset > offset:
            self._note_loss(task, f"some {name} was rotated away")
        data = excerpt.data
        if not task.state.ended:  # another task's text may come next, so stop at a line's end
            data = data[: data.rfind(b"\n") + 1] or data
        self._offsets[task.id, name] = excerpt.offset + len(data)
        self._show(name, data)
        return bool(data)

    def _keep(self, task: Task, name: str) -> int:
        """Returns how much has been printed."""
        offset = self._offsets.get((task.id, name), 0)
        if not self._cluster.keep(task, name, offset):
            self._note_loss(task, f"some {name} could not be written: is the disk full?")
        return offset

    def _note_loss(self, task: Task, cause: str) -> None:
        if task.owner not in self.incomplete:
            log.warning("%s: %s", task.owner, cause)
            self.incomplete.add(task.owner)
