"""One wide search, from which the voters at every smaller k are read off."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from vicinal._estimators import electorate
from vicinal._estimators.voting import TIE_TOLERANCE, Ballot
from vicinal._search import Corpus


class Ranking:
    """A ballot on some queries. At any smaller k, a query's voters are the first of its own.

    Attributes
    ----------
    places : ndarray
        Where the ballot's queries stand among all that were asked.
    ballot : Ballot
        The voters at the largest k.
    """

    def __init__(self, places: np.ndarray, ballot: Ballot, include_ties: bool) -> None:
        self.places = places
        self.ballot = ballot
        self._include_ties = include_ties

    def sizes(self, k: int) -> np.ndarray:
        """Return the number of voters on each query at `k`."""
        starts = self.ballot.starts
        if not self._include_ties:
            return np.full(len(starts), k)
        limits = self._keys[starts + k - 1]
        limits.imag *= 1 + TIE_TOLERANCE
        return self._keys.searchsorted(limits, side="right") - starts

    def at(self, k: int) -> Ballot:
        """Return the ballot that a search for `k` neighbours would have given."""
        return excerpt(self.ballot, self.ballot.starts, self.sizes(k))

    @cached_property
    def _keys(self) -> np.ndarray:
        """(query, distance) pairs, ascending: NumPy orders complex numbers in just that way."""
        keys = self.ballot.owners.astype(complex)
        keys.imag = self.ballot.distances
        return keys


def rankings(
    corpus: Corpus,
    queries: Any,
    k: int,
    include_ties: bool,
    threads: int,
    own_rows: np.ndarray | None = None,
) -> Iterator[Ranking]:
    """Search for `k` neighbours, a batch of queries at a time so that memory stays bounded.

    With ``queries=None``, the queries are the corpus's `own_rows` (by default all of them), and
    none is its own neighbour.
    """
    find = electorate.nearest_with_ties if include_ties else electorate.nearest
    if queries is None and own_rows is None:
        own_rows = np.arange(len(corpus))
    numbers = np.arange(queries.shape[0] if own_rows is None else len(own_rows))
    step = max(1, electorate.VOTES_PER_BALLOT // k)
    for start in range(0, len(numbers), step):
        batch = slice(start, start + step)
        points = queries[batch] if own_rows is None else corpus.take(own_rows[batch])
        for among, ballot in find(corpus, points, k + (own_rows is not None), threads):
            places = numbers[batch][among]
            if not len(places):
                continue
            if own_rows is not None:
                others = _without(ballot, own_rows[places])
                ballot = Ranking(places, others, include_ties).at(k)
            yield Ranking(places, ballot, include_ties)


def excerpt(ballot: Ballot, begins: np.ndarray, sizes: np.ndarray) -> Ballot:
    """Return a ballot whose query ``i`` has the `sizes[i]` votes from `begins[i]` on."""
    if len(begins) == len(ballot.starts) and sizes.sum() == len(ballot.rows):
        return ballot
    starts, owners, chosen = spans(begins, sizes)
    return Ballot(
        starts, owners, ballot.distances[chosen], ballot.rows[chosen], ballot.votes[chosen]
    )


def spans(begins: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lay ranges end to end. Return where each starts, and each item's range and value."""
    numbers = np.arange(len(sizes))
    if (sizes == 1).all():
        return numbers, numbers, begins
    starts = sizes.cumsum() - sizes
    owners = numbers.repeat(sizes)
    return starts, owners, np.arange(len(owners)) + (begins - starts)[owners]


def _without(ballot: Ballot, own_rows: np.ndarray) -> Ballot:
    others = ballot.rows != own_rows[ballot.owners]
    sizes = np.add.reduceat(others, ballot.starts, dtype=np.intp)
    return Ballot(sizes.cumsum() - sizes, *(column[others] for column in ballot[1:]))
