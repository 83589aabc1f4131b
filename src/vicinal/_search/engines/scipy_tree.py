"""Rows of few columns with no compiler: SciPy's kd-tree proposes rows, and NumPy measures them.

The tree holds the rows' points, whose norm bounds the distance from below. It is asked for a few
more than k points. If the last of them lies beyond the reach of the k-th true distance, then so
does every other point, and the answer is proved. Otherwise the tree is asked for more.
"""

from functools import partial

import numpy as np
from scipy.spatial import cKDTree

from vicinal._metrics import Metric
from vicinal._metrics.norms import HUGE, TINY, Minkowski
from vicinal._search.copies import copies
from vicinal._search.engines import Engine
from vicinal._search.pairs import measure_pairs
from vicinal._search.points import reach, rounding, transformed
from vicinal._search.profile import sample_points
from vicinal._search.query import Query
from vicinal._search.results import Output, in_blocks
from vicinal._search.threads import pieces

_BLOCK = 2**16  # pairs of a query and a row that one thread holds, which stay in the cache
_GROWTH = 4  # the factor by which an unproved query asks for more
_MOST_ASKED = 1 / 8  # of the rows: beyond this, a scan is quicker than the tree's heap
_WIDEST_HEAP = 256  # for more rows within a radius, matching two trees is quicker
_SAMPLE, _MANY_COPIES = 1024, 0.05  # a sample of the rows, and the share of it that repeats


