"""Refinement codes: a second check for wide rows, between the lower bound and the true distance.

A wide row costs many cache misses to measure. Its code y is a quarter or an eighth of the size:
one byte for each axis, times a scale of the row's own. Against a query that is not rounded,

    |q - x| >= |q - y| - |x - y|,

which is far closer than the first bound, and holds the axes that dimension reduction leaves out.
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
from vicinal._search.engines.quantised_scan.cells import subtract_origin
from vicinal._search.kernels.context import QueryContext
from vicinal._search.memory import aligned_zeros
from vicinal._search.points import transformed
from vicinal._search.profile import DataProfile
from vicinal._search.result_sets.ordering import RUN
from vicinal._search.threads import pieces, run

_AHEAD = 2048  # bytes of codes that are fetched before their turn


class RefinementCodes:
    """The codes of points that were not reduced, under the Euclidean or the Manhattan norm."""

    def __init__(
        self, points: np.ndarray, norm: Norm, transform: Any, profile: DataProfile, threads: int
    ) -> None:
        self._transform, self._centre, self._per_unit = transform, profile.centre, 1 / profile.scale
        self._width = -(-points.shape[1] // RUN) * RUN
        self._codes = aligned_zeros(len(points) * self._width, np.int8).reshape(len(points), -1)
        self._facts = np.empty((len(points), 2), float32)

        def encode(block: slice) -> None:
            differences, into = (
                np.zeros(self._width, float32),
                (self._codes[block], self._facts[block]),
            )
            _encode(points[block], self._centre, self._per_unit, norm, differences, *into)

        run(encode, pieces(len(points), 1 + (1 << 20) // self._width), threads)

    def for_queries(self, queries: np.ndarray) -> "Refinement":
        points, slack = transformed(self._transform, queries, 1)
        differences = np.zeros((len(points), self._width), float32)
        _subtract_centre(points, self._centre, self._per_unit, differences)
        stretch = float(self._transform.stretch) if self._transform else 1.0
        return Refinement(self._codes, self._facts, differences, slack, stretch, self._per_unit)


class NoRefinement(NamedTuple):
    """For rows so narrow that refinement codes would save nothing."""

    unused: bool = True

    def cost(self) -> float:
        return 0.0

    def takes_all(self, context: QueryContext) -> bool:
        return False

    def keep(self, rows: np.ndarray, context: QueryContext, query: int, distance: float) -> int:
        return len(rows)


class Refinement(NamedTuple):
    """Refinement codes, and a block of queries in the same units."""

    codes: np.ndarray  # (rows, padded axes)
    facts: np.ndarray  # (rows, 2): the scale, and |x - y| rounded up
    differences: np.ndarray  # (queries, padded axes)
    slack: np.ndarray  # (queries,), as in `QueryContext`
    stretch: float
    per_unit: float

    def cost(self) -> float:
        """Of checking one row, in true distances."""
        return 0.15

    def takes_all(self, context: QueryContext) -> bool:
        """Whether checking a whole list is quicker than sorting out its most promising rows.

        Bounds from reduced points say little of which rows those are.
        """
        return context.points.shape[1] < context.queries.shape[1]

    def keep(self, rows: np.ndarray, context: QueryContext, query: int, distance: float) -> int:
        """Move the rows that may lie within `distance` to the front, and count them."""
        if distance == np.inf:
            return len(rows)
        length = np.sqrt(distance) if context.takes_root else distance
        reach = (self.stretch * length + self.slack[query]) * self.per_unit
        point, kept, width = self.differences[query], uint64(0), self.codes.shape[1]
        rounding = 1 + (width / RUN + 64) * 2.0**-23
        lead = 1 + _AHEAD // width
        for row in rows[:lead]:
            prefetch(self.facts, 2 * row)
            fetch_row(self.codes, row)
        for i in range(len(rows)):
            row, ahead = rows[uint64(i)], rows[uint64(lesser(i + lead, len(rows) - 1))]
            prefetch(self.facts, 2 * ahead)
            scale, totals = self.facts[row, 0], splat(float32(0), RUN)
            for axis in range(0, width, RUN):
                prefetch(self.codes, ahead * width + axis)
                decoded = convert(load(self.codes, row * width + axis, RUN), float32) * scale
                totals = context.norm.fold(totals, decoded - load(point, axis, RUN))
            rows[kept] = row
            kept += uint64(
                lane_sum(totals) <= context.norm.span((reach + self.facts[row, 1]) * rounding)
            )
        return int64(kept)


@kernel
def _subtract_centre(
    points: np.ndarray, centre: np.ndarray, per_unit: float, differences: np.ndarray
) -> None:
    for i in range(len(points)):
        subtract_origin(centre, per_unit, points[i], differences[i])


@kernel
def _encode(
    points: np.ndarray,
    centre: np.ndarray,
    per_unit: float,
    norm: Norm,
    differences: np.ndarray,
    codes: np.ndarray,
    facts: np.ndarray,
) -> None:
    for i in range(len(points)):
        subtract_origin(centre, per_unit, points[i], differences)
        peaks = errors = sizes = splat(float32(0), RUN)
        for axis in range(0, len(differences), RUN):
            values = load(differences, axis, RUN)
            peaks, sizes = np.maximum(peaks, abs(values)), norm.fold(sizes, values)
        scale = greater(lane_max(peaks) / float32(127), float32(1e-15))
        for axis in range(0, len(differences), RUN):
            values = load(differences, axis, RUN)
            code = np.rint(values * (float32(1) / scale))
            errors = norm.fold(errors, values - code * scale)
            store(codes[i], axis, code)
        error, size = norm.finish(lane_sum(errors)), norm.finish(lane_sum(sizes))
        facts[i, 0], facts[i, 1] = scale, 1.01 * error + 1e-6 * size + 1e-15
