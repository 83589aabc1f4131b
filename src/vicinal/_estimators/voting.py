"""The votes that neighbours cast, and what each weighs. Nothing here searches."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from vicinal._search import Nearest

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
# Votes are best counted while they fit the processor's cache.
VOTES_PER_BALLOT = 1 << 16


class Ballot(NamedTuple):
    """The votes on some queries, laid end to end with each query's nearest voter first.

    Every query on a ballot has at least one voter::

        sizes       3        2     3
        starts      0        3     5
        owners    [ 0  0  0  1  1  2  2  2 ]     the query that each vote is on
        rows      [ 7  2  9  4  7  1  0  3 ]     the training row that casts it
        distances, votes                         likewise; `votes` is None while each is 1
    """

    sizes: np.ndarray
    starts: np.ndarray
    owners: np.ndarray
    distances: np.ndarray
    rows: np.ndarray
    votes: np.ndarray | None = None

    @classmethod
    def of(cls, sizes: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> Self:
        """Give one vote to each of `rows`, of which query ``i`` has the next `sizes[i]`."""
        return cls(*layout(sizes), distances, rows)

    @classmethod
    def of_nearest(cls, found: Nearest) -> Self:
        """Give one vote to each of the k nearest."""
        distances, rows = found
        lay_out = _shared_layout if rows.size <= VOTES_PER_BALLOT else _even_layout
        return cls(*lay_out(*rows.shape), distances.ravel(), rows.ravel())

    def weighed(self, weights: Weights) -> Self:
        """Return the ballot with its votes set by an estimator's `weights`, none above 1."""
        if weights is None or weights == "uniform":
            return self
        if callable(weights):
            votes = _custom_votes(self, weights)
        elif weights == "distance":
            votes = self.closeness()
        elif weights in KERNELS:
            check_not_negative(self.distances, f"weights={weights!r}")
            votes = KERNELS[weights](_fractions_of_bandwidth(self))
            if np.isinf(self.distances.max(initial=0)):
                votes[np.isinf(self.distances) & (self.closeness() == 0)] = 0
        else:
            raise ValueError(
                f"weights must be a callable or in {sorted(WEIGHTS)}: got {weights!r}."
            )
        return self._replace(votes=votes)

    def scaled(self, factors: np.ndarray) -> Self:
        """Return the ballot with each vote multiplied by its factor."""
        return self._replace(votes=self.times(factors))

    def times(self, amounts: np.ndarray) -> np.ndarray:
        """Multiply `amounts`, one for each vote, by the votes."""
        return amounts if self.votes is None else self.votes * amounts

    def totals(self, amounts: np.ndarray) -> np.ndarray:
        """Add up `amounts`, one for each vote, by query. The order is fixed, whatever the batch."""
        return np.bincount(self.owners, amounts)

    def turnout(self) -> np.ndarray:
        """Return the sum of the votes on each query."""
        return self.sizes if self.votes is None else self.totals(self.votes)

    def shares(self) -> np.ndarray:
        """Return each vote as a share of all those on its query."""
        return (1 if self.votes is None else self.votes) / self.turnout().repeat(self.sizes)

    def closeness(self) -> np.ndarray:
        """Return 1 / distance, in units of the nearest voter's; if that is at 0, only 0s count."""
        nearest = self.distances[self.starts]
        check_not_negative(nearest, "weighting by distance")
        return _fraction(nearest.repeat(self.sizes), self.distances)

    def checked_finite(self) -> Self:
        """Refuse a query with no row at a finite distance, whose voters would be arbitrary."""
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


def check_not_negative(distances: np.ndarray, use: str) -> None:
    """Refuse distances below 0 for a `use` that divides by them, or takes them as radii."""
    if distances.min(initial=0) < 0:
        raise ValueError(
            f"The metric gave a negative distance, {distances.min():.3g}, but {use} needs "
            "distances of 0 or more. Use a metric that is never negative."
        )


def layout(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a ballot's `sizes`, `starts` and `owners`."""
    return sizes, sizes.cumsum() - sizes, np.arange(len(sizes)).repeat(sizes)


def _even_layout(n_queries: int, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return layout(np.full(n_queries, k))


# Making these arrays takes as long as counting the votes. Ballots never change, so they can share.
_shared_layout = lru_cache(maxsize=8)(_even_layout)


@np.errstate(invalid="ignore")
def _fraction(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """Divide distances by ones no smaller. Equal ones give 1, even if they are 0 or infinite."""
    fractions = parts / wholes
    return np.fmin(fractions, 1, out=fractions)


def _fractions_of_bandwidth(ballot: Ballot) -> np.ndarray:
    """Scale distances to below 1, by a bandwidth one average step beyond the farthest voter."""
    sizes = ballot.sizes
    farthest = ballot.distances[ballot.starts + sizes - 1]
    reach = (farthest > 0) * sizes / (sizes + 1)
    return _fraction(ballot.distances, farthest.repeat(sizes)) * reach.repeat(sizes)


def _custom_votes(ballot: Ballot, weigh: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Call `weigh` on 2-D arrays of distances: one for the queries with each number of voters."""
    votes = np.empty(len(ballot.rows))
    for size in np.unique(ballot.sizes):
        block = ballot.starts[ballot.sizes == size, None] + np.arange(size)
        answer = np.asarray(weigh(ballot.distances[block]), dtype=np.float64)
        if answer.shape != block.shape or np.isnan(answer).any():
            raise ValueError(
                f"The weights function must return a number (not NaN) for each distance: given "
                f"shape {block.shape}, it returned {answer!r}."
            )
        votes[block] = answer
    # In units of the query's largest vote; so if that is infinite, only infinite votes count.
    largest = np.maximum.reduceat(abs(votes), ballot.starts).repeat(ballot.sizes)
    votes = np.sign(votes) * _fraction(abs(votes), largest)
    if not ballot.totals(votes).all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function."
        )
    return votes
