"""How neighbours' targets become predictions: a `Mean` of values, or a `Plurality` of classes.

An aggregator's `predict` has an answer for each query. Its `sweep` gives them at many values of k
for little more than the cost of one: where a neighbour's weight does not depend on k, raising k
only adds to running totals.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from vicinal._neighborhoods.neighborhoods import Neighborhoods, spans, tie_limit
from vicinal._neighborhoods.targets import Labels

_SCRATCH_CELLS = 1 << 20


class Mean(NamedTuple):
    """The weighted mean of `values`, which has a number or a row for each training row."""

    values: np.ndarray

    def weighted(self, neighbors: Neighborhoods) -> Neighborhoods:
        """Return the neighbours with the weights that are counted."""
        return neighbors

    def predict(self, neighbors: Neighborhoods) -> np.ndarray:
        sums, weights = neighbors.weighted_sums(self.values), neighbors.weight_sums()
        if sums.ndim == 1:
            return sums / weights
        sums = sums.astype(np.float64, copy=False)  # the sums of no queries are integers
        return np.divide(sums, weights[:, None], out=sums)

    def sweep(self, neighbors: Neighborhoods, sizes: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the predictions from each query's first neighbours, for each of `sizes`."""
        amounts = neighbors.times(self.values[neighbors.rows])
        totals = np.zeros((len(neighbors.sizes), *self.values.shape[1:]))
        weight_sums = np.zeros(len(neighbors.sizes))
        for owners, added, weights in _additions(neighbors, sizes):
            np.add.at(totals, owners, amounts[added])
            np.add.at(weight_sums, owners, weights)
            yield (totals.T / weight_sums).T


