"""A second check for wide rows, between the sieve and the true distance.

A wide row costs many cache misses to measure. Its *draft* y is a quarter or an eighth of the size:
one byte for each axis, times a scale of the row's own. Against a query that is not rounded,

    |q - x| >= |q - y| - |x - y|,

which is far closer than a sieve's bound, and holds all the axes that a compact chart leaves out.
This is worked in float32, whose rounding of x, y and q is within a millionth of |x| + |q - x|.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from vicinal._jit import int64, uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import (
    convert,
    fetch_row,
    greater,
    lane_max,
    lane_sum,
    lesser,
    load,
    prefetch,
    splat,
    store,
)
from vicinal._metrics.norms import Norm
from vicinal._search.engine import charted
from vicinal._search.filter.cells import LANES, measure_from
from vicinal._search.memory import aligned_zeros
from vicinal._search.space import Space
from vicinal._search.survey import Survey
from vicinal._search.threads import pieces, run

_AHEAD = 2  # rows


class Drafts:
    """The drafts of points in a metric's own chart, under the Euclidean or the Manhattan norm."""

    def __init__(
        self, points: np.ndarray, norm: Norm, chart: Any, survey: Survey, threads: int
    ) -> None:
        self._chart, self._centre, self._per_unit = chart, survey.centre, 1 / survey.scale
        self._width = -(-points.shape[1] // LANES) * LANES
        self._codes = aligned_zeros(len(points) * self._width, np.int8).reshape(len(points), -1)
        self._facts = np.empty((len(points), 2), float32)

        def encode(block: slice) -> None:
            gaps, into = np.zeros(self._width, float32), (self._codes[block], self._facts[block])
            _encode(points[block], self._centre, self._per_unit, norm, gaps, *into)

        run(encode, pieces(len(points), 1 + (1 << 20) // self._width), threads)

    def check(self, queries: np.ndarray) -> "Check":
        points, slack = charted(self._chart, queries, 1)
        gaps = np.zeros((len(points), self._width), float32)
        _measure_all(points, self._centre, self._per_unit, gaps)
        stretch = float(self._chart.stretch) if self._chart else 1.0
        return Check(self._codes, self._facts, gaps, slack, stretch, self._per_unit)


class NoCheck(NamedTuple):
    """For rows so narrow that a draft would save nothing."""

    unused: bool = True

    def keep(self, rows: np.ndarray, space: Space, query: int, distance: float) -> int:
        return len(rows)


class Check(NamedTuple):
    """Drafts, and a block of queries in the same units."""

    codes: np.ndarray  # (rows, padded axes)
    facts: np.ndarray  # (rows, 2): the scale, and |x - y| rounded up
    gaps: np.ndarray  # (queries, padded axes)
    slack: np.ndarray  # (queries,), as in `Space`
    stretch: float
    per_unit: float

    def keep(self, rows: np.ndarray, space: Space, query: int, distance: float) -> int:
        """Move the rows that may lie within `distance` to the front, and count them."""
        if distance == np.inf:
            return len(rows)
        length = np.sqrt(distance) if space.takes_root else distance
        reach = (self.stretch * length + self.slack[query]) * self.per_unit
        point, kept, width = self.gaps[query], uint64(0), self.codes.shape[1]
        rounding = 1 + (width / LANES + 64) * 2.0**-23
        for row in rows[:_AHEAD]:
            fetch_row(self.codes, row)
        for i in range(len(rows)):
            row, ahead = rows[uint64(i)], rows[uint64(lesser(i + _AHEAD, len(rows) - 1))]
            prefetch(self.facts, 2 * ahead)
            scale, totals = self.facts[row, 0], splat(float32(0), LANES)
            for axis in range(0, width, LANES):
                prefetch(self.codes, ahead * width + axis)
                draft = convert(load(self.codes, row * width + axis, LANES), float32) * scale
                totals = space.norm.fold(totals, draft - load(point, axis, LANES))
            rows[kept] = row
            kept += uint64(
                lane_sum(totals) <= space.norm.span((reach + self.facts[row, 1]) * rounding)
            )
        return int64(kept)


@kernel
def _measure_all(points: np.ndarray, centre: np.ndarray, per_unit: float, gaps: np.ndarray) -> None:
    for i in range(len(points)):
        measure_from(centre, per_unit, points[i], gaps[i])


@kernel
def _encode(
    points: np.ndarray,
    centre: np.ndarray,
    per_unit: float,
    norm: Norm,
    gaps: np.ndarray,
    codes: np.ndarray,
    facts: np.ndarray,
) -> None:
    for i in range(len(points)):
        measure_from(centre, per_unit, points[i], gaps)
        peaks = errors = sizes = splat(float32(0), LANES)
        for axis in range(0, len(gaps), LANES):
            values = load(gaps, axis, LANES)
            peaks, sizes = np.maximum(peaks, abs(values)), norm.fold(sizes, values)
        scale = greater(lane_max(peaks) / float32(127), float32(1e-15))
        for axis in range(0, len(gaps), LANES):
            values = load(gaps, axis, LANES)
            code = np.rint(values * (float32(1) / scale))
            errors = norm.fold(errors, values - code * scale)
            store(codes[i], axis, code)
        error, size = norm.finish(lane_sum(errors)), norm.finish(lane_sum(sizes))
        facts[i, 0], facts[i, 1] = scale, 1.01 * error + 1e-6 * size + 1e-15
