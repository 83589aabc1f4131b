"""Distances that measure differences relative to the size of the values: Bray-Curtis, Canberra."""

from typing import Any, NamedTuple

import numpy as np

from vicinal._metrics.metric import Bounds, Metric, from_scipy, to_rounding
from vicinal._metrics.norms import Lanes, sums_of


class BrayCurtis(NamedTuple):
    """The sum of the differences over the sum of the sizes, in which 0 / 0 is 0."""

    weights: np.ndarray

    def start(self, zero: Lanes) -> tuple:
        return zero, zero

    def add(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        weight = self.weights[axis]
        return sums[0] + abs(value - target) * weight, sums[1] + (abs(value) + abs(target)) * weight

    def finish(self, sums: tuple) -> Lanes:
        return sums[0] / (sums[1] + (sums[1] == 0.0))

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        return self.finish(sums_of(self, row, query))


class Canberra(NamedTuple):
    """The sum of each difference over its two values' sizes, in which 0 / 0 is 0."""

    weights: np.ndarray

    def start(self, zero: Lanes) -> tuple:
        return (zero,)

    def add(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        size = abs(value) + abs(target)
        return (sums[0] + abs(value - target) * self.weights[axis] / (size + (size == 0.0)),)

    def finish(self, sums: tuple) -> Lanes:
        return sums[0]

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        return self.finish(sums_of(self, row, query))


class BrayCurtisMetric(Metric):
    """Bray-Curtis distance as scikit-learn's searches take it, which is at most 1."""

    survives_underflow = True
    column_cost = 2.5

    def __init__(self, name: str, params: dict[str, Any], weights: np.ndarray) -> None:
        super().__init__(name, params)
        self._formula = BrayCurtis(weights)

    def bounds(self, rows: np.ndarray) -> Bounds:
        weights = self._formula.weights
        differences, sizes = from_scipy(rows, "cityblock", **self.params), _sizes(rows, weights)

        def bounds(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            estimates = differences(queries)
            totals = sizes + _sizes(queries, weights)[:, None]
            estimates /= np.maximum(totals, np.finfo(np.float64).smallest_subnormal, out=totals)
            return to_rounding(estimates, 2 * rows.shape[1])

        return bounds


class CanberraMetric(Metric):
    """Canberra distance, to which each column adds at most its weight."""

    survives_underflow = True
    column_cost = 2.5

    def __init__(self, name: str, params: dict[str, Any], weights: np.ndarray) -> None:
        super().__init__(name, params)
        self._formula = Canberra(weights)

    def bounds(self, rows: np.ndarray) -> Bounds:
        estimate = from_scipy(rows, "canberra", **self.params)
        return lambda queries: to_rounding(estimate(queries), rows.shape[1])


def _sizes(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.abs(rows, dtype=np.float64) @ weights
