"""The table's figures, from an engine's integer sums."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from executor.video.engines import contract

HISTORY = 2  # a row depends on this many before it

_CUT_CHANGE = 0.6
_CUT_RISE = 2.5
_EXPOSURE_SWING = 40.0  # of the mean, between two rows, that a camera may make by itself
_FLAT_VARIANCE = 400.0  # keeps noise, or one car on an empty road, from being a new picture


def figures(sums: NDArray[np.int64], sizes: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
    """Columns for consecutive pictures. `sizes` holds each one's width, height and depth."""
    width, height, depth = sizes.T
    scale = 2.0 ** (depth - 8)
    pixels = width * height
    inner = np.maximum(np.maximum(width - 2, 0) * np.maximum(height - 2, 0), 1)

    def moments(plain: int, squared: int, count: NDArray[Any]) -> tuple[Any, Any]:
        mean = sums[:, plain] / count / scale
        return mean, np.maximum(sums[:, squared] / count / scale**2 - mean**2, 0)

    mean, variance = moments(contract.LUMA, contract.LUMA_SQUARED, pixels)
    motion = sums[:, contract.DIFFERENCE_ABSOLUTE] / pixels / scale
    squared_difference = sums[:, contract.DIFFERENCE_SQUARED] / pixels / scale**2
    return {
        "luma_mean": mean,
        "luma_std": np.sqrt(variance),
        "motion": motion,
        "sharpness": moments(contract.LAPLACIAN, contract.LAPLACIAN_SQUARED, inner)[1],
        "scene_cut": _scene_cuts(mean, variance, motion, squared_difference),
    }


def _before(values: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([values[:1], values[:-1]])


def _scene_cuts(
    mean: NDArray[Any], variance: NDArray[Any], motion: NDArray[Any], squared: NDArray[Any]
) -> NDArray[np.bool_]:
    """A cut is a picture that is suddenly unlike the one before it.

    `change` is about one minus their correlation: near 0 for the same scene, however its exposure
    swings, and near 1 for unrelated ones. Fast movement raises it too, but not all at once.
    """
    shift = np.abs(mean - _before(mean))
    leap = (2 * np.maximum(shift - _EXPOSURE_SWING, 0)) ** 2  # all that two flat pictures differ by
    unlike = np.maximum(squared - shift**2, 0) + leap
    change = np.where(
        motion > 0, unlike / (variance + _before(variance) + leap + _FLAT_VARIANCE), 0
    )
    cuts: NDArray[np.bool_] = (change > _CUT_CHANGE) & (change > _CUT_RISE * _before(change))
    return cuts
