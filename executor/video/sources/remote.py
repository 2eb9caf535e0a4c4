"""`Storage` for any URL that fsspec knows."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import IO, Any, TypeVar, cast

import fsspec
from aiohttp import ClientTimeout

from executor.protocol.locations import OBJECT_STORES
from executor.video.sources.download import SMALL, Download, Ranges, RemoteFile
from executor.video.sources.ranges import FileRanges, HttpRanges, as_os_errors
from executor.video.sources.stopping import unless_stopped
from executor.video.sources.storage import Entry

T = TypeVar("T")

SILENCE_SECONDS = 30.0  # of an HTTP server. A download may take as long as it needs
_BLOCK = 4 << 20
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified", "modify")
_TIME_KEYS = ("LastModified", "last_modified", "mtime")


class RemoteStorage:
    def __init__(self, url: str, *, is_output: bool = False) -> None:
        self._scheme, self._is_output = url.partition(":")[0], is_output
        self._is_http = self._scheme in ("http", "https")
        timeout = ClientTimeout(sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS)
        schemes = {each.partition("://")[0] for each in url.split("::")} & {"http", "https"}
        self._options = {scheme: {"timeout": timeout} for scheme in schemes}
        self._files = self._ask(lambda: fsspec.url_to_fs(url, **self._options)[0])

    def _ask(self, question: Callable[[], T]) -> T:
        with as_os_errors():
            return question() if self._is_output else unless_stopped(question)

    def _path(self, location: str) -> str:
        if self._is_http:
            return location
        return str(fsspec.url_to_fs(location, **self._options)[1])

    def find(self, location: str) -> Entry | None:
        if self._is_http and location.endswith("/") and "?" not in location:
            return Entry(location, is_folder=True)
        self._files.invalidate_cache()
        with suppress(FileNotFoundError):
            return _entry(location, self._ask(lambda: self._files.info(self._path(location))))
        return None

    def _listing(self, folder: str) -> dict[str, dict[str, Any]]:
        self._files.invalidate_cache()
        path = self._path(folder).rstrip("/")
        with suppress(FileNotFoundError, NotADirectoryError):
            asked = path + "/" if self._is_http else path
            listed = self._ask(lambda: self._files.ls(asked, detail=True))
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
        with as_os_errors():
            contents = self._files.cat_ranges(paths, whole, whole)  # at once, where it can
            for content in contents:
                if isinstance(content, Exception):
                    raise content
        return list(contents)

    def open(self, entry: Entry) -> IO[bytes]:
        if entry.size > SMALL:
            return cast(IO[bytes], RemoteFile(Download(self.ranges(entry.location), entry.size)))
        with tempfile.NamedTemporaryFile() as copy:  # whose name goes, however the process ends
            self._ask(lambda: self._files.get_file(self._path(entry.location), copy.name))
            return open(copy.name, "rb")  # noqa: PTH123

    def ranges(self, location: str) -> Ranges:
        kind = HttpRanges if self._is_http else FileRanges
        return kind(self._files, self._path(location))

    def make_folder(self, folder: str) -> None:
        if self._is_http:
            raise OSError("HTTP can only be read")
        if self._scheme not in OBJECT_STORES:
            with as_os_errors():
                self._files.makedirs(self._path(folder), exist_ok=True)

    def draft(self, staged: str) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(_BLOCK)

    def write_behind(self, draft: IO[bytes]) -> None:
        """Nothing can be sent yet, as a draft's start may still change."""

    def publish(self, draft: IO[bytes], staged: str, location: str, *, is_durable: bool) -> None:
        direct = self._scheme in OBJECT_STORES
        with draft, as_os_errors():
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
            with as_os_errors():
                self._files.mv(self._path(source), self._path(target), recursive=True)

    def copy(self, source: str, target: str) -> None:
        self.make_folder(target.rpartition("/")[0])
        self._files.invalidate_cache()
        with as_os_errors():
            if self._files.isdir(path := self._path(source)):
                self._files.copy(f"{path}/", f"{self._path(target)}/", recursive=True)
            else:
                self._files.cp_file(path, self._path(target))

    def remove(self, locations: Sequence[str]) -> None:
        paths = list(map(self._path, locations))
        # Names with a suffix are files, of which an object store removes many in one request.
        files = [path for path in paths if "." in path.rpartition("/")[2]]
        if files and self._scheme in OBJECT_STORES:
            with suppress(FileNotFoundError), as_os_errors():
                self._files.rm(files)
                paths = [path for path in paths if "." not in path.rpartition("/")[2]]
        for path in paths:
            with suppress(FileNotFoundError), as_os_errors():
                self._files.rm(path, recursive=True)


def _entry(location: str, details: dict[str, Any]) -> Entry:
    if details["type"] == "directory":
        return Entry(location, is_folder=True)
    version = next((details[key] for key in _VERSION_KEYS if details.get(key)), "")
    moment = next((details[key] for key in _TIME_KEYS if details.get(key)), 0)
    seconds = moment.timestamp() if isinstance(moment, datetime) else moment
    modified = seconds if isinstance(seconds, int | float) else 0
    return Entry(location, size=details.get("size") or 0, version=str(version), modified=modified)
