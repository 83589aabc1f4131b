"""Euclidean distance between rows that have missing values."""

from typing import Any, NamedTuple

import numpy as np

from vicinal._metrics.metric import Bounds, Metric
from vicinal._metrics.norms import Lanes, sums_of
from vicinal._metrics.transforms import UNDERFLOW, rounding


class NanEuclidean(NamedTuple):
    """Euclidean distance over the columns that both rows have, scaled up to all the columns.

    Rows that share no column are infinitely far apart.
    """

    n_columns: float

    def start(self, zero: Lanes) -> tuple:
        return zero, zero

    def add(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        difference = value - target
        square = difference * difference
        return sums[0] + np.fmax(square, 0.0), sums[1] + (square >= 0.0)

    def finish(self, sums: tuple) -> Lanes:
        total, shared = sums
        infinite_if_none = 1.0 / np.minimum(shared, 1.0) - 1.0
        return np.sqrt(total * (self.n_columns / np.maximum(shared, 1.0))) + infinite_if_none

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        return self.finish(sums_of(self, row, query))


class NanEuclideanMetric(Metric):
    """scikit-learn's ``nan_euclidean``."""

    takes_nan = True
    zero_at_self = False
    column_cost = 2.0

    def __init__(self, name: str, params: dict[str, Any], n_columns: int) -> None:
        super().__init__(name, params)
        self._formula = NanEuclidean(float(n_columns))

    def bounds(self, rows: np.ndarray) -> Bounds:
        squares = SquareBounds(rows)

        @np.errstate(all="ignore")
        def bounds(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            lower, upper = squares(queries)
            return np.sqrt(lower, out=lower), np.sqrt(upper, out=upper)

        return bounds


class SquareBounds:
    """Bounds on the squared distances to some rows, from two matrix products.

    With m marking the values that are present, and 0 in place of the others, the sum of squares is

        x**2 . m_q + m_x . q**2 - 2 x . q

    As |2 x q| <= x**2 + q**2, its rounding error is a small part of the first two terms. Shrinking
    those two gives a lower bound, and adding twice the error to that gives an upper one.
    """

    def __init__(self, rows: np.ndarray) -> None:
        sample = np.ma.masked_invalid(rows[:: 1 + len(rows) // 64].astype(np.float64))
        self._origin = np.ma.median(sample, axis=0).filled(0.0)
        self._error = 4 * rounding(3 * rows.shape[1])
        values, squares, present = self._parts(rows)
        self._factors = np.hstack([squares * (1 - self._error), present, values]).T
        self._present = present.astype(np.float32).T
        self._spreads = squares.sum(axis=1) * (2 * self._error) + 2 * UNDERFLOW**2

    @np.errstate(all="ignore")
    def __call__(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, squares, present = self._parts(queries)
        lower = np.hstack([present, squares * (1 - self._error), -2 * values]) @ self._factors

        upper = lower + self._spreads
        upper += squares.sum(axis=1, keepdims=True) * (2 * self._error)
        shared = present.astype(np.float32) @ self._present
        gains = np.divide(queries.shape[1], shared, dtype=np.float64)
        lower -= UNDERFLOW**2
        np.maximum(lower, 0.0, out=lower)
        lower *= gains
        upper *= gains
        # Where no column is shared, the upper bound is now infinite and the lower one NaN.
        return np.fmin(lower, upper, out=lower), upper

    def _parts(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values = rows - self._origin
        present = ~np.isnan(values)
        values = np.where(present, values, 0.0)
        return values, values * values, present
