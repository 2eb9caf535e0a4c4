"""Says what each input still needs, given the record that it was matched with."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from attrs import Factory, define, frozen

from executor.video.output.model.records import FailedAttempt, Record
from executor.video.output.model.settings import ROWS, SHEET, Settings, digest
from executor.video.output.model.units import Input, Need, piece_count, stem_of
from executor.video.sources.storage import Entry
from executor.video.worker.matching import Matches, Probes, is_unchanged

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 5.0, 600.0


@define
class Survey:
    todo: list[Input] = Factory(list)
    failures: dict[str, str] = Factory(dict)  # of this run, by location
    kept: int = 0  # of those, how many still have the rows of an earlier run
    retry_at: float = float("inf")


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

    def plan(self, matches: Matches) -> Survey:
        survey, wanted, name = Survey(), frozenset(self.settings), digest(self.settings, 8)
        is_simple = not self.stale and not self.broken
        known = (
            (entry, record)
            for entry, record in matches.same
            if record.cause
            or (record.rows and not (is_simple and wanted <= record.held))
            or (self.stale and not record.rows)
        )
        for entry, record in (*known, *matches.other):
            if (
                record
                and is_unchanged(entry, record)
                and not record.cause
                and not self._lacks(record)
            ):
                continue
            pieces = piece_count(entry.size, self.smallest_piece)
            stem = stem_of(entry, name, pieces)
            while self.owner_of(stem) not in (None, entry.public):  # which has since been renamed
                stem = stem_of(entry, digest(stem, 8), pieces)
            if record and record.failure and not self._is_due(record.failure, stem, survey):
                survey.failures[entry.public] = record.failure.cause
                survey.kept += bool(record.rows) and record.failure.cause != record.cause
            else:
                survey.todo.append(self._input(entry, record, stem, pieces))
        for entry, record, cause in matches.unknown:
            survey.failures[entry.public] = cause
            survey.kept += bool(record and record.rows)
            survey.retry_at = min(survey.retry_at, (self.retries_at or 0) + 6 * FIRST_RETRY_SECONDS)
        return survey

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
        return {part: values for part, values in self.settings.items() if part not in sound}

    def _input(self, entry: Entry, record: Record | None, stem: str, pieces: int) -> Input:
        if record is None or not record.rows:
            return Input(entry, stem, pieces, self.settings, base=record)
        lacks = self._lacks(record)
        if is_unchanged(entry, record):
            if record.cause or ROWS in lacks:
                return Input(entry, stem, pieces, self.settings, Need.WHOLE, record, record.content)
            return Input(entry, stem, pieces, lacks, Need.PARTS, record, record.content)
        if not self._has_only_grown(entry, record):
            return Input(entry, stem, pieces, self.settings, Need.CHANGED, record)
        goes_on = not lacks and not self.stale and SHEET not in self.settings
        first_frame = record.settled_frame if goes_on else 0
        return Input(entry, stem, pieces, self.settings, Need.GROWN, record, "", first_frame)

    def _has_only_grown(self, entry: Entry, record: Record) -> bool:
        with suppress(OSError):
            if entry.size > record.size and record.content:
                return self.probes.digest_of(entry, record.size) == record.content
        return False
