"""A worker's time at an output: it surveys it, has the rest decoded, and publishes that."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from attrs import evolve

from executor.protocol import output_layout as layout
from executor.protocol.locations import is_url
from executor.protocol.redact import masked
from executor.protocol.video_spec import VideoSpec
from executor.protocol.video_work import FailedRecording, Summary, WorkError
from executor.video.output.catalog import Catalog
from executor.video.output.dataset import DataSet
from executor.video.output.figures import figures_in
from executor.video.output.model import format_1, settings
from executor.video.output.model.edits import Edit, relabelled
from executor.video.output.model.records import Record
from executor.video.output.model.settings import ROWS, TIMES, Settings
from executor.video.output.model.units import KEYFRAME_PIECES, Input, Need, Unit, place_of
from executor.video.output.publisher import Publisher, not_replaced
from executor.video.output.recovery import LOST
from executor.video.output.shard_writer import BrokenFileError
from executor.video.output.storage.folder import Output
from executor.video.output.tables import schema_of_columns
from executor.video.sources import identity
from executor.video.sources.backends import storage_for
from executor.video.sources.inputs import Inputs
from executor.video.sources.stopping import StoppedError
from executor.video.sources.storage import Entry
from executor.video.worker.dispatch import Dispatcher
from executor.video.worker.matching import Matcher, Matches, Probes, is_unchanged
from executor.video.worker.selection import Header, Selector
from executor.video.worker.survey import Planner, Survey

PUBLISH_SECONDS = 2.0  # or ten times as long as the last publishing took
_MOST_VERSIONS = 3  # of a file that keeps changing
_DIGEST_ATTEMPTS = 3
_MOST_MENDS = 4
_FAILURES_REPORTED = 5  # in each message of work that watches
_FAILURES_LISTED = 100


@contextmanager
def joined(
    spec: VideoSpec, output: Output, dispatcher: Dispatcher, stop: threading.Event, piece: int
) -> Iterator["OutputSession"]:
    """Raises, with the output as it was, if the settings do not suit it."""
    code = dispatcher.wait_until_ready().plugin_code if spec.plugins else {}
    if stop.is_set():
        raise StoppedError
    asked = settings.settings_of(spec, code)
    data = DataSet(output, stop, format_1.candidates(spec, code))
    if output.format() != layout.FORMAT:  # which has no locks yet
        _wanted(spec, asked, data.glance(), output.location)
    output.prepare()
    with data.joined(asked):
        yield OutputSession(spec, asked, data, dispatcher, stop, piece)


def _wanted(spec: VideoSpec, asked: Settings, catalog: Catalog, location: str) -> Settings:
    wanted = asked if spec.replace else settings.continuing(spec, asked, catalog.settings)
    if not spec.replace and (found := settings.differences(wanted, catalog.settings)):
        raise WorkError(
            f"the output {location} was made with other settings:"
            f" {'; '.join(each.text for each in found)}."
            ' Use those, or pass --replace ("replace": true) to redo what differs'
        )
    return wanted


class OutputSession:
    def __init__(
        self,
        spec: VideoSpec,
        asked: Settings,
        data: DataSet,
        dispatcher: Dispatcher,
        stop: threading.Event,
        smallest_piece: int,
    ) -> None:
        self._spec, self._asked, self._data, self._output = spec, asked, data, data.output
        self._dispatcher, self._stop, self._smallest_piece = dispatcher, stop, smallest_piece
        self.location = data.output.location
        self._digests: dict[tuple[Entry, int], str] = {}
        self._latest: dict[str, Entry] = {}  # of the inputs that have changed since their listing
        self._changes: Counter[str] = Counter()
        self._broken: dict[Record, set[str]] | None = None
        self._is_first = True
        self._selector = Selector(spec, self._header_of)
        # Of the last survey:
        self._wanted, self._stale = asked, set[str]()
        self._matches, self._survey = Matches(), Survey()
        self._units: list[Unit] = []
        self._may_replace = False

    @property
    def is_complete(self) -> bool:
        return not self._survey.todo and not self._stale

    @property
    def retry_at(self) -> float:
        return self._survey.retry_at

    def survey(self, entries: Sequence[Entry], busy: Sequence[Entry] = ()) -> None:
        """See what is left to do. Records that need no decoding are brought up to date."""
        while True:
            catalog = self._catalog()
            if self._relabel(catalog):
                continue
            current = entries if self._spec.watch else self._refreshed(entries, catalog)
            figures_of = figures_in(self._output, catalog)
            probes = Probes(
                self._digest_of,
                identity.excerpt_of,
                identity.is_there,
                identity.real_name,
                figures_of,
            )
            matches = Matcher(catalog.by_location, probes, self._smallest_piece).match(
                current, busy
            )
            if self._stop.is_set() or not self._relocate(matches):
                break
        planner = Planner(
            self._wanted,
            self._stale,
            self._broken or {},
            lambda stem: catalog.stems.get(stem),
            self._output.run_id,
            time.time() if self._spec.watch else None,
            probes,
            self._smallest_piece * (KEYFRAME_PIECES if self._spec.keyframes_only else 1),
            self._selector.select(matches.inputs),
        )
        self._matches, self._survey = matches, planner.plan(matches)
        if self._stop.is_set():  # so a digest may be missing, which makes a file look changed
            raise StoppedError
        self._may_replace = bool(entries)  # a watch has none at first
        self._units = self._unsettled(self._survey.todo)
        if not self._survey.todo:
            self._digests.clear()
        self._show(current, catalog)
        if self.is_complete:
            self._tidy(current)

    def work(self) -> list[str]:
        """Returns the names of all that this worker did or published."""
        todo = self._survey.todo
        publisher = Publisher(self._data, self._wanted, todo)
        if self._stale and not self._units:
            return self._replace(publisher)
        if self._units:
            self._dispatcher.wait_until_ready()
        waiting = {unit.input.name for unit in self._units}
        with _repeatedly(publisher.publish) as check:
            granted = self._dispatcher.work_through(self._units, self._is_published, check)
        publisher.publish()
        published = [] if self._stale else [each.name for each in todo if each.name not in waiting]
        return [unit.name for unit in granted] + published

    def summary(self, inputs: Inputs) -> Summary:
        matches, failures = self._matches, self._survey.failures
        matched = [each for each in matches.inputs if each[0].public not in self._survey.unwanted]
        passed_over = {*inputs.passed_over, *self._survey.unwanted}
        records = [record for _, record in matched if record]
        decoders = {record.decoder or "" for record in records}
        hosts = set(map(_host, self._spec.inputs))
        absent = (each.recording for each in matches.absent if each.rows)
        return Summary(
            recordings=len(matched),
            frames=sum(record.rows for record in records),
            decoders=tuple(sorted({name for each in decoders for name in each.split("+") if name})),
            failed=len(failures),
            failures=tuple(
                FailedRecording(*each) for each in sorted(failures.items())[:_FAILURES_LISTED]
            ),
            unreadable=self._survey.kept,
            gone=len(identity.gone(each for each in absent if _host(each) in {"", *hosts})),
            passed_over=len(passed_over),
            passed_over_names=tuple(sorted(passed_over)[:3]),
        )

    def _catalog(self) -> Catalog:
        """After mending whatever is broken in the tables."""
        for _ in range(_MOST_MENDS):
            with self._data.locked() as access:
                catalog = access.catalog
                self._wanted = _wanted(self._spec, self._asked, catalog, self.location)
                if catalog.is_sound:
                    break
                ready = self._dispatcher.wait_until_ready()  # a bad card must change nothing
                if self._stop.is_set():
                    raise StoppedError
                with suppress(BrokenFileError):
                    access.revise(first_schema=schema_of_columns(ready.columns))
        else:
            raise WorkError(f"something keeps removing files from the output {self.location}")
        self._stale = settings.stale_parts(self._wanted, catalog.settings)
        if self._broken is None:  # once, as it lists every folder of thumbnails
            self._broken = catalog.broken_parts(self._output)
        elif self._broken:
            suspects = {each.recording for each in self._broken}
            self._broken = catalog.broken_parts(self._output, suspects)
        return catalog

    def _refreshed(self, entries: Sequence[Entry], catalog: Catalog) -> list[Entry]:
        """Another worker may have seen a later version. Finite work must end even so."""
        worked_on, current = {each.entry.public for each in self._survey.todo}, []
        for listed in entries:
            entry, record = (
                self._latest.get(listed.public, listed),
                catalog.by_location.get(listed.public),
            )
            if record and (listed.public in worked_on or not is_unchanged(entry, record)):
                entry = self._latest_of(entry, record)
            current.append(entry)
        return current

    def _latest_of(self, entry: Entry, record: Record) -> Entry:
        latest = None
        with suppress(OSError):
            latest = storage_for(entry.location).find(entry.location)
        if latest is None or (latest.size, latest.version) == (entry.size, entry.version):
            return entry
        self._changes[entry.public] += 1
        if self._changes[entry.public] >= _MOST_VERSIONS:
            self._dispatcher.warn(f"{entry.public} keeps changing; the next run goes on with it")
            return evolve(entry, size=record.size, version=record.version)
        self._latest[entry.public] = latest
        return latest

    def _digest_of(self, entry: Entry, size: int) -> str:
        attempt = 0
        while (entry, size) not in self._digests:
            try:
                self._digests[entry, size] = identity.digest_of(entry, size, self._goes_on)
            except OSError:
                attempt += 1
                if attempt == _DIGEST_ATTEMPTS or self._stop.wait(attempt / 2):
                    raise
        return self._digests[entry, size]

    def _header_of(self, entry: Entry) -> Header | None:
        from executor.video.worker.headers import header_of  # which imports PyAV

        if self._stop.is_set():
            raise StoppedError
        return header_of(entry, self._spec.stream or 0)

    def _relabel(self, catalog: Catalog) -> bool:
        """Bring the stored rows to a new `pathPattern` or `timezone`. Says if there were any."""
        wanted = self._wanted
        is_current = all(each.get(TIMES) == wanted.get(TIMES) for each in catalog.settings)
        if is_current or ROWS in self._stale or self._stop.is_set():
            return False
        self._broken = None
        with suppress(BrokenFileError), self._data.locked() as access:
            edits = [relabelled(each, self._spec, wanted) for each in access.catalog.records()]
            access.revise(edits, stale=self._stale & {TIMES})
        return True

    def _goes_on(self) -> bool:
        return not self._stop.is_set()

    def _relocate(self, matches: Matches) -> bool:
        """Give recordings that were found by content their new names. Says if there were any."""
        failed = [each for each in matches.absent if not each.rows and not is_url(each.recording)]
        gone = identity.gone(each.recording for each in failed if each.cause != LOST)
        edits = matches.relocations(self._spec)
        edits += [Edit(each, None) for each in failed if each.recording in gone and not each.files]
        if edits:
            self._broken = None
            with suppress(BrokenFileError), self._data.locked() as access:
                if all(_still_applies(each, access.catalog.by_location) for each in edits):
                    access.revise(edits)
        return bool(edits)

    def _unsettled(self, todo: Sequence[Input]) -> list[Unit]:
        staged = {f"{layout.PIECES}/{name}" for name in self._output.names(layout.PIECES)}

        def is_left(unit: Unit) -> bool:
            return not staged or staged.isdisjoint(unit.receipts(self._output.run_id))

        wholes = filter(is_left, (Unit(each, None) for each in todo))
        return [u for whole in wholes for u in [*filter(is_left, whole.input.units())] or [whole]]

    def _is_published(self, unit: Unit) -> bool:
        return self._data.pages.record_at(unit.input.entry.public) != unit.input.base

    def _replace(self, publisher: Publisher) -> list[str]:
        if not self._may_replace:
            return []
        if self._matches.unknown:
            entry, _, cause = self._matches.unknown[0]
            raise not_replaced(entry, cause)
        if short := publisher.replace():
            self._dispatcher.warn(
                f"{short} recording(s) could not be redone, as they are not among the inputs:"
                f" what they had is set aside in {layout.REPLACED}"
            )
        return ["replace"]

    def _show(self, entries: Sequence[Entry], catalog: Catalog) -> None:
        dispatcher, total = self._dispatcher, sum(each.size for each in entries)
        progress = evolve(dispatcher.progress, recordings=len(entries), total=total)
        if self._is_first and entries:
            progress = evolve(progress, done_before=total - sum(unit.size for unit in self._units))
            self._is_first = False
        if self._spec.watch:
            others = sum(shard.rows for shard in catalog.shards.values()) - progress.frames
            progress = evolve(progress, other_frames=others, failures=self._failure_lines())
        dispatcher.progress = progress
        dispatcher.report()
        for line in self._selector.warnings():
            dispatcher.warn(line)
        if entries and len(self._survey.unwanted) == len(entries) and not self._spec.watch:
            dispatcher.warn("no recording has a frame between from and to")
        if changed := sum(each.need is Need.CHANGED for each in self._survey.todo):
            dispatcher.warn(f"redoing {changed} recording(s) whose content has changed")
        for entry, _, cause in self._matches.unknown if self._spec.watch else ():
            dispatcher.warn(f"{entry.public} failed: {cause}", is_failure=True)
        if lost := sum(each.cause == LOST for each in self._matches.absent):
            dispatcher.warn(f"{lost} recording(s) have lost rows, and are not among the inputs")
        for part in (part for part in self._wanted if self._wanted[part] != self._asked[part]):
            dispatcher.warn(
                f"{settings.called(part)} goes on getting whole pictures, as for its stored rows;"
                " --replace would redo it on the tensors"
            )

    def _failure_lines(self) -> tuple[str, ...]:
        failures = sorted(self._survey.failures.items())
        lines = [masked(f"{name} failed: {cause}") for name, cause in failures[:_FAILURES_REPORTED]]
        if more := len(failures) - len(lines):
            lines.append(f"and {more} more recording(s) failed")
        return tuple(lines)

    def _tidy(self, entries: Sequence[Entry]) -> None:
        """Remove what was abandoned: any draft, and the pieces of these recordings."""
        drafts, pieces = self._output.names(layout.DRAFTS), self._output.names(layout.PIECES)
        if not drafts and not pieces:
            return
        places = {place_of(each.public) for each in entries} if pieces else ()
        ours = (n for n in pieces if (stem := layout.STEM.match(n)) and stem["place"] in places)
        with self._data.locked():
            if self._data.workers() == 1:
                self._output.remove(f"{layout.DRAFTS}/{name}" for name in drafts)
                self._output.remove(f"{layout.PIECES}/{name}" for name in ours)


def _still_applies(edit: Edit, records: Mapping[str, Record]) -> bool:
    assert edit.old is not None
    is_free = edit.new is None or records.get(edit.new.recording, edit.old) == edit.old
    return is_free and records.get(edit.old.recording) == edit.old


def _host(location: str) -> str:
    """Only the servers of this run's inputs are asked about recordings that are not among them."""
    return "://".join(urlsplit(location)[:2]) if is_url(location) else ""


@contextmanager
def _repeatedly(action: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """In another thread. It gives a function that raises whatever the action has."""
    done = threading.Event()

    def repeat() -> None:
        pause = PUBLISH_SECONDS
        while not done.wait(pause):
            began = time.monotonic()
            action()
            pause = max(PUBLISH_SECONDS, 10 * (time.monotonic() - began))

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield lambda: repeating.result() if repeating.done() else None
        finally:
            done.set()
    repeating.result()