class ScipyTree(Engine):
    """Built for searches such as `query`. `scan` answers those for which a tree is no use."""

    def __init__(self, rows: np.ndarray, metric: Metric, scan: Engine, query: Query) -> None:
        assert metric.norm is not None
        self._rows, self._metric, self._scan = rows, metric, scan
        self._transform, self._p = metric.transform(rows), metric.norm.p
        self._points = transformed(self._transform, rows, query.threads)[0].astype(
            np.float64, copy=False
        )
        self._largest = float(max(self._points.max(), -self._points.min()))
        sample = sample_points(rows, _SAMPLE, seed=0)
        self._has_copies = (copies(sample)[1] > 0).mean() > _MANY_COPIES
        self._trees: dict[int, tuple[cKDTree, np.ndarray | None]] = {}
        self._tree(self._copies_needed(query))

    def search(self, query: Query) -> Output:
        tree, numbers = self._tree(self._copies_needed(query))
        search_block = partial(self._search_block, tree, numbers)
        return in_blocks(search_block, query, _BLOCK // (query.width + 8))

    def _copies_needed(self, query: Query) -> int:
        """Of equal rows, only the first k can answer, or one more if the query is among them."""
        can_drop = query.k and self._has_copies and not query.selector.reads_rows()
        return query.width + 1 if can_drop else 0

    def _tree(self, kept: int) -> tuple[cKDTree, np.ndarray | None]:
        """A tree of the first `kept` copies of each row, or of all rows; and their numbers."""
        if (known := self._trees.get(kept)) is None:
            numbers = np.flatnonzero(copies(self._rows)[1] < kept) if kept else None
            points = self._points if numbers is None else self._points[numbers]
            known = cKDTree(points, balanced_tree=False), numbers
            self._trees = {kept: known}
        return known

    def _search_block(self, tree: cKDTree, numbers: np.ndarray | None, query: Query) -> Output:
        points, slack = transformed(self._transform, query.rows, 1)
        span = self._largest + float(np.abs(points, dtype=np.float64).max())
        if self._p < np.inf and span > (HUGE / tree.m) ** (1 / self._p):  # its totals overflow
            return self._scan.search(query)
        if query.k or 0 < query.width <= _WIDEST_HEAP:
            asked = query.width + 1 + query.selector.restricts()
            return self._nearest(tree, numbers, query, points, slack, asked)
        if (
            query.width
            or not isinstance(self._metric.formula, Minkowski)
            or query.selector.restricts()
        ):
            return self._within(tree, query, points, slack)
        return self._count(tree, query, points, slack)

    def _reach(self, distances: np.ndarray, slack: np.ndarray) -> np.ndarray:
        """The same as `reach`, with room for the totals that the tree loses to underflow."""
        lost = TINY ** (1 / self._p) if self._p < np.inf else TINY
        return reach(self._transform, distances, slack, self._rows.shape[1]) + lost

    def _nearest(
        self,
        tree: cKDTree,
        numbers: np.ndarray | None,
        query: Query,
        points: np.ndarray,
        slack: np.ndarray,
        asked: int,
    ) -> Output:
        """Take the `asked` nearest points within each query's radius, and measure their rows."""
        limits = query.limits()
        farthest = np.inf if query.radii is None else self._reach(limits, slack).max()
        norms, rows = tree.query(points, asked, p=self._p, distance_upper_bound=farthest)
        places = np.flatnonzero(rows < tree.n)
        owners, found = places // asked, rows.take(places)
        found = found if numbers is None else numbers[found]
        measured = measure_pairs(self._metric, self._rows, query, owners, found)
        if query.radii is not None or query.selector.restricts():
            kept = (measured <= limits[owners]) & query.selector.is_member(owners, found)
            owners, measured, found = owners[kept], measured[kept], found[kept]
        output = Output.of_runs(owners, measured, found, query.size, query.width)

        if query.k:
            limits = np.minimum(output.distances[:, -1], limits)
        last = norms[:, -1]
        unproved = np.flatnonzero((last <= self._reach(limits, slack)) & (last < np.inf))
        asked *= _GROWTH
        for block in pieces(len(unproved), _BLOCK // asked) if len(unproved) else ():
            some = unproved[block]
            again = query.take(some), points[some], slack[some]
            if not query.k:
                output.put(some, self._within(tree, *again))
            elif asked > max(_MOST_ASKED * len(self._rows), _GROWTH**3):
                output.put(some, self._scan.search(again[0]))
            else:
                output.put(some, self._nearest(tree, numbers, *again, asked))
        return output

    def _within(self, tree: cKDTree, query: Query, points: np.ndarray, slack: np.ndarray) -> Output:
        """Match two trees, for runs of queries whose radii are alike and whose pairs fit."""
        limits = query.limits()
        reaches = self._reach(limits, slack)
        order, output = np.argsort(reaches, kind="stable"), Output.empty(query.size, query.width)
        first, step = 0, _BLOCK * _GROWTH // tree.n + 1
        while first < query.size:
            some = order[first : first + step]
            some = some[reaches[some] <= 1.5 * reaches[some[0]]]
            pairs = cKDTree(points[some], leafsize=2, balanced_tree=False).sparse_distance_matrix(
                tree, reaches[some[-1]], self._p, "ndarray"
            )
            block, owners, rows = query.take(some), pairs["i"], pairs["j"]
            distances = measure_pairs(self._metric, self._rows, block, owners, rows)
            kept = (distances <= limits[some][owners]) & block.selector.is_member(owners, rows)
            found = Output.of_pairs(
                owners[kept], distances[kept], rows[kept], len(some), query.width
            )
            output.put(some, found)
            first += len(some)
            step = 1 + min(_GROWTH**2 * step, len(some) * _BLOCK // (len(pairs) + 1))
        return output

    def _count(self, tree: cKDTree, query: Query, points: np.ndarray, slack: np.ndarray) -> Output:
        """Where the norm is the distance, no row needs measuring unless it is at the boundary."""
        output, limits = Output.empty(query.size, 0), query.limits()
        count = partial(tree.query_ball_point, points, p=self._p, return_length=True)
        if self._p == np.inf:  # the largest difference involves no sum, and so no other rounding
            return output._replace(counts=count(limits).astype(np.int64))
        outer = self._reach(limits, slack)
        with np.errstate(invalid="ignore"):
            inner = np.nan_to_num(limits * (1 - rounding(tree.m)) - (outer - limits), nan=np.inf)
        output.counts[:] = count(outer)
        unproved = np.flatnonzero(output.counts != count(inner.clip(0)) * (inner > 0))
        if len(unproved):
            width = int(np.median(output.counts[unproved])) * 2 + 1
            again = query.take(unproved), points[unproved], slack[unproved]
            if width <= _WIDEST_HEAP:
                output.counts[unproved] = self.search(again[0]._replace(width=width)).counts
            else:
                output.counts[unproved] = self._within(tree, *again).counts
        return output
