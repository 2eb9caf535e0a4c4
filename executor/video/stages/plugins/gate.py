"""`"when": "moving"`: which frames a plugin must see. No I/O."""

from collections.abc import Iterable

from executor.video.engines.grid import Cells
from executor.video.formats import Layout
from executor.video.stages.change import Change

LONGEST_SECONDS = 10


class Gate:
    """It compares with the last frame that it let through, so that slow change adds up."""

    def __init__(self) -> None:
        self._seen: tuple[Layout, Cells, float] | None = None
        self._previous = 0.0  # the time of the last row

    def passes(
        self, layout: Layout, change: Change, cells: Cells, times: Iterable[float]
    ) -> list[bool]:
        passed = []
        for picture, time in zip(cells, times, strict=True):
            passed.append(self._is_needed(layout, change, picture, time))
            if passed[-1]:
                self._seen = layout, picture.copy(), time
            self._previous = time
        return passed

    def _is_needed(self, layout: Layout, change: Change, picture: Cells, time: float) -> bool:
        if self._seen is None or self._seen[0] != layout or time < self._previous:
            return True
        _, seen, seen_at = self._seen
        next_time = 2 * time - self._previous  # the next row may be too late
        return round(next_time - seen_at, 6) > LONGEST_SECONDS or change.area(seen, picture) > 0
