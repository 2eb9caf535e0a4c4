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
    around = [*before, *after]
    others = sorted(around)
    if not after or len(others) < 2 or others[0] - second <= pts <= others[-1] + second:
        return pts
    step = median_low(later - earlier for earlier, later in pairwise(others))
    if not before:  # an early first picture may only have been held for long
        is_wild = len(after) == _REACH and pts > others[-1] + _REACH * step
        return others[0] - step if is_wild else pts
    if abs(pts - before[-1]) <= _REACH * step:
        return pts
    # A true stamp that comes early is followed by only as many as the stream reorders.
    reordered = max(sum(later < each for later in around[at:]) for at, each in enumerate(around))
    if reordered > _REACH // 2 or after[0] < min(before) or len(after) <= reordered:
        return pts
    if not reordered:
        room = after[0] - before[-1]
        is_wild = 1.5 * step < room < 2.5 * step or len(after) == _REACH
        return before[-1] + min(step, room // 2) if is_wild else pts
    vacant = [a + step for a, b in pairwise(others) if 1.5 * step < b - a < 2.5 * step]
    near = (before[-1] + after[0]) // 2
    nearest = min(vacant, key=lambda each: abs(each - near), default=pts)
    return nearest if abs(nearest - near) <= (reordered + 1) * step else pts
