"""A remote file, fetched in blocks as it is read. They are kept in a temporary file."""

import os
import shutil
import tempfile
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from xxhash import xxh3_128_intdigest

from executor.video.seekable import Seekable
from executor.video.sources.stopping import unless_stopped
from executor.video.sources.storage import cause

T = TypeVar("T")

BLOCK = 256 << 10
SMALL = 16 << 20  # a file of which one request is better than several
ATTEMPTS = 3  # in a row that bring nothing
RETRY_SECONDS = 0.5
_MOST_AHEAD = 32  # blocks
_LEAST_KEPT, _MOST_KEPT = 256 << 20, 4 << 30  # and between them, a tenth of the free space


class DownloadError(OSError):
    """It has been tried again already."""


class Ranges(Protocol):
    """Of one remote file. Every failure is an OSError."""

    def are_served(self) -> bool: ...

    def fetch(self, span: range, take: Callable[[bytes], None]) -> None:
        """Passes on the bytes as they come. It stops short if the file does."""


def block_digest(number: int, content: bytes) -> int:
    return xxh3_128_intdigest(content, number)


def persistently(call: Callable[[], T], progress: Callable[[], int] = lambda: 0) -> T:
    """Tries again for as long as `progress` rises, and a few times more."""

    def attempts() -> T:
        failures = 0
        while True:
            before = progress()
            try:
                return call()
            except (FileNotFoundError, PermissionError):
                raise
            except OSError as error:
                failures = 0 if progress() > before else failures + 1
                if failures == ATTEMPTS:
                    raise DownloadError(cause(error)) from error
                time.sleep(RETRY_SECONDS * failures)

    return unless_stopped(attempts)


class Download:
    """Any number of threads may read it, and no block is fetched by two."""

    def __init__(
        self,
        ranges: Ranges,
        size: int,
        *,
        at_once: bool = False,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        """`at_once` fetches all of it when any of it is read."""
        self.size, self._ranges, self._on_progress = size, ranges, on_progress
        self.is_at_once = at_once or not persistently(ranges.are_served)
        self._blocks = -(-size // BLOCK)
        self._store = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._store.close)
        room = min(
            max(shutil.disk_usage(tempfile.gettempdir()).free // 10, _LEAST_KEPT), _MOST_KEPT
        )
        self._capacity = self._blocks if self.is_at_once else room // BLOCK
        self._slots: OrderedDict[int, int] = OrderedDict()  # by block, the longest unused first
        self._digests: dict[int, int] = {}
        self._coming: set[int] = set()
        self._changed = threading.Condition()

    def digest(self, block: int, until: int) -> int:
        """Of the content that was read, even if that is no longer kept."""
        if block not in self._digests:
            self.block(block, until)
        return self._digests[block]

    def block(self, number: int, until: int, at_least: int = 0) -> bytes:
        """If it must be fetched, so are some that follow it, before the byte `until`."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: number not in self._coming)
                if (slot := self._slots.get(number)) is not None:
                    self._slots.move_to_end(number)
                    length = min(BLOCK, self.size - number * BLOCK)
                    return os.pread(self._store.fileno(), length, slot * BLOCK)
                blocks = self._worth_fetching(number, until, at_least)
                self._coming.update(blocks)
            try:
                self._fetch_blocks(blocks)
            finally:
                with self._changed:
                    self._coming.difference_update(blocks)
                    self._changed.notify_all()

    def has(self, number: int) -> bool:
        return self.is_at_once or number in self._slots

    def exactly(self, span: range) -> bytes:
        """Without keeping it."""
        content = bytearray()
        self._fetch(span, content.extend)
        return bytes(content)

    def _worth_fetching(self, first: int, until: int, at_least: int) -> range:
        """As many as have been read in a row, so that a long read takes few requests."""
        if self.is_at_once:
            return range(len(self._slots), self._blocks)
        behind = (n for n in range(1, _MOST_AHEAD) if first - n not in self._digests)
        count = min(max(next(behind, _MOST_AHEAD), at_least), _MOST_AHEAD)
        end = min(first + count, -(-until // BLOCK), self._blocks)
        taken = (n for n in range(first, end) if n in self._slots or n in self._coming)
        return range(first, next(taken, end))

    def _fetch_blocks(self, blocks: range) -> None:
        number, held = blocks.start, bytearray()

        def take(data: bytes) -> None:
            nonlocal number
            held.extend(data)
            while 0 < (length := min(BLOCK, self.size - number * BLOCK)) <= len(held):
                self._keep(number, bytes(held[:length]))
                del held[:length]
                number += 1

        self._fetch(range(blocks.start * BLOCK, min(blocks.stop * BLOCK, self.size)), take)

    def _keep(self, number: int, content: bytes) -> None:
        digest = block_digest(number, content)
        with self._changed:
            is_full = len(self._slots) == self._capacity
            slot = self._slots.popitem(last=False)[1] if is_full else len(self._slots)
            if os.pwrite(self._store.fileno(), content, slot * BLOCK) < len(content):
                raise OSError(f"there is no room in {tempfile.gettempdir()}")
            self._slots[number] = slot
            self._digests.setdefault(number, digest)

    def _fetch(self, span: range, take: Callable[[bytes], None]) -> None:
        """An attempt goes on from where the last one broke."""
        at = span.start

        def count(data: bytes) -> None:
            nonlocal at
            take(data)
            at += len(data)
            self._on_progress()

        def attempt() -> None:
            if at < span.stop:
                self._ranges.fetch(range(at, span.stop), count)
            if at < span.stop:
                raise OSError(f"it ends after {at} of its {self.size} bytes")

        persistently(attempt, lambda: at)


class RemoteFile(Seekable):
    """One reader's place in a download."""

    def __init__(self, download: Download) -> None:
        super().__init__(download.size)
        self.download = download
        # What is going to be read. Anything else is fetched to the byte, and not kept.
        self.wanted: Sequence[range] = [range(download.size)]
        self._last = (-1, b"")

    def read(self, size: int = -1) -> bytes:
        download, parts = self.download, []
        end = download.size if size < 0 else min(self._at + size, download.size)
        while (at := self._at) < end:
            number, offset = divmod(at, BLOCK)
            until = next((span.stop for span in self.wanted if at in span), 0)
            if until or download.has(number):
                if number != self._last[0]:
                    needed = -(-end // BLOCK) - number
                    self._last = (number, download.block(number, max(until, at + 1), needed))
                parts.append(self._last[1][offset : offset + end - at])
            else:
                parts.append(download.exactly(range(at, end)))
            self._at += len(parts[-1])
        return b"".join(parts)
