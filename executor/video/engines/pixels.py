"""The arithmetic on single pixels, which the CPU's and the GPU's kernels share.

Arguments are int32, and so is every step: Numba would otherwise widen to 64 bits, which halves a
vector's lanes and doubles a GPU's instructions. `rendering` says how the pieces fit together.
"""

from collections.abc import Callable
from typing import Any

from numba.extending import register_jitable
from numpy import int32

from executor.video.engines.rendering import COLOUR_BITS, FRACTION_BITS, WEIGHT_BITS

shared: Callable[[Callable[..., Any]], Any] = register_jitable
_GREY = 128 << FRACTION_BITS
_LEVEL_BITS = COLOUR_BITS + FRACTION_BITS


@shared
def narrow(total: int32, depth: int) -> int32:
    """A weighted sum of codes of `depth` bits, as an 8-bit code with a fraction. Fits int16."""
    shift = WEIGHT_BITS - FRACTION_BITS + depth - 8
    return int32(int32(total + int32(1 << (shift - 1))) >> int32(shift))


@shared
def settle(total: int32) -> int32:
    """A weighted sum of narrowed values, in their own scale."""
    return int32(int32(total + (1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS)


@shared
def _level(scaled: int32) -> int32:
    return min(max(int32(scaled >> _LEVEL_BITS), int32(0)), int32(255))


@shared
def to_rgb(y: int32, u: int32, v: int32, colour: Any) -> tuple[int32, int32, int32]:
    """Levels from 0 to 255. `colour` is Rendering.colour, or a tuple of the same numbers."""
    grey = int32(int32(int32(y - colour[0]) * colour[1]) + (1 << (_LEVEL_BITS - 1)))
    u, v = int32(u - _GREY), int32(v - _GREY)
    return (
        _level(int32(grey + int32(v * colour[2]))),
        _level(int32(grey - int32(int32(u * colour[3]) + int32(v * colour[4])))),
        _level(int32(grey + int32(u * colour[5]))),
    )
