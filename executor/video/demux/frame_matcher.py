"""Says which frame each picture is, as it leaves the decoder."""

from collections import deque

from executor.video.demux.timeline import Clock, Feed, Frame

_STAMPS_REMEMBERED = 256  # far more than a decoder holds back


class FrameMatcher:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._planned: deque[Frame] = deque()
        self._unplanned: dict[int, tuple[int | None, int, bool]] = {}
        self._hidden: set[int] = set()
        self._surprises = 0

    @property
    def surprises(self) -> int:
        """After the flush: how many frames did not come out as planned."""
        return self._surprises + len(self._planned)

    def expect(self, feed: Feed) -> None:
        self._planned.extend(feed.frames or ())
        for coded in feed.packets:
            if coded.hidden:
                self._hidden.add(coded.stamp)
            elif feed.frames is None:
                self._hidden.discard(coded.stamp)
                self._unplanned[coded.stamp] = (coded.pts, coded.duration, coded.keyframe)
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
                self._surprises += 1
        elif planned or not self._unplanned:
            self._surprises += 1
            return None
        duration = next(reversed(self._unplanned.values()))[1]
        return self._clock.tick(*self._unplanned.get(stamp, (None, duration, False)))
