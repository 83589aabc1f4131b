"""Distances that add up a power of each column's difference, with or without weights."""

from typing import Any, NamedTuple

import numpy as np

from vicinal._metrics import norms, transforms
from vicinal._metrics.formulas import Lanes, Summed, Whole
from vicinal._metrics.metric import Bounds, Metric, Powers, from_scipy, to_rounding
from vicinal._metrics.norms import Norm
from vicinal._metrics.pairs import Pairs, pairwise
from vicinal._metrics.transforms import Transform

# What a call of the C library's `pow` costs, as a `Metric.column_cost`.
_POWER_COST = 10.0
_SCIPY_NAMES = {1: "cityblock", 2: "euclidean", np.inf: "chebyshev"}


class Scaled(NamedTuple):
    """A norm of the differences, each multiplied by its axis's scale."""

    norm: Norm
    scales: np.ndarray

    def start(self, zero: Lanes) -> tuple:
        return (zero,)

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        return (self.norm.fold(sums[0], (value - target) * self.scales[axis]),)

    def finish(self, sums: tuple) -> Lanes:
        return self.norm.finish(sums[0])


class ScaledPower(NamedTuple):
    """Minkowski distance of the scaled differences for any `p`, in units of the largest of them."""

    p: float
    scales: np.ndarray

    def size(self, row: np.ndarray, query: np.ndarray, axis: int) -> float:
        return abs((np.float64(row[axis]) - np.float64(query[axis])) * self.scales[axis])

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        total = unit = 0.0
        for axis in range(len(row)):
            unit = max(unit, self.size(row, query, axis))
        for axis in range(len(row) if unit else 0):
            total += np.float_power(self.size(row, query, axis) / unit, self.p)
        return unit * np.float_power(total, 1.0 / self.p)


class FractionalPower(NamedTuple):
    """Minkowski distance for a `p` below 1, whose terms cannot overflow."""

    p: float
    weights: np.ndarray

    def start(self, zero: Lanes) -> tuple:
        return (zero,)

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        return (sums[0] + np.float_power(abs(value - target), self.p) * self.weights[axis],)

    def finish(self, sums: tuple) -> Lanes:
        return np.float_power(sums[0], 1.0 / self.p)


class SumOfSquares(NamedTuple):
    """The weighted sum of the squared differences."""

    weights: np.ndarray

    def start(self, zero: Lanes) -> tuple:
        return (zero,)

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        difference = value - target
        return (sums[0] + difference * self.weights[axis] * difference,)

    def finish(self, sums: tuple) -> Lanes:
        return sums[0]


class MinkowskiMetric(Metric):
    """Euclidean, Manhattan, Chebyshev and every other p from 1 up."""

    survives_underflow = True

    def __init__(self, name: str, params: dict[str, Any], p: float, n_columns: int) -> None:
        super().__init__(name, params)
        norm = norms.bounding(p)
        self._p, self.norm = p, norm
        self.takes_sparse = p in (1, 2)
        if p == norm.p:
            self.formula = norms.Minkowski(norm)
        else:
            self.formula, self.column_cost = Whole(norms.RealPower(p)), _POWER_COST
            self.powers = Powers(p, np.ones(n_columns), np.ones(n_columns))

    def bounds(self, rows: np.ndarray) -> Bounds:
        if self.powers:
            return _power_bounds(rows, self._p, self.powers.scales)
        if self._p not in _SCIPY_NAMES:
            return super().bounds(rows)
        if self._p != 2:
            return self._bounds_from_scipy(rows, _SCIPY_NAMES[self._p])
        estimate = from_scipy(rows, "euclidean")  # whose squares may vanish, unlike the formula's
        return lambda queries: to_rounding(estimate(queries), rows.shape[1])

    def _measure(self, pairs: Pairs) -> np.ndarray:
        formula = self.formula
        if self.powers or self._p == np.inf:
            return _in_units_of_largest(pairs, abs(pairs.values - pairs.targets), self._p)
        sums = pairs.sums(formula)
        distances, unsound = formula.finish(sums), ~formula.is_sound(sums)
        if unsound.any():
            pairs = pairs.chosen(unsound)
            differences = pairs.values - pairs.targets
            units = pairs.largest(abs(differences))
            if units.any():
                rescaled = pairs.holding(pairs.divided(differences, units), 0.0)
                distances[unsound] = units * formula.finish(rescaled.sums(formula))
        return distances

    def _terms(self, pairs: Pairs) -> np.ndarray:
        return power_terms(pairs.values - pairs.targets, self._p)


