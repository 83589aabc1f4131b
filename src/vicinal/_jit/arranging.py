"""Moving lanes by their values, with no branch: sorting them, and storing only some."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from vicinal._jit.internals import FEATURES, cgutils
from vicinal._jit.vector import (
    HAS_NEON,
    I32,
    I64,
    address,
    call,
    extreme,
    intrinsic_suffix,
    primitive,
    shuffle,
)

_BIT = ir.IntType(1)
_WORDS = ir.VectorType(I32, 8)  # one AVX2 register


@primitive
def sort_lanes(_: Any, vector: Any) -> Any:
    """The lanes in ascending order, by a bitonic network."""
    lanes = range(vector.lanes)
    # The network is laid across the lanes so that its commonest steps pair whole registers.
    registers = max(1, vector.lanes // _WORDS.count)
    home = [rank % registers * _WORDS.count + rank // registers for rank in lanes]
    ranks = [home.index(lane) for lane in lanes]

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = args[0]
        for stage in range(1, vector.lanes.bit_length()):
            for flip in [(1 << stage) - 1, *(1 << bit for bit in reversed(range(stage - 1)))]:
                other = shuffle(builder, value, value, (home[rank ^ flip] for rank in ranks))
                low, high = (extreme(sign)(builder, vector.dtype, value, other) for sign in "<>")
                picks = (i + vector.lanes * (rank > rank ^ flip) for i, rank in enumerate(ranks))
                value = shuffle(builder, low, high, picks)
        return shuffle(builder, value, value, home)

    return vector(vector), emit


@primitive
def store_chosen(_: Any, array: Any, offset: Any, vector: Any, chosen: Any) -> Any:
    """Store side by side the lanes whose bits are set in `chosen`.

    It may overwrite as many items as the vector has lanes.
    """
    size, put = 256, _permute if "+avx2" in FEATURES else _overwrite
    if "+avx512f" in FEATURES:
        size, put = 512, _compress
    elif HAS_NEON:
        size, put = 128, _permute_bytes
    step = size // array.dtype.bitwidth

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        at, value = args[1], args[2]
        for first in range(0, vector.lanes, step):
            part = shuffle(builder, value, value, range(first, first + step))
            mask = builder.and_(builder.lshr(args[3], I64(first)), I64((1 << step) - 1))
            place = address(context, builder, array, args[0], at, part.type)
            put(context, builder, part, mask, place)
            at = builder.add(at, builder.ctpop(mask))

    return types.void(array, types.intp, vector, types.int64), emit


def _compress(context: Any, builder: Any, part: Any, mask: Any, place: Any) -> None:
    """In a register, because the form that writes to memory is very slow on some CPUs."""
    lanes = part.type.count
    chosen = builder.bitcast(builder.trunc(mask, ir.IntType(lanes)), ir.VectorType(_BIT, lanes))
    name = f"llvm.x86.avx512.mask.compress.{intrinsic_suffix(part.type)}"
    builder.store(call(builder, name, part.type, part, part, chosen), place, align=1)


def _permute(context: Any, builder: Any, part: Any, mask: Any, place: Any) -> None:
    order = _chosen_first(context, builder, mask, part.type.count, _WORDS.count)
    operands = builder.bitcast(part, _WORDS), builder.zext(order, _WORDS)
    moved = call(builder, "llvm.x86.avx2.permd", _WORDS, *operands)
    builder.store(builder.bitcast(moved, part.type), place, align=1)


def _permute_bytes(context: Any, builder: Any, part: Any, mask: Any, place: Any) -> None:
    order = _chosen_first(context, builder, mask, part.type.count, 16)
    operands = builder.bitcast(part, order.type), order
    moved = call(builder, "llvm.aarch64.neon.tbl1.v16i8", order.type, *operands)
    builder.store(builder.bitcast(moved, part.type), place, align=1)


def _chosen_first(context: Any, builder: Any, mask: Any, lanes: int, pieces: int) -> Any:
    """Look up the order that puts the chosen lanes first: a byte for each piece of a register."""
    unchosen = ~np.arange(1 << lanes)[:, None] >> np.arange(lanes) & 1
    table = np.argsort(unchosen.repeat(pieces // lanes, axis=1), kind="stable").astype(np.uint8)
    constant = cgutils.make_bytearray(table.tobytes())
    orders = context.insert_unique_const(builder.module, f"chosen_of_{lanes}", constant)
    order = ir.VectorType(ir.IntType(8), pieces)
    return builder.load(builder.gep(builder.bitcast(orders, order.as_pointer()), [mask]), align=1)


def _overwrite(context: Any, builder: Any, part: Any, mask: Any, place: Any) -> None:
    """Store every lane, but move on only after a chosen one."""
    place = builder.bitcast(place, part.type.element.as_pointer())
    for lane in range(part.type.count):
        builder.store(builder.extract_element(part, I32(lane)), place)
        place = builder.gep(place, [builder.and_(builder.lshr(mask, I64(lane)), I64(1))])
