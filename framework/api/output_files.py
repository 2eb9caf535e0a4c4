"""The files of an output, in a folder or an object store. All of it blocks.

Whoever defines the work can put anything there, so no link is followed that leads outside.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from executor.protocol.locations import is_stored, is_url

LARGEST_FILE = 256 * 2**20
NO_SUCH_URL = "it reads folders and object stores, and no other kind of URL"


class UnreadableError(Exception):
    """The message says why, in one line."""


class AbsentError(UnreadableError):
    """As before the work has written anything."""


class Files(Protocol):
    def listing(self, folder: str) -> dict[str, object]:
        """Each name, with something that changes when the file does."""

    def read(self, paths: Sequence[str]) -> list[bytes | None]:
        """None for a file that is not there."""


class _Folder:
    def __init__(self, location: str) -> None:
        self._root = Path(os.path.realpath(location))

    def _inside(self, path: str) -> Path:
        real = Path(os.path.realpath(self._root / path))
        if not real.is_relative_to(self._root):
            raise UnreadableError(f"{path} is a link that leads out of the output")
        return real

    def listing(self, folder: str) -> dict[str, object]:
        found: dict[str, object] = {}
        with os.scandir(self._inside(folder)) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    found[entry.name] = entry.inode(), entry.stat(follow_symlinks=False).st_mtime_ns
        return found

    def read(self, paths: Sequence[str]) -> list[bytes | None]:
        return [self._read(path) for path in paths]

    def _read(self, path: str) -> bytes | None:
        def opener(name: str, flags: int) -> int:
            return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)  # a pipe would never open

        with suppress(FileNotFoundError), open(self._inside(path), "rb", opener=opener) as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_FILE:
                return file.read()
        return None


class _Bucket:
    """With the scheduler's own credentials."""

    def __init__(self, url: str) -> None:
        import fsspec

        self._files, self._root = fsspec.url_to_fs(url.rstrip("/"))

    def listing(self, folder: str) -> dict[str, object]:
        self._files.invalidate_cache()
        listed = self._files.ls(f"{self._root}/{folder}", detail=True)
        return {each["name"].rpartition("/")[2]: str(each) for each in listed}

    def read(self, paths: Sequence[str]) -> list[bytes | None]:
        found = self._files.cat_ranges(
            [f"{self._root}/{path}" for path in paths], 0, LARGEST_FILE, on_error="return"
        )
        for each in found:
            if isinstance(each, Exception) and not isinstance(each, FileNotFoundError):
                raise each
        return [each if isinstance(each, bytes) else None for each in found]


@contextmanager
def opened(output: str) -> Iterator[Files]:
    """Whatever goes wrong while it is open becomes an `UnreadableError`."""
    location = output.removeprefix("file://")
    if not is_stored(location):
        raise UnreadableError(NO_SUCH_URL)
    try:
        yield _Bucket(location) if is_url(location) else _Folder(location)
    except UnreadableError:
        raise
    except FileNotFoundError:
        raise AbsentError("nothing is there yet, or only the agents have that path") from None
    except Exception as error:  # each store and each damaged file has exceptions of its own
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise UnreadableError(" ".join(cause.split())[:300]) from error
