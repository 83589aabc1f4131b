"""The rows that a query's leaves let through, with their totals in the tree's frame.

Keeping a row costs no branch and no true distance. Only those left after thinning are measured.
"""

from typing import NamedTuple

import numpy as np

from vicinal._jit import jittable, uint64
from vicinal._jit.arranging import sort_lanes, store_chosen
from vicinal._jit.compiler import subroutine
from vicinal._jit.simd import (
    bits,
    count_bits,
    lane_numbers,
    leading_bits,
    lesser,
    like,
    load,
    prefetch,
    store,
    where,
)
from vicinal._metrics.norms import Lanes
from vicinal._search.found import BATCH, Found
from vicinal._search.ordering import RUN, about_kth, keep_within
from vicinal._search.space import Space
from vicinal._search.tree.layout import LANES

LAST = 2**31 - 1  # a key that follows all others


class Candidates(NamedTuple):
    totals: np.ndarray  # (capacity,), for the query in hand
    rows: np.ndarray  # (slots, capacity)
    counts: np.ndarray  # (slots,)
    full: int  # with more than this, there is no room for another leaf
    keys: np.ndarray  # (2 * RUN,)

    @classmethod
    def of(cls, slots: int, width: int, dtype: type) -> "Candidates":
        full = 2 * width + 3 * RUN
        rows, counts = np.empty((slots, full + 2 * LANES + RUN), np.int32), np.empty(slots, np.int64)
        return cls(np.empty(rows.shape[1], dtype), rows, counts, full, np.empty(2 * RUN, np.int32))

    def add(self, slot: int, count: int, totals: Lanes, rows: Lanes, chosen: int) -> int:
        store_chosen(self.totals, count, totals, chosen)
        store_chosen(self.rows[slot], count, rows, chosen)
        return count + count_bits(chosen)

    def kth(self, count: int, k: int) -> float:
        """The k-th least total, or a little more. A short list is also ranked, for `thin`."""
        if count > RUN:
            return about_kth(self.totals, count, k)
        keys = leading_bits(load(self.totals, 0, RUN)) & -RUN | lane_numbers(RUN)
        store(self.keys, 0, sort_lanes(where(np.int32(count) <= lane_numbers(RUN), LAST, keys)))
        return self.totals[uint64(self.keys[uint64(k - 1)] & (RUN - 1))]

    def thin(self, slot: int, count: int, limit: float, last: bool) -> int:
        """After `kth`, drop the rows beyond `limit`. The `last` time, order a short list too."""
        rows, keys = self.rows[slot], self.keys
        if count > RUN or not last:
            return keep_within(self.totals, rows, 0, count, limit)
        store(keys, RUN, load(rows, 0, RUN))
        count = count_bits(bits(load(keys, 0, RUN) <= leading_bits(limit) | (RUN - 1)))
        for i in range(uint64(count)):
            rows[i] = keys[uint64(RUN + (keys[i] & (RUN - 1)))]
        return count

    def fetch(self, slot: int, count: int, space: Space) -> None:
        """End a query's list, and start to fetch its rows."""
        self.counts[slot], axes = count, space.rows.shape[1]
        for row in self.rows[slot, :count]:
            prefetch(space.rows, row * axes)
            prefetch(space.rows, row * axes + axes - 1)


@jittable
def measure(rows: np.ndarray, space: Space, found: Found, slot: int, query: int) -> None:
    """Offer rows at their true distances. The collector has yet to take in the last of them."""
    size, room = found.sizes[slot], found.keys.shape[1] - RUN
    for row in rows:
        if size == room:
            size = _make_room(found, slot, size)
        distance = space.formula.distance(space.rows[np.uint32(row)], space.queries[query])
        found.offer(slot, size, distance, row)
        size += 1
    return size


@subroutine
def _make_room(found: Found, slot: int, size: int) -> int:
    found.tighten(slot, size, True)
    return found.sizes[slot]


@subroutine
def hand_over(
    rows: np.ndarray, copies: bool, space: Space, found: Found, slot: int, query: int
) -> None:
    """Give the collector some rows at once, so that it lowers its limit."""
    size = measure(rows[:1] if copies else rows, space, found, slot, query)
    if copies:
        found.offer_copies(slot, found.keys[slot, size - 1], rows)
    else:
        _make_room(found, slot, size)
