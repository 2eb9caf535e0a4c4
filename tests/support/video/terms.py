"""Terms to try the kernels with, and what their sums must be."""

import numpy as np

from executor.video.engines.terms import Pixel, Term, luma
from executor.video.stages.measures import TERMS
from executor.video.stages.measures.motion import difference
from executor.video.stages.measures.sharpness import laplacian

BASIC = (luma, difference, laplacian)


@Term
def every_operator(p):
    bright = (p.centre > 200 * p.scale) | (p.previous <= 3) & (p.left != p.right)
    return 5 * bright - abs(-p.above + 2 * (p.below >> 1)) + (7 - p.centre) * (p.left >= p.above)


@Term
def too_large_for_lanes(p):
    return (p.centre * p.previous) >> 8


# A new measure's terms are tried on both devices without being named here.
EVERY = (*TERMS, every_operator, too_large_for_lanes)


def rows_of(results, terms=BASIC):
    """For each picture, the sums of each term and of its square."""
    return np.column_stack([sums for term in terms for sums in results.sums[term]]).tolist()


def expected_rows(lumas, depth, terms):
    """The terms' own functions, on whole planes in NumPy."""
    rows = []
    for now, previous in zip(lumas, [lumas[0], *lumas], strict=False):
        padded = np.pad(now, 1)
        beside = padded[1:-1, :-2], padded[1:-1, 2:], padded[:-2, 1:-1], padded[2:, 1:-1]
        rows.append([])
        for term in terms:
            values = term.function(Pixel(now, previous, *beside, 1 << depth - 8)).astype(np.int64)
            inside = values[1:-1, 1:-1] if term.border else values
            rows[-1] += [int(inside.sum()), int((inside**2).sum())]
    return rows


def expected_cells(luma, depth, side):
    """Each cell's mean in 64ths of an 8-bit level, rounded down."""
    tops, lefts = ([*range(0, length - side, side), length - side] for length in luma.shape)
    sums = [[luma[y : y + side, x : x + side].sum() for x in lefts] for y in tops]
    return (np.array(sums) * 64 // (side**2 * 2 ** (depth - 8))).tolist()


# Width, height and the side of a cell.
GRIDS = [(2, 2, 2), (70, 6, 4), (8, 8, 8), (134, 70, 8), (1400, 770, 16), (2056, 2050, 32)]
