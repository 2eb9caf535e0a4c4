"""How much a picture differs from the previous row's, and over how much of its area."""

from typing import Any

import numpy as np

from executor.video.engines.terms import Pixel, Term
from executor.video.stages.measure import Column, Measure, Pairs, Pictures, Values


@Term
def difference(pixel: Pixel) -> Any:
    return abs(pixel.centre - pixel.previous)


def changed_area(pairs: Pairs) -> Values:
    return pairs.change.area(pairs.cells[:-1], pairs.cells[1:])


def motion(pictures: Pictures) -> Values:
    return pictures.mean(difference) / pictures.scale


def motion_area(pictures: Pictures) -> Values:
    area = pictures.compared[changed_area]
    return np.ma.MaskedArray(area, np.isnan(area))


MEASURE = Measure(
    [difference],
    [Column("motion", motion), Column("motion_area", motion_area)],
    comparisons=[changed_area],
    order=2,
)
