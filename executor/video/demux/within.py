"""Passes over the groups that no row between `from` and `to` needs, and stops after the last."""

from collections import deque
from collections.abc import Iterable, Iterator

from executor.video.demux.recording import Coded
from executor.video.demux.timeline import Clock, Frame, PictureGroup


def within(
    items: Iterable[PictureGroup | Coded], clock: Clock, overlap: int
) -> Iterator[PictureGroup | Coded]:
    """Of the frames outside the clock's windows, only `overlap` before each window stay kept."""
    held = deque[PictureGroup]()
    latest = deque[Frame](maxlen=overlap)  # of those outside, since the last that was inside
    for item in items:
        if isinstance(item, Coded):  # its frame's position is known only once it is decoded
            _keep(latest)
            yield from held
            held.clear()
            if clock.is_past(clock.position):
                return
            yield item
            continue
        kept = [frame for frame in item.frames if frame.kept]
        for frame in kept:
            if frame.warm_up:
                frame.kept = False
                latest.append(frame)
            else:
                _keep(latest)
        held.extend([item] if kept else [])
        while held and not (latest and held[0].frames[-1].number >= latest[0].number):
            yield held.popleft()
        if item.frames and clock.is_past(item.frames[-1].position):
            break
    yield from held


def _keep(frames: deque[Frame]) -> None:
    while frames:
        frames.pop().kept = True
