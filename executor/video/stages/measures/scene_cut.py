"""A cut is a picture that is suddenly unlike the one before it.

Each is reduced to a few hundred patches, and described by which of two nearby patches is brighter.
That stays the same in the dark and as exposure swings. And each part of the picture counts the
same, so one bright car cannot outweigh the road.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from executor.video.engines.grid import LEVEL_BITS, Cells
from executor.video.stages.measure import Column, Measure, Pairs, Pictures, Values, before

_CUT_SCORE = 0.72
_CUT_RISE = 0.38  # fast movement raises the score too, but not all at once
_PATCHES = 500
_APART = 2  # patches
_LEAST_DETAIL = 0.1  # keeps one object on a flat background from being a new picture
_LEAST_SHARE = 0.5  # of the picture that is not bars; with less, it is a light in the night
# In 8-bit levels:
_BLACK = 17
_BLACK_NOISE = 0.7
_LEAST_SPREAD = 2.0  # a dark camera's keyframes can change its patches by half of this
_FLAT_LEAP = 37  # with the above, two flat pictures are a cut from 52 levels apart

Patches = NDArray[np.float32]  # [pictures, rows, columns]
Marks = NDArray[np.bool_]  # for each patch


def unlikeness(pairs: Pairs) -> Values:
    """Near 0 for the same scene, and near 1 for unrelated ones."""
    patches = _patches(pairs.cells)
    change = patches[1:] - patches[:-1]
    is_black = (patches[1:] <= _BLACK) & (np.abs(change) < _BLACK_NOISE)
    is_bar = _bars(is_black)
    share = np.maximum(1 - is_bar.mean(axis=(1, 2)), _LEAST_SHARE)
    spread, shift = change.var(axis=(1, 2)) / share, change.mean(axis=(1, 2))
    disagreement = _disagreement(patches, ~(is_black | is_bar), share)
    contrast = patches.var(axis=(1, 2))
    if_flat = shift**2 / (shift**2 + _FLAT_LEAP**2 + 20 * (contrast[1:] + contrast[:-1]))
    return np.maximum(disagreement * spread / (spread + _LEAST_SPREAD**2), if_flat)


def _patches(cells: Cells) -> Patches:
    count, rows, columns = cells.shape
    side = min(max(round((rows * columns / _PATCHES) ** 0.5), 1), rows, columns)
    rows, columns = rows // side, columns // side
    coarse = cells[:, : rows * side] >> 2  # so that eight add up within int16
    down = coarse.reshape(count, rows, side, -1).sum(axis=2, dtype=np.int16).astype(np.float32)
    sums: Any = sum(down[:, :, at : columns * side : side] for at in range(side))
    patches: Patches = sums / (side**2 << LEVEL_BITS - 2)
    return patches


def _bars(is_black: Marks) -> Marks:
    """Black rows and columns, and the next ones, which may lie across a bar's edge."""
    rows, columns = (np.asarray(is_black.all(axis=axis)) for axis in (2, 1))
    for lines in (rows, columns):
        lines[:, 1:] |= lines[:, :-1]
        lines[:, :-1] |= lines[:, 1:]
    return rows[:, :, None] | columns[:, None, :]


def _disagreement(patches: Patches, counts: Marks, share: Values) -> Values:
    """About one minus the correlation of the differences, each limited to a level either way."""
    unlike = detail = 0
    for near, far in (
        (np.s_[:, _APART:], np.s_[:, :-_APART]),
        (np.s_[:, :, _APART:], np.s_[:, :, :-_APART]),
    ):
        order, counted = (patches[near] - patches[far]).clip(-1, 1), counts[near] & counts[far]
        old, new = order[:-1] * counted, order[1:] * counted
        unlike += ((new - old) ** 2).sum(axis=(1, 2))
        detail += (new**2 + old**2).sum(axis=(1, 2))
    return unlike / (detail + _LEAST_DETAIL * 2 * patches[0].size * share)


def scene_score(pictures: Pictures) -> Values:
    return np.nan_to_num(pictures.compared[unlikeness])


def scene_cut(pictures: Pictures) -> Values:
    score = scene_score(pictures)
    return (score > _CUT_SCORE) & (score > before(score) + _CUT_RISE)


MEASURE = Measure(
    [],
    [Column("scene_score", scene_score), Column("scene_cut", scene_cut, np.bool_)],
    comparisons=[unlikeness],
    order=4,
)
