"""How bright a picture is, and how much contrast it has."""

import numpy as np

from executor.video.engines.terms import luma
from executor.video.stages.measure import Column, Measure, Pictures, Values


def luma_mean(pictures: Pictures) -> Values:
    return pictures.mean(luma) / pictures.scale


def luma_std(pictures: Pictures) -> Values:
    return np.sqrt(pictures.variance(luma) / pictures.scale**2)


MEASURE = Measure([luma], [Column("luma_mean", luma_mean), Column("luma_std", luma_std)], order=1)
