"""Answers the dashboard's questions about one output."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import groupby
from typing import Any
from zoneinfo import ZoneInfo

from executor.protocol import output_layout as layout
from executor.protocol.video_spec import VideoSpec
from executor.video.output.model.labels import labelled
from executor.video.output.model.settings import TIMES
from executor.video.output.reading import OutputReader, Snapshot
from executor.video.viewing import confinement, findings
from executor.video.viewing.days import Day, days_of
from executor.video.viewing.timeline import Json, Timeline

Answer = tuple[Json, bytes]


class AbsentError(Exception):
    """What is asked for is not in the output."""


_reader = lru_cache(maxsize=4)(OutputReader)


def answer(output: str, question: str, arguments: Json) -> Answer:
    reader = _reader(confinement.real(output))
    found = reader.read(lambda now: getattr(_answers(now), question)(**arguments))
    return found if isinstance(found, tuple) else (found, b"")


class Answers:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = confinement.with_own_tables(snapshot)
        self._zone = snapshot.settings(TIMES).get("timezone", "UTC")
        self._timeline: Timeline | None = None
        self._last_shard: tuple[str, Any] = "", None

    @cached_property
    def _days(self) -> dict[tuple[str, str], Day]:
        """A recording that could not be opened has no camera or time yet, but its path may."""
        times = self._snapshot.settings(TIMES)
        pattern, is_local = times.get("pathPattern"), "localClock" in times
        spec = VideoSpec((), "", path_pattern=pattern, timezone=self._zone, local_clock=is_local)
        stored = self._snapshot.catalog.records()
        records = (each if each.rows else labelled(each, spec) for each in stored)
        return days_of(records, ZoneInfo(self._zone))

    @cached_property
    def _names(self) -> dict[str, str]:
        return {layout.recording_key(name): name for name in self._snapshot.records}

    def cameras(self) -> Json:
        return self._cameras

    @cached_property
    def _cameras(self) -> Json:
        cameras = groupby(self._days.values(), lambda day: day.camera)
        return {
            "timezone": self._zone,
            "cameras": [{"name": name, "days": list(map(_about, days))} for name, days in cameras],
        }

    def timeline(self, camera: str, day: str, start: int, end: int, with_findings: bool) -> Json:
        return self._of_day(camera, day).shown(start, end, with_findings=with_findings)

    def events(self, camera: str, day: str, where: str) -> Json:
        return self._of_day(camera, day).events(where, self._zone)

    def _of_day(self, camera: str, name: str) -> Timeline:
        """With no name, the camera's latest."""
        days = (day for key, day in reversed(self._days.items()) if key[0] == camera)
        if (day := next((each for each in days if name in ("", each.name)), None)) is None:
            raise AbsentError("The output has no recordings of that camera and day")
        if self._timeline is None or self._timeline.day is not day:
            self._timeline = None  # so that two are never in memory
            self._timeline = Timeline(self._snapshot, day)
        return self._timeline

    def row(self, key: str, frame: int) -> Json:
        snapshot, name = self._snapshot, self._name(key)
        record, columns = snapshot.record(name), findings.row_columns(snapshot)
        if (row := snapshot.rows(record).index(frame)) is None:
            raise AbsentError(f"{name} has no row for frame {frame}")
        shard = snapshot.catalog.shards[snapshot.catalog.homes[record.recording]]
        if self._last_shard[0] != shard.name:
            self._last_shard = shard.name, snapshot.shard_table(shard.name, columns)
        row += sum(each.rows for each in shard.records[: shard.records.index(record)])
        return {"recording": name, **findings.of_row(self._last_shard[1].slice(row, 1))}

    def picture(self, key: str, frame: int, within: Sequence[str] | None, urls: bool) -> Answer:
        from executor.video.viewing import media  # the decoders are slow to load

        name = self._name(key)
        confinement.check_recording(within, urls, self._snapshot.record(name))
        with confinement.confined(self._snapshot, within) as snapshot:
            return {}, media.picture(snapshot, name, frame)

    def clip(
        self,
        key: str,
        frame: int,
        seconds: int,
        convert: bool,
        within: Sequence[str] | None,
        urls: bool,
    ) -> Answer:
        from executor.video.viewing import media

        check = partial(confinement.check_recording, within, urls)
        with confinement.confined(self._snapshot, within) as snapshot:
            return media.clip(snapshot, self._name(key), frame, seconds, check, convert=convert)

    def _name(self, key: str) -> str:
        with suppress(KeyError):
            return self._names[key]
        raise AbsentError("The output has no such recording")


_answers = lru_cache(maxsize=1)(Answers)


def _about(day: Day) -> Json:
    return {
        "name": day.name,
        "hasClock": day.has_clock,
        "length": day.length,
        "recorded": round(day.recorded, 3),
        "recordings": len(day.recordings),
        "failed": sum(bool(each.record.cause) for each in day.recordings),
    }
