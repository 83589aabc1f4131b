"""A full scan in NumPy: for small jobs, and for distances that only Python can work out."""

from typing import Any

import numpy as np

from vicinal._metrics import Metric
from vicinal._search.engines import Engine
from vicinal._search.query import Query
from vicinal._search.results import Output, in_blocks

# Distances held at once by one thread: few enough to stay in the processor's cache.
_BLOCK = 2**15
# Up to this many distances, sorting them all is quicker than selecting first.
_SORT_ALL = 1024


class NumpyScan(Engine):
    def __init__(self, rows: Any, metric: Metric) -> None:
        self._rows = rows
        self._metric = metric

    def search(self, query: Query) -> Output:
        if not self._metric.thread_safe:
            query = query._replace(threads=1)
        return in_blocks(self._search_block, query, _BLOCK // self._rows.shape[0])

    def _search_block(self, query: Query) -> Output:
        distances, k = self._metric.pairwise(self._rows, query.rows), query.k
        n_queries, n_rows = distances.shape
        numbers = np.arange(n_queries)[:, None]
        if query.selector.restricts():
            # NaN sorts last, and is within no limit.
            distances = np.where(
                query.selector.is_member(numbers, np.arange(n_rows)), distances, np.nan
            )
        elif k and query.radii is None and distances.size <= _SORT_ALL:
            order = distances.argsort(kind="stable")[:, :k]
            return Output(distances[numbers, order], order, np.empty(n_queries, np.int64))
        limits = query.limits()
        if k and (query.radii is None or (distances <= limits[:, None]).any()):
            limits = np.fmin(limits, np.partition(distances, k - 1)[:, k - 1])
        owners, rows = np.divmod(np.flatnonzero(distances <= limits[:, None]), n_rows)
        return Output.of_pairs(owners, distances[owners, rows], rows, n_queries, query.width)
