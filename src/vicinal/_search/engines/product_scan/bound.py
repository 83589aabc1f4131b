"""Lower bounds on Euclidean distance, from a float32 matrix product.

Rows x and queries q are taken about one centre, and clipped to one box, which never lengthens the
distance between them. With |q|^2 and |x|^2 summed in float64, only the product is inexact in

    |q - x|^2 = |q|^2 + |x|^2 - 2 q.x.

It is off by at most `error` times the sum of |q_i x_i|. By Cauchy-Schwarz, that sum is at most
|q / w| |x w| for any positive weights w. The weights even out each axis between the rows and the
queries, so the bound stays tight for queries that lie far off along an axis on which the rows
hardly vary.

Points are transposed in groups, so that a vector holds one axis of several points.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from vicinal._jit import int64, jittable, uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import (
    FLOAT32_TILE,
    columns,
    lesser,
    load,
    multiply_add,
    per_line,
    prefetch,
    row_starts,
    splat,
    store,
)
from vicinal._metrics.norms import Lanes
from vicinal._search.engines.quantised_scan.cells import STRIP, median_of_three
from vicinal._search.kernels.context import rounding
from vicinal._search.memory import aligned_zeros
from vicinal._search.points import frozen
from vicinal._search.result_sets.ordering import RUN

_GROUP = 8  # points that are transposed together
_DEPTH = 96  # axes of a tile of rows, which then stays in the first-level cache
_SAMPLE_VALUES = 1 << 16  # that choose the centre and the weights
_EDGE = 1e15  # of the box, in usual sizes; no sum of such squares overflows
_UNDERFLOW = 1e-30  # more than the product loses to underflow
_LEAST_SIZE = 1e-3  # of an axis in the weights, in usual sizes
_SQUARE, _WEIGHTED, _FRACTION = range(3)


class Frame(NamedTuple):
    """How points are placed for the product. Any frame gives right answers."""

    centre: np.ndarray
    per_unit: float
    weights: np.ndarray  # squared
    numbers: np.ndarray  # 0 to _GROUP - 1

    @classmethod
    def of(cls, rows: np.ndarray, queries: np.ndarray) -> "Frame":
        """Choose one from a `sample` of the rows' points, and one of the queries'."""
        centre = _medians(rows.astype(np.float64))
        differences = np.abs(rows - centre)
        unit = np.median(differences.mean(axis=1)) or differences.max() or 1.0
        unit = float(np.clip(unit, 1e-100, 1e150))
        row_sizes, query_sizes = (
            np.minimum(_medians(sizes), _EDGE * unit) / unit + _LEAST_SIZE
            for sizes in (differences, np.abs(queries - centre))
        )
        return cls(centre, 1 / unit, query_sizes / row_sizes, np.arange(_GROUP, dtype=np.uint32))


def sample(rows: np.ndarray) -> np.ndarray:
    count = int(np.clip(_SAMPLE_VALUES // rows.shape[1], 3, 33))
    return rows[:: max(1, len(rows) // count)][:count].copy()


def _medians(values: np.ndarray) -> np.ndarray:
    if len(values) == 3:
        return median_of_three(*values)
    return np.sort(values, axis=0)[len(values) // 2]


class ProductBound(NamedTuple):
    """A block of queries, and their products with the current strip of rows.

    For each pair, (score + offsets[query]) / frame.per_unit**2 <= |q - x|^2.
    """

    frame: Frame
    queries: np.ndarray  # (groups, axes, _GROUP)
    offsets: np.ndarray  # (queries,): |q|^2, rounded down
    margins: np.ndarray  # (queries,): 2 error |q / w|
    is_whole: np.ndarray  # (queries,): whether it and every row so far are whole numbers
    tile: np.ndarray  # (_DEPTH, FLOAT32_TILE): some axes of some rows
    products: np.ndarray  # (queries + padding, STRIP)
    sums: np.ndarray  # (3, STRIP): |x|^2, |x w|^2, and how far the row is from whole numbers
    terms: np.ndarray  # (2, STRIP) in float32: |x|^2 rounded down, and |x w|

    @classmethod
    def of(cls, frame: Frame, points: np.ndarray) -> "ProductBound":
        (m, d), groups = points.shape, -(-len(points) // _GROUP)
        queries, sums = np.empty((groups, d, _GROUP), float32), np.zeros((3, groups * _GROUP))
        _place_queries(frozen(points), frame._replace(weights=1 / frame.weights), queries, sums)
        error = (min(d, _DEPTH) + d / _DEPTH + 8) * 2.0**-23
        return cls(
            frame,
            queries,
            sums[_SQUARE, :m] * (1 - rounding(d)) - _UNDERFLOW,
            (2 * error * np.sqrt(sums[_WEIGHTED, :m])).astype(float32),
            sums[_FRACTION, :m] == 0,
            aligned_zeros(_DEPTH * FLOAT32_TILE, float32),
            aligned_zeros(groups * _GROUP * STRIP, float32).reshape(-1, STRIP),
            np.zeros((3, STRIP)),
            np.zeros((2, STRIP), float32),
        )

    def scores(self, query: int, at: int) -> Lanes:
        """Of RUN rows. No true score is below -|q|^2, so the floor only keeps overflows finite."""
        scores = load(self.terms[0], at, RUN) - load(self.products[query], at, RUN) * 2
        return np.maximum(scores - load(self.terms[1], at, RUN) * self.margins[query], -1e37)


@kernel
def _place_queries(points: np.ndarray, frame: Frame, into: np.ndarray, sums: np.ndarray) -> None:
    for group in range(len(into)):
        _place(points, group * _GROUP, 0, points.shape[1], frame, into[group], _GROUP, sums)


@kernel
def multiply(bound: ProductBound, points: np.ndarray) -> None:
    """Take the products of the queries with a strip of the rows' points."""
    (n, d), sums = points.shape, bound.sums
    for at in range(0, sums.size, RUN):
        store(sums, at, splat(0.0, RUN))
    for first in range(0, n, FLOAT32_TILE):
        for begin in range(0, d, _DEPTH):
            end = lesser(begin + _DEPTH, d)
            for row in range(first, lesser(first + FLOAT32_TILE, n), _GROUP):
                into = bound.tile[row - first :]
                _place(points, row, begin, end, bound.frame, into, FLOAT32_TILE, sums)
            for query in range(0, len(bound.offsets), 4):
                _multiply_four(bound, query, first, begin, end)
    fraction = 0.0
    for row in range(uint64(n)):
        bound.terms[0, row] = sums[_SQUARE, row] * (1 - 2.0**-20)
        bound.terms[1, row] = np.sqrt(sums[_WEIGHTED, row])
        fraction += sums[_FRACTION, row]
    for query in range(len(bound.is_whole) if fraction else 0):
        bound.is_whole[query] = False


