"""How a decoded picture becomes an upright RGB image: the tables that both engines' kernels follow.

Each plane is resized on its own, down first and then across, and colour is converted at the final
size. All of it is integer arithmetic (see `pixels`), so every engine gives the same bytes. For the
pixel at (row, column) of the resized picture, still in its stored orientation:

    for each of Y, U and V, with its taps `down` and `across`:
        narrowed[x] = narrow(sum(down.weights[row, i] * plane[down.first[row] + i, x]), depth)
        value = settle(sum(across.weights[column, i] * narrowed[across.first[column] + i]))
    for channel, level in enumerate(to_rgb(y, u, v, colour)):
        image.flat[offset + row * row_step + column * column_step + channel * channel_step] = (
            levels[channel, level]
        )
"""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from executor.protocol.video_spec import Tensors
from executor.video.formats import Layout, Orientation

WEIGHT_BITS = 14  # each output's weights add up to 1 << WEIGHT_BITS
FRACTION_BITS = 6  # resized values are 8-bit codes with this many bits after the point
COLOUR_BITS = 13

# Kr and Kb by H.273 code. Untagged pictures are BT.601 at every size, as in FFmpeg and OpenCV.
_BT601 = (0.299, 0.114)
_MATRICES = {
    1: (0.2126, 0.0722),
    4: (0.30, 0.11),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
    10: (0.2627, 0.0593),
}


@frozen(eq=False)
class Taps:
    """A filter along one axis. No tap lies outside the plane, and no weight is negative."""

    first: NDArray[np.int32]  # [outputs]
    weights: NDArray[np.int16]  # [outputs, taps]


@frozen(eq=False)
class Rendering:
    """Equal requests give the same object, so an engine may keep its own copies by identity."""

    shape: tuple[int, int, int]  # of one image: HWC for uint8, CHW for floats
    luma_down: Taps
    luma_across: Taps
    chroma_down: Taps
    chroma_across: Taps
    colour: NDArray[np.int32]  # [6], for pixels.to_rgb
    levels: NDArray[Any]  # [3, 256] of the image's dtype; view as unsigned to avoid float16 code
    offset: int  # this and the steps count elements, and steps may be negative
    row_step: int
    column_step: int
    channel_step: int
    blank: NDArray[Any] | None  # an image to start from, if the picture leaves bars uncovered

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.levels.dtype

    @property
    def image_bytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize


@lru_cache(maxsize=32)
def plan_rendering(layout: Layout, view: Orientation, target: Tensors) -> Rendering:
    width, height = target.size
    shown_width, shown_height = view.shown_size(layout)
    scales = (width / shown_width, height / shown_height)
    covered = (width, height)
    used = (1.0, 1.0)  # the share of the picture's width and height, about its centre
    if target.fit == "letterbox":
        covered = (
            max(1, round(shown_width * min(scales))),
            max(1, round(shown_height * min(scales))),
        )
    elif target.fit == "crop":
        used = (scales[0] / max(scales), scales[1] / max(scales))

    levels = _levels(target)
    planar = target.dtype != "uint8"
    shape = (3, height, width) if planar else (height, width, 3)
    steps = (1, width) if planar else (3, 3 * width)
    offset = (width - covered[0]) // 2 * steps[0] + (height - covered[1]) // 2 * steps[1]
    blank = None
    if covered != (width, height):
        black = levels[:, :1, None] if planar else levels[:, 0]
        blank = np.broadcast_to(black, shape).copy()

    across, down = (1, 0) if view.transposed else (0, 1)
    columns, column_step = covered[across], steps[across]
    rows, row_step = covered[down], steps[down]
    if view.flip_columns:
        offset, column_step = offset + (columns - 1) * column_step, -column_step
    if view.flip_rows:
        offset, row_step = offset + (rows - 1) * row_step, -row_step

    shift_across, shift_down = layout.chroma_shift
    return Rendering(
        shape=shape,
        luma_down=_taps(layout.height, used[down], rows),
        luma_across=_taps(layout.width, used[across], columns),
        chroma_down=_taps(layout.height, used[down], rows, shift_down),
        chroma_across=_taps(layout.width, used[across], columns, shift_across),
        colour=_colour(layout),
        levels=levels,
        offset=offset,
        row_step=row_step,
        column_step=column_step,
        channel_step=width * height if planar else 1,
        blank=blank,
    )


def _taps(length: int, used: float, outputs: int, shift: int = 0) -> Taps:
    """A triangle filter, widened when shrinking so that it does not alias.

    A subsampled plane is filtered as if each sample were repeated, which is how FFmpeg converts at
    full size. So the result is that of converting first and resizing after, short of clipping.
    """
    scale = length * used / outputs
    radius = max(scale, 1.0)
    centres = length * (1 - used) / 2 + (np.arange(outputs) + 0.5) * scale - 0.5
    positions = np.floor(centres - radius)[:, None] + np.arange(1, int(np.ceil(2 * radius)) + 2)
    shares = np.maximum(0, 1 - np.abs(positions - centres[:, None]) / radius)
    shares[(positions < 0) | (positions >= length)] = 0
    # Rounding the running total keeps each output's sum exact.
    totals = np.rint(np.cumsum(shares, axis=1) / shares.sum(axis=1)[:, None] * (1 << WEIGHT_BITS))
    whole = np.diff(totals, axis=1, prepend=0).astype(np.int16)

    output, tap = np.nonzero(whole)
    sample = positions[output, tap].astype(np.int32) >> shift
    first = sample[np.searchsorted(output, np.arange(outputs))]
    count = int((sample - first[output]).max()) + 1
    first = np.minimum(first, -(-length >> shift) - count).astype(np.int32)
    weights = np.zeros((outputs, count), np.int16)
    np.add.at(weights, (output, sample - first[output]), whole[output, tap])
    return Taps(first, weights)


def _colour(layout: Layout) -> NDArray[np.int32]:
    red, blue = _MATRICES.get(layout.matrix, _BT601)
    green = 1 - red - blue
    if layout.full_range:
        black = 0
        luma = chroma = (255 << (layout.depth - 8)) / ((1 << layout.depth) - 1)
    else:
        black, luma, chroma = 16, 255 / 219, 255 / 224
    red_v, blue_u = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma
    gains = (luma, red_v, blue_u * blue / green, red_v * red / green, blue_u)
    scaled = [round(gain * (1 << COLOUR_BITS)) for gain in gains]
    return np.array([black << FRACTION_BITS, *scaled], np.int32)


def _levels(target: Tensors) -> NDArray[Any]:
    levels = np.tile(np.arange(256.0), (3, 1))
    if target.dtype != "uint8":
        levels = (levels / 255 - np.array(target.mean)[:, None]) / np.array(target.std)[:, None]
    return levels.astype(target.dtype)
