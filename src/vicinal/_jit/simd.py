"""What kernels do with vectors, beyond the operators.

Offsets count items from the start of a C-contiguous array of any shape. Under
NUMBA_BOUNDSCHECK=1 every load and store is checked, as ordinary indexing is.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from vicinal._jit import jittable
from vicinal._jit.internals import FEATURES, cgutils
from vicinal._jit.vector import (
    I32,
    I64,
    Emitter,
    Vector,
    address,
    arithmetic,
    call,
    cast,
    comparison,
    extreme,
    intrinsic_suffix,
    join,
    primitive,
    shuffle,
    spread,
)

# Float32 lanes of which the CPU's registers hold four running sums, with room for the operands.
FLOAT32_TILE = 64 if "+avx512f" in FEATURES else 16
# How many of a comparison's lanes are stored at once. Joining more costs more than it saves.
_MASK_LANES = 8 if "+avx2" in FEATURES and "+avx512f" not in FEATURES else 16


@primitive
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    result = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = context.get_value_type(result)
        return builder.load(address(context, builder, array, args[0], args[1], kind), align=1)

    return result(array, types.intp, lanes), emit


@primitive
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store `vector`, converted to the array's type."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        value = cast(context, builder, args[2], vector, Vector(array.dtype, vector.lanes))
        builder.store(
            value, address(context, builder, array, args[0], args[1], value.type), align=1
        )

    return types.void(array, types.intp, vector), emit


@primitive
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch the cache line at `offset`, which may lie outside the array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        line = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))

    return types.void(array, types.intp), emit


@primitive
def per_line(_: Any, array: Any) -> Any:
    """The items in a cache line, as a constant."""
    return types.int64(array), lambda *_: I64(512 // array.dtype.bitwidth)


@jittable
def fetch_row(rows: np.ndarray, row: int) -> None:
    """Start to fetch a row. The CPU follows on by itself after the first few cache lines."""
    width, line = rows.shape[1], per_line(rows)
    at = row * width
    end = at + lesser(width, 8 * line) - 1
    while at < end:
        prefetch(rows, at)
        at += line
    prefetch(rows, end)


@primitive
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    result = Vector(types.unliteral(scalar), lanes.literal_value)
    return result(scalar, lanes), lambda c, b, s, a: cast(c, b, a[0], scalar, result)


@primitive
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as `dtype`. A float must fit an integer type, and is cut toward zero."""
    result = Vector(dtype.instance_type, vector.lanes)
    return result(vector, dtype), lambda c, b, s, a: cast(c, b, a[0], vector, result)


@primitive
def lane_numbers(_: Any, lanes: Any) -> Any:
    result = Vector(types.int32, lanes.literal_value)
    return result(lanes), lambda c, b, s, a: c.get_value_type(result)(list(range(result.lanes)))


@primitive
def like(_: Any, array: Any, scalar: Any) -> Any:
    """A number in the type of an array's items."""
    return array.dtype(array, array.dtype), lambda c, b, s, a: a[1]


@primitive
def leading_bits(_: Any, value: Any) -> Any:
    """The top 32 bits of a float or of each lane: in order, for values that are not negative."""
    is_vector = isinstance(value, Vector)
    width = (value.dtype if is_vector else value).bitwidth

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = ir.VectorType(ir.IntType(width), value.lanes) if is_vector else ir.IntType(width)
        top = builder.lshr(builder.bitcast(args[0], whole), whole(width - 32))
        return builder.trunc(top, context.get_value_type(signature.return_type))

    return (Vector(types.int32, value.lanes) if is_vector else types.int32)(value), emit


