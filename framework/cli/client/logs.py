"""Reading a task's log through the API, excerpt by excerpt."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from framework.cli.client.http import Client, Refused
from framework.cli.client.output import Failure

LIVE = ("TASK_STAGING", "TASK_STARTING", "TASK_RUNNING", "TASK_KILLING", "TASK_UNREACHABLE")
PAUSE = 0.25
BLOCK = 2**16


class Excerpt(NamedTuple):
    data: bytes
    offset: int  # later than was asked for, if that part has been rotated away
    size: int  # of the whole log
    may_grow: bool
    is_incomplete: bool  # the node could not write all of the log


def read(client: Client, path: str, *, lines: int | None, follow: bool) -> Iterator[bytes]:
    size = _first_size(client, path, patiently=follow)
    offset = 0 if lines is None else _start_of_last(client, path, lines, size)
    while follow or offset < size:
        excerpt = read_excerpt(client, path, offset)
        yield excerpt.data
        offset = excerpt.offset + len(excerpt.data)
        if excerpt.size < offset:  # Mesos rotated it, and counts afresh
            offset, size = 0, 0
        elif not excerpt.data:
            if not (follow and excerpt.may_grow):
                return
            time.sleep(PAUSE)


def read_excerpt(
    client: Client, path: str, offset: int, length: int | None = None, *, keep: bool = False
) -> Excerpt:
    data, headers = client.send("GET", path, offset=offset, length=length, keep=keep or None)
    size = headers.get("Framework-Size", "")
    if not size.isdecimal():
        raise Failure(f"{client.url} sent no Framework-Size header: a proxy must pass it on")
    start = int(headers.get("Framework-Offset", offset))
    may_grow = headers.get("Framework-Task-State") in LIVE
    return Excerpt(data, start, int(size), may_grow, "Framework-Incomplete" in headers)


def _first_size(client: Client, path: str, *, patiently: bool) -> int:
    """A task that is being launched has no sandbox yet."""
    while True:
        try:
            return read_excerpt(client, path, 0, 0).size
        except Refused as refusal:
            if not patiently or refusal.body.get("state") not in LIVE:
                raise
        time.sleep(PAUSE)


def _start_of_last(client: Client, path: str, lines: int, size: int) -> int:
    end = size - 1  # a line break at the very end starts no line
    while lines and end > 0:
        start = max(end - BLOCK, 0)
        data, begins, *_ = read_excerpt(client, path, start, end - start)
        data = data[: max(end - begins, 0)]
        if lines <= data.count(b"\n"):
            return begins + len(data.rsplit(b"\n", lines)[0]) + 1
        if begins > start:
            return begins
        lines, end = lines - data.count(b"\n"), start
    return 0 if lines else size
