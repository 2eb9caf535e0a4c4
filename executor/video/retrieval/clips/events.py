"""Runs a query on the frames table, and joins the rows that match into events."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
from attrs import frozen

from executor.protocol.video_work import WorkError
from executor.video.output.reading import Snapshot
from executor.video.sources.storage import cause


@frozen
class Query:
    """A condition on the frames table, with a value for each `$name` in it."""

    where: str
    values: Mapping[str, object] = {}
    may_read_files: bool = False
    memory: str | None = None  # the most that it may take, such as "1GB"
    timezone: str = "UTC"  # of its times that name no zone


class Match(NamedTuple):
    """A row. A moment is in seconds since 1970 if it `has_clock`, and else in its recording."""

    recording: str
    frame: int
    camera: str | None
    has_clock: bool
    moment: float


@frozen
class Segment:
    """A recording, among the moments of its camera."""

    recording: str
    zero: float  # from which the seconds of its rows count
    start: float
    end: float


@frozen
class Event:
    camera: str | None
    has_clock: bool
    first: float  # the moments of its first and last rows
    last: float
    rows: int
    start: float  # with its padding
    end: float
    segments: Sequence[Segment]  # that reach into it, in order


# The files may already have recordings that are newer than the snapshot.
_FRAMES = "create view frames as from stored semi join durations using (recording)"
# A track is what one clip may come from: a camera whose clock is known, or else one recording.
_PLACED = """
    select *, coalesce(epoch(stamp), seconds) as moment, stamp is not null as has_clock,
        if(has_clock and camera is not null, 'camera ' || camera, has_clock || recording) as track
    from (
        select recording, frame, time, {camera} as camera, {timestamp} as stamp,
            coalesce({position}, time) as seconds
        from ({rows})
    ) join durations using (recording)
"""
_EVENTS = """
    with marked as (
        select *, coalesce(moment - lag(moment) over in_order > $merge + 1e-6, true) as is_first
        from matched window in_order as (partition by track order by moment)
    ), numbered as (
        select *, sum(is_first::int) over (partition by track order by moment) as event from marked
    )
    select track, min(camera), bool_or(has_clock), min(moment) as first, max(moment), count(*)
    from numbered group by track, event order by first, track
"""
_SEGMENTS = """
    select track, recording, min(moment - seconds), min(moment - time) as start,
        max(moment) + greatest(min(duration - time), 1e-3)
    from ({placed}) where track in (select track from matched)
    group by track, recording order by start, recording
"""


def matches(snapshot: Snapshot, query: Query) -> list[Match]:
    with _matching(snapshot, query) as database:
        select = f"select {', '.join(Match._fields)} from matched order by moment, track, frame"
        return list(map(Match._make, database.execute(select).fetchall()))


def events(snapshot: Snapshot, query: Query, *, pad: float, merge: float) -> list[Event]:
    with _matching(snapshot, query) as database:
        found = database.execute(_EVENTS, {"merge": merge}).fetchall()
        database.register("stored", snapshot.dataset())  # whose files may have been replaced
        placed = _placed(snapshot, "from frames")
        recordings = database.execute(_SEGMENTS.format(placed=placed)).fetchall()
    segments = defaultdict(list)
    for track, *segment in recordings:
        segments[track].append(Segment(*segment))
    tracks = {track: _Track(each) for track, each in segments.items()}
    return [
        Event(camera, has_clock, first, last, rows, *span, tracks[track].between(*span))
        for track, camera, has_clock, first, last, rows in found
        for span in [(first - pad, last + pad)]
    ]


class _Track:
    def __init__(self, segments: Sequence[Segment]) -> None:
        self._segments = segments
        self._starts = [each.start for each in segments]
        self._reached = list(accumulate((each.end for each in segments), max))

    def between(self, start: float, end: float) -> list[Segment]:
        near = slice(bisect_left(self._reached, start), bisect_right(self._starts, end + 1e-4))
        return [each for each in self._segments[near] if each.end > start + 1e-4]


def _placed(snapshot: Snapshot, rows: str) -> str:
    """A query for the tracks and moments of what the query `rows` gives."""
    optional = {"camera": "varchar", "timestamp": "timestamptz", "position": "double"}
    columns = {
        name: f'"{name}"' if name in snapshot.schema.names else f"null::{kind}"
        for name, kind in optional.items()
    }
    return _PLACED.format(rows=rows, **columns)


@contextmanager
def _matching(snapshot: Snapshot, query: Query) -> Iterator[Any]:
    """A database with the table `matched`."""
    durations = {name: each.duration for name, each in snapshot.records.items()}
    schema = pa.schema({"recording": pa.string(), "duration": pa.float64()})
    recordings = pa.table([list(durations), list(durations.values())], schema=schema)
    settings: Any = {"autoinstall_known_extensions": False, "temp_directory": ""}
    settings |= {"memory_limit": query.memory} if query.memory else {}
    try:
        with duckdb.connect(config=settings) as database:
            database.execute("set enable_progress_bar = false")
            database.execute("set TimeZone = ?", [query.timezone])
            database.register("stored", snapshot.dataset())
            database.register("durations", recordings)
            database.execute(_FRAMES)
            if not query.may_read_files:
                database.execute("set enable_external_access = false")
            try:  # it must be one expression, and no more
                condition = duckdb.SQLExpression(re.sub(r"(?i)^\s*where\s", "", query.where))
                select = _placed(snapshot, f"from frames where {condition}")
                database.execute(f"create table matched as {select}", dict(query.values))
            except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError) as error:
                raise WorkError(f"the query is not valid: {_one_line(error)}") from error
            yield database
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise WorkError(f"the query failed: {_one_line(error)}") from error


def _one_line(error: Exception) -> str:
    return cause(Exception(str(error).partition("\nLINE ")[0]))
