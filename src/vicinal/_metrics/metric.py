"""What a search needs to know about a distance."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vicinal._metrics import pairs
from vicinal._metrics.norms import Norm
from vicinal._metrics.pairs import Pairs
from vicinal._metrics.transforms import UNDERFLOW, Transform, rounding

# Maps queries to a lower and an upper bound on each distance, both of shape (queries, rows).
Bounds = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_TRIAL_ROWS = 23  # odd, since SciPy takes rows a few at a time and the rest singly


class Powers(NamedTuple):
    """The distance ``sum(weights * abs(scales * differences)**p) ** (1 / p)``."""

    p: float
    scales: np.ndarray
    weights: np.ndarray


class Metric:
    """A distance with its parameters settled. Make one with `resolve_metric`.

    A metric whose formula is made of sums over the columns only has to set `formula`. Everything
    else makes it faster, or says where it differs from the usual.

    Attributes
    ----------
    name, params
        What scikit-learn calls ``effective_metric_`` and ``effective_metric_params_``.
    formula
        A NamedTuple whose methods kernels can call (see `formulas`), or None if only
        Python can measure this distance.
    norm
        The norm that bounds the distance from below, on the rows or after their `transform`.
        None if there is no such bound, so that every row must be measured.
    powers
        For a formula that calls the C library's slow `pow`, its terms, so that a scan can bound it.
    column_cost
        Roughly what one column of one pair costs in `paired`, where Euclidean distance costs 1.
    gain
        The most that the formula multiplies a value by, which narrows the safe magnitudes.
    survives_underflow
        Whether rows whose squares vanish are still measured correctly.
    zero_at_self
        Whether every row is at 0 from itself.
    counts_columns
        Whether the distance follows from counts of columns, which the bit scan can take. Such a
        metric is a `distances.counting.CountingMetric`.
    splits_by_column
        Whether the distance is built from a term for each column, and so has `contributions`.
    """

    formula: Any = None
    norm: Norm | None = None
    powers: Powers | None = None
    column_cost = 1.0
    gain = 1.0
    survives_underflow = False
    zero_at_self = True
    counts_columns = False
    splits_by_column = True
    is_precomputed = False
    is_inner_product = False
    takes_sparse = False
    takes_nan = False
    thread_safe = True

    def __init__(self, name: Any, params: dict[str, Any]) -> None:
        self.name = name
        self.params = params

    def to_state(self) -> dict[str, Any]:
        """The plain values from which `metric_from_state` makes this metric again."""
        return {"name": self.name, "params": self.params}

    def adapt(self, rows: Any) -> None:
        """Look at the rows, which are not yet checked, to decide whether a `norm` is of any use."""

    def check(self, rows: Any) -> None:
        """Refuse rows or queries for which this distance has no meaning."""

    def transform(self, rows: np.ndarray) -> Transform | None:
        """Give the coordinates to prune in, or None if `norm` bounds the rows as they are."""
        return None

    def paired(self, rows: Any, queries: Any) -> np.ndarray:
        """Measure row i against query i, without a kernel and to a kernel's bits.

        The two have one shape. They are both arrays or, if the metric `takes_sparse`, both CSR.
        """
        return pairs.paired(self._measure, rows, queries)

    def pairwise(self, rows: Any, queries: Any) -> np.ndarray:
        """Measure every pair as `paired` would, giving an array of shape (queries, rows)."""
        return pairs.pairwise(self._measure, rows, queries)

    def bounds(self, rows: Any) -> Bounds:
        """Prepare to bound the distances to all these rows, by the quickest way with no kernel.

        Where the two bounds are one and the same array, it holds the distances themselves.
        """
        return lambda queries: exactly(self.pairwise(rows, queries))

    def contributions(self, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
        """Split the distance from row i to query i among the columns.

        Each pair's contributions add up to 1, or are all 0 where no column differs.
        """
        terms = self._terms(Pairs(pairs.by_column(rows), pairs.by_column(queries))).T
        totals = terms.sum(axis=1, keepdims=True)
        return np.divide(terms, totals, out=np.zeros(terms.shape), where=totals > 0)

    def _bounds_from_scipy(self, rows: np.ndarray, name: str) -> Bounds:
        """Bounds from SciPy's distance of this name. They are exact if it has the formula's bits.

        It has where it adds the same terms in the same order, with no fused multiply-add. That
        depends on its release and the CPU, but not on the values, so a trial on noise shows it.
        """
        params = {"w": self.params["w"]} if "w" in self.params else {}
        # Some values are equal, as Hamming distance needs, and none is exact in binary.
        noise = np.random.default_rng(0).integers(1, 7, (_TRIAL_ROWS, rows.shape[1])) / 7
        tried, estimate = from_scipy(noise, name, **params), from_scipy(rows, name, **params)
        if np.array_equal(tried(noise[:3]), self.pairwise(noise, noise[:3])):
            return lambda queries: exactly(estimate(queries))
        return lambda queries: to_rounding(estimate(queries), 2 * rows.shape[1])

    def _measure(self, pairs: Pairs) -> np.ndarray:
        """Run the formula in NumPy."""
        return self.formula.finish(pairs.sums(self.formula))

    def _terms(self, pairs: Pairs) -> np.ndarray:
        """Each column's term in the distance, up to a factor that is the same for all columns."""
        return pairs.terms(self.formula)[0]


def exactly(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of distances that are known."""
    return distances, distances


def to_rounding(estimates: np.ndarray, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of distances whose terms were added in another order. Overwrites `estimates`."""
    upper = estimates * (1 + 2 * rounding(n_columns))
    upper += UNDERFLOW
    estimates *= 1 - 2 * rounding(n_columns)
    estimates -= UNDERFLOW
    return estimates, upper


def from_scipy(rows: np.ndarray, name: str, **params: Any) -> Callable[[np.ndarray], np.ndarray]:
    """SciPy's distances from queries to these rows."""
    from scipy.spatial.distance import cdist

    rows = np.ascontiguousarray(rows, dtype=np.float64)
    return lambda queries: cdist(queries.astype(np.float64), rows, name, **params)
