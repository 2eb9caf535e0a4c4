"""The CUDA kernels. Each takes a whole batch: the grid's z is the picture.

Arrays are flat. `samples` holds the pictures one after another, each as NVDEC gives it: rows with
no padding, and codes of more than 8 bits in the high bits of 16 (`shift` brings them down).
Neighbouring threads read neighbouring samples, and no thread waits for another.
"""

import warnings
from collections.abc import Callable
from typing import Any

from numba import cuda
from numpy import int32, int64

from executor.video.engines import pixels
from executor.video.engines.contract import (
    DIFFERENCE_ABSOLUTE,
    DIFFERENCE_SQUARED,
    LAPLACIAN,
    LAPLACIAN_SQUARED,
    LUMA,
    LUMA_SQUARED,
    SUMS,
)

BLOCK = 128
STRIP_ROWS = 64  # how far down one thread of `measure` goes
# Each sum is kept in one part for each lane of a warp, so a warp's additions make one transaction.
PARTS = 32

warnings.filterwarnings("ignore", message=r".*Grid size \d+ will likely result in GPU under-util")


def _kernel(function: Callable[..., None]) -> Any:
    try:
        return cuda.jit(function, cache=True)
    except RuntimeError:  # no folder to cache in is writable
        return cuda.jit(function)


@_kernel
def measure(
    samples: Any, first: int, pitch: int, width: int, height: int, shift: int, known: int, sums: Any
) -> None:
    """Add to sums[picture, SUMS, PARTS]. A thread goes down one column of one strip of rows.

    Pictures start at `first`, `pitch` apart. Before them is the last one's luma, if `known`.
    """
    x, strip, picture = cuda.grid(3)
    if x >= width:
        return
    top = strip * STRIP_ROWS
    at = first + picture * pitch + top * width + x
    back = pitch if picture > 0 else first if known else 0
    inside = 0 < x < width - 1
    above = int32(samples[at - width] >> shift) if top > 0 else int32(0)
    centre = int32(samples[at] >> shift)
    luma = luma_squared = moved = moved_squared = edges = edges_squared = int64(0)
    for y in range(top, min(top + STRIP_ROWS, height)):
        luma += centre
        luma_squared += int64(centre) * centre
        difference = int32(centre - int32(samples[at - back] >> shift))
        moved += abs(difference)
        moved_squared += int64(difference) * difference
        if y < height - 1:
            below = int32(samples[at + width] >> shift)
            if inside and y > 0:
                left, right = int32(samples[at - 1] >> shift), int32(samples[at + 1] >> shift)
                edge = pixels.laplacian(centre, left, right, above, below)
                edges += edge
                edges_squared += int64(edge) * edge
            above, centre = centre, below
        at += width
    part = picture * SUMS * PARTS + x % PARTS
    cuda.atomic.add(sums, part + LUMA * PARTS, luma)
    cuda.atomic.add(sums, part + LUMA_SQUARED * PARTS, luma_squared)
    cuda.atomic.add(sums, part + DIFFERENCE_ABSOLUTE * PARTS, moved)
    cuda.atomic.add(sums, part + DIFFERENCE_SQUARED * PARTS, moved_squared)
    cuda.atomic.add(sums, part + LAPLACIAN * PARTS, edges)
    cuda.atomic.add(sums, part + LAPLACIAN_SQUARED * PARTS, edges_squared)


@_kernel
def resize_down(
    samples: Any,
    first: int,
    pitch: int,
    width: int,
    height: int,
    shift: int,
    planes: int,
    luma_taps: Any,
    chroma_taps: Any,
    narrowed: Any,
) -> None:
    """Fill narrowed[picture, row, plane, width]: Y, then U and V interleaved or one by one.

    Taps are tables with a column for each output: its first sample, and below that its weights.
    """
    column, row, picture = cuda.grid(3)
    if column >= planes * width:
        return
    plane = 0 if column < width else 1 if column < 2 * width else 2
    taps = luma_taps if plane == 0 else chroma_taps
    at = first + picture * pitch + (plane * (height - 1) + taps[0, row]) * width + column
    total = int32(0)
    for tap in range(1, taps.shape[0]):
        total = int32(total + taps[tap, row] * int32(samples[at] >> shift))
        at += width
    line = picture * taps.shape[1] + row
    narrowed[line * planes * width + column] = pixels.narrow(total, 16 - shift if shift else 8)


@cuda.jit(device=True)  # type: ignore[untyped-decorator]
def _filter_across(narrowed: Any, start: int, step: int, taps: Any, column: int) -> Any:
    at = start + taps[0, column] * step
    total = int32(0)
    for tap in range(1, taps.shape[0]):
        total = int32(total + taps[tap, column] * int32(narrowed[at]))
        at += step
    return pixels.settle(total)


@_kernel
def resize_across_to_rgb(
    narrowed: Any,
    width: int,
    planes: int,
    luma_taps: Any,
    chroma_taps: Any,
    colour: Any,
    levels: Any,
    images: Any,
    first: int,
    steps: tuple[int, int, int, int],
) -> None:
    """Finish one pixel. `steps` lead through `images` by picture, row, column and channel."""
    column, row, picture = cuda.grid(3)
    if column >= luma_taps.shape[1]:
        return
    line = (picture * cuda.gridDim.y + row) * planes * width
    step, to_v = (2, 1) if planes == 2 else (1, width)
    y = _filter_across(narrowed, line, 1, luma_taps, column)
    u = _filter_across(narrowed, line + width, step, chroma_taps, column)
    v = _filter_across(narrowed, line + width + to_v, step, chroma_taps, column)
    red, green, blue = pixels.to_rgb(y, u, v, colour)
    at = first + picture * steps[0] + row * steps[1] + column * steps[2]
    images[at] = levels[0, red]
    images[at + steps[3]] = levels[1, green]
    images[at + 2 * steps[3]] = levels[2, blue]


@_kernel
def repeat(image: Any, images: Any, first: int) -> None:
    """Start each picture's image as a copy of this one, for the bars of a letterbox."""
    at, _, picture = cuda.grid(3)
    if at < image.size:
        images[first + picture * image.size + at] = image[at]
