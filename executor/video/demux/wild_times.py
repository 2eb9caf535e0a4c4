"""Puts right the time of a packet that lies far from those on both sides of it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from statistics import median_low
from typing import Protocol, TypeVar

_REACH = 17  # packets: further than any codec reorders its pictures


class _Timed(Protocol):
    pts: int | None


Timed = TypeVar("Timed", bound=_Timed)


def without_wild_times(packets: Iterable[Timed], second: int) -> Iterator[Timed]:
    """In decoding order. It reads ahead only after a step of over a `second`, in their ticks."""
    packets = iter(packets)
    before, ahead = deque[int](maxlen=_REACH), deque[Timed]()
    while (packet := ahead.popleft() if ahead else next(packets, None)) is not None:
        if packet.pts is not None:
            if not before:
                ahead.extend(islice(packets, 0 if ahead else 1))
            neighbour = before[-1] if before else ahead[0].pts if ahead else None
            if neighbour is not None and abs(packet.pts - neighbour) > second:
                ahead.extend(islice(packets, _REACH - len(ahead)))
                after = [each.pts for each in ahead if each.pts is not None]
                packet.pts = _mended(packet.pts, list(before), after, second)
            before.append(packet.pts)
        yield packet


def _mended(pts: int, before: Sequence[int], after: Sequence[int], second: int) -> int:
    others = sorted([*before, *after])
    if not after or len(others) < 2:
        return pts
    step = median_low(later - earlier for earlier, later in pairwise(others))
    if not before:  # an early first picture may only have been held for long
        return others[0] - step if pts > others[-1] + max(second, _REACH * step) else pts
    if others[0] - second <= pts <= others[-1] + second:
        return pts
    if others == [*before, *after]:  # nothing is reordered, unless this is the first that is
        room = after[0] - before[-1]
        is_wild = room > 1.5 * step or len(after) == _REACH
        return before[-1] + min(step, room // 2) if is_wild else pts
    if after[0] < min(before) - second:  # time starts again
        return pts
    # Its own place is vacant. Near the end, it may instead be the first picture after a pause.
    vacant = [earlier + step for earlier, later in pairwise(others) if later - earlier > 1.5 * step]
    near = (before[-1] + after[0]) // 2
    nearest = min(vacant, key=lambda each: abs(each - near), default=pts)
    return nearest if abs(nearest - near) <= _REACH * step / 2 else pts
