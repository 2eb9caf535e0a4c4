"""Which frame is which: numbers, times and sampling, planned from packets where that is safe.

H.264 and HEVC give one frame for each packet, and decoding can start at each IDR picture and at
HEVC's CRA pictures. The `PictureGroup` from one of those to the next can be numbered without
decoding, which is what lets a recording be split, and packets be skipped. From the first thing that
breaks the pattern (another codec, field pictures, no keyframe for too long) everything is decoded,
and numbered as it comes out.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain
from operator import is_

from attrs import define, evolve, frozen

from executor.protocol.wall_time import MICROSECONDS
from executor.video.demux.codecs.h264 import H264Inspector
from executor.video.demux.codecs.hevc import HevcInspector
from executor.video.demux.codecs.inspector import Coding, Inspector
from executor.video.demux.recording import Coded, Recording
from executor.video.formats import Source
from executor.video.windows import END, Windows

GROUP_BYTES = 48 << 20
GROUP_PACKETS = 4000


class MisplannedError(Exception):
    """The frames are not those that were planned, so decoding must start again."""


@define
class Frame:
    number: int
    ticks: int  # since the first frame, in the stream's time base
    keyframe: bool
    kept: bool
    stamp: int | None = None  # that its picture will carry, where that can be known
    warm_up: bool = False  # measured for the sake of the next row, and is no row of this piece
    position: int = 0  # in ticks since the container's start, with the pauses that `ticks` omit


class Clock:
    """Is told of every frame in display order, and gives each its number, time and fate."""

    def __init__(
        self,
        recording: Recording,
        fps: float | None = None,
        keyframes_only: bool = False,
        windows: Windows = (),
    ) -> None:
        self._start, self._longest_step = recording.start, recording.longest_step
        self._offset = 0  # of positions from times
        time_base = self._time_base = recording.time_base
        self._windows, self._rows = windows, [0] * len(windows)
        self._spans = [range(self._tick_at(w.start), self._tick_at(w.stop)) for w in windows]
        self.has_left_out = False  # any frame so far, as it is in none of the windows
        self.position = -1  # of the last frame
        self.frames = 0
        self.end = 0  # when the last frame ends
        self._origin: int | None = None
        self._ticks = 0
        self._disordered = False
        self._interval = -1
        self._keyframes_only = keyframes_only
        rate = None if fps is None else time_base * Fraction(fps).limit_denominator(10**9)
        self._rate = None if rate is None else rate.as_integer_ratio()

    def tick(self, pts: int | None, duration: int, keyframe: bool) -> Frame:
        ticks = self.end
        if pts is not None:
            if self._origin is None:
                self._origin = pts - ticks
                self._offset = 0 if self._start is None else max(self._origin - self._start, 0)
            step = pts - self._origin - ticks
            if self._longest_step is not None and step > self._longest_step:
                self._origin, self._offset = self._origin + step, self._offset + step
            # Once time has run backwards, stamps can only say where it skips ahead.
            self._disordered |= pts - self._origin < self._ticks
            ticks = max(pts - self._origin, ticks if self._disordered else 0)
        kept = keyframe or not self._keyframes_only
        if kept and self._rate is not None:
            interval = ticks * self._rate[0] // self._rate[1]
            kept, self._interval = interval > self._interval, interval
        self._ticks, self.end = ticks, ticks + duration
        self.frames += 1
        position = self.position = ticks + self._offset
        is_outside = bool(self._spans) and not self._count(position, kept)
        return Frame(self.frames - 1, ticks, keyframe, kept, None, is_outside, position)

    def _count(self, position: int, kept: bool) -> bool:
        """Says whether it is in a window."""
        for number, span in enumerate(self._spans):
            if position in span:
                self._rows[number] += kept
                return True
        self.has_left_out = True
        return False

    def _tick_at(self, microseconds: int) -> int:
        """The first that rounds to this or later, as a timestamp does."""
        return math.ceil(Fraction(2 * microseconds - 1, 2 * MICROSECONDS) / self._time_base)

    def is_past(self, position: int) -> bool:
        return bool(self._spans) and position >= self._spans[-1].stop

    def covered(self) -> tuple[Windows, int]:
        """After the last frame: the windows with their rows, and the recording's end, if met."""
        counted = tuple(w._replace(rows=n) for w, n in zip(self._windows, self._rows, strict=True))
        last = round(self.position * self._time_base * MICROSECONDS)
        end = END if self.is_past(self.position) else last + 1
        return counted if self.has_left_out else (), end


@frozen
class Feed:
    """Packets for the decoder, and the frames that they will give, if that is known."""

    packets: Sequence[Coded]
    frames: Sequence[Frame] | None
    borrowed: Coded | None = None  # as its group's, if that is among the packets


@frozen
class PictureGroup:
    packets: Sequence[tuple[Coded, Coding]]
    frames: Sequence[Frame]  # in display order
    borrowed: Coded | None = None  # the next group's keyframe, whose frame is not among these

    @property
    def position(self) -> int:
        """Of its middle, so that a cut falls at whichever end of it is nearer."""
        return (self.packets[0][0].position + self.packets[-1][0].position) // 2

    def feed(self, wanted: Sequence[Frame]) -> Feed:
        """The least that gives the frames `wanted`, which is not empty. No other is kept."""
        packets = [coded for coded, _ in self.packets]
        if len(wanted) == len(self.frames):
            return Feed(packets, wanted, self.borrowed)
        by_number = {frame.number: frame for frame in wanted}
        stamps = {frame.stamp for frame in wanted}
        frames = self.frames
        if None not in stamps:
            last = max(at for at, each in enumerate(packets) if each.stamp in stamps)
            packets = [
                coded
                for coded, coding in self.packets[: last + 1]
                if coding.needed_later or coded.stamp in stamps
            ]
            shown = {coded.stamp for coded in packets if not coded.hidden}
            frames = [frame for frame in frames if frame.stamp in shown]
        frames = [
            by_number.get(frame.number) or (evolve(frame, kept=False) if frame.kept else frame)
            for frame in frames
        ]
        borrows = self.borrowed and self.borrowed.stamp <= packets[-1].stamp
        return Feed(packets, frames, self.borrowed if borrows else None)


