"""A cut is a picture that is suddenly unlike the one before it."""

import numpy as np

from executor.video.engines.terms import luma
from executor.video.stages.measure import Column, Measure, Pictures, Values, before
from executor.video.stages.measures.luma import luma_mean
from executor.video.stages.measures.motion import difference

_CUT_CHANGE = 0.6
_CUT_RISE = 2.5
_EXPOSURE_SWING = 40.0  # of the mean, between two rows, that a camera may make by itself
_FLAT_VARIANCE = 400.0  # keeps noise, or one car on an empty road, from being a new picture


def scene_cut(pictures: Pictures) -> Values:
    """`change` is about one minus the correlation of the two pictures.

    It is near 0 for the same scene, however its exposure swings, and near 1 for unrelated ones.
    Fast movement raises it too, but not all at once.
    """
    mean, variance = luma_mean(pictures), pictures.variance(luma) / pictures.scale**2
    squared = pictures.mean_square(difference) / pictures.scale**2
    shift = np.abs(mean - before(mean))
    leap = (2 * np.maximum(shift - _EXPOSURE_SWING, 0)) ** 2  # all that two flat pictures differ by
    unlike = np.maximum(squared - shift**2, 0) + leap
    change = np.where(
        squared > 0, unlike / (variance + before(variance) + leap + _FLAT_VARIANCE), 0
    )
    return (change > _CUT_CHANGE) & (change > _CUT_RISE * before(change))


MEASURE = Measure([luma, difference], [Column("scene_cut", scene_cut, np.bool_)], order=4)
