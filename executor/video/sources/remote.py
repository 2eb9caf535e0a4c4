"""`Storage` for any URL that fsspec knows."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import IO, Any, cast

import fsspec

from executor.protocol.locations import OBJECT_STORES
from executor.video.sources.storage import Entry, cause

_BLOCK = 4 << 20
_SMALL = 16 << 20  # fetched in one request
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified", "modify")
_TIME_KEYS = ("LastModified", "last_modified", "mtime")


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Each of fsspec's back ends raises its own library's exceptions."""
    try:
        yield
    except FileNotFoundError as error:
        # The HTTP back end says "not found" whatever happened, with the truth as its cause.
        truth = error.__cause__
        over_http = isinstance(truth, TimeoutError) or "aiohttp" in type(truth).__module__
        if over_http and getattr(truth, "status", None) not in (404, 410):
            raise OSError(str(truth) or "timed out") from error
        raise
    except OSError:
        raise
    except Exception as error:
        raise OSError(cause(error)) from error


class RemoteStorage:
    def __init__(self, url: str) -> None:
        self._scheme = url.partition(":")[0]
        self._is_http = self._scheme in ("http", "https")
        with _as_os_errors():
            self._files = fsspec.url_to_fs(url)[0]

    def _path(self, location: str) -> str:
        return location if self._is_http else str(fsspec.url_to_fs(location)[1])

    def find(self, location: str) -> Entry | None:
        if self._is_http and location.endswith("/") and "?" not in location:
            return Entry(location, is_folder=True)
        self._files.invalidate_cache()
        with suppress(FileNotFoundError), _as_os_errors():
            return _entry(location, self._files.info(self._path(location)))
        return None

    def _listing(self, folder: str) -> dict[str, dict[str, Any]]:
        self._files.invalidate_cache()
        path = self._path(folder).rstrip("/")
        with suppress(FileNotFoundError, NotADirectoryError), _as_os_errors():
            listed = self._files.ls(path + "/" if self._is_http else path, detail=True)
            return {
                name.rpartition("/")[2]: details
                for details in listed
                if (name := details["name"].rstrip("/")) != path
            }
        return {}

    def entries(self, folder: str) -> list[Entry]:
        found = [
            _entry(f"{folder.rstrip('/')}/{name}", details)
            for name, details in self._listing(folder).items()
        ]
        if not self._is_http:
            return found
        # An index page has only names, and links that sort it.
        links = [each for each in found if "?" not in each.name]
        looked_up = (each if each.is_folder else self.find(each.location) for each in links)
        return [each for each in looked_up if each]

    def names(self, folder: str) -> list[str]:
        return list(self._listing(folder))

    def read(self, locations: Sequence[str]) -> list[bytes]:
        paths: list[Any] = [self._path(location) for location in locations]
        whole = [None] * len(paths)
        with _as_os_errors():
            contents = self._files.cat_ranges(paths, whole, whole)  # at once, where it can
            for content in contents:
                if isinstance(content, Exception):
                    raise content
        return list(contents)

    def open(self, entry: Entry) -> IO[bytes]:
        path = self._path(entry.location)
        with _as_os_errors():
            if entry.size > _SMALL and self._serves_ranges(path, entry.size):
                return cast(IO[bytes], _Reader(self._files.open(path, "rb", block_size=_BLOCK)))
            copy = tempfile.NamedTemporaryFile()  # noqa: SIM115
            self._files.get_file(path, copy.name)
            opened = open(copy.name, "rb")  # noqa: PTH123, SIM115
            copy.close()  # which leaves nothing behind, however the process ends
            return opened

    def _serves_ranges(self, path: str, size: int) -> bool:
        if not self._is_http:
            return True
        try:
            with self._files.open(path, "rb", cache_type="none") as file:
                file.seek(size - 1)
                return len(file.read(1)) == 1
        except ValueError:
            return False

    def make_folder(self, folder: str) -> None:
        if self._is_http:
            raise OSError("HTTP can only be read")
        if self._scheme not in OBJECT_STORES:
            with _as_os_errors():
                self._files.makedirs(self._path(folder), exist_ok=True)

    def draft(self, staged: str) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(_BLOCK)

    def write_behind(self, draft: IO[bytes]) -> None:
        """Nothing can be sent yet, as a draft's start may still change."""

    def publish(self, draft: IO[bytes], staged: str, location: str, *, is_durable: bool) -> None:
        direct = self._scheme in OBJECT_STORES
        with draft, _as_os_errors():
            draft.seek(0)
            path = self._path(location if direct else staged)
            with self._files.open(path, "wb", block_size=2 * _BLOCK) as file:
                shutil.copyfileobj(draft, file, _BLOCK)
        if not direct:
            self.move(staged, location)

    def move(self, source: str, target: str) -> None:
        if self._scheme in OBJECT_STORES:
            self.copy(source, target)
            self.remove([source])
        else:
            self.make_folder(target.rpartition("/")[0])
            with _as_os_errors():
                self._files.mv(self._path(source), self._path(target), recursive=True)

    def copy(self, source: str, target: str) -> None:
        self.make_folder(target.rpartition("/")[0])
        self._files.invalidate_cache()
        with _as_os_errors():
            if self._files.isdir(path := self._path(source)):
                self._files.copy(f"{path}/", f"{self._path(target)}/", recursive=True)
            else:
                self._files.cp_file(path, self._path(target))

    def remove(self, locations: Sequence[str]) -> None:
        paths = list(map(self._path, locations))
        # Names with a suffix are files, of which an object store removes many in one request.
        files = [path for path in paths if "." in path.rpartition("/")[2]]
        if files and self._scheme in OBJECT_STORES:
            with suppress(FileNotFoundError), _as_os_errors():
                self._files.rm(files)
                paths = [path for path in paths if "." not in path.rpartition("/")[2]]
        for path in paths:
            with suppress(FileNotFoundError), _as_os_errors():
                self._files.rm(path, recursive=True)


def _entry(location: str, details: dict[str, Any]) -> Entry:
    if details["type"] == "directory":
        return Entry(location, is_folder=True)
    version = next((details[key] for key in _VERSION_KEYS if details.get(key)), "")
    moment = next((details[key] for key in _TIME_KEYS if details.get(key)), 0)
    seconds = moment.timestamp() if isinstance(moment, datetime) else moment
    modified = seconds if isinstance(seconds, int | float) else 0
    return Entry(location, size=details.get("size") or 0, version=str(version), modified=modified)


class _Reader:
    """A remote file as PyAV and Arrow want it."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.seek, self.tell, self.close = file.seek, file.tell, file.close

    @property
    def closed(self) -> bool:
        return bool(self._file.closed)

    def read(self, size: int) -> bytes:
        with _as_os_errors():
            return bytes(self._file.read(size))
