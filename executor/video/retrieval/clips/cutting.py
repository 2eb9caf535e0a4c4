"""Picks the packets that show a stretch of one recording, and gives each its time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile
from typing import NamedTuple

from executor.video.demux.recording import Coded, Recording
from executor.video.demux.timeline import Frame, MisplannedError
from executor.video.engines.cpu.engine import CpuEngine
from executor.video.retrieval.original import Original
from executor.video.retrieval.scanning import scan
from executor.video.retrieval.seeking import NotFoundError, Sought, packets_from

_SLACK = 1e-4  # seconds, for rounding
PAUSE = 1.0  # seconds with no frame, with which no clip starts or ends


class Timed(NamedTuple):
    coded: Coded
    seconds: float  # as its row has them


Group = list[Timed]  # from a keyframe up to the next, in decoding order


def by_seeking(
    original: Original, recording: Recording, start: float, end: float
) -> Iterator[Group]:
    """Raises NotFoundError, at any point, if the container's timestamps are not the rows'."""
    zero, tick = original.zero(recording), float(recording.time_base)
    rows, row_pts = original.rows, original.row_pts(recording)
    is_inside = (rows.seconds >= start - _SLACK) & (rows.seconds <= end + _SLACK)
    unseen = set(row_pts[is_inside].tolist())
    first = max(zero + int((start + _SLACK) / tick), row_pts[0] - round(rows.time[0] / tick))
    last = row_pts[-1] + (original.record.duration - rows.time[-1] + 1) / tick
    last = math.inf if original.record.windows else last  # its end may not have been read
    packets = _proven(original, recording, packets_from(recording, int(first)))

    def groups() -> Iterator[Group]:
        held: list[Sought] = []
        reached = None
        for each in _then_none(packets):
            if held and (each is None or each.coded.keyframe):
                if not _is_in_order(held, reached, each.pts if each else last):
                    raise NotFoundError
                reached = max(one.pts for one in held)
                unseen.difference_update(one.pts for one in held)
                yield [Timed(one.coded, (one.pts - zero) * tick) for one in held]
                held = []
            held += [each] if each else []

    yield from _trimmed(groups(), start, end)
    if unseen:
        raise NotFoundError


def _then_none(packets: Iterable[Sought]) -> Iterator[Sought | None]:
    yield from packets
    yield None


def _is_in_order(group: Sequence[Sought], after: int | None, before: float) -> bool:
    times = [each.pts for each in group]
    shown = sorted(set(times))
    is_in_decoding_order = shown == times and any(each.bidirectional for each in group)
    is_between = (after is None or after < shown[0]) and shown[-1] < before
    return len(shown) == len(times) and is_between and not is_in_decoding_order


def _proven(
    original: Original, recording: Recording, packets: Iterator[Sought]
) -> Iterator[Sought]:
    """They are decoded until a picture gives its row, as a file may have a timestamp twice."""
    engine, awaited = CpuEngine(), {}
    engine.open(recording.source, 1)
    row_pts, key = original.row_pts(recording), None
    for each in packets:
        yield each
        key = each.pts if key is None else key
        at = min(int(row_pts.searchsorted(each.pts)), len(row_pts) - 1)
        if row_pts[at] == each.pts >= key:
            awaited[each.coded.stamp] = original.rows.frame[at]
        for picture in engine.decode(each.coded.packet):
            if picture.stamp in awaited:
                if not original.matches(awaited[picture.stamp], picture):
                    raise NotFoundError
                yield from packets
                return


def by_scanning(
    original: Original, recording: Recording, start: float, end: float
) -> Iterator[Group]:
    """The stretch is decoded first, which alone shows the order of a raw stream's frames."""
    times = None
    with suppress(MisplannedError):
        times = _times(original, start, end, skips=True)
    times = _times(original, start, end, skips=False) if times is None else times
    zero, tick = original.zero(recording), float(recording.time_base)
    first, last = min(times, default=0), max(times, default=-1)

    def groups() -> Iterator[Group]:
        held: Group = []
        for coded in recording.packets():
            if coded.stamp > last:
                break
            if coded.keyframe and (coded.hidden or coded.stamp in times):
                if held and coded.stamp > first:
                    yield held
                held = []
            if coded.stamp in times:
                held.append(Timed(coded, times[coded.stamp]))
            elif coded.hidden and coded.pts is not None:
                held.append(Timed(coded, (coded.pts - zero) * tick))
        if held:
            yield held

    return _trimmed(groups(), start, end)


def _times(original: Original, start: float, end: float, *, skips: bool) -> dict[int, float]:
    """By stamp, from the keyframe before `start` to the one after `end`."""
    engine, times = CpuEngine(), dict[int, float]()
    has_positions = original.rows.has_positions
    with original.opened() as recording:

        def seconds(frame: Frame) -> float:
            return float((frame.position if has_positions else frame.ticks) * recording.time_base)

        def choose(group: Sequence[Frame]) -> Sequence[Frame]:
            return group if group and seconds(group[-1]) >= start - _SLACK else ()

        engine.open(recording.source, 0)
        for picture, frame in scan(recording, engine, choose if skips else None):
            if frame.keyframe and seconds(frame) <= start + _SLACK:
                times.clear()
            times[picture.stamp] = seconds(frame)
            if seconds(frame) >= start and original.matches(frame.number, picture) is False:
                if skips:
                    raise MisplannedError
                original.confirm_content()
            if frame.keyframe and seconds(frame) > end + _SLACK:
                break
    return times


def _trimmed(groups: Iterator[Group], start: float, end: float) -> Iterator[Group]:
    """Less what leads the first keyframe, and what follows the last frame that `end` needs."""
    groups = dropwhile(lambda group: max(each.seconds for each in group) < start - PAUSE, groups)
    for number, group in enumerate(groups):
        if number == 0:
            group = [each for each in group if each.seconds >= group[0].seconds]
        count, shown_until = 0, end + _SLACK
        for at, each in enumerate(group):  # no frame is left out before the last that is shown
            if each.seconds <= shown_until and not each.coded.hidden:
                shown_until = max(shown_until, *(one.seconds for one in group[count : at + 1]))
                count = at + 1
        if count:
            yield group[:count]
        if any(each.seconds > end for each in group):
            return
