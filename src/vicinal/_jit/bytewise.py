"""Sums over 8-bit codes, written for each instruction set.

Codes lie in *tiles*. A tile holds a few rows side by side, one word of each at a time, so that a
register holds the same axes of several rows and no sum ever crosses lanes:

    | row 0: axes 0-3 | row 1: axes 0-3 | ... | row 0: axes 4-7 | row 1: axes 4-7 | ...

Each call takes QUERIES queries through some tiles, with all running sums in registers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from vicinal._jit.vector import FEATURES, I32, I64, address, call, primitive, shuffle, spread

QUERIES = 4
CHUNK = 128  # axes between two widenings of the running sums

_I8, _I16 = ir.IntType(8), ir.IntType(16)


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


def _dot_portable(builder: Any, total: Any, query: Any, codes: Any) -> Any:
    wide = ir.VectorType(I32, 4 * total.type.count)
    unsigned = builder.zext(_as(builder, query, _I8), wide)
    signed = builder.sext(_as(builder, codes, _I8), wide)
    return builder.add(total, _sum_runs(builder, builder.mul(unsigned, signed), 4))


def _gaps_x86(builder: Any, total: Any, query: Any, codes: Any) -> Any:
    name = {2: "sse2.psad.bw", 4: "avx2.psad.bw", 8: "avx512.psad.bw.512"}[total.type.count]
    operands = _as(builder, query, _I8), _as(builder, codes, _I8)
    return builder.add(total, call(builder, f"llvm.x86.{name}", total.type, *operands))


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
else:
    _DOT = _Method(I32, 4, 2, _dot_portable)

if "+avx512bw" in FEATURES:
    _GAPS = _Method(I64, 8, 4, _gaps_x86)
elif "+avx2" in FEATURES:
    _GAPS = _Method(I64, 4, 2, _gaps_x86)
else:
    _GAPS = _Method(I64, 2, 2, _gaps_x86 if "+sse2" in FEATURES else _gaps_portable)

DOT_TILE, GAP_TILE = _DOT.lanes * _DOT.registers, _GAPS.lanes * _GAPS.registers

# With 16-bit sums, one takes axes 0 and 1 of every four and the other axes 2 and 3. They wrap
# freely on the way, and end right if the true sum over a chunk fits. By Cauchy-Schwarz it does
# where those codes have a length of at most 181, in the row and in the query. A query's codes must
# also stay below 128, or a single pair of products would saturate.
SHORT_SUMS = _DOT.add is _dot_avx2
QUERY_ZERO = 64 if SHORT_SUMS else 128


def _tile_sums(method: _Method, seeded: bool) -> Any:
    """Make `f(codes, offset, tiles, words, queries, first, sums)`.

    It sums `tiles` tiles from byte `offset` of `codes`, over `words` words a row, against rows
    `first`... of `queries`, into the rows of the int32 array `sums`. If `seeded`, each chunk of a
    row begins with one more word, from which its sums start.
    """
    size = method.word.width // 8
    register = ir.VectorType(method.word, method.lanes)
    output = ir.VectorType(I32, method.lanes)
    stride = size * method.lanes * method.registers
    step = CHUNK // size if seeded else 1 << 40

    def emit(context: Any, b: Any, signature: Any, args: Any) -> None:
        def place(array: int, offset: Any, target: Any) -> Any:
            return address(context, b, signature.args[array], args[array], offset, target)

        def row_start(array: int, row: Any) -> Any:
            fields = context.make_array(signature.args[array])(context, b, args[array])
            return b.mul(row, b.extract_value(fields.shape, 1))

        def next_codes() -> list:
            at = b.load(cursor)
            b.store(b.add(at, I64(stride)), cursor)
            starts = range(0, stride, size * method.lanes)
            return [b.load(place(0, b.add(at, I64(i)), register), align=1) for i in starts]

        def chunk(tile: Any, begin: Any, first: bool) -> None:
            seeds = next_codes() if seeded else [register(None)] * method.registers
            for row in totals:
                for total, seed in zip(row, seeds, strict=True):
                    b.store(seed, total)
            end = b.add(begin, I64(step))
            end = b.select(b.icmp_signed("<", end, args[3]), end, args[3])
            with cgutils.for_range(b, end, begin) as word:
                codes = next_codes()
                for row, start in zip(totals, query_starts, strict=True):
                    at = b.add(start, b.mul(word.index, I64(size)))
                    query = spread(b, b.load(place(4, at, method.word), align=1), method.lanes)
                    for total, code in zip(row, codes, strict=True):
                        b.store(method.add(b, b.load(total), query, code), total)
            for q, row in enumerate(totals):
                start = b.add(row_start(6, I64(q)), b.mul(tile, I64(stride // size)))
                for r, total in enumerate(row):
                    value = b.trunc(method.widen(b, b.load(total)), output)
                    target = place(6, b.add(start, I64(r * method.lanes)), output)
                    b.store(value if first else b.add(value, b.load(target, align=1)), target, 1)

        cursor = cgutils.alloca_once_value(b, args[1])
        totals = [
            [cgutils.alloca_once(b, register) for _ in range(method.registers)]
            for _ in range(QUERIES)
        ]
        query_starts = [row_start(4, b.add(args[5], I64(q))) for q in range(QUERIES)]
        with cgutils.for_range(b, args[2]) as tile:
            chunk(tile.index, I64(0), first=True)
            if seeded:
                with cgutils.for_range_slice(b, I64(step), args[3], I64(step)) as (begin, _):
                    chunk(tile.index, begin, first=False)

    @primitive
    def tile_sums(
        _: Any, codes: Any, offset: Any, tiles: Any, words: Any, queries: Any, first: Any, sums: Any
    ) -> Any:
        whole = types.intp
        return types.void(codes, whole, whole, whole, queries, whole, sums), emit

    return tile_sums


dot_products = _tile_sums(_DOT, seeded=True)  # signed rows by unsigned queries, 4 axes a word
absolute_gaps = _tile_sums(_GAPS, seeded=False)  # both unsigned, 8 axes a word
