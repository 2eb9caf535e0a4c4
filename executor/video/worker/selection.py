"""Says what `from` and `to` want of each recording, and names those that have no time."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from executor.protocol.video_spec import Bound, VideoSpec
from executor.protocol.video_work import WorkError
from executor.video.output.dataset import DataSet
from executor.video.output.model.labels import Labels, fits, labels_of
from executor.video.output.model.records import Record
from executor.video.output.model.settings import TIMES
from executor.video.output.storage.folder import Output
from executor.video.sources.storage import Entry
from executor.video.windows import END, WHOLE, Window
from executor.video.worker.matching import is_unchanged

_MOST_NAMED = 10  # at a time


class Header(NamedTuple):
    clock: str
    end: int  # no frame lies at this position or later


class Selector:
    """`header_of` gives None for a recording that cannot be read. Each is asked for once."""

    def __init__(self, spec: VideoSpec, header_of: Callable[[Entry], Header | None]) -> None:
        self._spec, self._header_of = spec, header_of
        bounds = [text and Bound.of(text, spec.timezone) for text in (spec.since, spec.until)]
        self._since, self._until = (each.microseconds if each else None for each in bounds)
        self._is_by_clock = any(each and each.is_moment for each in bounds)
        self._headers: dict[Entry, Header | None] = {}
        self._labels: dict[tuple[str, str], Labels] = {}
        self._faults: dict[str, str] = {}
        self._named: set[str] = set()

    def select(self, pairs: Sequence[tuple[Entry, Record | None]]) -> dict[str, Window | None]:
        """By location, those that are not wanted whole."""
        spec, self._faults = self._spec, {}
        if spec.path_pattern or spec.timezone or self._is_by_clock:
            known, self._labels = self._labels, {}
            for entry, record in pairs:
                key = entry.public, record.clock if record else ""
                labels = self._labels[key] = known.get(key) or labels_of(*key, spec)
                if labels.fault:
                    self._faults[entry.public] = labels.fault
        if not self._is_by_clock:
            window = Window(self._since or 0, END if self._until is None else self._until)
            return {} if window == WHOLE else {entry.public: window for entry, _ in pairs}
        labelled = [(e, r, self._labels[e.public, r.clock if r else ""]) for e, r in pairs]
        ended = _ended_before(self._since, ((entry, labels) for entry, _, labels in labelled))
        self._headers = {e: self._headers[e] for e, _ in pairs if e in self._headers}
        return {
            entry.public: None if entry in ended else self._window(entry, record, labels)
            for entry, record, labels in labelled
        }

    def warnings(self) -> list[str]:
        """Of the last selection, less what has been said before."""
        new = sorted(self._faults.keys() - self._named)
        self._named = set(self._faults)
        lines = [f"{location} {self._faults[location]}" for location in new[:_MOST_NAMED]]
        more = len(new) - len(lines)
        return lines + [f"{more} more recording(s) get no time in these ways"] * bool(more)

    def _window(self, entry: Entry, record: Record | None, labels: Labels) -> Window | None:
        start, end = labels.start, END
        if record and record.has_positions and is_unchanged(entry, record):
            end = record.end
        elif not labels.series or (start or 0) < (self._since or 0):
            if entry not in self._headers:
                self._headers[entry] = self._header_of(entry)
            if (header := self._headers[entry]) is not None:
                labels = labels_of(entry.public, header.clock, self._spec)
                start, end = labels.start, header.end
            elif not labels.series:
                return WHOLE  # so that it fails, with its cause
        if start is None:
            why = labels.fault or "has no time in its path or its container"
            self._faults[entry.public] = f"{why}; it is passed over, as from and to need a time"
            return None
        first = 0 if self._since is None else max(self._since - start, 0)
        stop = END if self._until is None else self._until - start
        return Window(first, stop) if first < min(stop, end) else None


def check_pattern(spec: VideoSpec, entries: Sequence[Entry], output: Output) -> None:
    """A pattern that fits no input is mistyped, unless the output has it from other inputs."""
    pattern = spec.path_pattern
    if not pattern or spec.watch or any(fits(each.public, pattern) for each in entries):
        return
    stored = DataSet(output, threading.Event()).glance().settings
    if not any(each.get(TIMES, {}).get("pathPattern") == pattern for each in stored):
        raise WorkError(f"the pathPattern {pattern} fits no recording, such as {entries[0].public}")


def _ended_before(since: int | None, recordings: Iterable[tuple[Entry, Labels]]) -> set[Entry]:
    """Those that need not be opened. A camera's segments follow each other, or overlap a little.

    One that ran on past several others would be larger than they are together.
    """
    series = defaultdict(list)
    for entry, labels in recordings if since is not None else ():
        if labels.series and (labels.start or 0) <= (since or 0):
            series[labels.series].append((labels.start, entry))
    ended = set()
    for earlier in series.values():
        later_bytes = 0
        for later, (_, entry) in enumerate(sorted(earlier, key=lambda e: e[0] or 0, reverse=True)):
            if later >= 2 and entry.size <= later_bytes:
                ended.add(entry)
            later_bytes += entry.size
    return ended
