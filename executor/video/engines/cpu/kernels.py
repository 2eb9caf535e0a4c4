"""The CPU's kernels. They take bare addresses and allocate nothing: `native` says why.

8-bit samples go LANES at a time. Deeper ones, and the ends of rows, go one by one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import int16, int32, int64

from executor.video.engines.cpu.geometry import BAND, LANES, STRIP
from executor.video.engines.cpu.vector_terms import LONGEST_RUN, fits_lanes, on_lanes
from executor.video.engines.cpu.vectors import (
    blend,
    load_shorts,
    no_ints,
    no_pairs,
    pair_products,
    plus,
    pointer,
    repeated,
    repeated_pair,
    store_blended,
    store_cells,
    store_rounded,
    total,
    transpose_pairs,
)
from executor.video.engines.grid import LEVEL_BITS
from executor.video.engines.pixels import narrow, shared, to_rgb
from executor.video.engines.rendering import FRACTION_BITS, WEIGHT_BITS
from executor.video.engines.terms import Pixel, Term

_NARROWING = WEIGHT_BITS - FRACTION_BITS


def sum_term(sample_bytes: int, term: Term) -> Callable[..., None]:
    """Put the sums of a term and of its square at `out`. Strides are in bytes."""
    sample: Any = np.uint8 if sample_bytes == 1 else np.uint16
    longest_run = LONGEST_RUN if sample_bytes == 1 and fits_lanes(term) else 0
    border, on_one = term.border, shared(term.function)
    on_many = on_lanes(term)

    def kernel(
        plane: int,
        stride: int,
        previous: int,
        previous_stride: int,
        width: int,
        height: int,
        scale: int,
        out: int,
    ) -> None:
        values = squares = int64(0)
        run = min(max(width - 2 * border, 0), longest_run) // LANES * LANES
        for y in range(border, height - border):
            row_at, old_at = plane + y * stride, previous + y * previous_stride
            many_values = many_squares = no_pairs()
            for x in range(border, border + run, LANES):
                many = on_many(row_at + x, stride, old_at + x)
                many_values = plus(many_values, pair_products(many, repeated(1)))
                many_squares = plus(many_squares, pair_products(many, many))
            values, squares = values + total(many_values), squares + total(many_squares)
            row, old = pointer(row_at, sample), pointer(old_at, sample)
            above = pointer(row_at - border * stride, sample)
            below = pointer(row_at + border * stride, sample)
            for x in range(border + run, width - border):
                beside = int64(row[x - border]), int64(row[x + border])
                around = (*beside, int64(above[x]), int64(below[x]))
                value = int64(on_one(Pixel(int64(row[x]), int64(old[x]), *around, scale)))
                values, squares = values + value, squares + value * value
        sums = pointer(out, int64)
        sums[0], sums[1] = values, squares

    return kernel


def average_cells(sample_bytes: int) -> Callable[..., None]:
    """Put the picture's cells at `out`, as `grid` describes them."""
    sample: Any = np.uint8 if sample_bytes == 1 else np.uint16

    def kernel(
        plane: int, stride: int, width: int, height: int, side: int, shift: int, out: int
    ) -> None:
        step = 2 * STRIP // side
        for row in range((height + side - 1) // side):
            band = plane + min(row * side, height - side) * stride
            strips = width // STRIP if sample_bytes == 1 and 8 <= side <= STRIP else 0
            for strip in range(band, band + strips * STRIP, STRIP):
                if side == 8:
                    store_cells(out, strip, stride, 8, shift)
                elif side == 16:
                    store_cells(out, strip, stride, 16, shift)
                else:
                    store_cells(out, strip, stride, 32, shift)
                out += step
            for column in range(strips * STRIP // side, (width + side - 1) // side):
                at, codes = band + min(column * side, width - side) * sample_bytes, int64(0)
                for y in range(side):
                    for x in range(side):
                        codes += pointer(at + y * stride, sample)[x]
                pointer(out, int16)[0] = codes << LEVEL_BITS >> shift
                out += 2

    return kernel


def resize(sample_bytes: int) -> Callable[..., None]:
    """Resize one plane to int16 at `out`, as [bands, columns, BAND rows].

    A band's rows are filtered down, then turned on their side, so that filtering across has a row
    in each lane. Weights are padded with zeros to pairs, and taps `across` start at even columns.
    `scratch` has room for 2 * BAND rows of `pitch` bytes, each at least LANES samples too long.
    """
    sample: Any = np.uint8 if sample_bytes == 1 else np.uint16

    def kernel(
        plane: int,
        stride: int,
        out: int,
        depth: int,
        width: int,
        scratch: int,
        pitch: int,
        rows: int,
        down_taps: int,
        down_first: int,
        down_weights: int,
        columns: int,
        across_taps: int,
        across_first: int,
        across_weights: int,
    ) -> None:
        tops, lefts = pointer(down_first, int32), pointer(across_first, int32)
        turned = scratch + BAND * pitch
        down_pairs, across_pairs = (down_taps + 1) // 2, (across_taps + 1) // 2
        for band in range(0, rows, BAND):
            for row in range(band, min(band + BAND, rows)):
                top, weights = plane + tops[row] * stride, down_weights + 4 * down_pairs * row
                narrowed = scratch + (row - band) * pitch
                if sample_bytes == 1 and width >= 2 * LANES:
                    _filter_bytes_down(top, stride, width, weights, down_taps, narrowed)
                    continue
                for x in range(width):
                    weighed = 0
                    for tap in range(down_taps):
                        code = int32(pointer(top + tap * stride, sample)[x])
                        weighed += pointer(weights, int16)[tap] * code
                    pointer(narrowed, int16)[x] = narrow(int32(weighed), depth)
            for x in range(0, width, LANES):
                transpose_pairs(scratch + 2 * x, pitch, turned + 2 * BAND * x)
            weights = across_weights
            for column in range(columns):
                at = turned + 2 * BAND * lefts[column]
                sums = no_pairs()
                for _ in range(across_pairs):
                    sums = plus(sums, pair_products(load_shorts(at), repeated_pair(weights)))
                    at, weights = at + 2 * LANES, weights + 4
                store_rounded(out + 2 * (band * columns + BAND * column), sums, WEIGHT_BITS)

    return kernel


@shared
def _filter_bytes_down(
    top: int, stride: int, width: int, weights: int, taps: int, out: int
) -> None:
    for start in range(0, width, 2 * LANES):
        x = min(start, width - 2 * LANES)  # the last step overlaps the one before
        sums, at = no_ints(), top + x
        for pair in range(taps // 2):
            sums = plus(sums, blend(at, at + stride, weights + 4 * pair))
            at += 2 * stride
        if taps % 2:
            sums = plus(sums, blend(at, at, weights + 2 * (taps - 1)))
        store_blended(out + 2 * x, sums, _NARROWING)


def paint(element_bytes: int) -> Callable[..., None]:
    """Turn three resized planes, one after the other at `planes`, into the RGB image at `out`."""
    element: Any = {1: np.uint8, 2: np.uint16, 4: np.uint32}[element_bytes]

    def kernel(
        out: int,
        planes: int,
        rows: int,
        columns: int,
        colour_at: int,
        levels_at: int,
        row_step: int,
        column_step: int,
        channel_step: int,
    ) -> None:
        c = pointer(colour_at, int32)
        colour = (c[0], c[1], c[2], c[3], c[4], c[5])
        levels = pointer(levels_at, element)
        plane_bytes = 2 * columns * ((rows + BAND - 1) // BAND * BAND)
        image = pointer(out, element)
        for band in range(0, rows, BAND):
            at = planes + 2 * band * columns
            y, u = pointer(at, int16), pointer(at + plane_bytes, int16)
            v = pointer(at + 2 * plane_bytes, int16)
            # Converting in place vectorises, which the scattered writes after it cannot.
            for x in range(BAND * columns):
                y[x], u[x], v[x] = to_rgb(int32(y[x]), int32(u[x]), int32(v[x]), colour)
            for row in range(min(BAND, rows - band)):
                at = (band + row) * row_step
                for x in range(row, BAND * columns, BAND):
                    image[at] = levels[np.uint8(y[x])]
                    image[at + channel_step] = levels[256 + np.uint8(u[x])]
                    image[at + 2 * channel_step] = levels[512 + np.uint8(v[x])]
                    at += column_step

    return kernel
