"""The neighbours of some queries as flat arrays, which serve any number of them for each query."""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from vicinal._neighborhoods.weights import Weights, unequal_weights
from vicinal._search import Nearest

# Distances this close, relatively, are a tie: 0.3 - 0.2 and 0.2 - 0.1 differ in binary.
TIE_TOLERANCE = 1e-9
# Neighbours are best aggregated while they fit the processor's cache.
NEIGHBORS_PER_BATCH = 1 << 16
# Up to this many columns of targets are summed one at a time, and more by a matrix product.
_FEW_COLUMNS = 4


class Neighborhoods(NamedTuple):
    """The neighbours of some queries, laid end to end with each query's nearest first.

    Every query here has at least one neighbour::

        sizes       3        2     3
        starts      0        3     5
        owners    [ 0  0  0  1  1  2  2  2 ]     the query that each neighbour belongs to
        rows      [ 7  2  9  4  7  1  0  3 ]     its row in the training data
        distances, weights                       likewise; `weights` is None while each is 1
    """

    sizes: np.ndarray
    starts: np.ndarray
    owners: np.ndarray
    distances: np.ndarray
    rows: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, sizes: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> Self:
        """Give query ``i`` the next `sizes[i]` of `rows`, each with a weight of 1."""
        return cls(*layout(sizes), distances, rows)

    @classmethod
    def of_nearest(cls, found: Nearest) -> Self:
        """Give each query its k nearest rows, each with a weight of 1."""
        distances, rows = found
        lay_out = _shared_layout if rows.size <= NEIGHBORS_PER_BATCH else _even_layout
        return cls(*lay_out(*rows.shape), distances.ravel(), rows.ravel())

    def weighted(self, weights: Weights) -> Self:
        """Return the same neighbours, weighted as an estimator's `weights` says."""
        if weights is None or weights == "uniform":
            return self
        values = unequal_weights(weights, self.sizes, self.starts, self.distances)
        return type(self)(self.sizes, self.starts, self.owners, self.distances, self.rows, values)

    def scaled(self, factors: np.ndarray) -> Self:
        """Return the same neighbours, with each weight multiplied by its factor."""
        return self._replace(weights=self.times(factors))

    def times(self, amounts: np.ndarray) -> np.ndarray:
        """Multiply `amounts`, a number or a row for each neighbour, by the weights."""
        if self.weights is None:
            return amounts
        return amounts * (self.weights if amounts.ndim == 1 else self.weights[:, None])

    def totals(self, amounts: np.ndarray) -> np.ndarray:
        """Add up `amounts`, one for each neighbour, by query. The order is fixed."""
        return np.bincount(self.owners, amounts)

    def weighted_sums(self, values: np.ndarray) -> np.ndarray:
        """Add up, by query, `values` that hold a number or a row for each training row."""
        if values.ndim == 1:
            return np.bincount(self.owners, self.times(values[self.rows]))
        if values.shape[1] <= _FEW_COLUMNS:
            return np.column_stack([self.weighted_sums(column) for column in values.T])
        weights = np.ones(len(self.rows)) if self.weights is None else self.weights
        offsets, shape = np.append(self.starts, len(self.rows)), (len(self.sizes), len(values))
        return sparse.csr_array((weights, self.rows, offsets), shape) @ values

    def weight_sums(self) -> np.ndarray:
        """Return the sum of each query's weights."""
        return self.sizes if self.weights is None else self.totals(self.weights)

    def normalized_weights(self) -> np.ndarray:
        """Return each weight as a fraction of its query's sum."""
        weights = 1 if self.weights is None else self.weights
        return weights / self.weight_sums().repeat(self.sizes)

    def checked_finite(self) -> Self:
        """Refuse a query with no row at a finite distance, whose neighbours are arbitrary."""
        if np.isposinf(self.distances[self.starts]).any():
            raise ValueError(
                "A row is infinitely far from every training row, so it has no nearest neighbours. "
                "Under nan_euclidean, that is a row that shares no column with any, such as one "
                "of all NaN. Drop such rows, or fill some of their values."
            )
        return self


def tie_limit(distances: np.ndarray) -> np.ndarray:
    """Return the largest distance that ties with each of `distances`."""
    return distances * (1 + np.copysign(TIE_TOLERANCE, distances))


def layout(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `sizes`, `starts` and `owners` of a `Neighborhoods`."""
    return sizes, sizes.cumsum() - sizes, np.arange(len(sizes)).repeat(sizes)


def spans(begins: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay ranges of integers end to end. Return the range that each is from, and its value."""
    if (sizes == 1).all():
        return np.arange(len(sizes)), begins
    _, starts, owners = layout(sizes)
    return owners, np.arange(len(owners)) + (begins - starts).repeat(sizes)


def _even_layout(n_queries: int, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return layout(np.full(n_queries, k))


# Making these arrays takes as long as counting the votes. They never change, so they are shared.
_shared_layout = lru_cache(maxsize=8)(_even_layout)