@primitive
def largest_with(_: Any, leading: Any) -> Any:
    """The largest float64 with these `leading_bits`, or NaN for those of infinity."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        top = builder.shl(builder.zext(args[0], I64), I64(32))
        return builder.bitcast(builder.or_(top, I64(2**32 - 1)), ir.DoubleType())

    return types.float64(types.int32), emit


@primitive
def multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z, fused where the CPU can: so for bounds only, never for distances."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        factor = cast(context, builder, args[1], y, x)
        name = f"llvm.fmuladd.{intrinsic_suffix(factor.type)}"
        return call(builder, name, factor.type, args[0], factor, args[2])

    return x(x, y, z), emit


@primitive
def shift_up(_: Any, vector: Any) -> Any:
    """Each lane moved up by one, with zero in the first."""
    lanes = [vector.lanes, *range(vector.lanes - 1)]
    return vector(vector), lambda c, b, s, a: shuffle(b, a[0], a[0].type(None), lanes)


@primitive
def last_lane(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), lambda c, b, s, a: b.extract_element(a[0], I32(vector.lanes - 1))


@primitive
def lane_count(_: Any, vector: Any) -> Any:
    return types.int64(vector), lambda *_: I64(vector.lanes)


@primitive
def row_starts(_: Any, rows: Any, numbers: Any, first: Any, vector: Any) -> Any:
    """For each lane of `vector`, where a row of `numbers[first:]` starts. The last one repeats."""
    result = types.UniTuple(types.intp, vector.lanes)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        width = builder.extract_value(context.make_array(rows)(context, builder, args[0]).shape, 1)
        last = builder.sub(context.make_array(numbers)(context, builder, args[1]).nitems, I64(1))
        starts = []
        for lane in range(vector.lanes):
            at = extreme("<")(builder, types.intp, builder.add(args[2], I64(lane)), last)
            number = builder.load(address(context, builder, numbers, args[1], at, I32))
            starts.append(builder.mul(builder.zext(number, I64), width))
        return context.make_tuple(builder, result, starts)

    return result(rows, numbers, types.intp, vector), emit


@primitive
def columns(_: Any, array: Any, starts: Any, offset: Any, width: Any) -> Any:
    """Transpose: lane i of float64 vector j is the item at starts[i] + offset + j.

    The `width` is 1, or else 4 for a multiple of four `starts`.
    """
    count, height = width.literal_value, starts.count
    result = types.UniTuple(Vector(types.float64, height), count)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind, runs = context.get_value_type(Vector(array.dtype, count)), []
        for start in cgutils.unpack_tuple(builder, args[1]):
            place = address(context, builder, array, args[0], builder.add(start, args[2]), kind)
            runs.append(builder.load(place, align=1))
        each = _transposed(builder, runs) if count == 4 else [join(builder, runs)]
        kind = Vector(array.dtype, height)
        wide = [cast(context, builder, column, kind, result.dtype) for column in each]
        return context.make_tuple(builder, result, wide)

    return result(array, starts, types.intp, width), emit


def _transposed(builder: Any, runs: list) -> list:
    """In steps that are one instruction each. Left to itself, LLVM takes twice as many."""
    n = len(runs)

    def mixed(x: Any, y: Any, pattern: tuple[int, ...]) -> Any:
        return shuffle(builder, x, y, (first + i for first in range(0, n, 4) for i in pattern))

    a, b, c, d = (join(builder, runs[i::4]) for i in range(4))
    columns = []
    for i in (0, 2):
        pairs = [mixed(x, y, (i, n + i, i + 1, n + i + 1)) for x, y in ((a, b), (c, d))]
        columns += [mixed(pairs[0], pairs[1], (j, j + 1, n + j, n + j + 1)) for j in (0, 2)]
    return columns


@primitive
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen`, a scalar or a vector, where the mask is set, and the vector `other` elsewhere."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(args[0], cast(context, builder, args[1], chosen, other), args[2])

    return other(mask, chosen, other), emit


@primitive
def bits(_: Any, mask: Any) -> Any:
    """A comparison's lanes as the bits of an integer."""
    packed = ir.IntType(mask.lanes)
    return types.int64(mask), lambda c, b, s, a: b.zext(b.bitcast(a[0], packed), I64)


@primitive
def store_bits(_: Any, array: Any, offset: Any, mask: Any) -> Any:
    """Store a comparison's lanes as bits, from bit `offset` on. Both come in whole bytes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        step = min(mask.lanes, _MASK_LANES)
        for first in range(0, mask.lanes, step):
            part = shuffle(builder, args[2], args[2], range(first, first + step))
            at = builder.add(builder.lshr(args[1], I64(3)), I64(first // 8))
            place = address(context, builder, array, args[0], at, ir.IntType(step))
            builder.store(builder.bitcast(part, ir.IntType(step)), place, align=1)

    return types.void(array, types.intp, mask), emit


@primitive
def lowest_bit(_: Any, mask: Any) -> Any:
    return types.uint64(types.int64), lambda c, b, s, a: b.cttz(a[0], cgutils.true_bit)


@primitive
def count_bits(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda c, b, s, a: b.ctpop(a[0])


def _halve(builder: Any, combine: Emitter, dtype: Any, value: Any, lanes: int) -> Any:
    while (half := value.type.count // 2) >= lanes:
        halves = (shuffle(builder, value, value, range(i, i + half)) for i in (0, half))
        value = combine(builder, dtype, *halves)
    return value


def _reduction(combine: Emitter) -> Any:
    @primitive
    def reduce(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            one = _halve(builder, combine, vector.dtype, args[0], 1)
            return builder.extract_element(one, I32(0))

        return vector.dtype(vector), emit

    return reduce


@primitive
def any_at_most(_: Any, vector: Any, limit: Any) -> Any:
    """Cheaper than `bits(vector <= limit)`, where the answer is usually no."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        lanes = 256 // vector.dtype.bitwidth
        least = _halve(builder, extreme("<"), vector.dtype, args[0], lanes)
        mask = comparison("<=")(builder, vector.dtype, least, spread(builder, args[1], lanes))
        return builder.icmp_unsigned(
            "!=", builder.bitcast(mask, ir.IntType(lanes)), ir.IntType(lanes)(0)
        )

    return types.boolean(vector, vector.dtype), emit


def _scalar_extreme(sign: str) -> Any:
    @primitive
    def choose(typing: Any, x: Any, y: Any) -> Any:
        kind = typing.unify_pairs(types.unliteral(x), types.unliteral(y))
        return kind(kind, kind), lambda c, b, s, a: extreme(sign)(b, kind, *a)

    return choose


# As `min` and `max` of two numbers, but one instruction, and with nothing to compile.
lesser, greater = _scalar_extreme("<"), _scalar_extreme(">")
lane_sum = _reduction(arithmetic("fadd", "add"))
lane_min = _reduction(extreme("<"))
lane_max = _reduction(extreme(">"))
