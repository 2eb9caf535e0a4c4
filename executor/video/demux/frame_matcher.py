"""Says which frame each picture is, as it leaves the decoder."""

from collections import deque

from attrs import define

from executor.video.demux.timeline import Clock, Feed, Frame

_STAMPS_REMEMBERED = 256  # far more than a decoder holds back
_MOST_REORDERED = 16


@define
class _Unplanned:
    pts: int | None
    duration: int
    keyframe: bool
    may_be_late: bool
    has_come: bool = False


class FrameMatcher:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._planned: deque[Frame] = deque()
        self._unplanned: dict[int, _Unplanned] = {}
        self._hidden: set[int] = set()
        self.missed = 0  # frames so far that did not come out as planned
        self._last_start = -1  # the stamp of a picture that no earlier packet's can follow

    @property
    def surprises(self) -> int:
        """After the flush: how many frames did not come out as planned."""
        return self.missed + len(self._planned)

    def expect(self, feed: Feed) -> None:
        self._planned.extend(feed.frames or ())
        for coded in feed.packets:
            if coded.hidden:
                self._hidden.add(coded.stamp)
            elif feed.frames is None:
                self._unplanned[coded.stamp] = _Unplanned(
                    coded.pts, coded.duration, coded.keyframe, coded.may_be_late
                )
                if len(self._unplanned) > _STAMPS_REMEMBERED:
                    del self._unplanned[next(iter(self._unplanned))]

    def identify(self, stamp: int) -> Frame | None:
        planned = self._planned
        if planned and planned[0].stamp in (stamp, None):
            return planned.popleft()
        if stamp in self._hidden:
            return None
        if stamp in self._unplanned or any(frame.stamp == stamp for frame in planned):
            while planned:
                frame = planned.popleft()
                if frame.stamp == stamp:
                    return frame
                self.missed += 1
        elif planned or not self._unplanned:
            self.missed += 1
            return None
        return self._tick(stamp)

    def _tick(self, stamp: int) -> Frame:
        own = self._unplanned.get(stamp)
        if own is None:
            return self._clock.tick(None, next(reversed(self._unplanned.values())).duration, False)
        if own.keyframe or self._last_start < 0:
            self._last_start = stamp
        if own.may_be_late:  # it takes the earliest time of the pictures that it has overtaken
            for earlier in range(max(self._last_start, stamp - _MOST_REORDERED), stamp):
                other = self._unplanned.get(earlier)
                if other and not other.has_come and (other.pts or 0) < (own.pts or 0):
                    own.pts, other.pts = other.pts, own.pts
        own.has_come = True
        return self._clock.tick(own.pts, own.duration, own.keyframe)
