"""The folders that tasks run in, of which only so many outlast their tasks."""

import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from executor.protocol import task_logs
from framework.clusters.local.array_logs import ArrayLogs

KEPT = 100  # of tasks that have ended
# What tells apart the tasks of one app, of one job or of one team's `framework exec`.
_OF_ONE_TASK = re.compile(r"((?<=exec)-[0-9a-f]+)?(_[0-9]{14}[^.]+)?\.instance-.*")


class Sandboxes:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._array_logs = ArrayLogs(folder / ".array-logs")
        self._tidying = threading.Lock()

    def of(self, task_id: str) -> Path:
        return self.folder / task_id[-200:]  # a file's name may have 255 bytes

    def read(self, task_id: str, stream: str, offset: int, length: int) -> tuple[bytes, int, int]:
        """As `task_logs.read` does."""
        sandbox = self.of(task_id)
        with suppress(FileNotFoundError):
            return task_logs.read(sandbox / stream, offset, length)
        return task_logs.read(self._array_logs.folder / sandbox.name / stream, offset, length)

    def keep(self, task_id: str, stream: str, offset: int) -> bool:
        return task_logs.keep(self.of(task_id) / stream, offset)

    def drop_old(self, running: Callable[[], Iterable[str]]) -> None:
        """The owner with the most loses its oldest, so a crash loop costs no other task its log."""
        with self._tidying:
            ages = {}
            for path in filter(Path.is_dir, set(self.folder.iterdir()) - {self._array_logs.folder}):
                with suppress(FileNotFoundError):
                    ages[path] = path.stat().st_mtime
            ended = ages.keys() - map(self.of, running())  # asked last, as one may have begun
            by_owner = defaultdict(list)
            for path in sorted(ended, key=ages.__getitem__, reverse=True):
                by_owner[_OF_ONE_TASK.sub("", path.name)].append(path)
            for _ in range(len(ended) - KEPT):
                crowded = (paths for paths in by_owner.values() if paths)
                most = max(crowded, key=lambda paths: (len(paths), -ages[paths[-1]]))
                oldest = most.pop()
                with suppress(OSError):
                    self._array_logs.take(oldest)
                shutil.rmtree(oldest, ignore_errors=True)
