"""A picture reduced to the mean luma of square cells, which is small enough to compare on the host.

Every cell is whole: the last of a row or column overlaps its neighbour where it must. Both engines
give the same integers, `(sum of the cell's codes << LEVEL_BITS) >> shift`.
"""

from functools import lru_cache

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from executor.video.formats import Layout

LEVEL_BITS = 6  # a cell is an 8-bit level with this many bits after the point, and so fits int16
SMALLEST_SIDE = 8  # fewer pixels would not average out the noise
_MOST_CELLS = 16384  # 8 pixels a side at 720p, and 16 at 1080p

Cells = NDArray[np.int16]  # [..., rows, columns], as stored and not upright


@frozen
class Grid:
    side: int  # a power of two
    rows: int
    columns: int
    shift: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def bytes_each(self) -> int:
        return 2 * self.rows * self.columns

    def starts(self, length: int) -> NDArray[np.int64]:
        """The first pixel of each cell, along the picture's width or height."""
        return np.minimum(np.arange(0, length, self.side), length - self.side)


@lru_cache(maxsize=64)
def grid_of(layout: Layout) -> Grid:
    width, height, side = layout.width, layout.height, SMALLEST_SIDE
    while width * height > _MOST_CELLS * side**2:
        side *= 2
    while side > min(width, height):
        side //= 2
    shift = 2 * (side.bit_length() - 1) + layout.depth - 8
    return Grid(side, -(-height // side), -(-width // side), shift)
