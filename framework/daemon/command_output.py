"""Printing all that the commands of finite work write, since their sandboxes go when it ends."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from itertools import product

from executor.protocol.task_logs import LARGEST_WITH_LITTLE_ROOM, READER_PATIENCE, STREAMS
from framework.clusters.cluster import Cluster, ClusterError
from framework.model.task import Task

log = logging.getLogger("framework")

EXCERPT = 2**20
# Less than this waits for the end, where it mixes with no progress bar and no other command's text.
MOST_HELD = LARGEST_WITH_LITTLE_ROOM // 2


class CommandOutput:
    def __init__(self, cluster: Cluster, show: Callable[[str, bytes], None]) -> None:
        """`show` is given "stdout" or "stderr", and a command's text."""
        self._cluster, self._show = cluster, show
        self._offsets: dict[tuple[str, str], int] = {}  # by task id and stream
        self.incomplete: set[str] = set()  # the owners that have lost some

    async def keep_up_with(self, running: Sequence[Task]) -> None:
        """Print what is in danger of being rotated away. Mesos keeps whole logs."""
        if not running or self._cluster.kind == "mesos":
            return
        printing = asyncio.ensure_future(asyncio.to_thread(self._print, running, MOST_HELD))
        await asyncio.wait([printing], timeout=READER_PATIENCE / 4)
        while not printing.done():  # a pager is in no hurry
            for task, name in product(running, STREAMS):
                await asyncio.to_thread(self._keep, task, name)
            await asyncio.wait([printing], timeout=READER_PATIENCE / 4)
        printing.result()

    async def print_the_rest(self, ended: Sequence[Task]) -> None:
        await asyncio.to_thread(self._print, ended, 0)

    def _print(self, tasks: Sequence[Task], held: int) -> None:
        for task, name in product(tasks, STREAMS):
            try:
                end = self._cluster.read(task, name, 0, 0).size
                while end - self._keep(task, name) > held and self._print_excerpt(task, name):
                    pass
            except (FileNotFoundError, BrokenPipeError):
                pass  # it never started, or nobody reads our output any more
            except ClusterError as error:
                log.warning("%s: some %s may be missing: %s", task.owner, name, error)
            except OSError as error:
                self._note_loss(task, f"some {name} could not be printed: {error}")

    def _print_excerpt(self, task: Task, name: str) -> bool:
        offset = self._offsets.get((task.id, name), 0)
        excerpt = self._cluster.read(task, name, offset, EXCERPT)
        if excerpt.offset > offset:
            self._note_loss(task, f"some {name} was rotated away")
        self._offsets[task.id, name] = excerpt.offset + len(excerpt.data)
        self._show(name, excerpt.data)
        return bool(excerpt.data)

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
