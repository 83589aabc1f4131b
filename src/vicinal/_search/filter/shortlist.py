"""The rows that a sieve let through, waiting for their true distances.

A true distance costs a cache miss and a long sum, and most early survivors are beaten later. So
they wait here with their lower bounds. When a list fills, its k most promising rows are measured,
and the limit that they set rules out most of the others unmeasured.
"""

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
from vicinal._search.filter.cells import LANES, STRIP
from vicinal._search.found import Found
from vicinal._search.measuring import fetch, measure
from vicinal._search.ordering import about_kth, keep_within
from vicinal._search.space import Space

_TOGETHER = 8  # rows measured side by side, so that their sums overlap


class Shortlist(NamedTuple):
    bounds: np.ndarray  # (queries, capacity): lower bounds on the total
    rows: np.ndarray  # (queries, capacity)
    sizes: np.ndarray  # (queries,)
    limits: np.ndarray  # (queries,): the collector's limits, as totals
    full: int  # a list is settled at this size, and has room for one more strip
    chosen: np.ndarray  # (capacity,): the rows to measure next
    check: Any  # what they must pass first
    spent: np.ndarray  # (1,): the most seconds that measuring has taken since the last pause

    @classmethod
    def of(cls, n_queries: int, k: int, check: Any) -> "Shortlist":
        full = 4 * k + 192
        shape = n_queries, full + STRIP + LANES
        sizes, limits = np.zeros(n_queries, np.int64), np.empty(n_queries)
        chosen = np.empty(shape[1], np.uint32)
        lists = np.empty(shape), np.empty(shape, np.uint32)
        return cls(*lists, sizes, limits, full, chosen, check, np.zeros(1))


@subroutine
def settle(shortlist: Shortlist, space: Space, found: Found, query: int, keep: int) -> None:
    """Measure the most promising rows, and then others until at most `keep` are left waiting."""
    bounds, rows, k = shortlist.bounds[query], shortlist.rows[query], found.answers.k
    size, wanted = shortlist.sizes[query], greater(k, _TOGETHER // 2)
    while True:
        size = keep_within(bounds, rows, 0, size, shortlist.limits[query])
        if size == 0 or (size <= keep and wanted > greater(k, _TOGETHER // 2)):
            break
        cutoff = about_kth(bounds, size, wanted) if k and size > wanted + _TOGETHER else np.inf
        count = 0
        for at in range(0, size, LANES):
            some = load(bounds, at, LANES)
            hits = bits(some <= cutoff) & ((1 << lesser(size - at, LANES)) - 1)
            store_chosen(shortlist.chosen, count, load(rows, at, LANES), hits)
            store(bounds, at, where(some <= cutoff, np.nan, some))  # within no limit
            count += count_bits(hits)
        shortlist.spent[0] += count * space.row_seconds
        count = shortlist.check.keep(shortlist.chosen[:count], space, query, found.limits[query])
        fetch(shortlist.chosen[:count], space)
        offered = measure(
            shortlist.chosen[:count], splat(0.0, _TOGETHER), space, found, query, query
        )
        found.tighten(query, offered, True)
        shortlist.limits[query] = space.limit(query, found.limits[query])
        wanted = greater(wanted + wanted // 2, 16) if k <= 16 else wanted + 1
    shortlist.sizes[query] = size
