"""Running searches on a tree."""

from collections.abc import Callable, Hashable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from vicinal._jit import readiness
from vicinal._jit.compiler import bound
from vicinal._metrics import Metric
from vicinal._metrics.norms import Minkowski
from vicinal._search.engines.tree.building import build
from vicinal._search.engines.tree.candidates import Candidates
from vicinal._search.engines.tree.precise import Stack, search_precisely
from vicinal._search.engines.tree.ranges import Pending, search_ranges
from vicinal._search.engines.tree.traversal import PAUSED, Paths, search
from vicinal._search.kernels.context import QueryContext
from vicinal._search.kernels.partitioned import PartitionedEngine
from vicinal._search.query import EVERY_ROW, Query
from vicinal._search.result_sets import ResultSet, result_set
from vicinal._search.results import Output
from vicinal._search.threads import stopping

_LEAST_BLOCK, _MOST_BLOCK, _BLOCK_VALUES = 256, 1 << 14, 1 << 21
_REUSE_UP_TO = 1024  # neighbours: a larger working space is not worth keeping between queries
_SLOTS = 16  # queries that go down the tree together, so that their memory reads overlap
_SLOT_ROWS = 256  # the neighbours that they may hold together, and still stay in the cache


class TreeEngine(PartitionedEngine):
    def __init__(
        self,
        rows: np.ndarray,
        metric: Metric,
        transform: Any,
        points: np.ndarray,
        balls: bool,
        leaf_size: int,
        threads: int,
        rare_kernel_pays: Callable[[Hashable, float], bool],
    ) -> None:
        formula, norm = metric.formula, metric.norm
        assert norm is not None
        super().__init__(rows, formula, norm, transform)
        tree = build(points, self.rows, norm, balls, leaf_size, threads)
        self._layout, self._bounds, self._depth = tree.layout, tree.bounds, tree.depth
        self.note_regions(tree.partition)
        self._is_norm = isinstance(formula, Minkowski) and transform is None
        self._rare_kernel_pays = rare_kernel_pays
        types = type(formula), type(metric), type(norm), rows.dtype.str, self._layout.frame.dtype
        self._precise_key = "precise search", balls, *map(str, types)
        self._idle: list[tuple[np.ndarray, ResultSet, Callable]] = []

    def search(self, query: Query) -> Output:
        k, is_plain = query.k, self.transform is None and query.selector is EVERY_ROW
        if len(query.rows) != 1 or not is_plain or not k or k > _REUSE_UP_TO:
            return super().search(query)
        # One query takes far less time than making its working space, so that is kept.
        try:
            point, results, call = self._idle.pop()
        except IndexError:
            results = None
        if results is None or results.state.k != k:
            point, places = query.rows.astype(np.float64), np.zeros(1, np.int64)
            context = self.context(point, point, np.zeros(1))
            arguments = self._arguments(context, query, Output.empty(1, k), places)
            results, call = arguments[3], bound(search, *arguments)
        point[:] = query.rows
        results.radii[0] = np.inf if query.radii is None else query.radii[0]
        if call():  # it paused or set the query aside, which is too rare to be worth going on from
            return super().search(query)
        distances, rows, counts = results.output
        output = Output(distances.copy(), rows.copy(), counts)
        self._idle.append((point, results, call))
        return output

    def block_size(self, width: int) -> int:
        # The queries of one region may cost far more than the rest, so threads need several blocks
        # each to end together. A block should still be worth the Python around it.
        size = _BLOCK_VALUES // (self.rows.shape[1] ** 2 * (width + 8))
        return min(max(size, _LEAST_BLOCK), _MOST_BLOCK)

    def search_block(
        self, context: QueryContext, query: Query, output: Output, places: np.ndarray
    ) -> None:
        if not query.k:
            self._search_ranges(
                context, result_set(query, output, places, 1), query.measures and query.width > 0
            )
            return
        arguments = self._arguments(context, query, output, places)
        results, paths = arguments[3:5]
        while (n_set_aside := search(*arguments)) == PAUSED:
            if stopping():
                return
        # Until the precise search is worth compiling, the usual one does its best.
        left = paths.set_aside[:n_set_aside]
        while len(left) and not stopping():
            if self._rare_kernel_pays(self._precise_key, 0):
                results = result_set(query, output, places, 1)._replace(radii=results.radii)
                self._search_precisely(context, results, left)
                return
            paths.insist_on(left)
            start = perf_counter()
            search(*arguments)
            self._rare_kernel_pays(self._precise_key, perf_counter() - start)
            left = paths.unanswered()

    def _search_ranges(self, context: QueryContext, results: ResultSet, measures: bool) -> None:
        pending = Pending.of(
            self._depth, context.points.shape[1], self._layout.frame.dtype, measures
        )
        inner, done = np.zeros(len(results.radii)), 0
        if not measures:
            if self._is_norm:
                inner = results.radii * (1 - context.rounding)
            elif self.transform and self.transform.surely_within:
                inner = self.transform.surely_within(results.radii, context.slack)
        while done < len(inner) and not stopping():
            done = search_ranges(self._layout, self._bounds, context, results, pending, inner, done)

    def _search_precisely(
        self, context: QueryContext, results: ResultSet, queries: np.ndarray
    ) -> None:
        # A root other than the square root might not keep the order of two totals.
        rounds_alike = self._is_norm and self.norm.p in (1, 2, np.inf)
        stack = Stack.of(self._depth, context.points.shape[1], rounds_alike)
        answer = partial(search_precisely, self._layout, self._bounds, context, results, stack)
        readiness.compile_now(self._precise_key, partial(answer, queries[:0]))
        while len(queries) and not stopping():
            queries = queries[answer(queries) :]

    def _arguments(
        self, context: QueryContext, query: Query, output: Output, places: np.ndarray
    ) -> tuple:
        width, dtype = query.width, self._layout.frame.dtype
        slots = min(len(places), _SLOTS, 1 + _SLOT_ROWS // (width + 1))
        paths = Paths.of(slots, self._depth, context, dtype)
        results, candidates = (
            result_set(query, output, places, slots),
            Candidates.of(slots, width, dtype),
        )
        return self._layout, self._bounds, context, results, paths, candidates
