"""Scores for every pair of a query and a row, which rise with a lower bound on their distance."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from vicinal._metrics import Metric


class Scores(NamedTuple):
    values: np.ndarray  # (queries, rows)
    # Maps each query's limit to the highest score of a row within it.
    ceilings: Callable[[np.ndarray], np.ndarray]
    # Maps some queries' numbers and scores to true distances, where the scores are exact.
    distances: Callable[[np.ndarray, np.ndarray], np.ndarray] | None


class Scorer(Protocol):
    def for_queries(self, queries: np.ndarray) -> Callable[[slice], Scores]:
        """The function that scores these queries against a chunk of the rows."""


class MetricBounds:
    """The metric's own lower bounds, which are as near the distances as rounding allows."""

    def __init__(self, rows: np.ndarray, metric: Metric) -> None:
        self._rows, self._metric = rows, metric
        self._bounds: dict[int, Any] = {}

    def for_queries(self, queries: np.ndarray) -> Callable[[slice], Scores]:
        def score(chunk: slice) -> Scores:
            if chunk.start not in self._bounds:
                self._bounds[chunk.start] = self._metric.bounds(self._rows[chunk])
            lower, upper = self._bounds[chunk.start](queries)
            return Scores(lower, np.asarray, (lambda _, exact: exact) if lower is upper else None)

        return score
