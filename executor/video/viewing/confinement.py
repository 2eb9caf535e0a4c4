"""Keeps an answer to the files that its caller may see.

Whoever defines the work can put anything in its output, such as the name of another's recording.
So its tables must lie inside it, and a recording is opened only `within` some folders, if given.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from attrs import evolve

from executor.protocol import output_layout as layout
from executor.protocol.locations import is_below, is_stored, is_url
from executor.protocol.video_work import WorkError
from executor.video.output.model.records import Record
from executor.video.output.reading import Snapshot


class ForbiddenError(Exception):
    """Its message is a recording that the caller may not have opened."""


def real(location: str) -> str:
    path = location.removeprefix("file://")
    return path if is_url(path) else os.path.realpath(path)


@contextmanager
def _pinned(path: str) -> Iterator[Path]:
    """A link to this very file, whatever takes its place. Its target has no link in it."""
    descriptor = os.open(path, os.O_PATH)
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def with_own_tables(snapshot: Snapshot) -> Snapshot:
    """Each is checked when it is opened, since a link can take its place at any time."""
    top = snapshot.output.location
    for shard in snapshot.catalog.shards.values():
        for path in shard.frames_files:
            if not layout.shard_of(path):
                raise WorkError(f"{path} leads out of the output")

    def open_table(path: str) -> Any:
        with _pinned(path) as file:
            if not (file.is_file() and is_below(str(file.readlink()), top)):
                raise WorkError(f"{path} leads out of the output")
            return pa.OSFile(str(file))

    return snapshot if is_url(top) else evolve(snapshot, open_table=open_table)


def check_recording(within: Sequence[str] | None, urls: bool, record: Record) -> None:
    location = record.recording
    if not (urls or is_stored(location)):
        raise WorkError("the scheduler reads folders and object stores, and no other kind of URL")
    if within is not None and not _lies_in(real(location), within):
        raise ForbiddenError(location)


@contextmanager
def confined(snapshot: Snapshot, within: Sequence[str] | None) -> Iterator[Snapshot]:
    """A path is not enough to check: it may become a link, or be a playlist of other files."""
    if within is None:
        yield snapshot
        return

    def open_recording(location: str) -> IO[bytes]:
        with _pinned(location) as file:
            if not (file.is_file() and _lies_in(str(file.readlink()), within)):
                raise ForbiddenError(location)
            return files.enter_context(file.open("rb"))

    own = copy(snapshot)  # with what it has already read
    own.open_recording = open_recording
    with ExitStack() as files:
        yield own


def _lies_in(real_location: str, tops: Sequence[str]) -> bool:
    return any(is_below(real_location, real(top)) for top in tops)
