"""The rows that a sieve let through, waiting for their true distances.

A true distance costs a cache miss and a long sum, and most early survivors are beaten later. So
they wait here with their lower bounds. When a list fills, its k most promising rows are measured,
and the limit that they set rules out most of the others unmeasured.
"""

from typing import NamedTuple

import numpy as np

from vicinal._jit import int64, jittable, uint64
from vicinal._jit.compiler import subroutine
from vicinal._jit.simd import (
    bits,
    columns,
    fetch_row,
    greater,
    lane_of_each,
    lesser,
    load,
    lowest_bit,
    per_line,
    prefetch,
    splat,
)
from vicinal._search.filter.cells import LANES, STRIP
from vicinal._search.found import Found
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
    starts: np.ndarray  # (2 * _TOGETHER,): where the rows in hand begin, and the next ones

    @classmethod
    def of(cls, n_queries: int, k: int) -> "Shortlist":
        full = 4 * k + 192
        shape = n_queries, full + STRIP + LANES
        sizes, limits = np.zeros(n_queries, np.int64), np.empty(n_queries)
        chosen, starts = np.empty(shape[1], np.uint32), np.empty(2 * _TOGETHER, np.int64)
        return cls(np.empty(shape), np.empty(shape, np.uint32), sizes, limits, full, chosen, starts)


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
        chosen = uint64(0)
        for at in range(0, size, LANES):
            hits = bits(load(bounds, at, LANES) <= cutoff) & ((1 << lesser(size - at, LANES)) - 1)
            while hits:
                i, hits = uint64(at) + lowest_bit(hits), hits & (hits - 1)
                shortlist.chosen[chosen], bounds[i] = rows[i], np.nan  # within no limit
                chosen += uint64(1)
        _measure(shortlist.chosen, int64(chosen), shortlist.starts, space, found, query)
        shortlist.limits[query] = space.limit(query, found.limits[query])
        wanted = greater(wanted + wanted // 2, 16) if k <= 16 else wanted + 1
    shortlist.sizes[query] = size


@jittable
def _measure(
    rows: np.ndarray, count: int, starts: np.ndarray, space: Space, found: Found, query: int
) -> None:
    """Offer rows at their true distances. Each lane sums axis by axis, as every engine does."""
    formula, target = space.formula, space.queries[query]
    whole = len(target) & -4
    for row in rows[: lesser(_TOGETHER, count)]:
        fetch_row(space.rows, row)
    for first in range(0, count, _TOGETHER):
        for lane in range(2 * _TOGETHER):
            starts[lane] = rows[uint64(lesser(first + lane, count - 1))] * len(target)
        for lane in range(_TOGETHER, 2 * _TOGETHER):
            prefetch(space.rows, starts[lane])
            prefetch(space.rows, starts[lane] + len(target) - 1)
        sums = formula.start(splat(0.0, _TOGETHER))
        for axis in range(0, whole, 4):
            ahead = starts[uint64(_TOGETHER + (axis >> 2 & _TOGETHER - 1))] + (axis & -32)
            for line in range(0, 32, per_line(space.rows)):
                prefetch(space.rows, ahead + line)
            a, b, c, d = columns(space.rows, starts, axis, 4, _TOGETHER)
            at = uint64(axis)
            sums = formula.step(formula.step(sums, a, target[at]), b, target[at + uint64(1)])
            sums = formula.step(sums, c, target[at + uint64(2)])
            sums = formula.step(sums, d, target[at + uint64(3)])
        for axis in range(whole, len(target)):
            sums = formula.step(
                sums, columns(space.rows, starts, axis, 1, _TOGETHER)[0], target[axis]
            )
        place, used = found.sizes[query], lesser(_TOGETHER, count - first)
        for lane in range(used):
            row = rows[uint64(first + lane)]
            distance = formula.end(lane_of_each(sums, lane), space.rows[row], target)
            found.offer(query, place + lane, distance, row)
        found.tighten(query, place + used, first + _TOGETHER >= count)
