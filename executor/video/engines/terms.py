"""Arithmetic on one pixel, which each engine compiles into a kernel that sums it over a picture."""

import inspect
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

NEIGHBOURS = ("left", "right", "above", "below")


class Pixel(NamedTuple):
    """Y codes as they are stored, at any depth."""

    centre: Any
    previous: Any  # in the picture before. With none of the same size and depth, it is `centre`
    left: Any
    right: Any
    above: Any
    below: Any
    scale: Any  # how many codes make one level of 8 bits


@frozen(eq=False)
class Term:
    """Decorates a function of a `Pixel` that gives a whole number.

    It is run on many pixels at once, so it may use + - * >> & |, comparisons and abs, but no `if`.
    """

    function: Callable[[Pixel], Any]

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def border(self) -> int:
        """How many pixels at each edge are left out, as they lack a neighbour that it reads."""
        pixel = _NotingPixel()
        self.function(pixel)  # type: ignore[arg-type]
        return int(not pixel.read.isdisjoint(NEIGHBOURS))

    @cached_property
    def source(self) -> bytes:
        """Tells a cached kernel that is out of date."""
        return self.name.encode() + Path(inspect.getfile(self.function)).read_bytes()


@Term
def luma(pixel: Pixel) -> Any:
    return pixel.centre


class _NotingPixel:
    def __init__(self) -> None:
        self.read: set[str] = set()

    def __getattr__(self, name: str) -> NDArray[np.int64]:
        self.read.add(name)
        return np.ones(2, np.int64)  # two, so that an `if` fails here and not in a compiler
