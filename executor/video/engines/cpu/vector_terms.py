"""Runs a term on LANES 8-bit pixels at once, by calling it on values whose operators emit IR."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from executor.video.engines.cpu import vectors
from executor.video.engines.cpu.geometry import LANES
from executor.video.engines.terms import Pixel, Term

LARGEST = 1023
LONGEST_RUN = 1024 * LANES  # of values up to LARGEST, whose squares still fit 32-bit lanes


def fits_lanes(term: Term) -> bool:
    """Whether it stays small: tried on every pair of codes, among the extremes of neighbours."""
    codes = np.indices((256, 256, 2, 2, 2, 2), sparse=True)
    pixel = Pixel._make([*codes[:2], *(255 * each for each in codes[2:]), 1])
    narrow = Pixel._make(np.int16(each) for each in pixel)
    values = term.function(pixel)
    return bool(np.abs(values).max() <= LARGEST and (values == term.function(narrow)).all())


def on_lanes(term: Term) -> Any:
    """A primitive of the pixels' address, the stride to the next row, and the previous address."""

    def build(builder: Any, at: Any, stride: Any, previous_at: Any) -> Any:
        one = at.type(1)
        beside = (step(at, by) for by in (one, stride) for step in (builder.sub, builder.add))
        loaded = (vectors.bytes_at(builder, each) for each in (at, previous_at, *beside))
        return term.function(Pixel._make([*(_Lanes(builder, each) for each in loaded), 1])).vector

    @vectors.primitive
    def values(_: Any, at: Any, stride: Any, previous_at: Any) -> Any:
        return vectors.defined(vectors.SHORTS, [types.int64] * 3, build)

    return values


def _arithmetic(instruction: str, *, reflected: bool = False) -> Callable[..., "_Lanes"]:
    def apply(self: "_Lanes", other: "_Lanes | int") -> "_Lanes":
        operands = [self.vector, self.like(other)][:: -1 if reflected else 1]
        return _Lanes(self.builder, operator.methodcaller(instruction, *operands)(self.builder))

    return apply


def _comparison(sign: str) -> Callable[..., Any]:
    def apply(self: "_Lanes", other: "_Lanes | int") -> "_Lanes":
        holds = self.builder.icmp_signed(sign, self.vector, self.like(other))
        return _Lanes(self.builder, self.builder.zext(holds, self.vector.type))

    return apply


class _Lanes:
    def __init__(self, builder: Any, vector: Any) -> None:
        self.builder, self.vector = builder, vector

    def like(self, other: "_Lanes | int") -> Any:
        return other.vector if isinstance(other, _Lanes) else self.vector.type([other] * LANES)

    __add__ = __radd__ = _arithmetic("add")
    __mul__ = __rmul__ = _arithmetic("mul")
    __and__ = __rand__ = _arithmetic("and_")
    __or__ = __ror__ = _arithmetic("or_")
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", reflected=True)
    __rshift__ = _arithmetic("ashr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __neg__(self) -> "_Lanes":
        return _Lanes(self.builder, self.builder.sub(self.like(0), self.vector))

    def __abs__(self) -> "_Lanes":
        is_negative = self.builder.icmp_signed("<", self.vector, self.like(0))
        return _Lanes(self.builder, self.builder.select(is_negative, (-self).vector, self.vector))