@jittable
def _multiply_four(bound: ProductBound, query: int, first: int, begin: int, end: int) -> None:
    """Add to four queries' products with the tile, which holds axes begin:end of some rows."""
    a = b = c = d = splat(float32(0), FLOAT32_TILE)
    factors, tile = bound.queries[query // _GROUP, begin:, query % _GROUP :], bound.tile
    for axis in range(uint64(end - begin)):
        values = load(tile, int64(axis) * FLOAT32_TILE, FLOAT32_TILE)
        a, b = multiply_add(values, factors[axis, 0], a), multiply_add(values, factors[axis, 1], b)
        c, d = multiply_add(values, factors[axis, 2], c), multiply_add(values, factors[axis, 3], d)
    products = bound.products
    _add(products[query], first, a, begin)
    _add(products[query + 1], first, b, begin)
    _add(products[query + 2], first, c, begin)
    _add(products[query + 3], first, d, begin)


@jittable
def _add(products: np.ndarray, at: int, more: Lanes, begin: int) -> None:
    store(products, at, load(products, at, FLOAT32_TILE) + more if begin else more)


@jittable
def _place(
    points: np.ndarray,
    first: int,
    begin: int,
    end: int,
    frame: Frame,
    into: np.ndarray,
    stride: int,
    sums: np.ndarray,
) -> None:
    """Write axes begin:end of a group of points, `stride` apart. The last point repeats."""
    zero, group, d = splat(0.0, _GROUP), points[first:], points.shape[1]
    starts = row_starts(group, frame.numbers[: len(group)], 0, zero)
    # These rows' next axes come next, or else the first axes of the next tile's rows.
    ahead = end if end < d else FLOAT32_TILE * d
    for start in starts:
        for axis in range(0, lesser(end - begin, _DEPTH), per_line(points)):
            prefetch(group, start + ahead + axis)
    totals, whole = (zero, zero, zero), end - (end - begin) % 4
    for axis in range(begin, whole, 4):
        (a, b, c, e), at = columns(group, starts, axis, 4), (axis - begin) * stride
        totals = _place_axis(a, axis, frame, into, at, totals)
        totals = _place_axis(b, axis + 1, frame, into, at + stride, totals)
        totals = _place_axis(c, axis + 2, frame, into, at + 2 * stride, totals)
        totals = _place_axis(e, axis + 3, frame, into, at + 3 * stride, totals)
    for axis in range(whole, end):
        given = columns(group, starts, axis, 1)[0]
        totals = _place_axis(given, axis, frame, into, (axis - begin) * stride, totals)
    for kind in range(3):
        store(sums[kind], first, load(sums[kind], first, _GROUP) + totals[kind])


@jittable
def _place_axis(
    given: Lanes, axis: int, frame: Frame, into: np.ndarray, at: int, totals: tuple
) -> tuple:
    value = (given - frame.centre[uint64(axis)]) * frame.per_unit
    value = np.minimum(np.maximum(value, -_EDGE), _EDGE)
    store(into, at, value)
    square = value * value
    weighted = multiply_add(square, frame.weights[uint64(axis)], totals[_WEIGHTED])
    return totals[_SQUARE] + square, weighted, totals[_FRACTION] + abs(given - np.rint(given))
