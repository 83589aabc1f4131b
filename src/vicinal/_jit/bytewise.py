"""Sums over 8-bit codes, written for each instruction set.

Codes lie in *tiles*. A tile holds a few rows side by side, one word of each at a time, so that a
register holds the same axes of several rows and no sum ever crosses lanes:

    | row 0: axes 0-3 | row 1: axes 0-3 | ... | row 0: axes 4-7 | row 1: axes 4-7 | ...

Each call takes QUERIES queries through one tile, with all running sums in registers.
"""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from vicinal._jit import int64, jittable
from vicinal._jit.internals import FEATURES, assembly_for, cgutils
from vicinal._jit.vector import (
    HAS_NEON,
    I32,
    I64,
    Vector,
    address,
    call,
    extreme,
    intrinsic_suffix,
    join,
    primitive,
    shuffle,
    spread,
)

QUERIES = 4
MOST_AXES = 65_536  # twice as many could overflow a 32-bit sum

_I8, _I16 = ir.IntType(8), ir.IntType(16)

# On Arm, the CPU's list of features is often incomplete, and on macOS it is empty. So LLVM is shown
# a dot product, to see whether it uses the instruction.
_DOT_PRODUCT = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @f(<16 x i8> %a, <16 x i8> %b) {
    %x = sext <16 x i8> %a to <16 x i32>
    %y = sext <16 x i8> %b to <16 x i32>
    %products = mul <16 x i32> %x, %y
    %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
    ret i32 %sum
}"""
_HAS_SDOT = HAS_NEON and "sdot" in assembly_for(_DOT_PRODUCT)


def _as(builder: Any, vector: Any, lane: ir.IntType) -> Any:
    size = vector.type.count * vector.type.element.width
    return builder.bitcast(vector, ir.VectorType(lane, size // lane.width))


def _sum_runs(builder: Any, vector: Any, run: int) -> Any:
    """Add up each `run` of neighbouring lanes."""
    for _ in range(run.bit_length() - 1):
        pairs = (shuffle(builder, vector, vector, range(i, vector.type.count, 2)) for i in (0, 1))
        vector = builder.add(*pairs)
    return vector


def _dot_vnni(builder: Any, total: Any, query: Any, codes: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * total.type.count}"
    return call(builder, name, total.type, total, query, codes)


def _dot_avx2(builder: Any, total: Any, query: Any, codes: Any) -> Any:
    """Each word holds two 16-bit sums. That takes half the multiplies that 32-bit sums would."""
    halves = _as(builder, total, _I16)
    operands = _as(builder, query, _I8), _as(builder, codes, _I8)
    pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", halves.type, *operands)
    return _as(builder, builder.add(halves, pairs), I32)


def _widen_avx2(builder: Any, total: Any) -> Any:
    halves = _as(builder, total, _I16)
    return call(builder, "llvm.x86.avx2.pmadd.wd", total.type, halves, halves.type([1] * 16))


def _wide_dot_avx2(builder: Any, total: Any, query: Any, codes: Any) -> Any:
    pairs = _dot_avx2(builder, total.type(None), query, codes)
    return builder.add(total, _widen_avx2(builder, pairs))


def _dot_sdot(builder: Any, total: Any, query: Any, codes: Any) -> Any:
    operands = _as(builder, codes, _I8), _as(builder, query, _I8)
    return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, *operands)


def _dot_neon(builder: Any, total: Any, query: Any, codes: Any) -> Any:
    """For Arm cores with no dot product. No code is -128, so two products fit in 16 bits."""
    x, y = (builder.sext(_as(builder, v, _I8), ir.VectorType(_I16, 16)) for v in (query, codes))
    products = builder.mul(x, y)
    halves = [shuffle(builder, products, products, range(first, first + 8)) for first in (0, 8)]
    pairs = call(builder, "llvm.aarch64.neon.addp.v8i16", halves[0].type, *halves)
    return builder.add(total, _add_pairs_neon(builder, "saddlp", pairs))


def _add_pairs_neon(builder: Any, instruction: str, vector: Any) -> Any:
    """Add neighbouring lanes, into lanes twice as wide."""
    wide = ir.VectorType(ir.IntType(2 * vector.type.element.width), vector.type.count // 2)
    name = f"{instruction}.{intrinsic_suffix(wide)}.{intrinsic_suffix(vector.type)}"
    return call(builder, f"llvm.aarch64.neon.{name}", wide, vector)


def _dot_portable(builder: Any, total: Any, query: Any, codes: Any) -> Any:
    wide = ir.VectorType(I32, 4 * total.type.count)
    unsigned = builder.zext(_as(builder, query, _I8), wide)
    signed = builder.sext(_as(builder, codes, _I8), wide)
    return builder.add(total, _sum_runs(builder, builder.mul(unsigned, signed), 4))


def _gaps_x86(builder: Any, total: Any, query: Any, codes: Any) -> Any:
    name = {2: "sse2.psad.bw", 4: "avx2.psad.bw", 8: "avx512.psad.bw.512"}[total.type.count]
    operands = _as(builder, query, _I8), _as(builder, codes, _I8)
    return builder.add(total, call(builder, f"llvm.x86.{name}", total.type, *operands))


def _gaps_neon(builder: Any, total: Any, query: Any, codes: Any) -> Any:
    """Each word holds two 32-bit sums."""
    x, y, sums = _as(builder, query, _I8), _as(builder, codes, _I8), _as(builder, total, I32)
    gaps = call(builder, "llvm.aarch64.neon.uabd.v16i8", x.type, x, y)
    if _HAS_SDOT:
        name, ones = "llvm.aarch64.neon.udot.v4i32.v16i8", gaps.type([1] * 16)
        sums = call(builder, name, sums.type, sums, gaps, ones)
    else:
        pairs = _add_pairs_neon(builder, "uaddlp", gaps)
        sums = builder.add(sums, _add_pairs_neon(builder, "uaddlp", pairs))
    return _as(builder, sums, I64)


def _widen_neon(builder: Any, total: Any) -> Any:
    return _add_pairs_neon(builder, "uaddlp", _as(builder, total, I32))


def _gaps_portable(builder: Any, total: Any, query: Any, codes: Any) -> Any:
    x, y = _as(builder, query, _I8), _as(builder, codes, _I8)
    gaps = builder.select(builder.icmp_unsigned(">", x, y), builder.sub(x, y), builder.sub(y, x))
    sums = _sum_runs(builder, builder.zext(gaps, ir.VectorType(_I16, gaps.type.count)), 8)
    return builder.add(total, builder.zext(sums, total.type))


class _Method(NamedTuple):
    word: ir.IntType
    lanes: int  # words in a register
    registers: int  # per tile
    add: Callable
    widen: Callable = lambda builder, total: total


if {"+avx512vnni", "+avx512bw"} <= FEATURES:
    _DOT = _Method(I32, 16, 4, _dot_vnni)
elif "+avxvnni" in FEATURES:
    _DOT = _Method(I32, 8, 2, _dot_vnni)
elif "+avx2" in FEATURES:
    _DOT = _Method(I32, 8, 2, _dot_avx2, _widen_avx2)
elif HAS_NEON:
    _DOT = _Method(I32, 4, 4, _dot_sdot if _HAS_SDOT else _dot_neon)
else:
    _DOT = _Method(I32, 4, 2, _dot_portable)

if "+avx512bw" in FEATURES:
    _GAPS = _Method(I64, 8, 4, _gaps_x86)
elif "+avx2" in FEATURES:
    _GAPS = _Method(I64, 4, 2, _gaps_x86)
elif HAS_NEON:
    _GAPS = _Method(I64, 2, 4, _gaps_neon, _widen_neon)
else:
    _GAPS = _Method(I64, 2, 4, _gaps_x86 if "+sse2" in FEATURES else _gaps_portable)

# About how many times as long a product of codes takes as under AVX-512.
CODE_COST = 16 // _DOT.lanes * (1 if _DOT.add in (_dot_vnni, _dot_sdot) else 1.5)
DOT_TILE, GAP_TILE = _DOT.lanes * _DOT.registers, _GAPS.lanes * _GAPS.registers

# With 16-bit sums, one takes axes 0 and 1 of every four and the other axes 2 and 3. They wrap
# freely on the way, and end right if the true sum over a chunk fits. By Cauchy-Schwarz it does
# where those codes have a length of at most 181, in the row and in the query. A query's codes must
# also stay below 128, or a single pair of products would saturate.
SHORT_SUMS = _DOT.add is _dot_avx2
# A query's codes lie within QUERY_TOP of QUERY_ZERO. They are unsigned, except on Arm.
QUERY_TOP = 63 if SHORT_SUMS else 127
QUERY_ZERO = 0 if HAS_NEON else QUERY_TOP + 1
CHUNK = 128 if SHORT_SUMS else MOST_AXES  # axes between two widenings of the running sums


def _tile_sums(method: _Method, seeded: bool) -> Any:
    """Make `f(codes, offset, words, queries, which)`, which gives a vector for each of QUERIES.

    It sums the tile at byte `offset` of `codes`, over `words` words a row, against the rows of
    `queries` whose numbers are in the tuple `which`. If `seeded`, each chunk of a row begins with
    one more word, from which its sums start.
    """
    size = method.word.width // 8
    # Words between two widenings. Seven-bit codes of any length fit two words in a 16-bit sum.
    step = CHUNK // size if seeded else 2
    register = ir.VectorType(method.word, method.lanes)
    output = ir.VectorType(I32, method.lanes)
    stride = size * method.lanes * method.registers
    result = types.UniTuple(Vector(types.int32, method.lanes * method.registers), QUERIES)

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        def read(array: int, offset: Any, kind: Any) -> Any:
            place = address(context, b, signature.args[array], args[array], offset, kind)
            return b.load(place, align=1)

        def next_codes() -> list:
            at = b.load(cursor)
            b.store(b.add(at, I64(stride)), cursor)
            starts = range(0, stride, size * method.lanes)
            return [read(0, b.add(at, I64(start)), register) for start in starts]

        def add_word(word: Any, totals: list) -> list:
            codes, at = next_codes(), b.mul(word, I64(size))
            words = (read(3, b.add(start, at), method.word) for start in query_starts)
            pairs = product([spread(b, word, method.lanes) for word in words], codes)
            return [method.add(b, total, *pair) for total, pair in zip(totals, pairs, strict=True)]

        def chunk(begin: Any, end: Any) -> list:
            seeds = next_codes() if seeded else [register(None)] * method.registers
            b.assume(b.icmp_signed("<", begin, end))
            totals = _fold(b, begin, end, 1, seeds * QUERIES, add_word)
            return [b.trunc(method.widen(b, total), output) for total in totals]

        def chunk_from(begin: Any) -> list:
            end = b.add(begin, I64(step), flags=["nsw"])
            return chunk(begin, extreme("<")(b, types.intp, end, args[2]) if seeded else end)

        def add_chunk(begin: Any, totals: list) -> list:
            return list(map(b.add, totals, chunk_from(begin)))

        cursor = cgutils.alloca_once_value(b, args[1])
        width = b.extract_value(context.make_array(signature.args[3])(context, b, args[3]).shape, 1)
        query_starts = [b.mul(query, width) for query in cgutils.unpack_tuple(b, args[4])]
        if method.add is _dot_avx2:
            # The first chunk stands apart, so that a short row needs no totals beside its sums.
            totals = _fold(b, I64(step), args[2], step, chunk_from(I64(0)), add_chunk)
        else:
            totals = chunk(I64(0), args[2])
        each = range(0, len(totals), method.registers)
        return context.make_tuple(
            b, result, [join(b, totals[i : i + method.registers]) for i in each]
        )

    @primitive
    def tile_sums(_: Any, codes: Any, offset: Any, words: Any, queries: Any, which: Any) -> Any:
        numbers = types.UniTuple(types.intp, QUERIES)
        return result(codes, types.intp, types.intp, queries, numbers), emit

    return tile_sums


def _fold(builder: Any, begin: Any, end: Any, step: int, values: list, body: Callable) -> list:
    """`values = body(i, values)` for each i in a range."""
    before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(builder.icmp_signed("<", begin, end), loop, after)
    builder.position_at_end(loop)
    phis = [builder.phi(value.type) for value in (begin, *values)]
    following = [builder.add(phis[0], I64(step)), *body(phis[0], phis[1:])]
    last = builder.block
    builder.cbranch(builder.icmp_signed("<", following[0], end), loop, after)
    builder.position_at_end(after)
    results = [builder.phi(value.type) for value in (begin, *values)]
    for phi, result, first, later in zip(phis, results, (begin, *values), following, strict=True):
        for each in (phi, result):
            each.add_incoming(first, before)
            each.add_incoming(later, last)
    return results[1:]


dot_products = _tile_sums(_DOT, seeded=True)  # rows are signed, 4 axes a word
# Rows and queries have codes of seven bits, in an even number of words.
seven_bit_dot_products = _tile_sums(_DOT, seeded=False)
absolute_gaps = _tile_sums(_GAPS, seeded=False)  # both unsigned, 8 axes a word


@primitive
def add_products(_: Any, totals: Any, query: Any, codes: Any) -> Any:
    """For a row that is in no tile: add to each 32-bit lane the products of four codes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        words, sums = [_as(builder, vector, I32) for vector in args], []
        add = _wide_dot_avx2 if SHORT_SUMS else _DOT.add
        for first in range(0, totals.lanes, _DOT.lanes):
            lanes = range(first, first + _DOT.lanes)
            sums.append(add(builder, *(shuffle(builder, v, v, lanes) for v in words)))
        return join(builder, sums)

    return totals(totals, query, codes), emit


@jittable
def lanes_from(first: int) -> tuple[int, int, int, int]:
    """QUERIES numbers in a row."""
    first = int64(first)
    return first, first + 1, first + 2, first + 3
