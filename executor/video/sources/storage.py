"""Files by path or by URL. Every failure is an OSError, and fsspec is imported only for a URL."""

import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Protocol

from attrs import frozen

from executor.protocol.locations import is_url
from executor.protocol.redact import masked
from executor.video.sources.naming import public_name


@frozen
class Entry:
    location: str
    is_folder: bool = False
    size: int = 0
    version: str = ""  # changes when the content does

    @property
    def name(self) -> str:
        return self.location.rstrip("/").rpartition("/")[2]

    @property
    def public(self) -> str:
        """The location as it may be stored or shown."""
        return public_name(self.location)

    @property
    def title(self) -> str:
        """The file's name, without a URL's query."""
        path = self.public.partition("?")[0] if is_url(self.location) else self.location
        return path.rstrip("/").rpartition("/")[2]


class Storage(Protocol):
    def find(self, location: str) -> Entry | None: ...

    def entries(self, folder: str) -> list[Entry]:
        """Empty if there is no such folder, as is `names`."""

    def names(self, folder: str) -> list[str]: ...

    def read(self, locations: Sequence[str]) -> list[bytes]: ...

    def open(self, entry: Entry) -> str | IO[bytes]:
        """A local path, or a file that can seek."""

    def make_folder(self, folder: str) -> None: ...

    def draft(self, staged: str) -> IO[bytes]:
        """A file that can seek, for `publish`. `staged` is an unused name near its destination."""

    def write_behind(self, draft: IO[bytes]) -> None:
        """Start storing what a large draft holds so far, so that `publish` waits less."""

    def publish(self, draft: IO[bytes], staged: str, location: str) -> None:
        """Close the draft and make it appear whole, in place of whatever is there."""

    def remove(self, location: str) -> None:
        """A file or a tree, if it is there."""


def storage_for(location: str) -> Storage:
    if not is_url(location):
        return LocalStorage()
    from executor.video.sources.remote import RemoteStorage

    return RemoteStorage(location)


def normal(location: str) -> str:
    """One spelling for each place: a URL as it is, anything local as an absolute path."""
    if location.startswith("file://"):
        location = location.removeprefix("file://")
    return location if is_url(location) else os.path.abspath(location)  # noqa: PTH100


def cause(error: BaseException) -> str:
    """One line, without the secrets of any URL in it."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return masked(" ".join(text.split()))[:400]


class LocalStorage:
    def find(self, location: str) -> Entry | None:
        try:
            status = Path(location).stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISDIR(status.st_mode):
            return Entry(location, is_folder=True)
        if not stat.S_ISREG(status.st_mode):
            return None  # a pipe or a device cannot be read again, and may never end
        return Entry(location, size=status.st_size, version=str(status.st_mtime_ns))

    def entries(self, folder: str) -> list[Entry]:
        found = []
        for name in self.names(folder):
            with suppress(OSError):  # a loop of links, or one into a forbidden place
                found.append(self.find(f"{folder.rstrip('/')}/{name}"))
        return [entry for entry in found if entry]

    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(folder)  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def read(self, locations: Sequence[str]) -> list[bytes]:
        return [Path(location).read_bytes() for location in locations]

    def open(self, entry: Entry) -> str:
        return entry.location

    def make_folder(self, folder: str) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)

    def draft(self, staged: str) -> IO[bytes]:
        return Path(staged).open("x+b")

    def write_behind(self, draft: IO[bytes]) -> None:
        # Linux starts writing the dirty pages, and frees the rest for the next writes to reuse.
        if hasattr(os, "posix_fadvise"):
            with suppress(OSError):
                os.posix_fadvise(draft.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def publish(self, draft: IO[bytes], staged: str, location: str) -> None:
        with draft:
            draft.flush()
            os.fsync(draft.fileno())  # or a power cut could leave the name without the content
        Path(staged).replace(location)

    def remove(self, location: str) -> None:
        path = Path(location)
        with suppress(FileNotFoundError):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
