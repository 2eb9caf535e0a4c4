"""Printing what a run's tasks write, as they write it."""

import re
from collections.abc import Mapping
from contextlib import suppress

import click
from attrs import define

from executor.protocol.task_logs import BEYOND_THE_END, STREAMS
from framework.cli.client import logs
from framework.cli.client.http import Client, Refused
from framework.cli.client.output import Failure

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
    size: int | None = None  # at the last look
    is_over: bool = False

    @property
    def path(self) -> str:
        return f"/v2/tasks/{self.task_id}/logs/{self.name}"


class RunOutput:
    """A gang's lines start with their member's rank. Anything else is passed on byte for byte."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._streams: dict[tuple[str, str], _Stream] = {}
        self.ends_a_line = True  # of stdout
        self.is_behind = False  # there was more than one look could fetch
        self.has_lost_some = False
        self.may_lack_some = False

    def show_more(self, ranks: Mapping[str, int | None]) -> bool:
        """`ranks` has the run's tasks, by id. Returns whether there was anything new."""
        self.is_behind = False
        for task_id, rank in ranks.items():
            prefix = b"" if rank is None else b"[%d] " % rank
            for name in STREAMS:
                self._streams.setdefault((task_id, name), _Stream(task_id, name, prefix))
        return sum(self._read(each) for each in self._streams.values() if not each.is_over) > 0

    def keep(self) -> None:
        """Have the tasks go on waiting for us. It may be called from another thread."""
        self._keep(None)

    def let_go(self) -> None:
        """The tasks need not wait for us any more."""
        self._keep(BEYOND_THE_END)

    def _keep(self, offset: int | None) -> None:
        with suppress(Failure):  # a scheduler that is silent would be waited for at each stream
            for each in [each for each in list(self._streams.values()) if not each.is_over]:
                with suppress(Refused):
                    logs.read_excerpt(self._client, each.path, offset or each.offset, 0, keep=True)

    def _read(self, stream: _Stream) -> bool:
        try:
            excerpt = logs.read_excerpt(self._client, stream.path, stream.offset, keep=True)
        except Refused as refusal:
            if refusal.status not in (404, 502):
                raise
            if refusal.body.get("state") not in logs.LIVE:
                self._give_up(stream, refusal)
            return False
        if excerpt.size < stream.offset:  # Mesos rotated it, and counts afresh
            self._warn(f"some {stream.name} may be missing: the agent has rotated it")
            stream.offset = 0
            return True
        if lost := excerpt.offset - stream.offset:
            self._warn(f"{lost:,} bytes of {stream.name} were rotated away", is_lost=True)
        stream.offset, stream.size = excerpt.offset + len(excerpt.data), excerpt.size
        stream.is_over = not excerpt.may_grow and stream.offset >= excerpt.size
        self.is_behind |= stream.offset < excerpt.size
        self._write(stream, excerpt.data)
        if stream.is_over and excerpt.is_incomplete:
            self._warn(f"some {stream.name} could not be written: is the disk full?", is_lost=True)
        return bool(excerpt.data)

    def _give_up(self, stream: _Stream, refusal: Refused) -> None:
        """Its task has ended. One that never started has no log, and nothing is missing then."""
        stream.is_over = True
        has_run = stream.size is not None or refusal.body.get("state") == "TASK_FINISHED"
        if (unread := (stream.size or 0) - stream.offset) > 0:
            self._warn(f"{unread:,} bytes of {stream.name} are missing: {refusal}", is_lost=True)
        elif has_run or refusal.status == 502:
            self._warn(f"some {stream.name} may be missing: {refusal}")

    def _warn(self, what: str, *, is_lost: bool = False) -> None:
        click.echo(f"warning: {what}", err=True)
        self.may_lack_some = True
        self.has_lost_some |= is_lost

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
