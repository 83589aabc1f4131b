"""Going through the rows in order, a strip at a time."""

from typing import Any

import numpy as np

from vicinal._jit import int64, uint32, uint64
from vicinal._jit.bytewise import QUERIES
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import bits, store
from vicinal._metrics.norms import Euclidean, Minkowski
from vicinal._metrics.transforms import Transform
from vicinal._search.engines import Engine
from vicinal._search.engines.product_scan.bound import Frame, ProductBound, multiply, sample
from vicinal._search.engines.quantised_scan.cells import STRIP, Workspace
from vicinal._search.engines.quantised_scan.handover import hand_over, in_parts
from vicinal._search.engines.quantised_scan.refinement import NoRefinement
from vicinal._search.engines.quantised_scan.screening import screen
from vicinal._search.engines.quantised_scan.shortlist import Shortlist, WorkLimit, rerank
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext
from vicinal._search.points import frozen, transformed
from vicinal._search.query import Query
from vicinal._search.result_sets import ResultSet, result_set
from vicinal._search.result_sets.ordering import RUN
from vicinal._search.results import Output
from vicinal._search.threads import pieces, run, stopping

_BLOCK, _BLOCK_VALUES, _LISTED = 512, 1 << 23, 1 << 18  # the most queries, values and neighbours
_SHARED_FROM = 1 << 20  # values in the rows, above which threads share them out
# A query is handed over once it has had to measure this share of the rows so far, beyond a strip.
_MOST_MEASURED = 1 / 3


class ProductScan(Engine):
    def __init__(
        self, rows: np.ndarray, formula: Any, transform: Transform | None, fallback: Engine
    ) -> None:
        """`fallback` takes the queries for which even this bound rules too little out."""
        self.rows, self._formula, self._transform = frozen(rows), formula, transform
        self._fallback = fallback
        # Other formulas may be bounded by the Euclidean norm of the rows, and not equal it.
        self._is_euclidean = transform is None and formula == Minkowski(Euclidean())

    def search(self, query: Query) -> Output:
        output, d = Output.empty(query.size, query.width), self.rows.shape[1]
        size = max(1, min(_BLOCK, _BLOCK_VALUES // d, _LISTED // (query.width + 1)))
        # Each block places all the rows again, so threads rather share out the rows.
        shares_rows = bool(query.k) and self.rows.size >= _SHARED_FROM
        blocks = pieces(query.size, size, 1 if shares_rows else query.threads, 16)

        def search_block(block: slice) -> None:
            places = np.arange(block.start, block.stop)
            points, slack = transformed(self._transform, query.rows[block], 1)
            queries = np.require(query.rows[block], np.float64, ["C", "W"])
            moved = queries if self._transform is None else points.astype(np.float64)
            context = QueryContext.of(
                self._formula, Euclidean(), self.rows, queries, self._transform, (moved, slack)
            )
            some = query._replace(threads=query.threads // len(blocks) or 1)
            parts = some.threads if shares_rows else 1
            given_up = in_parts(self._scan, context, some, output, places, parts)
            hand_over(self._fallback, some, output, places[given_up])

        run(search_block, blocks, query.threads)
        return output

    def exercise(self, query: Query) -> None:
        few = ProductScan(self.rows[:RUN], self._formula, self._transform, self._fallback)
        few.search(query)
        self._fallback.exercise(query.take(slice(1)))

    def _scan(
        self, context: QueryContext, query: Query, output: Output, places: np.ndarray, part: slice
    ) -> np.ndarray:
        """Search the rows in `part`, and say which queries were given up."""
        m, k = len(places), query.k or 0
        frame = Frame.of(self._points(sample(self.rows)), sample(context.points))
        bound, work = ProductBound.of(frame, context.points), Workspace.of(np.empty((m, 1)))
        bound.is_whole[:] &= self._is_euclidean
        work.queries[:m], work.offsets[:m] = np.arange(m), bound.offsets
        work.units[:m] = frame.per_unit**-2
        results = result_set(query, output, places, m)
        shortlist = Shortlist.of(m, results, NoRefinement(), self.rows.shape, WorkLimit(0, False))
        needed = shortlist.allowance[0]

        # Where ties can be ruled out, a short first strip sets the limit that does so.
        first, size = part.start, min(STRIP, k + RUN) if k and bound.is_whole.any() else STRIP
        while True:
            last = min(first + size, part.stop)
            multiply(bound, self._points(self.rows[first:last]))
            shortlist.allowance[0] = needed + STRIP + _MOST_MEASURED * (first - part.start)
            rows, done = np.arange(first, last + RUN, dtype=np.uint32), 0
            ends = first == part.start, last == part.stop
            while done < m and not stopping():
                done = _screen_strip(bound, rows, context, results, shortlist, work, done, *ends)
            if last == part.stop or stopping() or shortlist.given_up().all():
                return shortlist.given_up()
            first, size = last, STRIP

    def _points(self, rows: np.ndarray) -> np.ndarray:
        return transformed(self._transform, rows, 1)[0]


@kernel
def _screen_strip(
    bound: ProductBound,
    rows: np.ndarray,
    context: QueryContext,
    results: ResultSet,
    shortlist: Shortlist,
    work: Workspace,
    done: int,
    is_first: bool,
    is_last: bool,
) -> int:
    """Take the queries from `done` on through a strip, and return how many are done at a pause.

    `rows` holds the numbers of the strip's rows, and RUN more.
    """
    count, shortlist.spent[0] = len(rows) - RUN, 0.0
    for query in range(uint64(done), uint64(len(context.points))):
        if is_first:
            shortlist.open(context, results, query)
        limit = shortlist.limits[query]
        if bound.is_whole[query] and results.limits[query] < results.radii[query]:
            # k earlier rows are within the limit, and they win ties. So a row must be nearer, and
            # a whole total that is less is less by at least one.
            limit = np.floor(limit) - 1
        ceiling, runs = work.set_ceiling(query, limit), 0
        for at in range(0, count, RUN):
            scores = bound.scores(query, at)
            store(work.scores[query & uint64(QUERIES - 1)], at, scores)
            runs |= int64(bits(scores <= ceiling) != 0) << (at // RUN)
        if runs:
            screen(context, results, shortlist, work, runs, query, rows, count)
        if is_last or (is_first and bound.is_whole[query]):
            rerank(shortlist, context, results, uint32(query), 0)
        if is_last:
            results.close(query, query)
        if shortlist.spent[0] > PAUSE_SECONDS:
            return int64(query) + 1
    return len(context.points)
