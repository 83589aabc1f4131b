"""Distances that measure differences relative to the size of the values: Bray-Curtis, Canberra."""

from typing import Any, NamedTuple

import numpy as np

from vicinal._metrics import norms
from vicinal._metrics.formulas import Lanes, Summed
from vicinal._metrics.metric import Bounds, Metric, exactly, from_scipy, to_rounding
from vicinal._metrics.transforms import UNDERFLOW, Transform, Transformed, middle

# The bound is tried on data of these sizes. A scan is as quick as a tree on any other.
_FEWEST_ROWS, _MOST_COLUMNS = 256, 24
# The trial: this many queries look for this many neighbours in a sample of the rows.
_TRIALS, _TRIAL_K, _SAMPLE = 12, 6, 4096
# A tree beats a scan while its bound lets no more than this part of the rows through.
_MOST_PASSING = 0.03
# Canberra's points tell values apart up to e**(2 * this) times their column's usual size.
_EDGE = 10.0


class BrayCurtis(NamedTuple):
    """The sum of the differences over the sum of the sizes, in which 0 / 0 is 0."""

    weights: np.ndarray

    def start(self, zero: Lanes) -> tuple:
        return zero, zero

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        weight = self.weights[axis]
        return sums[0] + abs(value - target) * weight, sums[1] + (abs(value) + abs(target)) * weight

    def finish(self, sums: tuple) -> Lanes:
        return sums[0] / (sums[1] + (sums[1] == 0.0))


class Canberra(NamedTuple):
    """The sum of each difference over its two values' sizes, in which 0 / 0 is 0."""

    weights: np.ndarray

    def start(self, zero: Lanes) -> tuple:
        return (zero,)

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        size = abs(value) + abs(target)
        return (sums[0] + abs(value - target) * self.weights[axis] / (size + (size == 0.0)),)

    def finish(self, sums: tuple) -> Lanes:
        return sums[0]


class _RelativeMetric(Metric):
    """A distance whose bound, by the Manhattan norm, is only close between rows that are near."""

    survives_underflow = True
    column_cost = 2.5

    def adapt(self, rows: Any) -> None:
        """Keep the bound if, for a few of the rows, it rules out nearly all of a sample."""
        n_rows, n_columns = rows.shape
        is_plain = isinstance(rows, np.ndarray) and not self.params
        if not is_plain or n_rows < _FEWEST_ROWS or n_columns > _MOST_COLUMNS:
            return
        with np.errstate(all="ignore"):
            sample = rows[:: 1 + n_rows // _SAMPLE].astype(np.float64)
            transform, some = self.transform(sample), slice(None, None, len(sample) // _TRIALS)
            assert transform is not None
            points, slack = transform.apply(sample)
            kth = np.partition(self.bounds(sample)(sample[some])[1], _TRIAL_K)[:, _TRIAL_K]
            lengths = from_scipy(points, "cityblock")(points[some])
            passed = lengths <= transform.reach(kth, slack[some])[:, None]
            # A tree counts equal rows as one.
            n_passed = np.count_nonzero(passed & (lengths > 0)) / len(kth)
        if n_passed <= max(_MOST_PASSING * len(sample), 4 * _TRIAL_K):
            self.norm = norms.Manhattan()


class BrayCurtisMetric(_RelativeMetric):
    """Bray-Curtis distance as scikit-learn's searches take it, which is at most 1."""

    def __init__(self, name: str, params: dict[str, Any], weights: np.ndarray) -> None:
        super().__init__(name, params)
        self.formula = Summed(BrayCurtis(weights))

    def transform(self, rows: np.ndarray) -> Transform:
        """The rows themselves. In 1-norms, |x - q| = D (|x| + |q|) <= D (2 |q| + |x - q|).

        So at a distance D below 1, |x - q| <= 2 |q| D / (1 - D).
        """

        def apply(rows: np.ndarray) -> Transformed:
            return rows, 2 * _sizes(rows, self.formula.terms.weights) + UNDERFLOW

        return Transform(apply, 1.0, 1.0, relative=True)

    def bounds(self, rows: np.ndarray) -> Bounds:
        weights = self.formula.terms.weights
        sizes, differences = _sizes(rows, weights), from_scipy(rows, "cityblock", **self.params)
        # Counts add up with no rounding, which saves measuring the many of them that tie.
        is_whole = not self.params and _are_counts(rows, sizes)

        def bounds(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            query_sizes = _sizes(queries, weights)
            estimates, totals = differences(queries), sizes + query_sizes[:, None]
            estimates /= np.maximum(totals, np.finfo(np.float64).smallest_subnormal, out=totals)
            if is_whole and _are_counts(queries, query_sizes):
                return exactly(estimates)
            return to_rounding(estimates, 2 * rows.shape[1])

        return bounds


class CanberraMetric(_RelativeMetric):
    """Canberra distance, to which each column adds at most its weight."""

    def __init__(self, name: str, params: dict[str, Any], weights: np.ndarray) -> None:
        super().__init__(name, params)
        self.formula = Summed(Canberra(weights))

    def transform(self, rows: np.ndarray) -> Transform:
        """Half the logarithm of each value's size, with each sign in a range of its own.

        At a distance D below 1, every column has values of one sign, whose term t is the tanh of
        the difference of those half logarithms. That difference is then at most t / (1 - t), so
        their sum is at most D / (1 - D). Clipping them lengthens no difference.
        """
        usual = middle(np.abs(rows[:: 1 + len(rows) // 64], dtype=np.float64))
        usual[usual == 0] = 1

        @np.errstate(all="ignore")
        def apply(rows: np.ndarray) -> Transformed:
            halves = (np.log(np.abs(rows, dtype=np.float64) / usual) / 2).clip(-_EDGE, _EDGE)
            return (halves + (_EDGE + 1)) * np.sign(rows), np.ones(len(rows))

        return Transform(apply, 1.0, 1.0, relative=True)

    def bounds(self, rows: np.ndarray) -> Bounds:
        return self._bounds_from_scipy(rows, "canberra")


def _sizes(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("ij,j->i", np.abs(rows, dtype=np.float64), weights)


def _are_counts(rows: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether the values are whole numbers, whose sums float64 holds exactly."""
    return bool(sizes.max() < 2.0**52 and (np.rint(rows) == rows).all())
