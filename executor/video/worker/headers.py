"""Reads what a recording's header says of its time, and as little else as it can."""

import math
from contextlib import closing, suppress
from typing import IO

import av

from executor.protocol.locations import is_url
from executor.protocol.wall_time import MICROSECONDS
from executor.video.demux.recording import BadRecordingError, Recording
from executor.video.sources.backends import storage_for
from executor.video.sources.sparse import open_sparse
from executor.video.sources.storage import Entry
from executor.video.windows import END
from executor.video.worker.selection import Header


def header_of(entry: Entry, stream: int) -> Header | None:
    with (
        suppress(OSError, BadRecordingError, av.FFmpegError),
        closing(Recording(_opened(entry), stream=stream, quick=True)) as recording,
    ):
        seconds = recording.seconds if recording.states_its_length else 0
        return Header(recording.clock, math.ceil(seconds * MICROSECONDS) or END)
    return None


def _opened(entry: Entry) -> str | IO[bytes]:
    return open_sparse(entry) if is_url(entry.location) else storage_for(entry.location).open(entry)
