"""The CUDA kernels. Each takes a whole batch: the grid's z is the picture.

They take bare addresses, as `native` launches them without Numba. `samples` holds the pictures one
after another, `pitch` apart from `first`, each as NVDEC gives it: rows with no padding, and codes
of more than 8 bits in the high bits of 16 (`shift` brings them down). Neighbouring threads read
neighbouring samples, and no thread waits for another.
"""

import inspect
from collections.abc import Callable
from typing import Any

from numba import cuda, types
from numba.cuda.np.numpy_support import carray
from numpy import int32, int64

from executor.video.engines import pixels
from executor.video.engines.gpu.geometry import PARTS, STRIP_ROWS
from executor.video.engines.grid import LEVEL_BITS
from executor.video.engines.terms import Pixel, Term

_UNSIGNED = {1: types.uint8, 2: types.uint16, 4: types.uint32}


def _compiled(*items: Any) -> Callable[[Callable[..., None]], Any]:
    """The first parameters point to `items`, and the others are int64."""

    def compile_now(function: Callable[..., None]) -> Any:
        numbers = len(inspect.signature(function).parameters) - len(items)
        return cuda.jit(types.void(*map(types.CPointer, items), *[types.int64] * numbers))(function)

    return compile_now


def sum_term(sample_bytes: int, term: Term) -> Any:
    """Add a term and its square to sums[picture, 2, PARTS]. A thread takes a column of one strip.

    If the previous batch's last luma is `known`, it is at the start of `samples`.
    """
    border, on_one = term.border, pixels.shared(term.function)

    @_compiled(_UNSIGNED[sample_bytes], types.int64)
    def kernel(
        samples: Any,
        sums: Any,
        first: int,
        pitch: int,
        width: int,
        height: int,
        shift: int,
        scale: int,
        known: int,
    ) -> None:
        x, strip, picture = cuda.grid(3)
        if not border <= x < width - border:
            return
        top = border + strip * STRIP_ROWS
        at = first + picture * pitch + top * width + x
        back = pitch if picture > 0 else first if known else 0
        values = squares = int64(0)
        for _ in range(top, min(top + STRIP_ROWS, height - border)):
            # The compiler drops the loads that the term does not use.
            pixel = Pixel(
                int32(samples[at] >> shift),
                int32(samples[at - back] >> shift),
                int32(samples[at - border] >> shift),
                int32(samples[at + border] >> shift),
                int32(samples[at - border * width] >> shift),
                int32(samples[at + border * width] >> shift),
                int32(scale),
            )
            value = int64(on_one(pixel))
            values, squares, at = values + value, squares + value * value, at + width
        parts, part = carray(sums, cuda.gridDim.z * 2 * PARTS), picture * 2 * PARTS + x % PARTS
        cuda.atomic.add(parts, part, values)
        cuda.atomic.add(parts, part + PARTS, squares)

    return kernel


def average_cells(sample_bytes: int) -> Any:
    """Fill cells[picture, row, column], as `grid` describes them. A thread takes one cell.

    A warp reads a stretch of each row a byte from every cell at a time, which the cache serves.
    """

    @_compiled(_UNSIGNED[sample_bytes], types.int16)
    def kernel(
        samples: Any,
        cells: Any,
        first: int,
        pitch: int,
        width: int,
        height: int,
        shift: int,
        side: int,
        columns: int,
        cell_shift: int,
    ) -> None:
        column, row, picture = cuda.grid(3)
        if column >= columns:
            return
        top, left = min(row * side, height - side), min(column * side, width - side)
        at = first + picture * pitch + top * width + left
        codes = int64(0)
        for _ in range(side):
            line = int32(0)
            for x in range(side):
                line = int32(line + int32(samples[at + x] >> shift))
            codes, at = codes + line, at + width
        cell = (picture * cuda.gridDim.y + row) * columns + column
        cells[cell] = codes << LEVEL_BITS >> cell_shift

    return kernel


def resize_down(sample_bytes: int) -> Any:
    """Fill narrowed[picture, row, plane, width]: Y, then U and V interleaved or one by one.

    Taps are tables with a column for each output: its first sample, and below that its weights.
    """

    @_compiled(_UNSIGNED[sample_bytes], types.int16, types.int32, types.int32)
    def kernel(
        samples: Any,
        narrowed: Any,
        luma_taps: Any,
        chroma_taps: Any,
        luma_count: int,
        chroma_count: int,
        first: int,
        pitch: int,
        width: int,
        height: int,
        shift: int,
        planes: int,
    ) -> None:
        column, row, picture = cuda.grid(3)
        if column >= planes * width:
            return
        rows = cuda.gridDim.y
        plane = 0 if column < width else 1 if column < 2 * width else 2
        taps, count = (luma_taps, luma_count) if plane == 0 else (chroma_taps, chroma_count)
        at = first + picture * pitch + (plane * (height - 1) + taps[row]) * width + column
        total = int32(0)
        for tap in range(1, count + 1):
            total = int32(total + taps[tap * rows + row] * int32(samples[at] >> shift))
            at += width
        line = picture * rows + row
        narrowed[line * planes * width + column] = pixels.narrow(total, 16 - shift if shift else 8)

    return kernel


@pixels.shared
def _filter_across(
    narrowed: Any, start: int, step: int, taps: Any, count: int, column: int, columns: int
) -> Any:
    at = start + taps[column] * step
    total = int32(0)
    for tap in range(1, count + 1):
        total = int32(total + taps[tap * columns + column] * int32(narrowed[at]))
        at += step
    return pixels.settle(total)


def resize_across_to_rgb(element_bytes: int) -> Any:
    """A thread finishes one pixel. The steps lead through `images`, from its element `first`."""
    element = _UNSIGNED[element_bytes]  # floats are looked up in `levels`, as bits

    @_compiled(types.int16, element, element, types.int32, types.int32, types.int32)
    def kernel(
        narrowed: Any,
        images: Any,
        levels: Any,
        colour: Any,
        luma_taps: Any,
        chroma_taps: Any,
        luma_count: int,
        chroma_count: int,
        columns: int,
        width: int,
        planes: int,
        first: int,
        picture_step: int,
        row_step: int,
        column_step: int,
        channel_step: int,
    ) -> None:
        column, row, picture = cuda.grid(3)
        if column >= columns:
            return
        line = (picture * cuda.gridDim.y + row) * planes * width
        step, to_v = (2, 1) if planes == 2 else (1, width)
        chroma = (step, chroma_taps, chroma_count, column, columns)
        y = _filter_across(narrowed, line, 1, luma_taps, luma_count, column, columns)
        u = _filter_across(narrowed, line + width, *chroma)
        v = _filter_across(narrowed, line + width + to_v, *chroma)
        red, green, blue = pixels.to_rgb(y, u, v, colour)
        at = first + picture * picture_step + row * row_step + column * column_step
        images[at] = levels[red]
        images[at + channel_step] = levels[256 + green]
        images[at + 2 * channel_step] = levels[512 + blue]

    return kernel


def repeat() -> Any:
    """Start each picture's image as a copy of one of `size` bytes, for the bars of a letterbox."""

    @_compiled(types.uint8, types.uint8)
    def kernel(image: Any, images: Any, size: int) -> None:
        at, _, picture = cuda.grid(3)
        if at < size:
            images[picture * size + at] = image[at]

    return kernel
