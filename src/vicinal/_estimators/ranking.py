"""One wide search, from which the voters at every smaller k are read off."""

from functools import cached_property

import numpy as np

from vicinal._estimators.voting import Ballot, layout, tie_limit
from vicinal._search import Nearest


class Ranking:
    """A `ballot` of the nearest rows. At any smaller k, a query's voters are the first of these."""

    def __init__(self, ballot: Ballot, include_ties: bool) -> None:
        self.ballot = ballot
        self._include_ties = include_ties

    def sizes(self, k: int) -> np.ndarray:
        """Return the number of voters on each query at `k`."""
        found, starts, _, distances, _, _ = self.ballot
        sizes = np.full(len(starts), k)
        if self._include_ties:
            limits = tie_limit(distances[starts + k - 1])
            tied = np.flatnonzero((found > k) & (distances.take(starts + k, mode="clip") <= limits))
            if len(tied):
                ends = self._keys.searchsorted(_pairs(tied, limits[tied]), side="right")
                sizes[tied] = ends - starts[tied]
        return sizes

    def at(self, k: int) -> Ballot:
        """Return the ballot that a search for `k` neighbours would have given."""
        _, starts, _, distances, rows, _ = self.ballot
        if len(rows) == len(starts) * k:
            return self.ballot
        if not self._include_ties:
            columns = (column.reshape(len(starts), -1)[:, :k] for column in (distances, rows))
            return Ballot.of_nearest(Nearest(*columns))
        sizes = self.sizes(k)
        _, chosen = spans(starts, sizes)
        return Ballot.of(sizes, distances[chosen], rows[chosen])

    @cached_property
    def _keys(self) -> np.ndarray:
        return _pairs(self.ballot.owners, self.ballot.distances)


def spans(begins: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay ranges of integers end to end. Return the range that each is from, and its value."""
    if (sizes == 1).all():
        return np.arange(len(sizes)), begins
    _, starts, owners = layout(sizes)
    return owners, np.arange(len(owners)) + (begins - starts).repeat(sizes)


def _pairs(queries: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Make keys that sort by query and then by distance, as NumPy's complex numbers do."""
    keys = queries.astype(complex)
    keys.imag = distances
    return keys
