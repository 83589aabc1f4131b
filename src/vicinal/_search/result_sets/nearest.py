"""The k nearest rows.

The limit must follow the k-th distance down. For a small k, the least distances are kept sorted
in one vector, so every batch lowers it. For a larger k, the rows pile up, and now and then the k
nearest are selected from among them.
"""

from typing import NamedTuple

import numpy as np

from vicinal._jit import int64, uint64
from vicinal._jit.simd import (
    greater,
    largest_with,
    leading_bits,
    lesser,
    load,
    shift_up,
    splat,
    store,
)
from vicinal._search.query import Query
from vicinal._search.result_sets.base import BATCH, ResultSet
from vicinal._search.result_sets.ordering import FEW, extent, keep_within, select

# A lower limit would be squared into a subnormal number, on which arithmetic is very slow.
_LOWEST_LIMIT = 1e-100
# The next three are divisors of k. A selection may keep k/8 rows too many, which saves a sort.
_SURPLUS = 8
# It is repeated after k/2 more rows: sooner costs more than the lower limit saves.
_REGROWTH = 2
# Where an engine asks for the lowest limit, k/16 more rows are enough to repeat it.
_LEAST_REGROWTH = 16


class _Selection(NamedTuple):
    k: int
    least: np.ndarray  # (slots, FEW): where k <= FEW, the least distances' leading bits, in order
    due: np.ndarray  # (slots,): where k > FEW, the size at which to select next


class NearestResultSet(ResultSet):
    __slots__ = ()

    @staticmethod
    def new_state(query: Query, slots: int) -> _Selection:
        return _Selection(query.width, np.empty((slots, FEW), np.int32), np.empty(slots, np.int64))

    def k(self) -> int:
        return self.state.k

    def open(self, slot: int, query: int) -> None:
        self.empty(slot, query)
        self.state.due[slot] = self.state.k
        store(self.state.least, slot * FEW, splat(leading_bits(np.inf), FEW))

    def tighten(self, slot: int, size: int, fully: bool) -> None:
        k, old, due = self.state.k, self.sizes[slot], self.state.due[slot]
        distances, rows = self.distances[slot], self.rows[slot]
        if k <= FEW:
            least = load(self.state.least, slot * FEW, FEW)
            for i in range(uint64(old), uint64(size)):
                least = np.minimum(least, np.maximum(shift_up(least), leading_bits(distances[i])))
            store(self.state.least, slot * FEW, least)
            kth = largest_with(self.state.least[slot, uint64(k - 1)])
            self.limits[slot] = lesser(greater(_LOWEST_LIMIT, kth), self.limits[slot])
            selects = size >= 2 * k + BATCH  # only to make room
        else:
            size = keep_within(distances, rows, old, size, self.limits[slot])
            is_first = due == k
            has_grown = due - size < k // _REGROWTH - k // _LEAST_REGROWTH
            selects = size >= due or (fully and size >= k and (is_first or has_grown))
            if is_first and size < 2 * k and not fully and self.limits[slot] < np.inf:
                # A limit was given, so the first selection can wait.
                self.state.due[slot], selects = 2 * k, False
        if selects:
            size = select(distances, rows, size, k, k // _SURPLUS + 1, self.scratch)
            self.limits[slot] = lesser(self.limits[slot], extent(distances, size)[1])
            self.state.due[slot] = size + k // _REGROWTH
        self.sizes[slot] = size

    def keep_before(self, slot: int, size: int, kth: float, kth_row: int) -> tuple[float, int]:
        """Like `tighten`, where very many rows may tie, and only those before a known one matter.

        Returns a distance and a row that the k-th does not come after, for the next call.
        """
        k, distances, rows, kept = (
            self.state.k,
            self.distances[slot],
            self.rows[slot],
            self.sizes[slot],
        )
        for i in range(uint64(kept), uint64(size)):
            distance, row = distances[i], rows[i]
            self.offer(slot, kept, distance, row)
            kept += (distance < kth) | ((distance == kth) & (row < kth_row))
        if kept > self.sizes[slot]:
            self.tighten(slot, kept, True)
            if self.sizes[slot] >= k + (k // _LEAST_REGROWTH if kth < np.inf else 0):
                self.sizes[slot] = select(
                    distances, rows, self.sizes[slot], k, int64(0), self.scratch
                )
                kth, kth_row = distances[k - 1], rows[k - 1]
                self.limits[slot] = lesser(self.limits[slot], kth)
        return kth, kth_row

    def count_unlisted(self, slot: int, query: int, rows: np.ndarray) -> None:
        pass

    def close(self, slot: int, query: int) -> float:
        size = self.sizes[slot]
        if self.limits[slot] < np.inf:
            size = keep_within(self.distances[slot], self.rows[slot], 0, size, self.limits[slot])
        return self.write(slot, query, size)
