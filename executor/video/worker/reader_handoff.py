"""Hands one recording's reader from piece to piece, so that threads share one pass over it."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from itertools import chain

from attrs import Factory, define, frozen

from executor.video.demux.split import Reader
from executor.video.demux.timeline import Feed
from executor.video.output.units import Unit
from executor.video.sources.identity import share_in


@frozen
class Supply:
    """One piece's packets."""

    reader: Reader
    feeds: Iterator[Feed]
    content: int  # its share of the file's digest
    passed_on: bool = False  # the reader, which is then another piece's to close
    oversized: bool = False  # it would not split, so the threads of the later pieces will be idle

    def close(self) -> None:
        if not self.passed_on:
            self.reader.recording.close()


@define
class Turn:
    _unit: Unit
    _before: "Future[Reader | None] | None" = None
    after: "Future[Reader | None]" = Factory(Future)

    def take(self, open_reader: Callable[[], Reader]) -> Supply:
        """Read the piece into memory and pass the reader on, or else keep it and read as needed."""
        unit, before, self._before = self._unit, self._before, None
        assert unit.piece is not None
        passed_on = None
        try:
            reader = (before and before.result()) or open_reader()
            # Before the packets, so that rows never stand under the digest of later content.
            part = range(0) if unit.input.content else unit.bytes
            content = share_in(reader.recording.file, part, unit.input.entry.size)
            feeds = reader.feeds(unit.piece)
            if unit.piece == unit.input.pieces - 1:
                return Supply(reader, feeds, content)
            held, size = [], 0
            for feed in feeds:
                held.append(feed)
                size += sum(coded.packet.size for coded in feed.packets)
                if size > 3 * unit.size:
                    return Supply(reader, chain(_draining(held), feeds), content, oversized=True)
            passed_on = reader
            return Supply(reader, _draining(held), content, passed_on=not self.after.done())
        finally:
            if not self.after.done():  # a second attempt reads for itself
                self.after.set_result(passed_on)


def _draining(held: list[Feed]) -> Iterator[Feed]:
    held.reverse()
    while held:
        yield held.pop()


class ReaderHandoff:
    """Call `turn` in the order in which jobs will be started."""

    def __init__(self) -> None:
        self._last: tuple[Unit, Future[Reader | None]] | None = None

    def turn(self, unit: Unit) -> Turn:
        if unit.piece is None:
            return Turn(unit)
        before = None
        if self._last is not None:
            last, after = self._last
            if last.input == unit.input and last.piece is not None and last.piece < unit.piece:
                before = after
        turn = Turn(unit, before)
        self._last = (unit, turn.after)
        return turn
