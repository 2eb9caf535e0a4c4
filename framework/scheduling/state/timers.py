"""Events that fall due later."""

import heapq
import itertools

from framework.scheduling.events import Timer


class Timers:
    """Each timer has one time: setting it again moves it."""

    def __init__(self) -> None:
        self._due: dict[Timer, float] = {}
        self._heap: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()

    def __contains__(self, timer: Timer) -> bool:
        return timer in self._due

    def set(self, timer: Timer, at: float) -> None:
        if self._due.get(timer) != at:
            self._due[timer] = at
            heapq.heappush(self._heap, (at, next(self._order), timer))
        if len(self._heap) > 2 * len(self._due) + 64:  # most were moved or cancelled
            self._heap = sorted(each for each in self._heap if self._due.get(each[2]) == each[0])

    def hasten(self, timer: Timer, at: float) -> None:
        self.set(timer, min(at, self._due.get(timer, at)))

    def cancel(self, timer: Timer) -> None:
        self._due.pop(timer, None)

    def shift(self, seconds: float) -> None:
        self._due = {timer: at + seconds for timer, at in self._due.items()}
        self._heap = sorted((at + seconds, order, timer) for at, order, timer in self._heap)

    def next_time(self) -> float | None:
        while self._heap:
            at, _, timer = self._heap[0]
            if self._due.get(timer) == at:
                return at
            heapq.heappop(self._heap)
        return None

    def pop_due(self, now: float) -> Timer | None:
        at = self.next_time()
        if at is None or at > now:
            return None
        timer = heapq.heappop(self._heap)[2]
        del self._due[timer]
        return timer
