"""The log of `framework run`: lines for a person, or JSON for a collector."""

import json
import logging
import os
import select
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, TextIO

import click

from framework.cli.options import option, together

LEVELS = ("debug", "info", "warning", "error")
LARGEST_BACKLOG = 16 * 2**20  # bytes that wait for stderr to take them
LAST_PATIENCE = 2.0  # seconds that the end waits for it to take one more line
_OWN_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}

log_options = together(
    option(
        "--log-format",
        type=click.Choice(["text", "json"]),
        default="text",
        show_default=True,
        help="Lines for a person, or one JSON object a line.",
    ),
    option(
        "--log-level",
        type=click.Choice(LEVELS, case_sensitive=False),
        help="The least that is logged. Default: info, or warning for finite work.",
    ),
)


class _ToStderr(logging.StreamHandler[TextIO]):
    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr  # progress bars replace it while they show
        super().emit(record)


class _NeverBlocking(logging.Handler):
    """A line goes out at once if it can. Otherwise a thread waits for stderr, and lines queue."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._readiness = select.poll()
        self._readiness.register(descriptor, select.POLLOUT)
        self._backlog: deque[bytes] = deque()
        self._size = self._dropped = 0
        self._changed = threading.Condition()

    def emit(self, record: logging.LogRecord) -> None:
        if sys.stderr is None:  # it was closed, and its descriptor may be another file's by now
            return
        if sys.stderr is not sys.__stderr__:  # progress bars show, and put lines above themselves
            print(self.format(record), file=sys.stderr)
            return
        line = self._line(record)
        with self._changed:
            if not self._backlog and len(line) <= select.PIPE_BUF and self._readiness.poll(0):
                self._write(line)
            elif self._dropped or (self._backlog and self._size + len(line) > LARGEST_BACKLOG):
                self._dropped += 1
            else:
                if not self._backlog:
                    threading.Thread(target=self._work_off, name="log", daemon=True).start()
                self._queue(line)

    def drain(self) -> None:
        with self._changed:
            while self._backlog and self._changed.wait(LAST_PATIENCE):
                pass

    def _line(self, record: logging.LogRecord) -> bytes:
        return f"{self.format(record)}\n".encode(errors="backslashreplace")

    def _queue(self, line: bytes) -> None:
        self._backlog.append(line)
        self._size += len(line)

    def _work_off(self) -> None:
        while True:
            with self._changed:
                line = self._backlog[0]
            self._write(line)
            with self._changed:
                self._size -= len(self._backlog.popleft())
                if self._dropped and self._size < LARGEST_BACKLOG / 2:
                    text = f"{self._dropped} lines of the log were dropped: stderr was not read"
                    note = {"name": "framework", "levelname": "WARNING", "msg": text}
                    self._queue(self._line(logging.makeLogRecord(note)))
                    self._dropped = 0
                self._changed.notify_all()
                if not self._backlog:
                    return

    def _write(self, line: bytes) -> None:
        with suppress(OSError):  # a full disk, or a reader that has gone
            while line:
                try:
                    line = line[os.write(self._descriptor, line) :]
                except BlockingIOError:  # whoever shares the pipe has made it so
                    select.select([], [self._descriptor], [])


@contextmanager
def never_blocking() -> Iterator[None]:
    """For as long as a scheduler runs, which must not wait for whoever reads its log."""
    root, handler = logging.getLogger(), _NeverBlocking(2)
    (plain,) = before = root.handlers
    handler.filters, handler.formatter = plain.filters, plain.formatter
    root.handlers = [handler]
    try:
        yield
    finally:
        root.handlers = before
        handler.drain()


class _Text(logging.Formatter):
    def __init__(self, *, timed: bool) -> None:
        super().__init__(datefmt="%Y-%m-%d %H:%M:%S")
        self._timed = timed

    def formatMessage(self, record: logging.LogRecord) -> str:
        line = f"{record.levelname.lower()}: {record.message}"
        return f"{self.formatTime(record, self.datefmt)} {line}" if self._timed else line


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry: dict[str, Any] = {
            "time": time.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        entry |= {k: v for k, v in vars(record).items() if k not in {*_OWN_ATTRIBUTES, *entry}}
        if record.exc_info or record.exc_text:
            entry["exception"] = record.exc_text or self.formatException(record.exc_info)  # type: ignore[arg-type]
        return json.dumps(entry, default=str)


def set_up_logging(form: str, level: str | None, *, brief: bool) -> None:
    """A brief log is for the start and for finite work, which someone watches: it has no times."""
    from framework.api.access.audit_log import redact_entry

    handler = _ToStderr()
    handler.addFilter(redact_entry)
    handler.setFormatter(_Json() if form == "json" else _Text(timed=not brief))
    least = getattr(logging, (level or ("warning" if brief else "info")).upper())
    logging.basicConfig(handlers=[handler], level=max(least, logging.WARNING), force=True)
    logging.captureWarnings(True)
    logging.getLogger("framework").setLevel(least)
    if form == "json":
        sys.excepthook = lambda *error: logging.critical("the framework has a bug", exc_info=error)
