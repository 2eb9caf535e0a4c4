"""Puts right the times of a few packets that lie far from those on both sides of them."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from statistics import median_low
from typing import Protocol, TypeVar

_REACH = 17  # packets: further than any codec reorders its pictures
_LONGEST_RUN = 4  # of wild stamps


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
                _mend_run([packet, *ahead], before, second)
                after = [each.pts for each in ahead if each.pts is not None]
                packet.pts = _mended(packet.pts, list(before), after, second)
            before.append(packet.pts)
        yield packet


def _mend_run(packets: Sequence[_Timed], before: Sequence[int], second: int) -> None:
    """Several wild stamps, if those after them come back and leave just the room for them."""
    steps = [later - earlier for earlier, later in pairwise(sorted(before))]
    if len(packets) <= _REACH or not steps or (step := median_low(steps)) <= 0:
        return
    near = range(min(before) - second, max(before) + second + 2 * _REACH * step)
    stamps = [each.pts for each in packets if each.pts is not None and each.pts in near]
    wild = [
        each for each in packets[:_LONGEST_RUN] if each.pts is not None and each.pts not in near
    ]
    if len(wild) < 2 or len(wild) + len(stamps) < len(packets):
        return
    gaps = list(pairwise(sorted([*before, *stamps])))
    comes_back = min(stamps) > before[-1] - _REACH // 2 * step and stamps[-1] > max(before)
    if comes_back and all(0.5 < (b - a) / step < _LONGEST_RUN + 1.5 for a, b in gaps):
        vacant = [each for a, b in gaps for each in range(a + step, b - step // 2, step)]
        vacant.sort(key=lambda each: abs(each - (before[-1] + stamps[0]) // 2))
        if len(vacant) >= len(wild):
            for packet, pts in zip(wild, sorted(vacant[: len(wild)]), strict=True):
                packet.pts = pts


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
