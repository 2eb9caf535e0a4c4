"""Compares the inputs with what the output holds: which are known, and what each still needs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress

from attrs import Factory, define, frozen

from executor.video.output import format_1
from executor.video.output.records import Failure, Record
from executor.video.output.settings import ROWS, SHEET, Settings, digest
from executor.video.output.units import Input, Need, piece_count, stem_of, version_of
from executor.video.sources.storage import Entry

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 5.0, 600.0


@frozen
class Probes:
    """All that a survey asks of the recordings themselves."""

    digest_of: Callable[[Entry, int], str]  # its first so many bytes; raises OSError
    is_there: Callable[[str, int], bool]  # at this location, with this size
    real_name: Callable[[str], str]


@define
class Matches:
    same: list[tuple[Entry, Record]] = Factory(list)
    found: list[tuple[Entry, Record]] = Factory(list)  # by content, here or elsewhere
    grown: list[tuple[Entry, Record]] = Factory(list)  # and then been renamed
    other: list[tuple[Entry, Record | None]] = Factory(list)  # new, or with other content
    displaced: list[Record] = Factory(list)  # another recording has been moved over theirs
    absent: list[Record] = Factory(list)  # from the inputs


def is_unchanged(entry: Entry, record: Record) -> bool:
    return entry.size == record.size and entry.version == record.version


def match(
    entries: Sequence[Entry],
    records: Mapping[str, Record],
    busy: Collection[str],
    probes: Probes,
    smallest_piece: int,
) -> Matches:
    """Nothing is read of a file that is unchanged, or has only been renamed on its disk.

    `busy` are the locations of inputs that are still being written.
    """
    matches, left, waiting = Matches(), dict(records), []
    for location in busy:
        left.pop(location, None)
    for entry in entries:
        record = left.get(entry.public)
        if record and is_unchanged(entry, record):
            matches.same.append((entry, left.pop(entry.public)))
        else:
            waiting.append(entry)
    taken = {entry.public for entry in waiting}
    sizes = {record.size for record in left.values() if record.content} if waiting else set()

    def content(entry: Entry) -> Hashable:
        with suppress(OSError):
            return entry.size in sizes and (entry.size, probes.digest_of(entry, entry.size))
        return None

    def start(entry: Entry, record: Record | None) -> Hashable:
        with suppress(OSError):
            if record and record.recording != entry.public and record.size < entry.size:
                return record.size, probes.digest_of(entry, record.size)
        return None

    def old_version(entry: Entry) -> Hashable:
        return format_1.VERSION + version_of(entry, piece_count(entry.size, smallest_piece))

    def hints(record: Record) -> list[Hashable]:
        """Where it may be found, if not at its own location."""
        location = record.recording
        if location not in taken and probes.is_there(location, record.size):
            return [("link", probes.real_name(location))]  # any other is a copy
        return [("own", location), ("name", record.title), "any"]

    def pair(
        of_entry: Callable[[Entry], Hashable],
        of_record: Callable[[Record], Hashable],
        pairs: list[tuple[Entry, Record]] = matches.found,
    ) -> None:
        keyed = [
            (key, each) for each in (left.values() if waiting else ()) if (key := of_record(each))
        ]
        if not keyed:
            return
        unpaired = {entry: of_entry(entry) for entry in waiting}
        keys, candidates = set(unpaired.values()), defaultdict(list)
        for key, record in reversed(keyed):
            for hint in hints(record) if key in keys else ():
                candidates[key, hint].append(record.recording)
        guesses: list[Callable[[Entry], Hashable]] = [
            lambda entry: ("own", entry.public),
            lambda entry: ("link", probes.real_name(entry.location)),
            lambda entry: ("name", entry.public.rpartition("/")[2]),
            lambda entry: "any",
        ]
        for guess in guesses if candidates else ():
            for entry, key in list(unpaired.items()):
                locations = candidates.get((key, guess(entry)), [])
                while locations and entry in unpaired:
                    if found := left.pop(locations.pop(), None):
                        pairs.append((entry, found))
                        del unpaired[entry]
        waiting[:] = unpaired

    pair(old_version, lambda r: r.version.startswith(format_1.VERSION) and r.version)
    pair(lambda e: (e.inode, e.size, e.version), lambda r: r.inode and (r.inode, r.size, r.version))
    if any(entry.size in sizes for entry in waiting):
        pair(content, _whole)
    by_inode = {each.inode: each for each in left.values() if each.inode} if waiting else {}
    pair(lambda entry: start(entry, by_inode.get(entry.inode)), _whole, matches.grown)
    matches.other = [(entry, left.pop(entry.public, None)) for entry in waiting]
    for record in left.values():
        (matches.displaced if record.recording in taken else matches.absent).append(record)
    return matches


def _whole(record: Record) -> Hashable:
    return record.content and (record.size, record.content)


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
            if record and record.failure and not self._is_due(record.failure, stem, survey):
                survey.failures[entry.public] = record.failure.cause
                survey.kept += bool(record.rows) and record.failure.cause != record.cause
            else:
                survey.todo.append(self._input(entry, record, stem, pieces))
        return survey

    def _is_due(self, failure: Failure, stem: str, survey: Survey) -> bool:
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
