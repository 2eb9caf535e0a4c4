"""Sorts an output's recordings into the days of each camera. No I/O.

Recordings with no clock lie end to end, by name, and each 24 hours of them count as a day.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from attrs import Factory, frozen

from executor.protocol.wall_time import MICROSECONDS
from executor.video.output.model.records import Record
from executor.video.windows import END

DAY = 86_400
_MOST_DAYS = 31  # of one recording: a wild timestamp must not fill a calendar


class Placed(NamedTuple):
    record: Record
    zero: float  # the moment from which its rows count

    @property
    def end(self) -> float:
        """No row is later. Pauses may lie before it."""
        record = self.record
        if has_clock(record) and record.end < END:
            return self.zero + max(record.duration, record.end / MICROSECONDS)
        return self.zero + record.duration


@frozen(eq=False)
class Day:
    camera: str  # empty if the paths name none
    name: str  # its date, or with no clock its number
    has_clock: bool
    origin: float  # its first moment
    length: float  # 23 or 25 hours when the clocks change
    recordings: list[Placed] = Factory(list)

    @property
    def recorded(self) -> float:
        """In seconds, by the recordings' lengths. Overlaps count once."""
        total, reached = 0.0, self.origin
        for record, zero in self.recordings:
            end = min(zero + record.duration, self.origin + self.length)
            if record.rows and end > reached:
                total, reached = total + end - max(zero, reached), end
        return total


def has_clock(record: Record) -> bool:
    return record.start is not None and (record.has_positions or not record.rows)


def days_of(records: Iterable[Record], zone: ZoneInfo) -> dict[tuple[str, str], Day]:
    """By camera and name. Each camera's are in order, with the dated ones last."""
    dated, undated = defaultdict(list), defaultdict(list)
    for record in records:
        if has_clock(record):
            dated[record.camera or ""].append(Placed(record, (record.start or 0) / MICROSECONDS))
        elif record.rows:
            undated[record.camera or ""].append(record)
    return {
        (camera, day.name): day
        for camera in sorted({*dated, *undated})
        for day in (*_end_to_end(camera, undated[camera]), *_by_date(camera, dated[camera], zone))
    }


def _by_date(camera: str, recordings: list[Placed], zone: ZoneInfo) -> list[Day]:
    days: dict[date, Day] = {}
    for each in sorted(recordings, key=lambda each: each.zero):
        first = datetime.fromtimestamp(each.zero, zone).date()
        for when in (first + timedelta(later) for later in range(_MOST_DAYS)):
            if when not in days:
                start, end = (_midnight(when + timedelta(later), zone) for later in (0, 1))
                days[when] = Day(camera, when.isoformat(), True, start, end - start)
            day = days[when]
            day.recordings.append(each)
            if each.end <= day.origin + day.length + 1e-3:
                break
    return [days[when] for when in sorted(days)]


def _midnight(when: date, zone: ZoneInfo) -> float:
    return datetime.combine(when, time(), zone).timestamp()


def _end_to_end(camera: str, records: list[Record]) -> Iterator[Day]:
    parts: list[list[Placed]] = []
    for record in sorted(records, key=lambda each: each.recording):
        if not parts or parts[-1][-1].end + record.duration > DAY:
            parts.append([Placed(record, 0.0)])
        else:
            parts[-1].append(Placed(record, parts[-1][-1].end))
    for number, part in enumerate(parts, 1):
        yield Day(camera, str(number), False, 0.0, max(part[-1].end, 1.0), part)
