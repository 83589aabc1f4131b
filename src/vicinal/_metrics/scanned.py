"""The metrics that have no bound to prune by, and so are always scanned in full."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from vicinal._metrics.metric import Metric, columns, pair_by_pair


class FromSciPy(Metric):
    """A rarer distance, computed by SciPy, which measures each pair on its own."""

    survives_underflow = True

    def pairwise(self, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
        from scipy.spatial.distance import cdist

        # The two are one formula, and SciPy has kept only the second name.
        name = "rogerstanimoto" if self.name == "sokalmichener" else self.name
        distances = cdist(self._view(queries), self._view(rows), name, **self.params)
        # Some are 0 / 0 between two zero rows, and a row is at 0 from itself.
        distances[np.isnan(distances)] = 0
        return distances

    def _view(self, rows: np.ndarray) -> np.ndarray:
        return rows.astype(np.float64, copy=False)


class OnSets(FromSciPy):
    """A SciPy distance that only sees which columns are not zero."""

    def _view(self, rows: np.ndarray) -> np.ndarray:
        return rows != 0


class NanEuclidean(Metric):
    """Euclidean distance over the columns that both rows have, scaled up to all the columns.

    Rows that share no column are infinitely far apart.
    """

    takes_nan = True

    def pairwise(self, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
        total = np.zeros((len(queries), len(rows)))
        shared = np.zeros_like(total)
        for values, targets in zip(*columns(rows, queries.astype(np.float64)), strict=True):
            gaps = values - targets
            total += np.fmax(gaps * gaps, 0)
            shared += ~np.isnan(gaps)
        distances = np.sqrt(total * (rows.shape[1] / np.maximum(shared, 1)))
        return np.where(shared > 0, distances, np.inf)


class Precomputed(Metric):
    """Each query is itself the list of its distances to the rows."""

    survives_underflow = True
    takes_sparse = True

    def check(self, rows: Any) -> None:
        values = rows.data if sparse.issparse(rows) else rows
        if values.min(initial=0) < 0:
            raise ValueError(
                "Negative values in data passed to precomputed distance matrix. "
                "Pass distances, which are 0 or more, not similarities."
            )

    def pairwise(self, rows: Any, queries: np.ndarray) -> np.ndarray:
        return queries.astype(np.float64)


class Function(Metric):
    """A user's function of two rows, called from one thread."""

    survives_underflow = True
    takes_sparse = True
    thread_safe = False

    def __init__(self, name: Any, params: dict[str, Any], function: Callable) -> None:
        super().__init__(name, params)
        self._function = function

    def pairwise(self, rows: Any, queries: Any) -> np.ndarray:
        if sparse.issparse(rows) != sparse.issparse(queries):
            queries = queries.toarray()
        # In float64, so that differences of small integers do not wrap round.
        distances = self._measure(rows.astype(np.float64), queries.astype(np.float64))
        if np.isnan(distances).any():
            raise ValueError(f"The metric {self.name!r} returned NaN. Make it return a number.")
        return distances

    def _measure(self, rows: Any, queries: Any) -> np.ndarray:
        return pair_by_pair(self._function, rows, queries)


class PairwiseFunction(Function):
    """A function of two tables of rows: a scikit-learn ``DistanceMetric``'s ``pairwise``."""

    def _measure(self, rows: Any, queries: Any) -> np.ndarray:
        return np.asarray(self._function(queries, rows), dtype=np.float64)
