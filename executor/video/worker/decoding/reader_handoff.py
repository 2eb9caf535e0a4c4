"""Hands one recording's reader from piece to piece, so that threads share one pass over it."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from itertools import chain

from attrs import Factory, define, evolve, frozen

from executor.video.demux.split import Reader
from executor.video.demux.timeline import Feed, MisplannedError
from executor.video.output.model.units import Unit
from executor.video.sources.download import DownloadError
from executor.video.sources.identity import share_in, share_of_download
from executor.video.worker.decoding.readers import Opener

_MOST_HELD = 100 << 20


@frozen
class Supply:
    """One piece's packets."""

    reader: Reader
    feeds: Iterator[Feed]
    content: Callable[[], int]  # its share of the file's digest, once the feeds have run out
    passed_on: bool = False  # the reader, which is then another piece's to close
    oversized: bool = False  # it would not split, so the threads of the later pieces will be idle

    def close(self) -> None:
        if not self.passed_on:
            self.reader.close()


@define
class ReaderTurn:
    _unit: Unit
    _before: "Future[Reader | None] | None" = None
    after: "Future[Reader | None]" = Factory(Future)

    def take(self, opener: Opener, *, planned: bool) -> Supply:
        """Read the piece into memory and pass the reader on, or else keep it and read as needed."""
        unit, before, self._before = self._unit, self._before, None
        assert unit.piece is not None
        may_pass_on = unit.piece < unit.input.pieces - 1 and not self.after.done()
        passed_on = None
        try:
            reader = (before and before.result()) or opener.reader(planned=planned)
            take = _from_index if reader.is_indexed else _from_packets
            supply = take(unit, unit.piece, opener, reader)
            if may_pass_on and not supply.oversized:
                passed_on = reader
            return evolve(supply, passed_on=passed_on is not None)
        except (DownloadError, MisplannedError) as error:
            if may_pass_on:  # the next piece would read as far again, and meet the same
                self.after.set_exception(error)
            raise
        finally:
            self.forgo(passed_on)

    def forgo(self, reader: Reader | None = None) -> None:
        """Let the next piece go on. A second attempt reads for itself."""
        if not self.after.done():
            self.after.set_result(reader)


def _from_index(unit: Unit, piece: int, opener: Opener, reader: Reader) -> Supply:
    stretch, content = reader.stretch(piece), 0

    def feeds() -> Iterator[Feed]:
        nonlocal content
        part = range(0) if unit.input.content else stretch.bytes
        with opener.file(stretch.spans) as file:
            if not opener.download:
                content = share_in(file, part, unit.input.entry.size)
            yield from reader.load(stretch, file)
        if opener.download:
            content = share_of_download(opener.download, part)

    return Supply(reader, feeds(), lambda: content)


def _from_packets(unit: Unit, piece: int, opener: Opener, reader: Reader) -> Supply:
    content, feeds = _content(unit, piece, opener, reader), reader.feeds(piece)
    if piece == unit.input.pieces - 1:
        return Supply(reader, feeds, content)
    held, size = [], 0
    for feed in feeds:
        held.append(feed)
        size += sum(coded.packet.size for coded in feed.packets)
        if size > min(3 * unit.size, _MOST_HELD):
            return Supply(reader, chain(_draining(held), feeds), content, oversized=True)
    return Supply(reader, _draining(held), content)


def _content(unit: Unit, piece: int, opener: Opener, reader: Reader) -> Callable[[], int]:
    size, download = unit.input.entry.size, opener.download
    if unit.input.content:
        return lambda: 0
    if download is None and unit.input.windows:  # a digest would need all of it to be read
        file, clock = reader.recording.file, reader.clock
        return lambda: 0 if clock.has_left_out else share_in(file, unit.bytes, size)
    if download is None:
        # Before the packets, so that rows never stand under the digest of later content.
        content = share_in(reader.recording.file, unit.bytes, size)
        return lambda: content

    def of_what_it_read() -> int:
        last = reader.unplanned_from
        if reader.clock.has_left_out:
            return 0
        if last is None or piece < last:
            return share_of_download(download, unit.bytes)
        return share_of_download(download, range(unit.bytes.start, size)) if piece == last else 0

    return of_what_it_read


def _draining(held: list[Feed]) -> Iterator[Feed]:
    held.reverse()
    while held:
        yield held.pop()


class ReaderHandoff:
    """Call `turn` in the order in which jobs will be started."""

    def __init__(self) -> None:
        self._last: tuple[Unit, Future[Reader | None]] | None = None

    def turn(self, unit: Unit) -> ReaderTurn:
        if unit.piece is None:
            return ReaderTurn(unit)
        before = None
        if self._last is not None:
            last, after = self._last
            if last.input == unit.input and last.piece is not None and last.piece < unit.piece:
                before = after
        turn = ReaderTurn(unit, before)
        self._last = (unit, turn.after)
        return turn
