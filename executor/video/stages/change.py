"""Where two pictures differ beyond noise. `motion_area` and a plugin's gate both go by this.

Sensor noise and a new keyframe move most cells a little, so how far the typical cell has moved sets
the threshold. What is left of them lies in lone cells, while anything that moves changes several.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from executor.protocol.video_spec import Rectangle
from executor.video.engines.grid import LEVEL_BITS, Cells, Grid, grid_of
from executor.video.formats import Layout, Orientation

_LEVEL = 1 << LEVEL_BITS
_LEAST_THRESHOLD, _MOST_THRESHOLD = 5 * _LEVEL, 14 * _LEVEL
_LARGEST_NOISE = 4 * _LEVEL  # more counts as this, so that movement does not pass for noise


@frozen(eq=False)
class Change:
    _watched: NDArray[np.int16] | None  # 0 for each cell that the mask touches, and otherwise 1

    @staticmethod
    @lru_cache(maxsize=64)
    def of(layout: Layout, view: Orientation, mask: tuple[Rectangle, ...]) -> "Change":
        grid = grid_of(layout)
        watched = np.ones(grid.shape, np.int16)
        for x, y, width, height in mask:
            across, down = (x, x + width), (y, y + height)
            if view.transposed:
                across, down = down, across
            rows = _touched(grid, layout.height, *down, flipped=view.flip_rows)
            columns = _touched(grid, layout.width, *across, flipped=view.flip_columns)
            watched[np.ix_(rows, columns)] = 0
        return Change(watched if mask else None)

    def area(self, before: Cells, after: Cells) -> Any:
        """The share of the whole picture that has changed. Leading axes broadcast."""
        moved = after - before
        np.abs(moved, out=moved)
        if self._watched is not None:
            moved *= self._watched
        *leading, rows, columns = moved.shape
        changed = (moved > _threshold(moved)).reshape(-1, rows * columns)
        counts = [np.count_nonzero(each) for each in _not_alone(changed, columns)]
        return np.reshape(counts, leading) / (rows * columns)


def _threshold(moved: Cells) -> Cells:
    """An encoder copies flat and quiet parts exactly, and they say nothing of the others' noise."""
    sample = np.minimum(moved[..., ::5, :], _LARGEST_NOISE)
    size, axes = sample.shape[-2] * sample.shape[-1], (-2, -1)
    noisy = np.maximum(np.sign(sample).sum(axes, np.int32, keepdims=True), size // 8 + 1)
    noise = sample.sum(axes, np.int32, keepdims=True) // noisy
    threshold: Cells = (2 * _LEVEL + 6 * noise).astype(np.int16)
    return threshold.clip(_LEAST_THRESHOLD, _MOST_THRESHOLD)


def _not_alone(changed: NDArray[np.bool_], columns: int) -> NDArray[np.bool_]:
    """Each picture is one line, which is quicker. So a row's end lies beside the next's start."""
    beside = np.zeros_like(changed)
    for step in (1, columns):
        beside[:, step:] |= changed[:, :-step]
        beside[:, :-step] |= changed[:, step:]
    return changed & beside


def _touched(
    grid: Grid, length: int, start: float, end: float, *, flipped: bool
) -> NDArray[np.bool_]:
    """Along one axis. The rounding keeps 0.1 + 0.2 from reaching into the next cell."""
    if flipped:
        start, end = 1 - end, 1 - start
    starts = grid.starts(length)
    return (starts < round(end * length, 6)) & (starts + grid.side > round(start * length, 6))
