"""Routing by the CPU's instructions for 8-bit codes. It gives the same numbers as NumPy's."""

import numpy as np

from vicinal._jit import int64, jittable, uint64
from vicinal._jit.bytewise import DOT_TILE, QUERIES, QUERY_ZERO, lanes_from, seven_bit_dot_products
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import bits, convert, lane_min, lesser, load, lowest_bit, splat, store
from vicinal._metrics.norms import Lanes
from vicinal._search.approximate.routing import Router, Routes, code_of, top_code
from vicinal._search.memory import aligned_zeros
from vicinal._search.points import frozen

_NO_CENTRE = 2**30  # the score of a place in the last tile that no centre fills


class CompiledRouter(Router):
    def __init__(self, centres: np.ndarray) -> None:
        super().__init__(centres)
        missing = -len(centres) % DOT_TILE
        padded = np.pad(centres, [(0, missing), (0, -centres.shape[1] % 8)])
        self._width, words = padded.shape[1], padded.view(np.int32)
        self._tiles = aligned_zeros(padded.size, np.int8)
        self._tiles.view(np.int32)[:] = words.reshape(-1, DOT_TILE, words.shape[1]).mT.ravel()
        # Queries are multiplied with QUERY_ZERO added, which these make up for.
        seeds = self._squares + 2 * QUERY_ZERO * centres.sum(axis=1, dtype=np.int32)
        self._seeds = np.pad(seeds, (0, missing), constant_values=_NO_CENTRE)

    @staticmethod
    def encode(points: np.ndarray, origin: np.ndarray, scale: float, codes: np.ndarray) -> None:
        points = np.ascontiguousarray(points, np.promote_types(points.dtype, np.float32))
        _encode(frozen(points), origin, scale, top_code(len(origin)), codes)

    def route(self, codes: np.ndarray) -> Routes:
        m = len(codes)
        cells, totals = np.empty(m, np.int32), np.empty(m, np.int32)
        excesses = np.empty((m + QUERIES - 1, len(self._seeds)), np.int32)
        shifted = np.zeros((QUERIES, self._width), np.uint8)
        _route(codes, self._tiles, self._seeds, shifted, cells, totals, excesses)
        return Routes(cells, totals, excesses[:m])


@kernel
def _encode(
    points: np.ndarray, origin: np.ndarray, scale: float, top: int, codes: np.ndarray
) -> None:
    whole = len(origin) & -16
    for i in range(len(points)):
        for axis in range(0, whole, 16):
            values = convert(load(points[i], axis, 16), np.float64)
            store(codes[i], axis, code_of(values, load(origin, axis, 16), scale, top))
        for axis in range(whole, len(origin)):
            codes[i, axis] = code_of(np.float64(points[i, axis]), origin[axis], scale, top)


@kernel
def _route(
    codes: np.ndarray,
    tiles: np.ndarray,
    seeds: np.ndarray,
    shifted: np.ndarray,
    cells: np.ndarray,
    totals: np.ndarray,
    excesses: np.ndarray,
) -> None:
    width = shifted.shape[1]
    for first in range(0, len(codes), QUERIES):
        last = lesser(first + QUERIES, len(codes))
        for query in range(first, last):
            totals[query] = _shift(codes[query], shifted[query - first])
        for at in range(0, len(seeds), DOT_TILE):
            dots = seven_bit_dot_products(tiles, at * width, width // 4, shifted, lanes_from(0))
            some = load(seeds, at, DOT_TILE)
            store(excesses[first], at, some - dots[0] * 2)
            store(excesses[first + 1], at, some - dots[1] * 2)
            store(excesses[first + 2], at, some - dots[2] * 2)
            store(excesses[first + 3], at, some - dots[3] * 2)
        for query in range(first, last):
            cells[query], least = _subtract_least(excesses[query])
            totals[query] += least


@jittable
def _shift(codes: np.ndarray, shifted: np.ndarray) -> Lanes:
    """Copy some codes with QUERY_ZERO added, and return the sum of their squares."""
    square = np.int32(0)
    for axis in range(uint64(len(codes))):
        shifted[axis] = codes[axis] + QUERY_ZERO
        square = np.int32(square + codes[axis] * codes[axis])
    return square


@jittable
def _subtract_least(scores: np.ndarray) -> tuple[int, Lanes]:
    """Return the least score's first place, and the score."""
    lows = splat(np.int32(_NO_CENTRE), DOT_TILE)
    for at in range(0, len(scores), DOT_TILE):
        lows = np.minimum(lows, load(scores, at, DOT_TILE))
    least, place = lane_min(lows), 0
    for at in range(len(scores) - DOT_TILE, -1, -DOT_TILE):
        excesses = load(scores, at, DOT_TILE) - least
        store(scores, at, excesses)
        zeros = bits(excesses == 0)
        place = at + int64(lowest_bit(zeros | -(1 << 63))) if zeros else place
    return place, least
