"""Printing what a run's tasks write, as they write it."""

import re
from collections.abc import Mapping

import click
from attrs import define

from framework.cli.client import logs
from framework.cli.client.http import Client, Refused

# Mesos's own executor logs to its task's stderr.
EXECUTOR_LOG = re.compile(
    rb"[IW]\d{4} [\d:.]{15} +\d+ (exec|executor|process|logging|fetcher)\.cpp:\d+\] .*\n"
)
LONGEST_HELD = 2**16  # bytes of a member's line that wait for its end


@define
class _Stream:
    task_id: str
    name: str
    prefix: bytes
    offset: int = 0
    held: bytes = b""
    is_over: bool = False


class RunOutput:
    """A gang's lines start with their member's rank. Anything else is passed on byte for byte."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._streams: dict[tuple[str, str], _Stream] = {}
        self.ends_a_line = True  # of stdout
        self.is_behind = False  # there was more than one look could fetch
        self.is_whole = True

    def show_more(self, ranks: Mapping[str, int | None]) -> bool:
        """`ranks` has the run's tasks, by id. Returns whether there was anything new."""
        self.is_behind = False
        for task_id, rank in ranks.items():
            prefix = b"" if rank is None else b"[%d] " % rank
            for name in ("stdout", "stderr"):
                self._streams.setdefault((task_id, name), _Stream(task_id, name, prefix))
        return sum(self._read(each) for each in self._streams.values() if not each.is_over) > 0

    def _read(self, stream: _Stream) -> bool:
        path = f"/v2/tasks/{stream.task_id}/logs/{stream.name}"
        try:
            excerpt = logs.read_excerpt(self._client, path, stream.offset)
        except Refused as refusal:
            if refusal.status not in (404, 502):
                raise
            stream.is_over = refusal.status == 404 and refusal.body.get("state") not in logs.LIVE
            if refusal.status == 502 and refusal.body.get("state") not in logs.LIVE:
                self._warn_of_a_gap(f"some {stream.name} may be missing: {refusal}")
                stream.is_over = True
            return False
        if excerpt.size < stream.offset:  # Mesos rotated it, and counts afresh
            stream.offset = 0
            return True
        if lost := excerpt.offset - stream.offset:
            self._warn_of_a_gap(f"{lost:,} bytes of {stream.name} were rotated away")
        stream.offset = excerpt.offset + len(excerpt.data)
        stream.is_over = not excerpt.may_grow and stream.offset >= excerpt.size
        self.is_behind |= stream.offset < excerpt.size
        self._write(stream, excerpt.data)
        return bool(excerpt.data)

    def _warn_of_a_gap(self, what: str) -> None:
        click.echo(f"warning: {what}", err=True)
        self.is_whole = False

    def _write(self, stream: _Stream, data: bytes) -> None:
        data, stream.held = stream.held + data, b""
        if stream.name == "stderr":
            data = EXECUTOR_LOG.sub(b"", data)
        if stream.prefix:
            lines = data.splitlines(keepends=True)
            if lines and not lines[-1].endswith((b"\n", b"\r")):
                if stream.is_over or len(lines[-1]) > LONGEST_HELD:
                    lines[-1] += b"\n"
                else:
                    stream.held = lines.pop()
            data = b"".join(stream.prefix + line for line in lines)
        if data:
            click.echo(data, nl=False, err=stream.name == "stderr")
            self.ends_a_line = data.endswith(b"\n") if stream.name == "stdout" else self.ends_a_line
