"""Short vectors of integers for the kernels, in portable LLVM IR.

Left to itself, the vectoriser multiplies pixels in 32-bit lanes and takes three times as long.
These say "16-bit lanes, products added in pairs", which is one instruction on x86 and two on Arm.
"""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from executor.video.engines.cpu.geometry import LANES, STRIP
from executor.video.engines.grid import LEVEL_BITS

primitive: Callable[[Callable[..., Any]], Any] = intrinsic
_Type: Any = types.Type


class _Vector(_Type):  # type: ignore[misc]
    def __init__(self, lanes: int, bits: int) -> None:
        self.llvm = ir.VectorType(ir.IntType(bits), lanes)
        super().__init__(f"{lanes} x int{bits}")


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))
SHORTS, _PAIRS, _INTS = _Vector(LANES, 16), _Vector(LANES // 2, 32), _Vector(2 * LANES, 32)


def defined(result: Any, parameters: Iterable[Any], build: Callable[..., Any]) -> Any:
    return result(*parameters), lambda context, builder, _, values: build(builder, *values)


def _like(vector: Any, bits: int) -> Any:
    return ir.VectorType(ir.IntType(bits), vector.type.count)


def _pick(builder: Any, one: Any, other: Any, lanes: Iterable[int]) -> Any:
    order = list(lanes)
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(one, other, mask)


def _spread(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(None), value, ir.IntType(32)(0))
    return _pick(builder, first, first, [0] * kind.count)


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def bytes_at(builder: Any, address: Any) -> Any:
    """LANES unsigned bytes, as int16."""
    return builder.zext(_load(builder, address, ir.VectorType(ir.IntType(8), LANES)), SHORTS.llvm)


def _store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def _repeated_pair(builder: Any, address: Any, kind: Any) -> Any:
    pair = _load(builder, address, ir.IntType(32))
    return builder.bitcast(_spread(builder, pair, ir.VectorType(pair.type, kind.count // 2)), kind)


def _rounded(builder: Any, vector: Any, bits: Any) -> Any:
    shifts, one = _spread(builder, bits, vector.type), vector.type([1] * vector.type.count)
    return builder.ashr(builder.add(vector, builder.shl(one, builder.sub(shifts, one))), shifts)


def _pair_products(builder: Any, one: Any, other: Any) -> Any:
    products = builder.mul(*(builder.sext(each, _like(each, 32)) for each in (one, other)))
    halves = (range(start, one.type.count, 2) for start in (0, 1))
    return builder.add(*(_pick(builder, products, products, half) for half in halves))


@primitive
def pointer(_: Any, address: Any, item: Any) -> Any:
    """An address as a pointer to `item`, which can be indexed."""
    kind = types.CPointer(item.instance_type)
    return kind(types.int64, item), lambda context, builder, _, values: builder.inttoptr(
        values[0], context.get_value_type(kind)
    )


@primitive
def load_shorts(_: Any, address: Any) -> Any:
    return defined(SHORTS, [types.int64], lambda b, at: _load(b, at, SHORTS.llvm))


@primitive
def repeated(_: Any, value: Any) -> Any:
    """One int16 in every lane."""
    return defined(SHORTS, [types.int16], lambda b, x: _spread(b, x, SHORTS.llvm))


@primitive
def no_pairs(_: Any) -> Any:
    """Zeros of the kind that `pair_products` gives."""
    return defined(_PAIRS, [], lambda b: _PAIRS.llvm(None))


@primitive
def no_ints(_: Any) -> Any:
    """Zeros of the kind that `blend` gives."""
    return defined(_INTS, [], lambda b: _INTS.llvm(None))


@primitive
def plus(_: Any, one: Any, other: Any) -> Any:
    return defined(one, [one, one], lambda b, x, y: b.add(x, y))


@primitive
def pair_products(_: Any, one: Any, other: Any) -> Any:
    """The products of two vectors of int16, with neighbours added, as int32."""
    return defined(_PAIRS, [SHORTS, SHORTS], _pair_products)


@primitive
def blend(_: Any, upper: Any, lower: Any, weights: Any) -> Any:
    """2 * LANES bytes at each of two addresses, weighed by the two int16 at a third, and added.

    Masks and shifts are cheaper than shuffles, so the int32 lanes hold bytes 0, 4, 8... and then
    bytes 1, 5, 9... and so on. `store_blended` puts them back in order.
    """

    def build(builder: Any, upper_at: Any, lower_at: Any, weights_at: Any) -> Any:
        x, y = (_load(builder, at, _PAIRS.llvm) for at in (upper_at, lower_at))
        low, high, sixteen = (_PAIRS.llvm([value] * 8) for value in (0xFFFF, -0x10000, 16))
        halves = (
            builder.or_(builder.and_(x, low), builder.shl(y, sixteen)),
            builder.or_(builder.lshr(x, sixteen), builder.and_(y, high)),
        )
        pair, sums = _repeated_pair(builder, weights_at, SHORTS.llvm), []
        for half in (builder.bitcast(each, SHORTS.llvm) for each in halves):
            even = builder.and_(half, half.type([0xFF] * LANES))
            odd = builder.lshr(half, half.type([8] * LANES))
            sums += [_pair_products(builder, each, pair) for each in (even, odd)]
        joined = [_pick(builder, sums[at], sums[at + 1], range(LANES)) for at in (0, 2)]
        return _pick(builder, joined[0], joined[1], range(2 * LANES))

    return defined(_INTS, [types.int64] * 3, build)


@primitive
def store_blended(_: Any, address: Any, sums: Any, shift: Any) -> Any:
    """As `store_rounded`, for results of `blend`."""

    def build(builder: Any, at: Any, x: Any, bits: Any) -> None:
        x = _rounded(builder, x, bits)
        even, odd = (
            _pick(builder, x, x, (start + lane // 2 + lane % 2 * LANES for lane in range(LANES)))
            for start in (0, LANES // 2)
        )
        _store(builder, at, builder.or_(even, builder.shl(odd, odd.type([16] * LANES))))

    return defined(types.void, [types.int64, _INTS, types.int32], build)


@primitive
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, as int64."""

    def build(builder: Any, x: Any) -> Any:
        bits = 2 * x.type.element.width
        wide = builder.sext(x, _like(x, bits))
        add_up = builder.module.declare_intrinsic(
            f"llvm.vector.reduce.add.v{x.type.count}i{bits}",
            fnty=ir.FunctionType(ir.IntType(bits), [wide.type]),
        )
        return builder.sext(builder.call(add_up, [wide]), ir.IntType(64))

    return defined(types.int64, [vector], build)


@primitive
def store_cells(_: Any, out: Any, address: Any, stride: Any, side: Any, shift: Any) -> Any:
    """Sum each square of a strip of STRIP bytes, and store `sum << LEVEL_BITS >> shift` as int16.

    `side` is a constant: 8, 16 or 32.
    """
    if not isinstance(side, types.IntegerLiteral):
        return None

    def build(builder: Any, to: Any, at: Any, step: Any, _: Any, bits: Any) -> Any:
        pairs = ir.VectorType(ir.IntType(16), STRIP // 2)
        sums = pairs(None)
        for _ in range(side.literal_value):
            row = _load(builder, at, pairs)
            both = builder.add(builder.and_(row, pairs(255)), builder.lshr(row, pairs(8)))
            sums, at = builder.add(sums, both), builder.add(at, step)
        sums = builder.zext(sums, _like(sums, 32))
        while (count := sums.type.count) > STRIP // side.literal_value:
            sums = builder.add(*(_pick(builder, sums, sums, range(n, count, 2)) for n in (0, 1)))
        bits = _spread(builder, builder.trunc(bits, ir.IntType(32)), sums.type)
        cells = builder.lshr(builder.shl(sums, sums.type(LEVEL_BITS)), bits)
        _store(builder, to, builder.trunc(cells, _like(cells, 16)))

    return defined(types.none, [types.int64] * 3 + [side, types.int64], build)


@primitive
def repeated_pair(_: Any, address: Any) -> Any:
    """The two int16 at an address, over and over."""
    return defined(SHORTS, [types.int64], lambda b, at: _repeated_pair(b, at, SHORTS.llvm))


@primitive
def transpose_pairs(_: Any, source: Any, stride: Any, destination: Any) -> Any:
    """Take 8 rows of 8 pairs of int16, and store their columns one after another."""

    def build(builder: Any, at: Any, step: Any, to: Any) -> None:
        def offset(start: Any, index: int, size: Any) -> Any:
            return builder.add(start, builder.mul(size, size.type(index)))

        rows = [_load(builder, offset(at, index, step), _PAIRS.llvm) for index in range(8)]
        for distance in (1, 2, 4):  # swap the corners of ever larger squares
            upper = [lane + (8 - distance) * bool(lane & distance) for lane in range(8)]
            lower = [lane + distance for lane in upper]
            for index in (index for index in range(8) if not index & distance):
                pair = rows[index], rows[index + distance]
                rows[index] = _pick(builder, *pair, upper)
                rows[index + distance] = _pick(builder, *pair, lower)
        for index, row in enumerate(rows):
            _store(builder, offset(to, index, to.type(2 * LANES)), row)

    return defined(types.void, [types.int64] * 3, build)


@primitive
def store_rounded(_: Any, address: Any, vector: Any, shift: Any) -> Any:
    """Store int32 lanes as int16, divided by 2 ** shift and rounded."""

    def build(builder: Any, at: Any, x: Any, bits: Any) -> None:
        _store(builder, at, builder.trunc(_rounded(builder, x, bits), _like(x, 16)))

    return defined(types.void, [types.int64, vector, types.int32], build)
