"""The CPU's kernels. They take bare addresses and allocate nothing: `native` says why.

8-bit samples go LANES at a time. Deeper ones, and the ends of rows, go one by one through `pixels`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import int16, int32, int64

from executor.video.engines.cpu.native import BAND, LANES
from executor.video.engines.cpu.vectors import (
    blend,
    load_bytes,
    load_shorts,
    magnitude,
    minus,
    no_ints,
    no_pairs,
    pair_products,
    plus,
    pointer,
    repeated,
    repeated_pair,
    store_blended,
    store_rounded,
    total,
    transpose_pairs,
)
from executor.video.engines.pixels import laplacian, narrow, shared, to_rgb
from executor.video.engines.rendering import FRACTION_BITS, WEIGHT_BITS

_SHORT_RUN = 128 * LANES  # of 8-bit codes whose sums are sure to fit 16-bit lanes
_LONGEST_RUN = 1024 * LANES  # of 8-bit Laplacians whose squares are sure to fit 32-bit lanes
_NARROWING = WEIGHT_BITS - FRACTION_BITS


def measure(sample_bytes: int) -> Callable[..., None]:
    """Add engine.SUMS of a Y plane to those at `out`. Strides are in bytes."""
    sample: Any = np.uint8 if sample_bytes == 1 else np.uint16
    longest_run = _LONGEST_RUN if sample_bytes == 1 else 0

    def kernel(
        plane: int, stride: int, before: int, before_stride: int, width: int, height: int, out: int
    ) -> None:
        sums = pointer(out, int64)
        for y in range(height):
            row_at, old_at = plane + y * stride, before + y * before_stride
            run = min(width, longest_run) // LANES * LANES
            luma = squared = absolute = change_squared = int64(0)
            for start in range(0, run, _SHORT_RUN):
                codes = changes = repeated(0)
                squares = change_squares = no_pairs()
                for x in range(start, min(start + _SHORT_RUN, run), LANES):
                    now = load_bytes(row_at + x)
                    change = minus(now, load_bytes(old_at + x))
                    codes, changes = plus(codes, now), plus(changes, magnitude(change))
                    squares = plus(squares, pair_products(now, now))
                    change_squares = plus(change_squares, pair_products(change, change))
                luma, squared = luma + total(codes), squared + total(squares)
                absolute += total(changes)
                change_squared += total(change_squares)
            row, old = pointer(row_at, sample), pointer(old_at, sample)
            for x in range(run, width):
                code = int64(row[x])
                step = code - int64(old[x])
                luma, squared = luma + code, squared + code * code
                absolute, change_squared = absolute + abs(step), change_squared + step * step
            sums[0] += luma
            sums[1] += squared
            sums[2] += absolute
            sums[3] += change_squared
            if y == 0 or y == height - 1:
                continue

            run = min(max(width - 2, 0), longest_run) // LANES * LANES
            edges = squares = no_pairs()
            for at in range(row_at + 1, row_at + 1 + run, LANES):
                beside = plus(load_bytes(at - 1), load_bytes(at + 1))
                around = plus(beside, plus(load_bytes(at - stride), load_bytes(at + stride)))
                twice = plus(load_bytes(at), load_bytes(at))
                edge = minus(around, plus(twice, twice))
                edges = plus(edges, pair_products(edge, repeated(1)))
                squares = plus(squares, pair_products(edge, edge))
            plain, squared = total(edges), total(squares)
            above, below = pointer(row_at - stride, sample), pointer(row_at + stride, sample)
            for x in range(1 + run, width - 1):
                sides = int32(row[x - 1]), int32(row[x + 1]), int32(above[x]), int32(below[x])
                value = int64(laplacian(int32(row[x]), *sides))
                plain, squared = plain + value, squared + value * value
            sums[4] += plain
            sums[5] += squared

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
