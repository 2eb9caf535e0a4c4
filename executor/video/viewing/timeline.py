"""One day's rows in order of time, and as much of them as a screen can show.

Times are in seconds from the start of the day. A mark is [time, value, recording's key, frame].
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
from attrs import evolve
from numpy.typing import NDArray

from executor.protocol.output_layout import recording_key
from executor.protocol.video_work import WorkError
from executor.video.output.reading import Snapshot
from executor.video.viewing import findings
from executor.video.viewing.days import Day
from executor.video.viewing.findings import Lane, numbers

Json = dict[str, Any]

STRETCHES = 720  # of the time that is shown; each has its highest row as a mark
_MOST_LANES, _MOST_EVENTS = 16, 2000
_SHORTEST_GAP = 2.0  # names give a start only to the second
_SHORTEST_PAUSE = 10.0  # between the rows of one recording
_MERGE = 5.0  # seconds between the rows of one event, as for clips
_FILTER_MEMORY = "1GB"
_MEASURES = ("frame", "time", "position", "motion", "motion_area", "scene_cut")


class Timeline:
    def __init__(self, snapshot: Snapshot, day: Day) -> None:
        self.snapshot, self.day = snapshot, day
        self._found = findings.lane_columns(snapshot)
        table, owner = self._read()
        zeros = np.array([each.zero - day.origin for each in day.recordings])
        at = zeros[owner] + numbers(table["position" if day.has_clock else "time"])
        until = at + self._reach(numbers(table["time"]), owner)
        self._spans = _joined(np.clip(at, 0, day.length), np.clip(until, 0, day.length))
        inside = np.flatnonzero((at >= -1e-6) & (at < day.length))
        order = inside[np.argsort(at[inside], kind="stable")]
        is_in_order = np.array_equal(order, np.arange(len(at)))
        self._table = table if is_in_order else table.take(order)
        self._at, self._owner = at[order], owner[order]
        self._frame = self._table["frame"].to_numpy()
        self._plugin_lanes: list[Lane] | None = None

    def _read(self) -> tuple[Any, NDArray[np.intp]]:
        """Its recordings' rows, and the place of each row's recording among the day's."""
        snapshot = self.snapshot
        places = {each.record.recording: at for at, each in enumerate(self.day.recordings)}
        names = [name for name in (*_MEASURES, *self._found) if name in snapshot.schema.names]
        tables, owners = [], []
        for shard in dict.fromkeys(snapshot.catalog.homes[name] for name in places):
            records = snapshot.catalog.shards[shard].records
            own = [places.get(each.recording, -1) for each in records]
            owner = np.repeat(own, [each.rows for each in records])
            table = snapshot.shard_table(shard, names)
            tables.append(table if min(own) >= 0 else table.filter(owner >= 0))
            owners.append(owner[owner >= 0])
        table = pa.concat_tables(tables)
        for name in set(_MEASURES) - set(names):  # which format 1 lacks
            table = table.append_column(name, pa.nulls(len(table), pa.float64()))
        return table, np.concatenate(owners)

    def _reach(self, time: NDArray[np.float64], owner: NDArray[np.intp]) -> NDArray[np.float64]:
        """For how long each row stands: until the next, unless the recording pauses."""
        records = [each.record for each in self.day.recordings]
        is_last = np.diff(owner, append=-1) != 0
        steps = np.diff(time, append=0.0)
        usual = 0.0 if is_last.all() else float(np.median(steps[~is_last]))
        steps[steps > max(_SHORTEST_PAUSE, 3 * usual)] = usual
        ends = np.array([math.nan if each.windows else each.duration for each in records])
        steps[is_last] = np.nan_to_num(ends[owner[is_last]] - time[is_last], nan=usual)
        return np.maximum(steps, 1e-3)

    def shown(self, start: float, end: float, *, with_findings: bool) -> Json:
        day, spans = self.day, self._spans
        if not 0 <= start < min(end, day.length):
            start, end = self._usual_view()
        end = min(end, day.length)
        motion, is_area = self._motion()
        lanes = self._lanes(with_findings)
        failed = [each for each in day.recordings if each.record.cause]
        return {
            "camera": day.camera,
            "day": day.name,
            "hasClock": day.has_clock,
            "origin": day.origin,
            "length": day.length,
            "start": start,
            "end": end,
            "recordings": len(day.recordings),
            "spans": np.round(spans, 3).tolist(),
            "failed": [
                [each.zero - day.origin, recording_key(each.record.recording)] for each in failed
            ],
            "isArea": is_area,
            "motion": self._marks(motion, start, end),
            "lanes": [
                {"name": lane.name, "where": lane.where, "marks": self._marks(lane, start, end)}
                for lane in lanes
            ],
        }

    def _usual_view(self) -> tuple[float, float]:
        """The whole day, unless its recordings would be a sliver of that."""
        if not len(self._spans) or self._spans[-1, 1] - self._spans[0, 0] > self.day.length / 4:
            return 0, self.day.length
        first, last = self._spans[0, 0], self._spans[-1, 1]
        step = next(each for each in (3600, 600, 60, 10, 1) if each <= max(last - first, 1))
        return math.floor(first / step) * step, max(math.ceil(last / step), 1) * step

    def _motion(self) -> tuple[Lane, bool]:
        """As an area if all rows have one. A cut would dwarf the rest, and has its own lane."""
        change, area = numbers(self._table["motion"]), numbers(self._table["motion_area"])
        is_area = not (np.isnan(area) & (change > 0)).any()
        values = np.nan_to_num(100 * area if is_area else change)
        values[numbers(self._table["scene_cut"]) > 0] = 0
        return Lane("Motion", "", np.arange(len(values)), values), is_area

    def _lanes(self, with_findings: bool) -> list[Lane]:
        [cuts] = findings.lanes_of("scene_cut", self._table["scene_cut"])
        lanes = [cuts._replace(name="Scene cuts", where="scene_cut")] if len(cuts.rows) else []
        if not with_findings:
            return lanes
        if self._plugin_lanes is None:
            found = (findings.lanes_of(name, self._table[name]) for name in self._found)
            self._plugin_lanes = [lane for each in found for lane in each][:_MOST_LANES]
        return self._plugin_lanes + lanes

    def _marks(self, lane: Lane, start: float, end: float) -> list[list[Any]]:
        edges = np.searchsorted(self._at[lane.rows], np.linspace(start, end, STRETCHES + 1) - 1e-6)
        peaks = (
            first + int(lane.values[first:beyond].argmax())
            for first, beyond in zip(edges.tolist(), edges[1:].tolist(), strict=False)
            if beyond > first
        )
        return [self._mark(lane.rows[at], float(f"{lane.values[at]:.4g}")) for at in peaks]

    def _mark(self, row: int, value: float) -> list[Any]:
        key = recording_key(self.day.recordings[self._owner[row]].record.recording)
        return [round(float(self._at[row]), 3), value, key, int(self._frame[row])]

    def events(self, where: str, timezone: str) -> Json:
        """Each is the mark of its first row, with its count of rows, and then its last time."""
        from executor.video.retrieval.clips.events import Query, events  # DuckDB is slow to load

        day, listed = self.day, []
        zeros = {each.record.recording: each.zero for each in day.recordings}
        query = Query(where, memory=_FILTER_MEMORY, timezone=timezone)
        for event in events(self._of_the_day(), query, pad=0, merge=_MERGE):
            names = {each.recording for each in event.segments}
            shift = -day.origin if day.has_clock else zeros[min(names)]
            first, last = max(event.first + shift, 0), min(event.last + shift, day.length)
            if first <= last + 1e-4 and first < day.length:
                listed.append((first, last, event.rows, names))
        listed.sort(key=lambda each: each[0])
        return {
            "total": len(listed),
            "events": [
                [*self._mark(self._row_at(first, names), rows), round(last, 3)]
                for first, last, rows, names in listed[:_MOST_EVENTS]
            ],
        }

    def _row_at(self, time: float, recordings: set[str]) -> int:
        for row in range(int(np.searchsorted(self._at, time - 1e-4)), len(self._at)):
            if self.day.recordings[self._owner[row]].record.recording in recordings:
                return row
        raise WorkError("the output has changed meanwhile")

    def _of_the_day(self) -> Snapshot:
        catalog, records = self.snapshot.catalog, defaultdict(list)
        for each in self.day.recordings:
            records[catalog.homes[each.record.recording]].append(each.record)
        shards = {name: evolve(catalog.shards[name], records=own) for name, own in records.items()}
        return evolve(self.snapshot, catalog=evolve(catalog, shards=shards))


def _joined(starts: NDArray[np.float64], ends: NDArray[np.float64]) -> NDArray[np.float64]:
    """[start, end] of each run of these times that has no gap in it."""
    order = np.flatnonzero(ends > starts)
    if not len(order):
        return np.empty((0, 2))
    order = order[np.argsort(starts[order], kind="stable")]
    starts, reached = starts[order], np.maximum.accumulate(ends[order])
    gaps = np.flatnonzero(starts[1:] - reached[:-1] > _SHORTEST_GAP)
    return np.column_stack([starts[np.r_[0, gaps + 1]], reached[np.r_[gaps, -1]]])
