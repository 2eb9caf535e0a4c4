"""Says which of the watched recordings their recorders have finished with."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

import psutil
from attrs import define

from executor.protocol.locations import is_url
from executor.video.sources.storage import Entry

LONGEST_WAIT_SECONDS = 600.0  # for a file that does not change


@define
class _Seen:
    entry: Entry
    since: float
    patience: float
    has_arrived: bool = False


class Arrivals:
    def __init__(self, settle_seconds: float) -> None:
        self._settle_seconds = settle_seconds
        self._seen: dict[str, _Seen] = {}

    def arrived(self, entries: Sequence[Entry], began: float, now: float) -> list[Entry]:
        """`entries` were listed between `began` and `now`."""
        self._seen = {entry.public: self._noting(entry, now) for entry in entries}
        being_written = cache(_open_for_writing)
        for seen in (each for each in self._seen.values() if not each.has_arrived):
            entry, quiet = seen.entry, began - seen.since
            if quiet < seen.patience:
                continue
            is_old = max(quiet, time.time() - entry.modified) > LONGEST_WAIT_SECONDS
            seen.has_arrived = (
                is_url(entry.location)
                or is_old
                or not (
                    os.path.realpath(entry.location) in being_written() or _is_unfinished(entry)
                )
            )
        return [seen.entry for seen in self._seen.values() if seen.has_arrived]

    def _noting(self, entry: Entry, now: float) -> _Seen:
        seen = self._seen.get(entry.public)
        if seen is None:
            return _Seen(entry, now, self._settle_seconds)
        if seen.entry == entry:
            return seen
        # A recorder that has paused will pause again, and each pause would cost a pass over it.
        pause = now - seen.since if seen.has_arrived and entry.size > seen.entry.size else 0
        patience = max(seen.patience, 2 * pause) if pause < LONGEST_WAIT_SECONDS / 2 else 0
        return _Seen(entry, now, max(patience, self._settle_seconds))


def _open_for_writing() -> set[str]:
    """By any process that this one may look at."""
    return {
        file.path
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
        if getattr(file, "mode", "r") != "r"
    }


def _is_unfinished(entry: Entry) -> bool:
    """An MP4 file gets its index last. This tells of a recorder that cannot be seen from here."""
    with suppress(OSError):
        boxes = list(islice(_boxes(entry), 8))
        return entry.size == 0 or (boxes[:1] == [b"ftyp"] and b"moov" not in boxes)
    return False


def _boxes(entry: Entry) -> Iterator[bytes]:
    """The types of its top-level boxes, if it is an MP4 file."""
    with Path(entry.location).open("rb") as file:
        while len(head := file.read(16)) >= 8:
            yield head[4:8]
            size = int.from_bytes(head[:4])
            size = int.from_bytes(head[8:]) if size == 1 else size
            if not 8 <= size <= entry.size:
                return
            file.seek(size - len(head), os.SEEK_CUR)
