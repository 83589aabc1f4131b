"""The rows that a query's leaves let through, with their totals in the tree's frame.

Keeping a row costs no branch and no true distance. Only those left after thinning are measured.
"""

from typing import NamedTuple

import numpy as np

from vicinal._jit import uint64
from vicinal._jit.arranging import sort_lanes, store_chosen
from vicinal._jit.compiler import subroutine
from vicinal._jit.simd import (
    bits,
    count_bits,
    lane_numbers,
    leading_bits,
    load,
    splat,
    store,
    where,
)
from vicinal._metrics.norms import Lanes
from vicinal._search.engines.tree.layout import LEAF_ROWS
from vicinal._search.kernels.context import QueryContext
from vicinal._search.kernels.measuring import measure, take_in
from vicinal._search.result_sets.base import ALL_ROWS, ResultSet
from vicinal._search.result_sets.ordering import RUN, about_kth, keep_within

LAST = ALL_ROWS  # a key that follows all others, and a count that is never reached
TOGETHER = 4  # rows measured side by side; narrow rows leave few candidates


class Candidates(NamedTuple):
    totals: np.ndarray  # (capacity,), for the query in hand
    rows: np.ndarray  # (slots, capacity)
    counts: np.ndarray  # (slots,)
    full: int  # with more than this, there is no room for another leaf
    keys: np.ndarray  # (2 * RUN,)

    @classmethod
    def of(cls, slots: int, width: int, dtype: type) -> "Candidates":
        full = 2 * width + 3 * RUN
        rows, counts = (
            np.empty((slots, full + 2 * LEAF_ROWS + RUN), np.int32),
            np.empty(slots, np.int64),
        )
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


@subroutine
def hand_over(
    rows: np.ndarray, context: QueryContext, results: ResultSet, slot: int, query: int
) -> None:
    """Measure rows, and have the result set take them in."""
    size = measure(rows, splat(0.0, TOGETHER), context, results, slot, query)
    take_in(results, slot, size, True)
