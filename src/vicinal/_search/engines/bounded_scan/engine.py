"""Going through the rows a chunk at a time, and measuring those that their scores let through."""

from collections.abc import Callable
from functools import cache, partial
from typing import Self

import numpy as np

from vicinal._metrics import Metric
from vicinal._metrics.norms import Chebyshev, Euclidean, Manhattan
from vicinal._search.engines import Engine
from vicinal._search.engines.bounded_scan.grid import GridCodes
from vicinal._search.engines.bounded_scan.product import MatrixProduct
from vicinal._search.engines.bounded_scan.scores import MetricBounds, Scorer
from vicinal._search.pairs import measure_pairs
from vicinal._search.query import Query
from vicinal._search.results import Output, in_blocks
from vicinal._search.selection import least_of_groups, places_within
from vicinal._search.threads import pieces, stopping

_CHUNK = 8192  # rows
_QUERIES = 256  # in a block; a matrix product of fewer spends its time on packing the rows
_STEP_SECONDS = 0.2  # to score a chunk for a block, which Ctrl-C may have to wait for
_WIDEST_FLOAT32 = 4096  # columns; the bound on the rounding of more would rule too little out
_TIE = 1e-9  # no score tells apart distances that are this close, relatively
_MEASURING_COST = 100  # of a pair in NumPy, in scores from a matrix product

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]  # queries, distances and rows


def pair_seconds(metric: Metric, n_columns: int) -> float:
    """About how long it takes to score one pair."""
    per_column = {MatrixProduct: 2e-11, GridCodes: 1e-10, MetricBounds: 5e-10 * metric.column_cost}
    return 6e-10 + n_columns * per_column[_quickest_scorer(metric)]


def _quickest_scorer(metric: Metric) -> type:
    """A norm that only bounds another Minkowski norm is too loose to score by."""
    norm = metric.norm
    if norm is None or metric.params.get("p", norm.p) != norm.p:
        return MetricBounds
    scorers = {Euclidean: MatrixProduct, Manhattan: GridCodes, Chebyshev: GridCodes}
    return scorers.get(type(norm), MetricBounds)


class _TooCoarse(Exception):
    """The scores let so many rows through that finer ones would be quicker."""


