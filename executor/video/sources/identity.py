"""Knows a recording by its content, and notices one that changes while it is being read.

A digest is the sum of the hashes of a file's blocks, so each piece can work out its own share.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, cast

from executor.protocol.locations import is_url
from executor.video.sources.backends import download_of, storage_for
from executor.video.sources.download import BLOCK, Download, RemoteFile, block_digest
from executor.video.sources.local import disk_of
from executor.video.sources.naming import has_hidden_secret, public_name
from executor.video.sources.storage import OPEN_URL, Entry

_EXCERPT = 16 << 10


class ChangedError(OSError):
    def __init__(self) -> None:
        super().__init__("it changed while it was being read")


def _share_of(
    file: IO[bytes], part: range, size: int, go_on: Callable[[], bool] = lambda: True
) -> int:
    """Of the blocks that start in this part of the file's first `size` bytes."""
    total, first = 0, -(-part.start // BLOCK) * BLOCK
    file.seek(first)
    for start in range(first, part.stop, BLOCK):
        if not go_on():
            raise InterruptedError
        block = file.read(length := min(BLOCK, size - start))
        if len(block) != length:
            raise ChangedError
        total += block_digest(start // BLOCK, block)
    return total


def as_text(digest: int) -> str:
    return f"{digest % (1 << 128):032x}"


def share_in(file: str | IO[bytes], part: range, size: int) -> int:
    """Of a file that is being demuxed, and is left where it was."""
    if isinstance(file, str):
        with Path(file).open("rb") as own:
            return _share_of(own, part, size)
    position = file.tell()
    try:
        return _share_of(file, part, size)
    finally:
        file.seek(position)


def share_of_download(download: Download, part: range) -> int:
    """Blocks that have been read are not fetched again."""
    blocks = range(-(-part.start // BLOCK), -(-part.stop // BLOCK))
    return sum(download.digest(block, part.stop) for block in blocks)


def digest_of(entry: Entry, size: int, go_on: Callable[[], bool]) -> str:
    """Of its first `size` bytes."""
    opened = storage_for(entry.location).open(entry)
    with closing(Path(opened).open("rb") if isinstance(opened, str) else opened) as file:
        return as_text(_share_of(file, range(size), size, go_on))


def excerpt_of(entry: Entry, size: int, download: Download | None = None) -> str:
    """A digest of the start, middle and end of its first `size` bytes.

    It tells one recording from another, and not whether one has been edited.
    """
    if is_url(entry.location):
        remote = RemoteFile(download or download_of(entry))
        remote.wanted = []
        file = cast(IO[bytes], remote)
    else:
        file = Path(entry.location).open("rb")  # noqa: SIM115
    total, length = 0, min(_EXCERPT, size)
    with file:
        for half in range(3):
            file.seek((size - length) * half // 2)
            total += block_digest(half, file.read(length))
    return as_text(total)


def watching(entry: Entry) -> Callable[[], None]:
    """Call it before a file is read, and its result after. The file may grow, and nothing else."""
    if is_url(entry.location):
        return lambda: None
    before = Path(entry.location).stat()
    if before.st_size < entry.size:
        raise ChangedError

    def check() -> None:
        with suppress(FileNotFoundError):  # what was open could still be read to its end
            now = Path(entry.location).stat()
            if now.st_size <= entry.size and now.st_ctime_ns != before.st_ctime_ns:
                raise ChangedError

    return check


def real_name(location: str) -> str:
    """The same for each of the ways to reach one file."""
    return public_name(location) if is_url(location) else os.path.realpath(location)


def is_there(location: str, size: int) -> bool:
    """Whether a recording is still where it was. A token is not stored, so cannot be used again."""
    with suppress(OSError):
        there = None if has_hidden_secret(location) else storage_for(location).find(location)
        return there is not None and there.size == size
    return False


def gone(locations: Iterable[str]) -> set[str]:
    """Those that are not there. They may only be out of reach."""
    listed: dict[str, set[str] | None] = {}
    found = set()
    for location in locations:
        folder, _, name = location.rpartition("/")
        with suppress(OSError):
            if location.startswith(("http://", "https://")) or "::" in location:
                if not has_hidden_secret(location) and not storage_for(location).find(location):
                    found.add(location)
                continue
            if folder not in listed:
                listed[folder] = None
                listed[folder] = set(storage_for(location).names(folder or "/"))
            if (names := listed[folder]) is not None and name not in names:
                found.add(location)
    return found


def is_within_reach(folder: str, origin: str) -> bool:
    """Whether a recording that is not in its folder has been deleted.

    Its disk may only be unmounted, and a server may deny a file to one who lacks the secret.
    """
    with suppress(OSError):
        if not origin:  # format 1 did not store it
            return not folder.startswith("http") and bool(storage_for(folder).names(folder))
        if is_url(folder):
            return origin == OPEN_URL
        real = Path(os.path.realpath(folder))
        return origin == disk_of(str(next(filter(Path.exists, (real, *real.parents)))))
    return False
