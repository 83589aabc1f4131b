"""Euclidean distance between rows that have missing values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vicinal._blas import matmul
from vicinal._metrics.formulas import Lanes, Summed
from vicinal._metrics.metric import Bounds, Metric


class NanEuclidean(NamedTuple):
    """Euclidean distance over the columns that both rows have, scaled up to all the columns.

    Rows that share no column are infinitely far apart.
    """

    n_columns: float

    def start(self, zero: Lanes) -> tuple:
        return zero, zero

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        difference = value - target
        square = difference * difference
        return sums[0] + np.fmax(square, 0.0), sums[1] + (square >= 0.0)

    def finish(self, sums: tuple) -> Lanes:
        total, shared = sums
        infinite_if_none = 1.0 / np.minimum(shared, 1.0) - 1.0
        return np.sqrt(total * (self.n_columns / np.maximum(shared, 1.0))) + infinite_if_none


class NanEuclideanMetric(Metric):
    """scikit-learn's ``nan_euclidean``."""

    takes_nan = True
    zero_at_self = False
    column_cost = 2.0

    def __init__(self, name: str, params: dict[str, Any], n_columns: int) -> None:
        super().__init__(name, params)
        self.formula = Summed(NanEuclidean(float(n_columns)))

    def bounds(self, rows: np.ndarray) -> Bounds:
        mean_squares, n_columns = MeanSquares(rows, np.float64), rows.shape[1]

        @np.errstate(all="ignore")
        def bounds(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            lower = mean_squares.lower(queries)
            lower[np.isnan(lower)] = np.inf
            upper = lower + mean_squares.spread(queries)
            lower -= mean_squares.underflow
            for bound in (np.maximum(lower, 0.0, out=lower), upper):
                bound *= n_columns
                np.sqrt(bound, out=bound)
            return lower, upper

        return bounds


class MeanSquares:
    """Bounds on the mean squared difference over the columns that two rows share.

    With m marking the values that are present, and 0 in place of the others, the sum of squares is
    one matrix product, and the number of shared columns is another:

        x**2 . m_q + m_x . q**2 - 2 x . q        m_x . m_q

    As |2 x q| <= x**2 + q**2, the rounding error of that sum is a small part of its first two
    terms, so shrinking those gives a lower bound. In float32, values must be below 1e15.
    """

    def __init__(self, rows: np.ndarray, dtype: type) -> None:
        # Any origin would be correct. One amid the rows keeps the error small.
        sample = np.sort(rows[:: 1 + len(rows) // 64].astype(np.float64), axis=0)
        middles = np.count_nonzero(~np.isnan(sample), axis=0)[None] // 2
        self._origin = np.nan_to_num(np.take_along_axis(sample, middles, axis=0))
        self.dtype, precision = dtype, np.finfo(dtype)
        self._error = (4 * rows.shape[1] + 32) * float(precision.eps)
        self.underflow = 16 * float(precision.smallest_normal)
        self._factors: np.ndarray = np.empty((3, rows.shape[1], len(rows)), dtype)
        for start in range(0, len(rows), step := 1 + 2**15 // rows.shape[1]):
            parts = self._parts(rows[start : start + step])
            self._factors[:, :, start : start + step] = parts.transpose(1, 2, 0)
        self._lengths = self._factors[0].sum(axis=0)
        self._present = self._factors[1].astype(np.float32, copy=False)

    @np.errstate(all="ignore")
    def lower(self, queries: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """For each query and row, a lower bound but for `underflow`; NaN if nothing is shared."""
        parts = self._parts(queries)[:, [1, 0, 2]]
        parts[:, 2] *= -2
        n_rows, present = len(self._lengths), parts[:, 0].astype(np.float32)
        sums = matmul(parts.reshape(len(queries), -1), self._factors.reshape(-1, n_rows), out)
        for start in range(0, n_rows, step := max(256, 2**16 // len(queries))):
            sums[:, start : start + step] /= matmul(present, self._present[:, start : start + step])
        return sums

    @np.errstate(all="ignore")
    def for_pattern(self, present: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """`lower`, at half the cost, for queries that all have the columns marked `present`.

        Each row's sum of squares and number of shared columns are then the same for every query.
        """
        squares, marks, values = self._factors[:, present]
        factors = np.vstack([squares.sum(axis=0), marks, values])
        factors /= marks.sum(axis=0)

        @np.errstate(all="ignore")
        def lower(queries: np.ndarray, out: np.ndarray) -> np.ndarray:
            squares, _, values = self._parts(queries)[:, :, present].transpose(1, 0, 2)
            ones: np.ndarray = np.ones((len(queries), 1), self.dtype)
            return matmul(np.hstack([ones, squares, -2 * values]), factors, out)

        return lower

    def spread(self, queries: np.ndarray) -> np.ndarray:
        """The most by which the true value exceeds each of those bounds."""
        of_queries = self._parts(queries)[:, 0].sum(axis=1, keepdims=True)
        return 3 * self._error * self._lengths + (3 * self._error * of_queries + self.underflow)

    def _parts(self, rows: np.ndarray) -> np.ndarray:
        """For each row: its shrunken squares, where it has values, and those values centred."""
        parts: np.ndarray = np.empty((len(rows), 3, rows.shape[1]), self.dtype)
        values = rows - self._origin
        parts[:, 1] = present = ~np.isnan(values)
        parts[:, 2] = np.where(present, values, 0)
        parts[:, 0] = parts[:, 2] * parts[:, 2] * (1 - self._error)
        return parts
