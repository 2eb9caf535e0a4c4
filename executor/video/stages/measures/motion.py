"""How much a picture differs from the previous row's."""

from typing import Any

from executor.video.engines.terms import Pixel, Term
from executor.video.stages.measure import Column, Measure, Pictures, Values


@Term
def difference(pixel: Pixel) -> Any:
    return abs(pixel.centre - pixel.previous)


def motion(pictures: Pictures) -> Values:
    return pictures.mean(difference) / pictures.scale


MEASURE = Measure([difference], [Column("motion", motion)], order=2)