class WeightedMinkowskiMetric(Metric):
    """Minkowski distance after scaling each axis: weights, or standard deviations."""

    def __init__(self, name: str, params: dict[str, Any], p: float, scales: np.ndarray) -> None:
        super().__init__(name, params)
        self.norm = norms.bounding(p)
        self._p, self._scales = p, scales
        self.gain = float(scales.max()) or 1.0
        if p in _SCIPY_NAMES:
            self.formula = Summed(Scaled(self.norm, scales))
        else:
            self.formula, self.column_cost = Whole(ScaledPower(float(p), scales)), _POWER_COST
            self.powers = Powers(float(p), scales, np.ones(len(scales)))

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"coefficients": self._scales}

    def transform(self, rows: np.ndarray) -> Transform:
        transform = transforms.scaled(rows, self._scales)
        if self._p != norms.bounding(self._p).p:
            return transform
        shrink = 1 - 4 * transforms.rounding(len(self._scales))
        return transform._replace(surely_within=lambda radii, slack: radii * shrink - 2 * slack)

    def bounds(self, rows: np.ndarray) -> Bounds:
        if self._p not in _SCIPY_NAMES:
            return _power_bounds(rows, self._p, self._scales)
        transform = self.transform(rows)
        estimate = from_scipy(transform.apply(rows)[0], _SCIPY_NAMES[self._p])

        def bounds(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # Scaling moves a point by a rounding error, which could go either way.
            points, slack = transform.apply(queries)
            lower, upper = to_rounding(estimate(points), rows.shape[1])
            lower -= 2 * slack[:, None]
            upper += 2 * slack[:, None]
            return lower, upper

        return bounds

    def _measure(self, pairs: Pairs) -> np.ndarray:
        if self._p in (1, 2):
            return super()._measure(pairs)
        return _in_units_of_largest(pairs, abs(self._differences(pairs)), self._p)

    def _terms(self, pairs: Pairs) -> np.ndarray:
        return power_terms(self._differences(pairs), self._p)

    def _differences(self, pairs: Pairs) -> np.ndarray:
        return (pairs.values - pairs.targets) * self._scales[pairs.columns()]


class FractionalMinkowskiMetric(Metric):
    """Minkowski distance with a `p` below 1, which is not a norm."""

    survives_underflow = True
    column_cost = _POWER_COST

    def __init__(self, name: str, params: dict[str, Any], p: float, weights: np.ndarray) -> None:
        super().__init__(name, params)
        self.formula = Summed(FractionalPower(p, weights))
        self.powers = Powers(p, np.ones(len(weights)), weights)

    def bounds(self, rows: np.ndarray) -> Bounds:
        p, weights = self.formula.terms
        with np.errstate(over="ignore"):
            scales = weights ** (1 / p)
        if p < 0.2 or not ((weights == 0) | ((scales > 1e-100) & (scales < 1e100))).all():
            # The estimates could overflow or vanish where the distances do not.
            return super().bounds(rows)
        return _power_bounds(rows, p, scales)


class SquaredEuclideanMetric(Metric):
    """The sum of the squared differences."""

    norm = norms.Euclidean()

    def __init__(self, name: str, params: dict[str, Any], weights: np.ndarray) -> None:
        super().__init__(name, params)
        self.formula = Summed(SumOfSquares(weights))
        self.gain = float(np.sqrt(weights.max())) or 1.0

    def transform(self, rows: np.ndarray) -> Transform:
        if self.params:
            return transforms.scaled(rows, np.sqrt(self.params["w"]), power=0.5)
        return transforms.unchanged(rows.shape[1], stretch=1.0, power=0.5)

    def bounds(self, rows: np.ndarray) -> Bounds:
        return self._bounds_from_scipy(rows, "sqeuclidean")


def power_terms(differences: np.ndarray, p: float) -> np.ndarray:
    """Powers in units of the largest difference: none overflows, and an infinite `p` picks it."""
    sizes = abs(differences)
    largest = sizes.max(axis=0)
    return (sizes / np.where(largest > 0, largest, 1)) ** p


def _in_units_of_largest(pairs: Pairs, sizes: np.ndarray, p: float) -> np.ndarray:
    """`RealPower` and `ScaledPower` in NumPy, from the size of each difference."""
    units = pairs.largest(sizes)
    if p == np.inf:
        return units
    totals = pairs.total(np.float_power(pairs.divided(sizes, units), p))
    return units * np.float_power(totals, 1.0 / p)


def _power_bounds(rows: np.ndarray, p: float, scales: np.ndarray) -> Bounds:
    """Bound a Minkowski distance with NumPy's float32 `exp` and `log`, which far outrun `pow`.

    In units of the largest difference, the sum of the terms is at least 1. A ratio is raised to
    at least `floor`, which adds at most floor**p to its term and keeps the exponent above -70.
    So each term is off by less than (p + 70) 2**-20 of itself, which is several times what the
    rounding of the ratio, the logarithm, the product and the exponential can come to.
    """
    floor = np.float32(np.exp(-69 / max(p, 1)))
    error = (p + 70) * 2.0**-20 + rows.shape[1] * (float(floor) ** p + 2.0**-23)
    # The sum is within a factor of exp(error) of the true one, and the root shrinks that by p.
    spread = np.exp(error / p + 2.0**-16)

    def estimate(pairs: Pairs) -> np.ndarray:
        sizes = pairs.values - pairs.targets
        sizes *= scales[pairs.columns()]
        units = pairs.largest(np.abs(sizes, out=sizes))
        terms = np.maximum(pairs.divided(sizes, units).astype(np.float32), floor)
        np.log(terms, out=terms)
        terms *= np.float32(p)
        totals = np.exp(terms, out=terms).sum(axis=0)
        return units * np.exp(np.log(np.maximum(totals, 1), dtype=np.float64) / p)

    def bounds(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        estimates = pairwise(estimate, rows, queries)
        return estimates / spread - transforms.UNDERFLOW, estimates * spread + transforms.UNDERFLOW

    return bounds
