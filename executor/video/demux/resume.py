"""Passes over the start of a recording that has grown since its rows were made."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

from executor.video.demux.recording import Coded
from executor.video.demux.timeline import PictureGroup


def resumed(
    items: Iterable[PictureGroup | Coded], first_frame: int, overlap: int
) -> Iterator[PictureGroup | Coded]:
    """From the group that holds the row `overlap` rows before `first_frame`."""
    items, held = iter(items), deque[tuple[PictureGroup, int]]()
    for item in items:
        if isinstance(item, Coded) or any(frame.number >= first_frame for frame in item.frames):
            yield from chain((group for group, _ in held), [item], items)
            return
        if rows := sum(frame.kept for frame in item.frames):
            held.append((item, rows))
            while sum(rows for _, rows in held) - held[0][1] >= overlap:
                held.popleft()
