"""Where two pictures differ beyond noise. `motion_area` and a plugin's gate both go by this."""

from functools import lru_cache
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from executor.protocol.video_spec import Rectangle
from executor.video.engines.grid import LEVEL_BITS, Cells, Grid, grid_of
from executor.video.formats import Layout, Orientation

_THRESHOLD = 3 << LEVEL_BITS


@frozen(eq=False)
class Change:
    _watched: NDArray[np.bool_]  # the cells that no rectangle of the mask touches

    @staticmethod
    @lru_cache(maxsize=64)
    def of(layout: Layout, view: Orientation, mask: tuple[Rectangle, ...]) -> "Change":
        grid = grid_of(layout)
        watched = np.ones(grid.shape, np.bool_)
        for x, y, width, height in mask:
            across, down = (x, x + width), (y, y + height)
            if view.transposed:
                across, down = down, across
            rows = _touched(grid, layout.height, *down, flipped=view.flip_rows)
            columns = _touched(grid, layout.width, *across, flipped=view.flip_columns)
            watched[np.ix_(rows, columns)] = False
        return Change(watched)

    def area(self, before: Cells, after: Cells) -> Any:
        """The share of the whole picture that has changed. Leading axes broadcast."""
        changed = (np.abs(after - before) > _THRESHOLD) & self._watched
        return changed.sum(axis=(-2, -1)) / self._watched.size


def _touched(
    grid: Grid, length: int, start: float, end: float, *, flipped: bool
) -> NDArray[np.bool_]:
    """Along one axis. The rounding keeps 0.1 + 0.2 from reaching into the next cell."""
    if flipped:
        start, end = 1 - end, 1 - start
    starts = grid.starts(length)
    return (starts < round(end * length, 6)) & (starts + grid.side > round(start * length, 6))
