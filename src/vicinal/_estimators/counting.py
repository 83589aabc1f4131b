"""How the votes on a ballot become answers: a `Mean` of values, or a `Plurality` of classes.

Each counts for one output. Its `answers` has one for each query. Its `sweep` gives them at many
values of k for little more than the cost of one: where a vote's weight does not depend on k,
raising k only adds votes to running totals.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from vicinal._estimators.ranking import spans
from vicinal._estimators.targets import Labels
from vicinal._estimators.voting import Ballot, tie_limit

WEIGHTS_FREE_OF_K = (None, "uniform", "distance")

_SCRATCH_CELLS = 1 << 20


class Mean(NamedTuple):
    """The weighted mean of `values`, which has one for each training row."""

    values: np.ndarray

    def weighed(self, ballot: Ballot) -> Ballot:
        """Return the votes as they are counted."""
        return ballot

    def answers(self, ballot: Ballot) -> np.ndarray:
        sizes, _, owners, _, rows, votes = ballot
        if votes is None:
            return np.bincount(owners, self.values[rows]) / sizes
        return np.bincount(owners, votes * self.values[rows]) / np.bincount(owners, votes)

    def sweep(self, ballot: Ballot, sizes: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the answers of each query's first voters, for each of `sizes`, which ascend."""
        amounts = ballot.times(self.values[ballot.rows])
        total, turnout = np.zeros((2, len(ballot.sizes)))
        for owners, joining, votes in _arrivals(ballot, sizes):
            np.add.at(total, owners, amounts[joining])
            np.add.at(turnout, owners, votes)
            yield total / turnout


class Plurality(NamedTuple):
    """The code of the class with the most votes. `codes` has each training row's."""

    codes: np.ndarray
    n_classes: int
    factors: np.ndarray | None  # on the votes for each class
    tie_break: str
    tolerance: float = 0  # totals this close, relatively, are tied

    def weighed(self, ballot: Ballot) -> Ballot:
        """Return the votes as they are counted."""
        if self.factors is None:
            return ballot
        return ballot.scaled(self.factors[self.codes[ballot.rows]])

    def probabilities(self, ballot: Ballot) -> np.ndarray:
        """Return each class's share of the votes, queries x classes."""
        ballot = self.weighed(ballot)
        return self._tally(ballot) / ballot.turnout()[:, None]

    def answers(self, ballot: Ballot) -> np.ndarray:
        ballot = self.weighed(ballot)
        if self.tie_break == "first" and not self.tolerance and self._table_is_small(ballot):
            return self._tally(ballot).argmax(axis=1)

        sizes, starts, _, distances, rows, votes = ballot
        blocs = self.blocs(ballot)
        support = np.bincount(blocs, votes)[blocs]
        leading = support >= self._least_tied(np.maximum.reduceat(support, starts)).repeat(sizes)
        if self.tie_break == "nearest":
            nearest = np.minimum.reduceat(np.where(leading, distances, np.inf), starts)
            leading &= distances <= tie_limit(nearest).repeat(sizes)
        return np.minimum.reduceat(np.where(leading, self.codes[rows], self.n_classes), starts)

    def sweep(self, ballot: Ballot, sizes: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the answers of each query's first voters, for each of `sizes`, which ascend.

        Only a class that has just gained a vote can take the lead, so only those challenge it.
        """
        ballot = self.weighed(ballot)
        blocs = self.blocs(ballot)
        n_blocs = blocs.max() + 1
        support, codes = np.zeros(n_blocs), np.empty(n_blocs, np.intp)
        codes[blocs] = self.codes[ballot.rows]
        if self.tie_break == "nearest":
            nearest = np.full(n_blocs, np.inf)
            np.minimum.at(nearest, blocs, ballot.distances)

        def precedes(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            first = codes[ours] < codes[theirs]
            if self.tie_break == "first":
                return first
            near, far = nearest[ours], nearest[theirs]
            return (near <= tie_limit(far)) & (first | (far > tie_limit(near)))

        leaders = blocs[ballot.starts]
        for owners, joining, votes in _arrivals(ballot, sizes):
            rivals = blocs[joining]
            np.add.at(support, rivals, votes)
            while len(rivals):
                leading = leaders[owners]
                ours, theirs = support[rivals], support[leading]
                ahead = theirs < self._least_tied(ours)
                level = ours >= self._least_tied(theirs)
                won = np.flatnonzero(ahead | (level & precedes(rivals, leading)))
                owners, rivals = owners[won], rivals[won]
                leaders[owners] = rivals  # where several won, the rest challenge this one
            yield codes[leaders]

    def blocs(self, ballot: Ballot) -> np.ndarray:
        """Give each vote a number, which it shares with those for its class on its query.

        The numbers stay in proportion to the votes, however many classes there are.
        """
        if self._table_is_small(ballot):
            return self._cells(ballot)
        # A few queries at a time, each vote writes its place in its cell of a scratch table, and
        # all the cell's votes read back the one that remains. The table never needs clearing.
        step = max(1, _SCRATCH_CELLS // self.n_classes)
        scratch = np.empty(step * self.n_classes, np.int32)
        cells, blocs = self._cells(ballot), np.arange(len(ballot.rows))
        edges = pairwise([*ballot.starts[::step].tolist(), len(blocs)])
        for turn, (start, stop) in enumerate(edges):
            here = cells[start:stop] - turn * len(scratch)
            scratch[here] = blocs[start:stop]
            blocs[start:stop] = scratch[here]
        return blocs

    def _cells(self, ballot: Ballot) -> np.ndarray:
        """Return each vote's place in a table of queries x classes."""
        cells = self.codes[ballot.rows]
        if len(ballot.sizes) > 1:
            cells += ballot.owners * self.n_classes
        return cells

    def _tally(self, ballot: Ballot) -> np.ndarray:
        n_cells = len(ballot.sizes) * self.n_classes
        return np.bincount(self._cells(ballot), ballot.votes, n_cells).reshape(-1, self.n_classes)

    def _table_is_small(self, ballot: Ballot) -> bool:
        """Whether a table of queries x classes costs little beside the votes themselves."""
        return len(ballot.sizes) * self.n_classes <= 8 * len(ballot.rows) + 10_000

    def _least_tied(self, totals: np.ndarray) -> np.ndarray:
        return totals - abs(totals) * self.tolerance if self.tolerance else totals


def pluralities(
    outputs: Sequence[Labels], class_weight: Any, tie_break: str, tolerance: float = 0
) -> list[Plurality]:
    """Return the count of each of a classifier's outputs."""
    choices = class_weight if isinstance(class_weight, list) else [class_weight]
    if class_weight is None or class_weight == "balanced":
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


def _arrivals(
    ballot: Ballot, sizes: Iterable[np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | float]]:
    """Yield the votes that each of `sizes` adds to the last: their queries, places and weights."""
    counted = np.zeros_like(ballot.sizes)
    for size in sizes:
        owners, joining = spans(ballot.starts + counted, size - counted)
        yield owners, joining, 1.0 if ballot.votes is None else ballot.votes[joining]
        counted = size