def inspector_for(source: Source) -> Inspector | None:
    """None for a codec that cannot be planned."""
    if source.codec == "hevc":
        return HevcInspector(source)
    return H264Inspector(source) if source.codec == "h264" else None


def plan(packets: Iterable[Coded], source: Source, clock: Clock) -> Iterator[PictureGroup | Coded]:
    """Groups for as long as the stream allows, then the remaining packets one by one."""
    packets = iter(packets)
    if (inspector := inspector_for(source)) is None:
        yield from packets
        return
    held: list[tuple[Coded, Coding]] = []
    size, is_first = 0, True
    for coded in packets:
        coding = inspector.inspect(memoryview(coded.packet))
        if coding is not None:
            coded.keyframe = coding.starts_group or (coded.keyframe and coding.intra)
            if not held and not coding.intra and not coded.packet.is_keyframe:
                continue  # the recording starts in the middle of a group, which no decoder shows
            if is_first and coding.leads and coding.is_open:
                continue  # nor what depends on a group before the first
        regular = not (inspector.is_irregular or coded.packet.has_sidedata("new_extradata"))
        if coding is not None and coding.starts_group:
            if not coding.has_parameters:
                _prepend(inspector.parameters(), coded)
            if held and regular and (group := group_of(held, clock)):
                yield group
                held, size, is_first = [], 0, False
            regular = regular and not held
        else:
            regular = regular and bool(held) and size < GROUP_BYTES and len(held) < GROUP_PACKETS
        if coding is None or not regular:
            packets = chain([coded], packets)
            break
        held.append((coded, coding))
        size += coded.packet.size
    else:
        if held and (group := group_of(held, clock)):
            yield group
            return
    if not is_first and held[0][1].is_open:  # and the group before may not have been decoded
        raise MisplannedError
    yield from unplanned(chain((each for each, _ in held), packets), source, inspector)


def unplanned(packets: Iterable[Coded], source: Source, inspector: Inspector) -> Iterator[Coded]:
    """Puts right what containers get wrong about keyframes and times."""
    if source.codec == "hevc":
        may_reorder = source.reorder_depth > 0
        yield from _marking_late(iter(packets), lambda _: True) if may_reorder else packets
        return

    def is_bidirectional(coded: Coded) -> bool:
        coding = inspector.inspect(memoryview(coded.packet))
        return coding is not None and coding.bidirectional

    for coded in _marking_late(iter(packets), is_bidirectional):
        # Some flag every packet, or the start of a gradual refresh.
        if coded.keyframe and (coding := inspector.inspect(memoryview(coded.packet))):
            coded.keyframe = coding.intra
        yield coded


def _marking_late(
    packets: Iterator[Coded], may_be_reordered: Callable[[Coded], bool]
) -> Iterator[Coded]:
    """Files muxed from a raw stream are timed in decoding order. Times that fall are true ones."""
    last = None
    for coded in packets:
        if coded.pts is None or (last is not None and coded.pts < last):
            yield coded
            break
        coded.may_be_late, last = may_be_reordered(coded), coded.pts
        yield coded
    yield from packets


def _prepend(parameters: bytes, coded: Coded) -> None:
    if parameters and not coded.hidden and not coded.packet.has_sidedata("new_extradata"):
        coded.packet = coded.holding(parameters + bytes(coded.packet)).packet


def group_of(packets: list[tuple[Coded, Coding]], clock: Clock) -> PictureGroup | None:
    """None, and the clock untouched, if the packets do not say enough about their frames."""
    shown = [coded for coded, _ in packets if not coded.hidden]
    timed = [coded.pts is not None for coded in shown]
    if any(timed) and not all(timed):
        return None
    in_order = sorted(shown, key=lambda coded: coded.pts or 0)
    times = [coded.pts for coded, _ in packets if coded.pts is not None]
    # Raw streams, and files muxed from them, are timed in decoding order. Then only the keyframe's
    # place is known.
    unknown_order = len(set(times)) < len(times) or (
        all(map(is_, in_order, shown)) and any(c.bidirectional or c.leads for _, c in packets)
    )
    if unknown_order and (len(shown) < len(packets) or any(each.keyframe for each in shown[1:])):
        return None
    places = in_order
    if leading := [coded for coded, coding in packets if coding.leads]:
        if any(not coding.leads for _, coding in packets[1 : len(leading) + 1]):
            return None
        early = {coded.stamp for coded in leading if not coded.hidden}
        if unknown_order:
            places = [*leading, shown[0], *shown[len(leading) + 1 :]]
        elif early != {coded.stamp for coded in in_order[: len(early)]}:
            return None
    frames = []
    for timed_as, coded in zip(in_order, places, strict=True):
        frames.append(frame := clock.tick(timed_as.pts, timed_as.duration, coded.keyframe))
        if not unknown_order or frame.keyframe:
            frame.stamp = coded.stamp
    return PictureGroup(packets, frames)
