"""Stretches of a recording, by position in microseconds, as `from` and `to` choose them."""

from collections.abc import Iterable
from typing import NamedTuple

END = 1 << 62  # later than any position


class Window(NamedTuple):
    start: int
    stop: int
    rows: int = 0  # that lie in it, where they have been counted


Windows = tuple[Window, ...]  # in order and apart. None at all stand for the whole recording
WHOLE = Window(0, END)


def union(windows: Iterable[Window], end: int = END) -> Windows:
    """Of one or more. The recording has no frame from `end` on."""
    merged: list[Window] = []
    for each in sorted(windows):
        if merged and each.start <= merged[-1].stop:
            last = merged.pop()
            merged.append(Window(last.start, max(last.stop, each.stop), last.rows + each.rows))
        else:
            merged.append(each)
    return () if merged[0].start == 0 and merged[0].stop >= end else tuple(merged)


def first_missing(wanted: Window, held: Windows, end: int) -> Window | None:
    start = wanted.start
    for each in held or [WHOLE]:
        if each.start > start:
            stop = min(each.start, wanted.stop)
            break
        start = max(start, each.stop)
    else:
        stop = wanted.stop
    return Window(start, stop) if start < min(stop, end) else None
