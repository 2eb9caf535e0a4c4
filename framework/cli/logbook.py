"""The log of `framework run`: lines for a person, or JSON for a collector."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any, TextIO

import click

from framework.cli.options import option, together

LEVELS = ("debug", "info", "warning", "error")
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