class Plurality(NamedTuple):
    """The code of the class with the most votes. `codes` has each training row's."""

    codes: np.ndarray
    n_classes: int
    factors: np.ndarray | None  # on the votes for each class
    tie_break: str
    tolerance: float = 0  # totals this close, relatively, are tied

    def weighted(self, neighbors: Neighborhoods) -> Neighborhoods:
        """Return the neighbours with the weights that are counted."""
        if self.factors is None:
            return neighbors
        return neighbors.scaled(self.factors[self.codes[neighbors.rows]])

    def probabilities(self, neighbors: Neighborhoods) -> np.ndarray:
        """Return each class's fraction of the votes, queries x classes."""
        neighbors = self.weighted(neighbors)
        return self._tally(neighbors) / neighbors.weight_sums()[:, None]

    def predict(self, neighbors: Neighborhoods) -> np.ndarray:
        neighbors = self.weighted(neighbors)
        if self.tie_break == "first" and not self.tolerance and self._table_is_small(neighbors):
            return self._tally(neighbors).argmax(axis=1)

        sizes, starts, _, distances, rows, weights = neighbors
        groups = self.class_groups(neighbors)
        votes = np.bincount(groups, weights)[groups]
        leading = votes >= self._least_tied(np.maximum.reduceat(votes, starts)).repeat(sizes)
        if self.tie_break == "nearest":
            nearest = np.minimum.reduceat(np.where(leading, distances, np.inf), starts)
            leading &= distances <= tie_limit(nearest).repeat(sizes)
        return np.minimum.reduceat(np.where(leading, self.codes[rows], self.n_classes), starts)

    def sweep(self, neighbors: Neighborhoods, sizes: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the predictions from each query's first neighbours, for each of `sizes`.

        Only a class that has just gained a vote can take the lead, so only those are compared
        with the leader.
        """
        neighbors = self.weighted(neighbors)
        groups = self.class_groups(neighbors)
        n_groups = groups.max() + 1
        votes, codes = np.zeros(n_groups), np.empty(n_groups, np.intp)
        codes[groups] = self.codes[neighbors.rows]
        if self.tie_break == "nearest":
            nearest = np.full(n_groups, np.inf)
            np.minimum.at(nearest, groups, neighbors.distances)
            limits = tie_limit(nearest)

        def wins_tie(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            first = codes[ours] < codes[theirs]
            if self.tie_break == "first":
                return first
            return (nearest[ours] <= limits[theirs]) & (first | (nearest[theirs] > limits[ours]))

        leaders = groups[neighbors.starts]
        for owners, added, weights in _additions(neighbors, sizes):
            rivals = groups[added]
            np.add.at(votes, rivals, weights)
            while len(rivals):
                leading = leaders[owners]
                ours, theirs = votes[rivals], votes[leading]
                ahead = theirs < self._least_tied(ours)
                level = ours >= self._least_tied(theirs)
                won = np.flatnonzero(ahead | (level & wins_tie(rivals, leading)))
                owners, rivals = owners[won], rivals[won]
                leaders[owners] = rivals  # where several won, the rest are compared with this one
            yield codes[leaders]

    def class_groups(self, neighbors: Neighborhoods) -> np.ndarray:
        """Give each neighbour a number, which it shares with those of its class and query.

        The numbers stay in proportion to the neighbours, however many classes there are.
        """
        if self._table_is_small(neighbors):
            return self._cells(neighbors)
        # A few queries at a time, each neighbour writes its place in its cell of a scratch table.
        # All the cell's neighbours then read back the one that remains. The table is never cleared.
        step = max(1, _SCRATCH_CELLS // self.n_classes)
        scratch = np.empty(step * self.n_classes, np.int32)
        cells, groups = self._cells(neighbors), np.arange(len(neighbors.rows))
        edges = pairwise([*neighbors.starts[::step].tolist(), len(groups)])
        for turn, (start, stop) in enumerate(edges):
            here = cells[start:stop] - turn * len(scratch)
            scratch[here] = groups[start:stop]
            groups[start:stop] = scratch[here]
        return groups

    def _cells(self, neighbors: Neighborhoods) -> np.ndarray:
        """Return each neighbour's place in a table of queries x classes."""
        cells = self.codes[neighbors.rows]
        if len(neighbors.sizes) > 1:
            cells += neighbors.owners * self.n_classes
        return cells

    def _tally(self, neighbors: Neighborhoods) -> np.ndarray:
        n_cells = len(neighbors.sizes) * self.n_classes
        votes = np.bincount(self._cells(neighbors), neighbors.weights, n_cells)
        return votes.reshape(-1, self.n_classes)

    def _table_is_small(self, neighbors: Neighborhoods) -> bool:
        """Whether a table of queries x classes costs little beside the neighbours themselves."""
        return len(neighbors.sizes) * self.n_classes <= 8 * len(neighbors.rows) + 10_000

    def _least_tied(self, totals: np.ndarray) -> np.ndarray:
        return totals - abs(totals) * self.tolerance if self.tolerance else totals


def pluralities(
    outputs: Sequence[Labels], class_weight: Any, tie_break: str, tolerance: float = 0
) -> list[Plurality]:
    """Return the aggregator of each of a classifier's outputs."""
    if class_weight is None:
        return [Plurality(o.codes, len(o.classes), None, tie_break, tolerance) for o in outputs]
    choices = class_weight if isinstance(class_weight, list) else [class_weight]
    if class_weight == "balanced":
        choices *= len(outputs)
    if len(choices) != len(outputs):
        raise ValueError(f"class_weight must be a list of {len(outputs)}: a dict per output.")
    return [
        Plurality(
            labels.codes,
            len(labels.classes),
            None if choice is None else labels.weights(choice),
            tie_break,
            tolerance,
        )
        for labels, choice in zip(outputs, choices, strict=True)
    ]


def _additions(
    neighbors: Neighborhoods, sizes: Iterable[np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | float]]:
    """Yield the queries, places and weights of the neighbours that each of `sizes` adds.

    `sizes` must ascend.
    """
    counted = np.zeros_like(neighbors.sizes)
    for size in sizes:
        owners, added = spans(neighbors.starts + counted, size - counted)
        yield owners, added, 1.0 if neighbors.weights is None else neighbors.weights[added]
        counted = size
