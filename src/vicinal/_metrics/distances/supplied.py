"""Distances that the user supplies: as a table, as a function, or as a scikit-learn object."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from vicinal._jit import user_functions
from vicinal._metrics.metric import Metric


class PrecomputedMetric(Metric):
    """Each query is itself the list of its distances to the rows."""

    is_precomputed = True
    survives_underflow = True
    takes_sparse = True
    zero_at_self = False
    splits_by_column = False

    def check(self, rows: Any) -> None:
        values = rows.data if sparse.issparse(rows) else rows
        if values.min(initial=0) < 0:
            raise ValueError(
                "Negative values in data passed to precomputed distance matrix. "
                "Pass distances, which are 0 or more, not similarities."
            )

    def pairwise(self, rows: Any, queries: np.ndarray) -> np.ndarray:
        return queries.astype(np.float64)


class FunctionMetric(Metric):
    """A user's function of two rows. A Python function is called from one thread.

    It gets rows in float64, as from scikit-learn's trees, so that differences of small integers
    do not wrap round. One that needs integers or booleans, to index by or for their bits, fails on
    those. It then gets the type that `fit` was given, as from scikit-learn's brute force.
    """

    survives_underflow = True
    takes_sparse = True
    zero_at_self = False
    splits_by_column = False

    def __init__(
        self,
        name: Any,
        params: dict[str, Any],
        function: Callable,
        keywords: dict[str, Any],
        dtype: Any,
    ) -> None:
        super().__init__(name, params)
        self._function, self._given_dtype = partial(function, **keywords), np.dtype(dtype)
        self.thread_safe = user_functions.is_compiled(function)

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"dtype": self._given_dtype.name}

    def paired(self, rows: Any, queries: Any) -> np.ndarray:
        return self._called(self._paired, rows, queries)

    def pairwise(self, rows: Any, queries: Any) -> np.ndarray:
        if sparse.issparse(rows) != sparse.issparse(queries):
            queries = queries.toarray()
        return self._called(self._pairwise, rows, queries)

    def _called(self, measure: Callable, rows: Any, queries: Any) -> np.ndarray:
        try:
            distances = measure(rows.astype(np.float64), queries.astype(np.float64))
        except Exception:  # a user's function can raise anything
            if not (self._fit_given_type(rows) and self._fit_given_type(queries)):
                raise
            distances = measure(rows.astype(self._given_dtype), queries.astype(self._given_dtype))
        if np.isnan(distances).any():
            raise ValueError(f"The metric {self.name!r} returned NaN. Make it return a number.")
        return distances

    def _fit_given_type(self, rows: Any) -> bool:
        values, dtype = rows.data if sparse.issparse(rows) else rows, self._given_dtype
        return dtype != np.float64 and np.array_equal(values.astype(dtype), values)

    def _paired(self, rows: Any, queries: Any) -> np.ndarray:
        return _numbers(map(self._function, queries, rows))

    def _pairwise(self, rows: Any, queries: Any) -> np.ndarray:
        distances = np.empty((queries.shape[0], rows.shape[0]))
        if isinstance(rows, np.ndarray) and user_functions.fill(
            self._function, rows, queries, distances
        ):
            return distances
        listed = list(rows)
        for i, query in enumerate(queries):
            distances[i] = _numbers([self._function(query, row) for row in listed])
        return distances


class ObjectMetric(FunctionMetric):
    """A scikit-learn ``DistanceMetric``, whose ``pairwise`` takes two tables of rows."""

    def _paired(self, rows: Any, queries: Any) -> np.ndarray:
        return _numbers(self._function(queries[[i]], rows[[i]]) for i in range(rows.shape[0]))

    def _pairwise(self, rows: Any, queries: Any) -> np.ndarray:
        return np.asarray(self._function(queries, rows), dtype=np.float64)


def _numbers(returned: Iterable) -> np.ndarray:
    """What a user's function returned for some pairs, checked to be a number for each."""
    values = np.array(list(returned))
    if values.dtype.kind not in "biuf" or values.size != len(values):
        raise TypeError(
            "Custom distance function must accept two vectors and return a float. "
            f"It returned {values[0]!r}."
        )
    return values.ravel().astype(np.float64, copy=False)
