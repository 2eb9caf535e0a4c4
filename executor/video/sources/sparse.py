"""A remote file of which only some stretches are read, so that whole blocks would be too much."""

from collections import deque
from typing import IO, cast

from executor.video.seekable import Seekable
from executor.video.sources.backends import download_of, storage_for
from executor.video.sources.download import Download, RemoteFile
from executor.video.sources.storage import Entry

_LEAST, _MOST = 4 << 10, 8 << 20  # of one request
_KEPT_SPANS, _KEPT_BYTES = 512, 64 << 20


def open_sparse(entry: Entry) -> IO[bytes]:
    """Of a URL, read in stretches where its server allows that."""
    if not entry.size:
        return cast(IO[bytes], storage_for(entry.location).open(entry))
    download = download_of(entry)
    return cast(IO[bytes], (RemoteFile if download.is_at_once else SparseFile)(download))


class SparseFile(Seekable):
    """It fetches ahead by half of what has been read in a row, and keeps the latest in memory."""

    def __init__(self, download: Download) -> None:
        super().__init__(download.size)
        self._download = download
        self._kept: deque[tuple[range, bytes]] = deque()  # the latest first
        self._run = range(0)  # what has been read in a row
        self.expected = range(0)  # will be read whole, so it is fetched in few requests

    def read(self, size: int = -1) -> bytes:
        """It may stop short of `size`."""
        at = self._at
        if at >= self._size:
            return b""
        start = self._run.start if self._run.start <= at <= self._run.stop + _LEAST else at
        span, content = next((e for e in self._kept if at in e[0]), None) or self._fetch(at - start)
        data = content[at - span.start :] if size < 0 else content[at - span.start :][:size]
        self._at += len(data)
        self._run = range(start, self._at)
        return data

    def _fetch(self, behind: int) -> tuple[range, bytes]:
        at = self._at
        end = self.expected.stop if at in self.expected else at + max(behind // 2, _LEAST)
        later = (span.start for span, _ in self._kept if span.start > at)
        span = range(at, min(end, at + _MOST, self._size, *later))
        self._kept.appendleft((span, self._download.exactly(span)))
        while len(self._kept) > _KEPT_SPANS or sum(len(s) for s, _ in self._kept) > _KEPT_BYTES:
            self._kept.pop()
        return self._kept[0]
