"""The logs of arrays' runs, which outlast their sandboxes, since every index has a result."""

import re
import shutil
from collections import Counter, defaultdict, deque
from contextlib import suppress
from pathlib import Path

from executor.protocol.task_logs import LITTLE_ROOM, STREAMS

MOST_BYTES = 2**30
BLOCK = 4096  # bytes that even an empty file or folder is taken to cost
_OF_AN_ARRAY = re.compile(r"(.+_[0-9]{14}[A-Za-z0-9]{5})-[0-9]+(-r[0-9]+)?\.instance-")


class ArrayLogs:
    """Past MOST_BYTES, the array with the most loses its oldest. For one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._kept: defaultdict[str, deque[tuple[str, int]]] = defaultdict(deque)  # oldest first
        self._bytes: Counter[str] = Counter()  # both by array

    def take(self, sandbox: Path) -> None:
        """If it is of an array's run, move it here, less all but its logs."""
        if not _OF_AN_ARRAY.match(sandbox.name) or shutil.disk_usage(sandbox).free < LITTLE_ROOM:
            return
        self.folder.mkdir(exist_ok=True)
        if not self._kept:
            for path in sorted(self.folder.iterdir(), key=lambda each: each.stat().st_mtime):
                self._count(path)
        for path in sandbox.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif path.name.partition(".from-")[0] not in STREAMS:
                path.unlink()
        self._count(sandbox.rename(self.folder / sandbox.name))
        while self._bytes.total() > MOST_BYTES:
            self._drop_oldest(self._bytes.most_common(1)[0][0])

    def _count(self, path: Path) -> None:
        with suppress(OSError):
            size = BLOCK + sum(max(each.lstat().st_size, BLOCK) for each in path.iterdir())
            array = found[1] if (found := _OF_AN_ARRAY.match(path.name)) else ""
            self._kept[array].append((path.name, size))
            self._bytes[array] += size

    def _drop_oldest(self, array: str) -> None:
        name, size = self._kept[array].popleft()
        shutil.rmtree(self.folder / name, ignore_errors=True)
        self._bytes[array] -= size
        if not self._kept[array]:
            del self._kept[array], self._bytes[array]
