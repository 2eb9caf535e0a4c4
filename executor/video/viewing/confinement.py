"""Keeps an answer to the files that its caller may see.

Whoever defines the work can put anything in its output, such as the name of another's recording.
So its tables must lie inside it, and a recording is opened only `within` some folders, if given.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import IO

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


def check_tables(output: str) -> None:
    """For each question, since a link can take a file's place at any time."""
    if is_url(output):
        return
    paths = [folder := f"{output}/{layout.FRAMES}"]
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        paths += [each.path for each in entries if each.is_symlink()]
    if not all(is_below(real(path), output) for path in paths):
        raise WorkError(f"a link in {layout.FRAMES} leads out of the output")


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
        files.callback(os.close, descriptor := os.open(location, os.O_PATH))
        pinned = Path(f"/proc/self/fd/{descriptor}")
        if not (pinned.is_file() and _lies_in(str(pinned.readlink()), within)):
            raise ForbiddenError(location)
        return files.enter_context(pinned.open("rb"))

    own = copy(snapshot)  # with what it has already read
    own.open_recording = open_recording
    with ExitStack() as files:
        yield own


def _lies_in(real_location: str, tops: Sequence[str]) -> bool:
    return any(is_below(real_location, real(top)) for top in tops)
