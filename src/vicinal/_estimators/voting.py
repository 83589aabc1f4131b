"""What each neighbour's vote weighs, and how votes are counted. Nothing here searches."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from vicinal._search import Nearest, Within

Weights = str | Callable[[np.ndarray], np.ndarray] | None

# Each maps a distance, as a fraction of the query's bandwidth, to a positive vote.
KERNELS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "triangular": lambda u: 1 - u,
    "epanechnikov": lambda u: 1 - u * u,
    "gaussian": lambda u: np.exp(-2 * u * u),
}
WEIGHTS = frozenset({"uniform", "distance", *KERNELS})

# Distances this close, relatively, are a tie: 0.3 - 0.2 and 0.2 - 0.1 differ in binary.
TIE_TOLERANCE = 1e-9


class Ballot(NamedTuple):
    """The votes on some queries, laid end to end with each query's nearest voter first.

    Every query on a ballot has at least one voter::

        starts      0        3     5
        owners    [ 0  0  0  1  1  2  2  2 ]     the query that each vote is on
        rows      [ 7  2  9  4  7  1  0  3 ]     the training row that casts it
        distances, votes                         likewise
    """

    starts: np.ndarray
    owners: np.ndarray
    distances: np.ndarray
    rows: np.ndarray
    votes: np.ndarray

    @classmethod
    def of_nearest(cls, found: Nearest) -> Self:
        """Give one vote to each of the k nearest."""
        distances, rows = found
        starts, owners, ones = (_small_layout if rows.size <= 1000 else _layout)(*rows.shape)
        return cls(starts, owners, distances.ravel(), rows.ravel(), ones)

    @classmethod
    def of_within(cls, found: Within) -> Self:
        """Give one vote to each row found, leaving out the queries that found none."""
        sizes = np.diff(found.offsets)
        starts, sizes = found.offsets[:-1][sizes > 0], sizes[sizes > 0]
        owners = np.arange(len(sizes)).repeat(sizes)
        return cls(starts, owners, found.distances, found.rows, np.ones(len(owners)))

    @property
    def sizes(self) -> np.ndarray:
        """The number of voters on each query."""
        return np.diff(self.starts, append=len(self.rows))

    def weighed(self, weights: Weights) -> Self:
        """Return the ballot with its votes set by an estimator's `weights`, none above 1."""
        if weights is None or weights == "uniform":
            return self
        if callable(weights):
            votes = _custom_votes(self, weights)
        elif weights == "distance":
            # 1 / distance, in units of the nearest voter's; so if that is at 0, only 0s vote.
            nearest, apart = self.distances[self.starts][self.owners], self.distances > 0
            votes = np.divide(nearest, self.distances, out=np.ones(len(apart)), where=apart)
        elif weights in KERNELS:
            votes = KERNELS[weights](_fractions_of_bandwidth(self))
        else:
            raise ValueError(
                f"weights must be a callable or in {sorted(WEIGHTS)}: got {weights!r}."
            )
        return self._replace(votes=votes)

    def scaled(self, factors: np.ndarray) -> Self:
        """Return the ballot with each vote multiplied by its factor."""
        return self._replace(votes=self.votes * factors)

    def totals(self, amounts: np.ndarray) -> np.ndarray:
        """Add up `amounts`, one for each vote, by query."""
        return np.bincount(self.owners, amounts, len(self.starts))

    def shares(self) -> np.ndarray:
        """Return each vote as a share of all those on its query."""
        return self.votes / self.totals(self.votes)[self.owners]


def mean(ballot: Ballot, values: np.ndarray) -> np.ndarray:
    """Return each query's weighted mean of `values`, which has one for each training row."""
    return ballot.totals(ballot.votes * values[ballot.rows]) / ballot.totals(ballot.votes)


def tally(ballot: Ballot, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the votes for each class, queries x classes. `codes` has each training row's class."""
    n_queries, cells = len(ballot.starts), codes[ballot.rows]
    if n_queries > 1:
        cells += ballot.owners * n_classes
    return np.bincount(cells, ballot.votes, n_queries * n_classes).reshape(n_queries, n_classes)


def probabilities(ballot: Ballot, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return each class's share of the votes, queries x classes."""
    return tally(ballot, codes, n_classes) / ballot.totals(ballot.votes)[:, None]


def supports(ballot: Ballot, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return, for each vote, the total that its class has on its query.

    Only the classes that have a voter are counted, so the cost does not grow with the rest.
    """
    cells = ballot.owners * n_classes + codes[ballot.rows]
    if not _table_is_small(ballot, n_classes):
        cells = np.unique(cells, return_inverse=True)[1]
    return np.bincount(cells, ballot.votes)[cells]


def winners(
    ballot: Ballot, codes: np.ndarray, n_classes: int, tie_break: str, near_ties: bool = False
) -> np.ndarray:
    """Return the code of the class with the most votes on each query.

    With `near_ties`, totals that differ only by rounding are tied too.
    """
    if tie_break == "first" and not near_ties and _table_is_small(ballot, n_classes):
        return tally(ballot, codes, n_classes).argmax(axis=1)

    starts, owners, distances, rows, _ = ballot
    support = supports(ballot, codes, n_classes)
    most = np.maximum.reduceat(support, starts)
    if near_ties:
        most = most - abs(most) * TIE_TOLERANCE
    leading = support >= most[owners]
    if tie_break == "nearest":
        nearest = np.minimum.reduceat(np.where(leading, distances, np.inf), starts)
        leading &= distances <= nearest[owners] * (1 + TIE_TOLERANCE)
    return np.minimum.reduceat(np.where(leading, codes[rows], n_classes), starts)


def _table_is_small(ballot: Ballot, n_classes: int) -> bool:
    """Whether a table of queries x classes costs little beside the votes themselves."""
    return len(ballot.starts) * n_classes <= 16 * len(ballot.rows) + 10_000


def _layout(n_queries: int, k: int) -> tuple[np.ndarray, ...]:
    """Return the starts, owners and equal votes of a ballot with `k` voters on each query."""
    return np.arange(0, n_queries * k, k), np.arange(n_queries).repeat(k), np.ones(n_queries * k)


# For one query, making these arrays takes longer than counting its votes. Ballots never change.
_small_layout = lru_cache(maxsize=16)(_layout)


def _fractions_of_bandwidth(ballot: Ballot) -> np.ndarray:
    """Scale distances to below 1, by a bandwidth one average step beyond the farthest voter."""
    sizes = ballot.sizes
    farthest = ballot.distances[ballot.starts + sizes - 1]
    farthest[farthest == 0] = 1
    return ballot.distances / farthest[ballot.owners] * (sizes / (sizes + 1))[ballot.owners]


def _custom_votes(ballot: Ballot, weigh: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Call `weigh` on 2-D arrays of distances: one for the queries with each number of voters."""
    votes = np.empty(len(ballot.rows))
    sizes = ballot.sizes
    for size in np.unique(sizes):
        block = ballot.starts[sizes == size, None] + np.arange(size)
        answer = np.asarray(weigh(ballot.distances[block]), dtype=np.float64)
        if answer.shape != block.shape or np.isnan(answer).any():
            raise ValueError(
                f"The weights function must return a number (not NaN) for each distance: given "
                f"shape {block.shape}, it returned {answer!r}."
            )
        votes[block] = answer
    # In units of the query's largest vote; so if that is infinite, only infinite votes count.
    largest = np.maximum.reduceat(abs(votes), ballot.starts)[ballot.owners]
    votes = np.divide(votes, largest, out=np.sign(votes), where=abs(votes) < largest)
    if not ballot.totals(votes).all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function."
        )
    return votes
