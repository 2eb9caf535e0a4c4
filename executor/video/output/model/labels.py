"""A recording's camera, and the moment at which it starts. No I/O.

They follow from its path and its container's clock, so they can change with no decoding.
"""

from datetime import datetime
from typing import NamedTuple
from urllib.parse import unquote

from executor.protocol.path_pattern import PathFacts, path_pattern
from executor.protocol.video_spec import VideoSpec
from executor.protocol.wall_time import moment_of
from executor.video.output.model.records import Record


class Labels(NamedTuple):
    camera: str | None = None
    start: int | None = None  # the moment at position 0
    series: str = ""  # if the path gives `start`: the same for each of one camera's recordings
    fault: str = ""  # why the path or the clock gave no time, as said after its name


def labels_of(location: str, clock: str, spec: VideoSpec) -> Labels:
    """`clock` is the container's time at position 0, in ISO 8601, or is empty."""
    labels = _of_path(location, spec)
    if labels.start is not None or not clock:
        return labels
    try:
        time = datetime.fromisoformat(clock)
        if spec.local_clock:
            time = time.replace(tzinfo=None)
        return labels._replace(start=moment_of(time, spec.timezone))
    except ValueError as error:
        return labels._replace(fault=labels.fault or f"gets no time from its own clock: {error}")


def labelled(record: Record, spec: VideoSpec) -> Record:
    labels = labels_of(record.recording, record.clock, spec)
    return record._replace(camera=labels.camera, start=labels.start)


def fits(location: str, pattern: str) -> bool:
    return _read(location, pattern) is not None


def _read(location: str, pattern: str) -> PathFacts | None:
    is_http = location.startswith(("http://", "https://"))
    return path_pattern(pattern).read(unquote(location.partition("?")[0]) if is_http else location)


def _of_path(location: str, spec: VideoSpec) -> Labels:
    if spec.path_pattern is None:
        return Labels()
    facts = _read(location, spec.path_pattern)
    if facts is None:
        return Labels(fault=f"does not fit the pathPattern {spec.path_pattern}")
    if facts.time is None:
        return Labels(facts.camera)
    try:
        return Labels(facts.camera, moment_of(facts.time, spec.timezone), facts.series)
    except ValueError as error:
        return Labels(facts.camera, fault=f"gets no time from its path: {error}")
