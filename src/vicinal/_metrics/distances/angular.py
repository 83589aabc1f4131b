"""Distances that compare the directions of two rows: cosine and correlation."""

from typing import Any, NamedTuple

import numpy as np

from vicinal._metrics import norms, transforms
from vicinal._metrics.distances.minkowski import power_terms
from vicinal._metrics.formulas import Lanes, Whole
from vicinal._metrics.metric import Metric
from vicinal._metrics.pairs import Pairs, by_column, ordered_sum
from vicinal._metrics.transforms import Transform


class Correlation(NamedTuple):
    """Cosine distance of the centred rows. A constant row is at 1 from all but constant rows.

    A row is centred in two steps, by its first value and then by the mean of what is left, so
    that a constant row comes to exactly 0. The sums take values that are centred already.
    """

    weights: np.ndarray
    total_weight: float

    def start(self, zero: Lanes) -> tuple:
        return zero, zero, zero

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        weighted, query_term = value * self.weights[axis], target * self.weights[axis] * target
        return sums[0] + weighted * target, sums[1] + weighted * value, sums[2] + query_term

    def finish(self, sums: tuple) -> Lanes:
        cross, row_square, query_square = sums
        # Two roots, because the product of the squares could overflow.
        lengths = np.sqrt(row_square) * np.sqrt(query_square)
        distance = np.minimum(np.maximum(1.0 - cross / (lengths + (lengths == 0)), 0.0), 2.0)
        # sqrt(s) * sqrt(s) may miss s, yet a row must be at 0 from itself.
        return distance * ((cross != row_square) | (cross != query_square))

    def mean_after_first(self, row: np.ndarray) -> float:
        total = 0.0
        for axis in range(len(row)):
            total += (np.float64(row[axis]) - np.float64(row[0])) * self.weights[axis]
        return total / self.total_weight

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        row_mean, query_mean = self.mean_after_first(row), self.mean_after_first(query)
        sums = self.start(0.0)
        for axis in range(len(row)):
            value = (np.float64(row[axis]) - np.float64(row[0])) - row_mean
            target = (np.float64(query[axis]) - np.float64(query[0])) - query_mean
            sums = self.step(sums, value, target, axis)
        return self.finish(sums)


class CosineMetric(Metric):
    """One less the cosine of the angle between two rows."""

    formula = norms.Cosine()
    norm = norms.Euclidean()
    column_cost = 2.0
    survives_underflow = True
    takes_sparse = True

    def transform(self, rows: np.ndarray) -> Transform:
        return transforms.directions(rows.shape[1])

    def _measure(self, pairs: Pairs) -> np.ndarray:
        formula = self.formula
        sums = pairs.sums(formula)
        distances, unsound = formula.finish(sums), ~formula.is_sound(sums)
        if unsound.any():
            pairs = pairs.chosen(unsound)
            row_units, query_units = (pairs.largest(abs(x)) for x in (pairs.values, pairs.targets))
            rescaled = pairs.holding(
                pairs.divided(pairs.values, row_units), pairs.divided(pairs.targets, query_units)
            )
            distances[unsound] = np.where(
                (row_units == 0) | (query_units == 0),
                row_units != query_units,
                formula.finish(rescaled.sums(formula)),
            )
        return distances

    def _terms(self, pairs: Pairs) -> np.ndarray:
        return _direction_terms(pairs.values, pairs.targets)


class CorrelationMetric(Metric):
    """One less Pearson's correlation of two rows."""

    norm = norms.Euclidean()
    column_cost = 4.0

    def __init__(self, name: str, params: dict[str, Any], weights: np.ndarray) -> None:
        super().__init__(name, params)
        self._sums = Correlation(weights, float(ordered_sum(weights)) or 1.0)
        self.formula = Whole(self._sums)
        self.gain = float(np.sqrt(weights.max())) or 1.0

    def transform(self, rows: np.ndarray) -> Transform:
        def view(rows: np.ndarray) -> np.ndarray:
            return self._as_directions(by_column(rows)).T

        return transforms.directions(rows.shape[1], view)

    def _measure(self, pairs: Pairs) -> np.ndarray:
        centred = Pairs(self._centred(pairs.values), self._centred(pairs.targets))
        return self._sums.finish(centred.sums(self._sums))

    def _terms(self, pairs: Pairs) -> np.ndarray:
        return _direction_terms(*map(self._as_directions, (pairs.values, pairs.targets)))

    def _centred(self, values: np.ndarray) -> np.ndarray:
        """Values, with the columns along axis 0, centred to the same bits as in the formula."""
        weights, total_weight = self._sums
        values = values - values[0]
        values -= ordered_sum((values.T * weights).T if self.params else values) / total_weight
        return values

    def _as_directions(self, values: np.ndarray) -> np.ndarray:
        """Values whose cosine distance is this distance."""
        centred = self._centred(values)
        return centred * np.sqrt(self._sums.weights)[:, None] if self.params else centred


def _direction_terms(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Cosine distance is half the squared distance between the rows scaled to length 1."""
    points = []
    for side in (values, targets):
        largest = abs(side).max(axis=0)
        side = side / np.where(largest > 0, largest, 1)
        points.append(side / np.maximum(np.linalg.norm(side, axis=0), 1))
    return power_terms(points[0] - points[1], 2)
