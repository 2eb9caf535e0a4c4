"""Hears the errors in FFmpeg's log, and gives each to the demuxer or decoder that it is about.

Several of them step over damage and return what is left as if it were whole. Their log is then the
only sign. It is one for the whole process, so a line is traced by the thread that wrote it.
"""

import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakValueDictionary

import av.logging

_PREFIX = "libav"  # of PyAV's loggers
_LOST_SLICE = re.compile(r"undecodable NALU: ([12]?\d|3[01])$")  # HEVC only warns of it
# Many a camera gets these wrong.
_NOT_THE_PICTURES = re.compile(r"^app: |APP fields|EXIF|(?i:VPS)")
_LONGEST = 120


class LogListener:
    """Hears the current thread, within `with`."""

    def __init__(self) -> None:
        self.errors: dict[str, str] = {}  # the first of each demuxer or decoder, by its name

    def __enter__(self) -> None:
        _current.listener = self

    def __exit__(self, *_: object) -> None:
        _current.listener = None

    @contextmanager
    def adopting_threads(self) -> Iterator[None]:
        """Hears, for good, the threads that FFmpeg starts meanwhile."""
        with _adopting:
            before = _threads()
            yield
            _adopted.update(dict.fromkeys(_threads() - before, self))


class _Current(threading.local):
    listener: LogListener | None = None


_current = _Current()
_adopted: WeakValueDictionary[int, LogListener] = WeakValueDictionary()
_adopting = threading.Lock()


def _threads() -> set[int]:
    with suppress(OSError):
        return set(map(int, os.listdir("/proc/self/task")))  # noqa: PTH208
    return set()


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        listener = _current.listener or _adopted.get(threading.get_native_id())
        text = " ".join(record.getMessage().split())
        is_error = record.levelno >= logging.ERROR or _LOST_SLICE.search(text)
        if listener and is_error and not _NOT_THE_PICTURES.search(text):
            listener.errors.setdefault(record.name.removeprefix(f"{_PREFIX}."), text[:_LONGEST])


logging.getLogger(_PREFIX).addHandler(_Handler())
logging.getLogger(_PREFIX).propagate = False
av.logging.set_skip_repeated(False)  # the repeat may be about another recording
av.logging.set_level(av.logging.WARNING)
