"""How much fine detail a picture has: the variance of its Laplacian."""

from typing import Any

from executor.video.engines.terms import Pixel, Term
from executor.video.stages.measure import Column, Measure, Pictures, Values


@Term
def laplacian(pixel: Pixel) -> Any:
    return pixel.left + pixel.right + pixel.above + pixel.below - 4 * pixel.centre


def sharpness(pictures: Pictures) -> Values:
    return pictures.variance(laplacian) / pictures.scale**2


MEASURE = Measure([laplacian], [Column("sharpness", sharpness)], order=3)
