"""Says what each input still needs, given the record that it was matched with."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from attrs import Factory, define, evolve, frozen

from executor.video.output.model.records import FailedAttempt, Record
from executor.video.output.model.settings import ROWS, SHEET, TIMES, Settings, digest
from executor.video.output.model.units import Input, Need, piece_count, stem_of
from executor.video.sources.storage import Entry
from executor.video.windows import WHOLE, Window, Windows, first_missing, union
from executor.video.worker.matching import Matches, Probes, is_unchanged

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 5.0, 600.0


@define
class Survey:
    todo: list[Input] = Factory(list)
    failures: dict[str, str] = Factory(dict)  # of this run, by location
    kept: int = 0  # of those, how many still have the rows of an earlier run
    retry_at: float = float("inf")
    unwanted: set[str] = Factory(set)  # locations with nothing between `from` and `to`


@frozen
class Planner:
    settings: Settings
    stale: Collection[str]  # parts that are being replaced
    broken: Mapping[Record, Collection[str]]  # parts whose files are not whole
    owner_of: Callable[[str], str | None]  # the recording whose images have this stem
    run_id: str
    retries_at: float | None  # the time, if failures that may pass are to be tried again
    probes: Probes
    smallest_piece: int
    selection: Mapping[str, Window | None]  # by location, of those that are not wanted whole

    def plan(self, matches: Matches) -> Survey:
        survey, wanted, name = Survey(), frozenset(self.settings), digest(self.settings, 8)
        survey.unwanted = {location for location, each in self.selection.items() if each is None}
        is_simple = not self.stale and not self.broken
        known = (
            (entry, record)
            for entry, record in matches.same
            if record.cause
            or record.windows
            or (TIMES in wanted and not record.has_positions)
            or (record.rows and not (is_simple and wanted <= record.held))
            or (self.stale and not record.rows)
        )
        for entry, record in (*known, *matches.other):
            window = self.selection.get(entry.public, WHOLE)
            if not self._needs_work(entry, record, window):
                continue
            pieces = piece_count(entry.size, self.smallest_piece)
            is_partial = window != WHOLE or (record and record.windows)
            own = digest([name, window, record and record.windows], 8) if is_partial else name
            stem = stem_of(entry, own, pieces)
            while self.owner_of(stem) not in (None, entry.public):  # which has since been renamed
                stem = stem_of(entry, digest(stem, 8), pieces)
            if record and record.failure and not self._is_due(record.failure, stem, survey):
                survey.failures[entry.public] = record.failure.cause
                survey.kept += bool(record.rows) and record.failure.cause != record.cause
            else:
                survey.todo.append(self._input(Input(entry, stem, pieces, base=record), window))
        for entry, record, cause in matches.unknown:
            survey.failures[entry.public] = cause
            survey.kept += bool(record and record.rows)
            survey.retry_at = min(survey.retry_at, (self.retries_at or 0) + 6 * FIRST_RETRY_SECONDS)
        return survey

    def _needs_work(self, entry: Entry, record: Record | None, window: Window | None) -> bool:
        if window is None:  # but a replacement would set aside what it does not redo
            return bool(self.stale and record and record.rows and self._lacks(record))
        if record is None or record.cause or not is_unchanged(entry, record):
            return True
        return bool((record.rows and self._lacks(record)) or self._missing(record, window))

    def _missing(self, record: Record, window: Window | None) -> Window | None:
        """Stored rows get their new settings first."""
        if window is None or self.stale:
            return None
        return first_missing(window, record.windows, record.end)

    def _is_due(self, failure: FailedAttempt, stem: str, survey: Survey) -> bool:
        if (failure.run, failure.stem) != (self.run_id, stem) or self.stale:
            return True
        if self.retries_at is None or not failure.is_transient:
            return False
        wait = min(FIRST_RETRY_SECONDS * 2 ** min(failure.tries - 1, 20), LONGEST_RETRY_SECONDS)
        if failure.at <= self.retries_at < failure.at + wait:
            survey.retry_at = min(survey.retry_at, failure.at + wait)
            return False
        return True

    def _lacks(self, record: Record) -> Settings:
        if ROWS in self.stale:
            return self.settings
        sound = record.held.difference(self.stale, self.broken.get(record, ()))
        sound -= set() if record.has_positions else {TIMES}
        return {part: values for part, values in self.settings.items() if part not in sound}

    def _input(self, blank: Input, window: Window | None) -> Input:
        entry, record = blank.entry, blank.base
        whole = evolve(blank, parts=self.settings, windows=_to_redo(record, window))
        if record is None or not record.rows:
            return whole
        lacks = self._lacks(record)
        if is_unchanged(entry, record):
            whole = evolve(whole, content=record.content)
            if record.cause or ROWS in lacks:
                return whole
            if (missing := self._missing(record, window)) and lacks.keys() <= {SHEET}:
                parts = {part: values for part, values in self.settings.items() if part != SHEET}
                return evolve(whole, parts=parts, need=Need.WINDOW, windows=(missing,))
            return evolve(whole, parts=lacks, need=Need.PARTS, windows=record.windows)
        if not self._has_only_grown(entry, record):
            return evolve(whole, need=Need.CHANGED)
        goes_on = not lacks and not self.stale and SHEET not in self.settings
        first_frame = record.settled_frame if goes_on and record.has_positions else 0
        return evolve(whole, need=Need.GROWN, first_frame=first_frame)

    def _has_only_grown(self, entry: Entry, record: Record) -> bool:
        with suppress(OSError):
            if entry.size > record.size and record.content:
                return self.probes.digest_of(entry, record.size) == record.content
        return False


def _to_redo(record: Record | None, wanted: Window | None) -> Windows:
    """What is asked for, and all that an earlier run asked for."""
    held = (record.windows or (Window(0, record.end),)) if record and record.rows else ()
    return union([*held, *([wanted] if wanted else [])])
