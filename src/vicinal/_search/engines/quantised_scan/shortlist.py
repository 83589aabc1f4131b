"""The rows that a lower bound let through, waiting for their true distances.

A true distance costs a cache miss and a long sum, and most early survivors are beaten later. So
they wait here with their lower bounds. When a list fills, its k most promising rows are measured,
and the limit that they set rules out most of the others unmeasured.

A query that has to measure too many rows all the same is given up, for another engine to answer.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from vicinal._jit.arranging import store_chosen
from vicinal._jit.compiler import subroutine
from vicinal._jit.simd import (
    bits,
    count_bits,
    greater,
    lesser,
    load,
    splat,
    store,
    where,
)
from vicinal._search.engines.quantised_scan.cells import STRIP
from vicinal._search.kernels.context import QueryContext
from vicinal._search.kernels.measuring import fetch, measure
from vicinal._search.result_sets import ResultSet
from vicinal._search.result_sets.base import ALL_ROWS
from vicinal._search.result_sets.ordering import FEW, RUN, about_kth, keep_within

_TOGETHER = 8  # rows measured side by side, so that their sums overlap
# A list is reranked at 4 k + 192 rows: a longer one leaves the limit too high for too long. But
# each rerank measures k rows, so lists of wide rows grow by k for every 32 columns, up to 16 k.
_FULL_PER_NEIGHBOUR, _MOST_PER_NEIGHBOUR, _FULL_BASE, _FULL_COLUMNS = 4, 16, 192, 32
_SETTLED = 3  # times k rows measured, after which a limit falls only slowly
GIVEN_UP = -np.inf  # in place of a limit, so that no row passes


class WorkLimit(NamedTuple):
    """When a query is given up."""

    share: float  # of the rows, that it may measure beyond those that a perfect bound would pass
    # Whether a query's own cell is much like any other. Then a bound that fails on the first strip
    # will fail on all, and a low limit is of no use for skipping cells.
    is_even: bool


class Shortlist(NamedTuple):
    bounds: np.ndarray  # (queries, capacity): lower bounds on the total
    rows: np.ndarray  # (queries, capacity)
    sizes: np.ndarray  # (queries,)
    limits: np.ndarray  # (queries,): the result set's limits, as totals
    full: int  # a list is reranked at this size, and has room for some more
    chosen: np.ndarray  # (capacity,): the rows to measure next
    refinement: Any  # what they must pass first
    spent: np.ndarray  # (1,): the most seconds that measuring has taken since the last pause
    measured: np.ndarray  # (queries,): the work so far, in true distances
    allowance: np.ndarray  # (1,): the work after which a query is given up
    is_even: bool

    @classmethod
    def of(
        cls,
        n_queries: int,
        results: ResultSet,
        refinement: Any,
        scanned: tuple[int, ...],
        work_limit: WorkLimit,
        added: int = STRIP,
    ) -> "Shortlist":
        """`scanned` is the shape of the rows to scan, and `added` the most listed at once."""
        (n_rows, n_columns), k = scanned, results.k() if results.k() < ALL_ROWS else 0
        factor = min(max(_FULL_PER_NEIGHBOUR, n_columns // _FULL_COLUMNS), _MOST_PER_NEIGHBOUR)
        full = min(factor * k, n_rows) + _FULL_BASE
        shape = n_queries, full + added + RUN
        sizes, limits = np.zeros(n_queries, np.int64), np.empty(n_queries)
        chosen = np.empty(shape[1], np.uint32)
        lists = np.empty(shape), np.empty(shape, np.uint32)
        # In a random order, the i-th row is among the k best so far with chance k / i.
        needed = (k + _TOGETHER) * (2 + math.log(max(n_rows / (k + _TOGETHER), 1)))
        counters = np.zeros(1), np.zeros(n_queries), np.array([needed + work_limit.share * n_rows])
        return cls(*lists, sizes, limits, full, chosen, refinement, *counters, work_limit.is_even)

    def open(self, context: QueryContext, results: ResultSet, query: int) -> None:
        results.open(query, query)
        self.sizes[query], self.measured[query] = 0, 0.0
        self.limits[query] = context.limit(query, results.limits[query])

    def follow(self, context: QueryContext, results: ResultSet, query: int) -> None:
        """Lower a query's limit to that of the result set."""
        self.limits[query] = lesser(self.limits[query], context.limit(query, results.limits[query]))

    def give_up(self, query: int) -> None:
        self.sizes[query], self.limits[query] = 0, GIVEN_UP

    def given_up(self) -> np.ndarray:
        return self.limits == GIVEN_UP


@subroutine
def rerank(
    shortlist: Shortlist, context: QueryContext, results: ResultSet, query: int, keep: int
) -> None:
    """Measure the most promising rows, and then others until at most `keep` are left waiting."""
    bounds, rows, k = shortlist.bounds[query], shortlist.rows[query], results.k()
    size, wanted, is_first = shortlist.sizes[query], greater(k, _TOGETHER // 2), True
    if shortlist.refinement.takes_all(context) and shortlist.measured[query] > _SETTLED * k:
        wanted = size + 1
    while True:
        size = keep_within(bounds, rows, 0, size, shortlist.limits[query])
        if size == 0 or (size <= keep and not is_first):
            break
        if shortlist.measured[query] > shortlist.allowance[0]:
            return shortlist.give_up(query)
        cutoff = about_kth(bounds, size, wanted) if size > wanted + _TOGETHER else np.inf
        count = 0
        for at in range(0, size, RUN):
            some = load(bounds, at, RUN)
            hits = bits(some <= cutoff) & ((1 << lesser(size - at, RUN)) - 1)
            store_chosen(shortlist.chosen, count, load(rows, at, RUN), hits)
            store(bounds, at, where(some <= cutoff, np.nan, some))  # within no limit
            count += count_bits(hits)
        shortlist.spent[0] += count * context.row_seconds
        shortlist.measured[query] += count * shortlist.refinement.cost()
        count = shortlist.refinement.keep(
            shortlist.chosen[:count], context, query, results.limits[query]
        )
        shortlist.measured[query] += count
        fetch(shortlist.chosen[:count], context)
        offered = measure(
            shortlist.chosen[:count], splat(0.0, _TOGETHER), context, results, query, query
        )
        results.tighten(query, offered, True)
        shortlist.follow(context, results, query)
        is_first = False
        wanted = greater(wanted + wanted // 2, FEW) if k <= FEW else wanted + 1
    shortlist.sizes[query] = size
