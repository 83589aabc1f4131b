"""The engines that need no compiling: a full scan in NumPy, and a given graph of distances."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vicinal._metrics import Metric
from vicinal._search.results import offsets_of, owners, unfilled
from vicinal._search.threads import pieces, run

Padded = tuple[np.ndarray, np.ndarray, np.ndarray]

# Distances held at once by one thread: few enough to stay in the processor's cache.
_BLOCK = 2**15
# Up to this many distances, sorting them all is quicker than selecting first.
_SORT_ALL = 1024


class Scan:
    """Measure every row against a block of queries at a time."""

    def __init__(self, rows: Any, metric: Metric) -> None:
        self._rows = rows
        self._metric = metric

    def nearest(
        self, queries: Any, k: int, radii: np.ndarray | None, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find each query's k nearest rows. Those beyond `radii` may be left out."""

        def select(block: slice) -> tuple[np.ndarray, ...]:
            distances = self._metric.pairwise(self._rows, queries[block])
            if radii is not None and not (distances <= radii[block, None]).any():
                return unfilled(len(distances), k)
            if distances.size <= _SORT_ALL:
                order = distances.argsort(kind="stable")[:, :k]
                return distances[np.arange(len(order))[:, None], order], order
            kth = np.partition(distances, k - 1)[:, k - 1]
            return _closer_than(distances, kth, k)[1:]

        distances, rows = self._in_blocks(select, queries.shape[0], threads)
        return distances, rows

    def within(self, queries: Any, radii: np.ndarray, width: int, threads: int) -> Padded:
        """Count the rows within each query's radius, and list the first `width` of them."""

        def select(block: slice) -> Padded:
            distances = self._metric.pairwise(self._rows, queries[block])
            return _closer_than(distances, radii[block], width)

        counts, distances, rows = self._in_blocks(select, queries.shape[0], threads)
        return counts, distances, rows

    def _in_blocks(
        self, select: Callable[[slice], tuple[np.ndarray, ...]], n_queries: int, threads: int
    ) -> tuple[np.ndarray, ...]:
        step = max(1, _BLOCK // self._rows.shape[0])
        if n_queries <= step:
            return select(slice(None))
        parts = run(select, pieces(n_queries, step), threads if self._metric.thread_safe else 1)
        return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


class Graph:
    """Read neighbours off sparse precomputed distances, where only stored entries count."""

    def nearest(
        self, queries: Any, k: int, radii: np.ndarray | None, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the k smallest stored entries of each query."""
        fewest = np.diff(queries.indptr).min()
        if fewest < k:
            raise ValueError(
                f"{k} neighbors per samples are required, but some samples have only {fewest} "
                "in the precomputed graph. Ask for fewer, or build the graph with more."
            )
        return self.within(queries, np.full(queries.shape[0], np.inf), k, threads)[1:]

    def within(self, queries: Any, radii: np.ndarray, width: int, threads: int) -> Padded:
        """Count the stored entries within each query's radius, and list the first `width`."""
        query = owners(queries.indptr)
        close = queries.data <= radii[query]
        return _pad(query[close], queries.data[close], queries.indices[close], len(radii), width)


def _closer_than(distances: np.ndarray, radii: np.ndarray, width: int) -> Padded:
    query, rows = np.divmod(np.flatnonzero(distances <= radii[:, None]), distances.shape[1])
    return _pad(query, distances[query, rows], rows, len(radii), width)


def _pad(
    query: np.ndarray, distances: np.ndarray, rows: np.ndarray, n_queries: int, width: int
) -> Padded:
    """Lay out each query's `width` nearest pairs. Pairs come sorted by query, then row."""
    counts = np.bincount(query, minlength=n_queries)
    found = unfilled(n_queries, width)
    if width:
        place = np.arange(len(query)) - offsets_of(counts)[query]
        fits = place < width
        order = np.lexsort((distances, query))[fits]
        places = query[fits], place[fits]
        found.distances[places] = distances[order]
        found.rows[places] = rows[order]
    return counts, found.distances, found.rows