class BoundedScan(Engine):
    """It starts with the quickest scores, and moves to finer ones where too many rows pass."""

    def __init__(self, rows: np.ndarray, metric: Metric, threads: int) -> None:
        self._rows, self._metric = rows, metric
        makers: list[Callable[[], Scorer]] = [partial(MetricBounds, rows, metric)]
        if _quickest_scorer(metric) is MatrixProduct:
            dtypes = [np.float32, np.float64][rows.shape[1] > _WIDEST_FLOAT32 :]
            makers[:0] = [partial(MatrixProduct, rows, metric, dtype, threads) for dtype in dtypes]
        elif _quickest_scorer(metric) is GridCodes:
            makers[:0] = [partial(GridCodes, rows, metric, threads)]
        self._scorers = [cache(make) for make in makers]

    def prepared(self) -> Self:
        """Make the first scores ready, which would otherwise wait for a search that needs them."""
        self._scorers[0]()
        return self

    def search(self, query: Query) -> Output:
        size = _QUERIES * min(8, max(1, _CHUNK // (4 * len(self._rows))))
        n, d = self._rows[:_CHUNK].shape
        size = min(size, int(_STEP_SECONDS / (n * pair_seconds(self._metric, d))))
        return in_blocks(self.prepared()._search_block, query, size)

    def _search_block(self, query: Query) -> Output:
        while True:
            scorers = self._scorers
            try:
                return self._scan(scorers[0](), query, len(scorers) > 1)
            except _TooCoarse:
                self._scorers = scorers[1:]

    def _scan(self, scorer: Scorer, query: Query, may_give_up: bool) -> Output:
        score, limits, k = scorer.for_queries(query.rows), query.limits(), query.k
        selector, numbers = query.selector, np.arange(query.size)[:, None]
        found: list[Pairs] = [(numbers[:0, 0], limits[:0], numbers[:0, 0])]
        counts = np.zeros(query.size, np.int64)

        def take(ceilings: np.ndarray, enough: int = 0) -> None:
            """Measure the rows of the chunk that score within `ceilings`, each only once."""
            owners, places = places_within(scores.values, least, ceilings, enough)
            if selector.restricts():
                kept = selector.is_member(owners, places + chunk.start)
                owners, places = owners[kept], places[kept]
            values, rows = scores.values[owners, places], places + chunk.start
            scores.values[owners, places] = np.nan
            if scores.distances is not None:
                distances = scores.distances(owners, values)
            else:
                if may_give_up:
                    self._check_fine_enough(query, owners, rows, limits, scores.values.size)
                distances = measure_pairs(self._metric, self._rows, query, owners, rows)
            kept = distances <= limits[owners]
            found.append((owners[kept], distances[kept], rows[kept]))
            if k:
                _keep_nearest(found, limits, k)
            else:
                _keep_listed(found, counts, query.width)

        for chunk in pieces(len(self._rows), _CHUNK):
            if stopping():
                break
            scores = score(chunk)
            if selector.reads_rows():
                members = selector.is_member(numbers, np.arange(chunk.start, chunk.stop))
                np.copyto(scores.values, np.inf, where=~members)
            wanted = k + selector.restricts() if k else 0
            least = least_of_groups(scores.values, wanted)
            ceilings = scores.ceilings(limits)
            # Where many rows would pass, the k best go first, and lower the limit.
            if k and np.count_nonzero(least <= ceilings[:, None]) > 2 * wanted * query.size:
                best = np.minimum(np.partition(least, wanted - 1)[:, wanted - 1], ceilings)
                if scores.distances is not None:  # exact scores leave nothing for a second look
                    take(best, wanted)
                    continue
                take(best)
                ceilings = scores.ceilings(limits)
            take(ceilings)
        output = Output.of_pairs(*_joined(found), query.size, query.width)
        return output._replace(counts=counts)

    def _check_fine_enough(
        self, query: Query, owners: np.ndarray, rows: np.ndarray, limits: np.ndarray, n_scores: int
    ) -> None:
        """Measure a sample of many pairs. Finer scores help unless they tie, or are all wanted."""
        if len(owners) > max(n_scores // _MEASURING_COST, 4 * query.size * (query.width + 4)):
            order = owners.astype(np.uint16).argsort(kind="stable")
            some = np.arange(0, len(owners) - 1, 1 + len(owners) // 64)
            these, next_ones = (
                measure_pairs(self._metric, self._rows, query, owners[at], rows[at])
                for at in (order[some], order[some + 1])
            )
            is_needless = these > limits[owners[order[some]]] * (1 + _TIE)
            if query.k:
                is_needless = ~np.isclose(these, next_ones, _TIE, 0)
            if is_needless.mean() > 0.5:
                raise _TooCoarse


def _joined(found: list[Pairs]) -> Pairs:
    owners, distances, rows = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
    return owners, distances, rows


def _keep_nearest(found: list[Pairs], limits: np.ndarray, k: int) -> None:
    """Cut the pairs down to each query's k nearest, and lower the limits to the k-th."""
    if len(found[-1][0]):
        distances, rows, _ = Output.of_pairs(*_joined(found), len(limits), k)
        np.minimum(limits, distances[:, -1], out=limits)
        kept = np.flatnonzero(rows >= 0)
        found[:] = [(kept // k, distances.take(kept), rows.take(kept))]


def _keep_listed(found: list[Pairs], counts: np.ndarray, width: int) -> None:
    """Count the newest pairs, and drop those of queries that have no room to list them all."""
    owners, distances, rows = found[-1]
    counts += np.bincount(owners, minlength=len(counts))
    kept = counts[owners] <= width
    found[-1] = owners[kept], distances[kept], rows[kept]
