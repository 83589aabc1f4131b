"""The rows that a sieve let through, waiting for their true distances.

A true distance costs a cache miss and a long sum, and most early survivors are beaten later. So
they wait here with their lower bounds. When a list fills, its k most promising rows are measured,
and the limit that they set rules out most of the others unmeasured.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from vicinal._jit import jittable
from vicinal._jit.compiler import subroutine
from vicinal._jit.simd import (
    bits,
    columns,
    count_bits,
    lane_max,
    lane_min,
    lane_of_each,
    load,
    splat,
    store,
)
from vicinal._search.filter.cells import LANES, STRIP, fetch_row
from vicinal._search.found import Found
from vicinal._search.ordering import keep_within
from vicinal._search.space import Space

_TOGETHER = 8  # rows measured side by side, so that their sums overlap


class Shortlist(NamedTuple):
    bounds: np.ndarray  # (queries, capacity): lower bounds on the total
    rows: np.ndarray  # (queries, capacity)
    sizes: np.ndarray  # (queries,)
    limits: np.ndarray  # (queries,): the collector's limits, as totals
    full: int  # a list is settled at this size, and has room for one more strip
    chosen: np.ndarray  # (capacity,): the rows to measure next
    starts: np.ndarray  # (_TOGETHER,)

    @classmethod
    def of(cls, n_queries: int, k: int) -> "Shortlist":
        full = 4 * k + 192
        shape = n_queries, full + STRIP + LANES
        sizes, limits = np.zeros(n_queries, np.int64), np.empty(n_queries)
        chosen, starts = np.empty(shape[1], np.uint32), np.empty(_TOGETHER, np.int64)
        return cls(np.empty(shape), np.empty(shape, np.uint32), sizes, limits, full, chosen, starts)


@jittable
def about_kth(values: np.ndarray, count: int, k: int) -> float:
    """A value that k of the `count` (k or more) reach, and few more. Uses LANES of padding."""
    store(values, count, splat(values[0], LANES))
    least = most = load(values, 0, LANES)
    for at in range(LANES, count, LANES):
        run = load(values, at, LANES)
        least, most = np.minimum(least, run), np.maximum(most, run)
    store(values, count, splat(np.inf, LANES))
    low, high = lane_min(least), lane_max(most)
    for step in range(24):
        middle = low if k == 1 and step == 0 else low + (high - low) * np.float32(0.4)
        reached = 0
        for at in range(0, count, LANES):
            reached += count_bits(bits(load(values, at, LANES) <= middle))
        low, high = (middle, high) if reached < k else (low, middle)
        if k <= reached <= k + k // 8 + 2:
            break
    return high


@subroutine
def settle(shortlist: Shortlist, space: Space, found: Found, query: int, keep: int) -> None:
    """Measure the most promising rows, and then others until at most `keep` are left waiting."""
    bounds, rows, k = shortlist.bounds[query], shortlist.rows[query], found.answers.k
    size, wanted = shortlist.sizes[query], max(k, _TOGETHER // 2)
    while True:
        size = keep_within(bounds, rows, size, shortlist.limits[query])
        if size == 0 or (size <= keep and wanted > max(k, _TOGETHER // 2)):
            break
        cutoff = about_kth(bounds, size, wanted) if k and size > wanted + _TOGETHER else np.inf
        chosen = left = uint64(0)
        for i in range(uint64(size)):
            bound, row = bounds[i], rows[i]
            shortlist.chosen[chosen], bounds[left], rows[left] = row, bound, row
            chosen, left = chosen + uint64(bound <= cutoff), left + uint64(bound > cutoff)
        _measure(shortlist.chosen, np.int64(chosen), shortlist.starts, space, found, query)
        shortlist.limits[query] = space.limit(query, found.limits[query])
        size, wanted = np.int64(left), max(wanted + wanted // 2, 16) if k <= 16 else wanted + 1
    shortlist.sizes[query] = size


@jittable
def _measure(
    rows: np.ndarray, count: int, starts: np.ndarray, space: Space, found: Found, query: int
) -> None:
    """Offer rows at their true distances. Each lane sums axis by axis, as every engine does."""
    formula, target = space.formula, space.queries[query]
    whole = len(target) & -4
    for first in range(-_TOGETHER, count, _TOGETHER):
        for ahead in range(first + _TOGETHER, min(first + 2 * _TOGETHER, count)):
            fetch_row(space.rows, rows[ahead])
        if first < 0:
            continue
        for lane in range(_TOGETHER):
            starts[lane] = rows[min(first + lane, count - 1)] * len(target)
        sums = formula.start(splat(0.0, _TOGETHER))
        for axis in range(0, whole, 4):
            a, b, c, d = columns(space.rows, starts, axis, 4, _TOGETHER)
            at = uint64(axis)
            sums = formula.step(formula.step(sums, a, target[at]), b, target[at + uint64(1)])
            sums = formula.step(sums, c, target[at + uint64(2)])
            sums = formula.step(sums, d, target[at + uint64(3)])
        for axis in range(whole, len(target)):
            sums = formula.step(
                sums, columns(space.rows, starts, axis, 1, _TOGETHER)[0], target[axis]
            )
        for lane in range(min(_TOGETHER, count - first)):
            row = rows[first + lane]
            found.offer(query, formula.end(lane_of_each(sums, lane), space.rows[row], target), row)
        found.tighten(query, first + _TOGETHER >= count)
