"""A line in the log for every change, and for every attempt at one."""

import json
import logging
import re
from collections.abc import Sequence

from aiohttp import web

from executor.protocol.redact import masked
from executor.protocol.text import printable
from framework.api.access.credentials import User
from framework.scheduling.events import Deploy, KillTasks, Request, SetJob, StartExec

log = logging.getLogger("framework.audit")
log.setLevel(logging.INFO)  # also where the rest of the log is quiet

LONGEST_VALUE = 2000
_PLAIN = re.compile(r"[\w./:@,?&%*-]+", re.ASCII)


def record(
    request: web.Request, user: User, status: int | None, changes: Sequence[Request] = ()
) -> None:
    """`status` is None if the client left before its answer. No body or header is ever logged."""
    fields = {
        "user": user.name or "-",
        "from": request.remote,
        "for": ",".join(request.headers.getall("X-Forwarded-For", ())),
        "method": request.method,
        "path": request.raw_path,
        "status": status or "-",
        "ids": ",".join(id for change in changes for id in _named_in_body(change)),
        "deployment": ",".join(each.id for each in changes if isinstance(each, Deploy)),
    }
    log.info("audit: %s", " ".join(f"{k}={_quoted(str(v))}" for k, v in fields.items() if v))


def _named_in_body(change: Request) -> list[str]:
    match change:
        case Deploy():
            return sorted({*change.apps, *change.folders, *change.restart, *change.victims})
        case SetJob(job) | StartExec(job):
            return [job.id]
        case KillTasks(task_ids):
            return list(task_ids)
    return []


def _quoted(value: str) -> str:
    """So that no value can pass for another field."""
    if len(value) > LONGEST_VALUE:
        value = value[:LONGEST_VALUE] + "..."
    return value if _PLAIN.fullmatch(value) else json.dumps(value)


def redact_entry(entry: logging.LogRecord) -> bool:
    """A filter for log handlers: it hides the secrets of URLs, and lets no text start a line."""
    entry.msg, entry.args = printable(masked(entry.getMessage())), ()
    if entry.exc_info:
        lines = masked(logging.Formatter().formatException(entry.exc_info)).split("\n")
        entry.exc_text = "\n".join(f"  {printable(line)}" for line in lines)
    return True
