"""How a model votes, as one value."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vicinal._neighborhoods import batches, progress
from vicinal._neighborhoods.state import FittedState
from vicinal._neighborhoods.weights import Weights, check_true_distance, check_weights


class Voting(NamedTuple):
    """Which rows vote on a query, what they weigh, and how their votes are counted."""

    state: FittedState
    aggregators: Sequence[Any]  # a `Mean` or a `Plurality` for each of the state's outputs
    k: Any  # None if the rows within `radius` vote
    radius: Any
    include_ties: bool
    weights: Weights
    threads: int
    verbose: bool

    def neighbors(self, queries: Any) -> batches.Batches:
        """Find the rows that vote, not yet weighted.

        A function of the user's may compare one query's distances with another's. So with one as
        the weights, the queries all come in one batch.
        """
        if self.state.index.metric.is_inner_product:
            self._check_metric()
        found = progress.in_batches(self._find, queries) if self.verbose else self._find(queries)
        return batches.joined(found) if callable(self.weights) else found

    def _check_metric(self) -> None:
        """Refuse a way of voting that has no meaning under the metric."""
        metric = self.state.index.metric
        check_weights(metric, self.weights)
        if self.k is None or self.include_ties:
            check_true_distance(metric, "include_ties" if self.k else "A vote within a radius")

    def aggregate(
        self, queries: Any, functions: Sequence[batches.Aggregate], blank: float
    ) -> list[np.ndarray]:
        """Return each function's answers from the weighted neighbours, or `blank` without any."""
        found = self.neighbors(queries)
        return batches.aggregate(
            found, queries.shape[0], functions, self.weights, blank, self.threads
        )

    def _find(self, queries: Any) -> batches.Batches:
        index, groups = self.state.index, self.state.groups
        if self.k is None:
            return batches.within(index, queries, self.radius, self.threads, groups)
        find = batches.nearest_with_ties if self.include_ties else batches.nearest
        found = find(index, queries, self.k, self.threads, groups)
        may_be_infinite = index.metric.takes_nan or index.metric.formula is None
        if may_be_infinite and self.k < len(index):
            return ((places, neighbors.checked_finite()) for places, neighbors in found)
        return found
