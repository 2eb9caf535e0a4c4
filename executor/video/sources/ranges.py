"""Fetches parts of a file through one of fsspec's back ends."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from fsspec.asyn import sync

from executor.video.sources.stopping import StoppedError
from executor.video.sources.storage import cause

_REQUEST = 2 << 20  # the most that a broken request loses, where its bytes come all together


@contextmanager
def as_os_errors() -> Iterator[None]:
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
    except TimeoutError as error:
        raise OSError("timed out") from error
    except (OSError, StoppedError):
        raise
    except Exception as error:
        raise OSError(cause(error)) from error


class FileRanges:
    """Each thread keeps the file open, as an archive's member is slow to seek in from its start."""

    def __init__(self, files: Any, path: str) -> None:
        self._files, self._path = files, path
        self._opened: dict[int, Any] = {}

    def are_served(self) -> bool:
        return True

    def fetch(self, span: range, take: Callable[[bytes], None]) -> None:
        with as_os_errors():
            file = self._opened.pop(threading.get_ident(), None)
            if file is None:
                self._files.invalidate_cache()
                file = self._files.open(self._path, "rb", cache_type="none")
            at = span.start
            file.seek(at)
            while at < span.stop and (data := file.read(min(_REQUEST, span.stop - at))):
                take(data)
                at += len(data)
            self._opened[threading.get_ident()] = file


class HttpRanges:
    """fsspec gives a range only when all of it has come, so its session is used directly."""

    def __init__(self, files: Any, url: str) -> None:
        self._files, self._url = files, url

    def are_served(self) -> bool:
        return self._get(range(1, 2), None)

    def fetch(self, span: range, take: Callable[[bytes], None]) -> None:
        self._get(span, take)

    def _get(self, span: range, take: Callable[[bytes], None] | None) -> bool:
        with as_os_errors():
            return bool(sync(self._files.loop, self._stream, span, take))

    async def _stream(self, span: range, take: Callable[[bytes], None] | None) -> bool:
        """Says whether the server heeded the range."""
        files = self._files
        asked = {"Range": f"bytes={span.start}-{span.stop - 1}", "Accept-Encoding": "identity"}
        options = files.kwargs | {"headers": files.kwargs.get("headers", {}) | asked}
        session = await files.set_session()
        async with session.get(files.encode_url(self._url), **options) as response:
            if response.status == HTTPStatus.NOT_FOUND:
                raise FileNotFoundError("the server does not have it")
            response.raise_for_status()
            is_partial = bool(response.status == HTTPStatus.PARTIAL_CONTENT)
            at = span.start if is_partial else 0
            while take and at < span.stop and (data := await response.content.readany()):
                take(data[max(span.start - at, 0) : span.stop - at])
                at += len(data)
            return is_partial
