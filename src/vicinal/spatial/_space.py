"""The searches that every method of the tree is made of, in ordinary space."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vicinal._metrics import resolve_metric
from vicinal._search import Index, Nearest
from vicinal._search.results import owners

_PAIRS_AT_ONCE = 1 << 21


class Pairs(NamedTuple):
    """Queries and the rows near them, an entry for each pair."""

    queries: np.ndarray
    rows: np.ndarray
    distances: np.ndarray

    def where(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(*(values[chosen] for values in self))


class Space:
    """One or more rows, under one Minkowski norm."""

    def __init__(self, rows: np.ndarray, p: float, threads: int) -> None:
        self.index = Index.of(rows, resolve_metric("minkowski", p, None, rows), threads=threads)

    def nearest(self, queries: np.ndarray, k: int, radius: float, threads: int) -> Nearest:
        """The k nearest rows within the radius, padded with (inf, -1). There are k rows or more."""
        return self.index.nearest(queries, k, threads, None, None if radius == np.inf else radius)

    def pairs(
        self, queries: np.ndarray, radii: np.ndarray, threads: int, measures: bool = True
    ) -> Pairs:
        """The pairs within each query's radius, in no order. Their distances need `measures`."""
        found = self.index.within(queries, radii, threads, None, measures)
        return Pairs(owners(found.offsets), found.rows, found.distances)

    def count(self, queries: np.ndarray, radii: np.ndarray, threads: int) -> np.ndarray:
        """The number of rows within each query's radius."""
        return self.index.count(queries, radii, threads)

    def pairs_in_blocks(
        self, queries: np.ndarray, radii: np.ndarray, threads: int
    ) -> Iterator[Pairs]:
        """The same as `pairs`, a few million at a time."""
        totals = np.cumsum(Space.count(self, queries, radii, threads) + 1)
        ends = [
            *totals.searchsorted(range(_PAIRS_AT_ONCE, totals[-1], _PAIRS_AT_ONCE)),
            len(totals),
        ]
        for start, stop in zip([0, *ends], ends, strict=False):
            if start < stop:
                found = self.pairs(queries[start:stop], radii[start:stop], threads)
                yield found._replace(queries=found.queries + start)
