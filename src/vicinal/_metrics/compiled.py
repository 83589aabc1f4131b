"""The metrics that engines can search: each has a formula, and a norm that bounds it."""

from typing import Any

import numpy as np

from vicinal._metrics import charts, formulas, norms
from vicinal._metrics.charts import Chart
from vicinal._metrics.metric import Metric, columns, pair_by_pair

# The Mahalanobis formula takes NumPy a step for each entry of its matrix.
_WIDEST_NUMPY_MATRIX = 16


class Minkowski(Metric):
    """Euclidean, Manhattan, Chebyshev and every other p from 1 up."""

    survives_underflow = True

    def __init__(self, name: str, params: dict[str, Any], p: float) -> None:
        super().__init__(name, params)
        self.formula = norms.minkowski(p)
        self.norm = self.formula.norm
        self.needs_kernel = p not in (1, 2, np.inf)
        self.takes_sparse = p in (1, 2)

    def pairwise(self, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
        if self.needs_kernel:
            return pair_by_pair(self.formula.distance, rows, queries)
        (totals,) = _sums(self.formula, rows, queries)
        distances = self.norm.finish(totals)
        if self.norm.p == 2 and (totals.min() < norms.TINY or totals.max() > norms.HUGE):
            query, row = np.nonzero(~self.formula.is_sound((totals,)))
            differ = (queries[query] != rows[row]).any(axis=1)
            for i, j in zip(query[differ], row[differ], strict=True):
                distances[i, j] = self.formula.distance(rows[j], queries[i])
        return distances


class Cosine(Metric):
    """One less the cosine of the angle between two rows."""

    formula = norms.Cosine()
    survives_underflow = True
    takes_sparse = True

    def chart(self, rows: np.ndarray) -> Chart:
        return charts.directions(rows.shape[1])

    def pairwise(self, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
        sums = _sums(self.formula, rows, queries)
        with np.errstate(all="ignore"):
            distances, extreme = self.formula.finish(sums), ~self.formula.is_sound(sums)
        if extreme.any():
            zero_rows, zero_queries = ~rows.any(axis=1), ~queries.any(axis=1, keepdims=True)
            zero = zero_rows | zero_queries
            distances = np.where(zero, zero_rows != zero_queries, distances)
            with np.errstate(over="ignore"):
                for i, j in np.argwhere(extreme & ~zero):
                    distances[i, j] = self.formula.distance(rows[j], queries[i])
        return distances


class Weighted(Metric):
    """Minkowski distance after scaling each axis: weights, or standard deviations."""

    def __init__(self, name: str, params: dict[str, Any], p: float, scales: np.ndarray) -> None:
        super().__init__(name, params)
        self.norm = norms.minkowski(p).norm
        self.needs_kernel = p not in (1, 2, np.inf)
        self.gain = float(scales.max()) or 1.0
        if self.needs_kernel:
            self.formula = formulas.ScaledPower(float(p), scales)
        else:
            self.formula = formulas.Scaled(self.norm, scales)

    def chart(self, rows: np.ndarray) -> Chart:
        return charts.scaled(rows, self.formula.scales)

    def pairwise(self, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
        if self.needs_kernel:
            return pair_by_pair(self.formula.distance, rows, queries)
        return super().pairwise(rows, queries)


class Mahalanobis(Metric):
    """Euclidean distance after multiplying by `factor`."""

    def __init__(self, name: str, params: dict[str, Any], factor: np.ndarray) -> None:
        super().__init__(name, params)
        self.formula = formulas.Whitened(norms.Euclidean(), np.ascontiguousarray(factor))
        self.needs_kernel = len(factor) > _WIDEST_NUMPY_MATRIX
        self.gain = float(np.abs(factor).sum(axis=1).max()) or 1.0

    def chart(self, rows: np.ndarray) -> Chart:
        return charts.whitened(rows, self.formula.factor)


class SquaredEuclidean(Metric):
    """The sum of the squared gaps."""

    formula = formulas.Total(norms.Euclidean(), 1.0)

    def chart(self, rows: np.ndarray) -> Chart:
        return charts.unchanged(rows.shape[1], stretch=1.0, power=0.5)


class Hamming(Metric):
    """The share of the columns that differ."""

    norm = norms.Hamming()
    survives_underflow = True

    def __init__(self, name: str, params: dict[str, Any], n_columns: int) -> None:
        super().__init__(name, params)
        self.formula = formulas.Total(self.norm, float(n_columns))

    def chart(self, rows: np.ndarray) -> Chart:
        return charts.unchanged(rows.shape[1], stretch=rows.shape[1], power=1.0)


class Correlation(Metric):
    """One less Pearson's correlation of two rows."""

    formula = formulas.Correlation()

    def chart(self, rows: np.ndarray) -> Chart:
        return charts.directions(rows.shape[1], charts.centred)


class Jaccard(Metric):
    """The distance between the sets of columns that are not zero."""

    formula = formulas.Jaccard()
    survives_underflow = True

    def chart(self, rows: np.ndarray) -> Chart:
        return charts.directions(rows.shape[1], charts.present)


class Haversine(Metric):
    """The angle between two places, each a latitude and a longitude in radians."""

    formula = formulas.GreatCircle()
    needs_kernel = True

    def check(self, rows: Any) -> None:
        if rows.shape[1] != 2:
            raise ValueError(
                "Haversine distance only valid in 2 dimensions, latitude then longitude; "
                f"got {rows.shape[1]} columns."
            )
        limits = ("latitude", "pi/2", np.pi / 2), ("longitude", "2 pi", 2 * np.pi)
        for angles, (name, shown, limit) in zip(rows.T, limits, strict=True):
            # float32 rounds the limit itself upwards.
            if np.abs(angles, dtype=np.float64).max(initial=0) > float(np.float32(limit)):
                raise ValueError(
                    f"A {name} is beyond {shown}. Haversine distance takes (latitude, longitude) "
                    "in radians: convert degrees to radians with numpy.radians."
                )

    def chart(self, rows: np.ndarray) -> Chart:
        return charts.globe()

    def pairwise(self, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
        return pair_by_pair(self.formula.distance, rows, queries)


def _sums(formula: Any, rows: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, ...]:
    """Run a formula's steps over every pair at once."""
    sums = formula.start(0.0)
    for values, targets in zip(*columns(rows, queries.astype(np.float64, copy=False)), strict=True):
        sums = formula.step(sums, values.astype(np.float64), targets)
    return sums
