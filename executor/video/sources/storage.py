"""Files by path or by URL. Every failure is an OSError."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Protocol

from attrs import frozen

from executor.protocol.locations import is_url
from executor.protocol.redact import masked
from executor.video.sources.naming import public_name

OPEN_URL, SECRET_URL = "url", "secret"


@frozen
class Entry:
    location: str
    is_folder: bool = False
    size: int = 0
    version: str = ""  # changes when the content does
    inode: int = 0  # which a file keeps when it is renamed
    modified: float = 0.0  # seconds since 1970, if that is known
    is_link: bool = False
    disk: str = ""  # the file system of its folder, if that is local

    @property
    def name(self) -> str:
        return self.location.rstrip("/").rpartition("/")[2]

    @property
    def public(self) -> str:
        """The location as it may be stored or shown."""
        return self.location if self.location[0] == "/" else public_name(self.location)

    @property
    def origin(self) -> str:
        """What must be asked to learn that it is gone: see `identity.is_within_reach`."""
        return self.disk or (OPEN_URL if self.public == self.location else SECRET_URL)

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

    def publish(self, draft: IO[bytes], staged: str, location: str, *, is_durable: bool) -> None:
        """Close the draft and make it appear whole, in place of whatever is there."""

    def move(self, source: str, target: str) -> None:
        """A file, which appears whole in place of whatever is there, or a tree."""

    def copy(self, source: str, target: str) -> None:
        """A file or a tree, which nothing will write into afterwards."""

    def remove(self, locations: Sequence[str]) -> None:
        """Files or trees, if they are there."""


def normal(location: str) -> str:
    """One spelling for each place: a URL as it is, anything local as an absolute path."""
    if location.startswith("file://"):
        location = location.removeprefix("file://")
    elif location.startswith("~/"):
        location = str(Path(location).expanduser())
    return location if is_url(location) else os.path.abspath(location)  # noqa: PTH100


def cause(error: BaseException) -> str:
    """One line, without the secrets of any URL in it."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return masked(" ".join(text.split()))[:400]
