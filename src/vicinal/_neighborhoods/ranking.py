"""One wide search, from which the neighbours at every smaller k are read off."""

from functools import cached_property

import numpy as np

from vicinal._neighborhoods.neighborhoods import Neighborhoods, spans, tie_limit
from vicinal._search import Nearest


class Ranking:
    """The nearest rows. At any smaller k, a query's neighbours are the first of these."""

    def __init__(self, neighbors: Neighborhoods, include_ties: bool) -> None:
        self.neighbors = neighbors
        self._include_ties = include_ties

    def sizes(self, k: int) -> np.ndarray:
        """Return the number of each query's neighbours at `k`."""
        found, starts, _, distances, _, _ = self.neighbors
        sizes = np.full(len(starts), k)
        if self._include_ties:
            limits = tie_limit(distances[starts + k - 1])
            tied = np.flatnonzero((found > k) & (distances.take(starts + k, mode="clip") <= limits))
            if len(tied):
                ends = self._keys.searchsorted(_pairs(tied, limits[tied]), side="right")
                sizes[tied] = ends - starts[tied]
        return sizes

    def at(self, k: int) -> Neighborhoods:
        """Return what a search for `k` neighbours would have given."""
        _, starts, _, distances, rows, _ = self.neighbors
        if len(rows) == len(starts) * k:
            return self.neighbors
        if not self._include_ties:
            columns = (column.reshape(len(starts), -1)[:, :k] for column in (distances, rows))
            return Neighborhoods.of_nearest(Nearest(*columns))
        sizes = self.sizes(k)
        _, chosen = spans(starts, sizes)
        return Neighborhoods.of(sizes, distances[chosen], rows[chosen])

    @cached_property
    def _keys(self) -> np.ndarray:
        return _pairs(self.neighbors.owners, self.neighbors.distances)


def _pairs(queries: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Make keys that sort by query and then by distance, as NumPy's complex numbers do."""
    keys = queries.astype(complex)
    keys.imag = distances
    return keys
