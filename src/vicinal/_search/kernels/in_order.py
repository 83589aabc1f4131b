"""Offering rows in ascending order, where a row that ties with k earlier ones cannot win.

A result set must take every row that is within its limit, because rows come to it in any order. A
scan knows more. Once it has offered k rows, a later one has to be strictly nearer than the farthest
of those. So on data where most rows tie, a scan offers few of them.
"""

from typing import NamedTuple, Self

import numpy as np

from vicinal._jit import int64
from vicinal._jit.compiler import subroutine
from vicinal._jit.simd import bits, greater, lane_count, lesser, lowest_bit, store
from vicinal._metrics.formulas import Lanes
from vicinal._search.result_sets import BATCH, ResultSet

# Multiplying a positive number by this gives the float just below it.
_JUST_BELOW = 1 - 2.0**-53


class InOrder(NamedTuple):
    limits: np.ndarray  # (slots,): no later row beyond this distance belongs to the answer
    counts: np.ndarray  # (slots,): the rows in the current run of k offers
    farthest: np.ndarray  # (slots,): the greatest distance in that run
    lanes: np.ndarray  # (BATCH,): room to read a vector's lanes one at a time

    @classmethod
    def of(cls, slots: int) -> Self:
        return cls(np.empty(slots), np.empty(slots, np.int64), np.empty(slots), np.empty(BATCH))

    def open(self, results: ResultSet, slot: int, query: int) -> None:
        results.open(slot, query)
        self.limits[slot], self.counts[slot], self.farthest[slot] = results.limits[slot], 0, 0.0

    def offer_lanes(
        self, results: ResultSet, slot: int, query: int, distances: Lanes, first: int, used: int
    ) -> None:
        """Offer the rows from number `first` on, of which there are `used` or more than lanes."""
        passed = bits(distances <= self.limits[slot])
        passed &= (1 << lesser(used, lane_count(distances))) - 1
        if passed:
            store(self.lanes, 0, distances)
            self.offer(results, slot, query, passed, first)

    @subroutine
    def offer(self, results: ResultSet, slot: int, query: int, passed: int, first: int) -> None:
        """For each bit i of `passed`, offer row `first + i` at the distance in `lanes[i]`."""
        place = results.sizes[slot]
        while passed:
            lane, passed = lowest_bit(passed), passed & (passed - 1)
            distance, row = self.lanes[lane], first + int64(lane)
            if results.is_member(query, row):
                results.offer(slot, place, distance, row)
                place += 1
                self.farthest[slot] = farthest = greater(self.farthest[slot], distance)
                self.counts[slot] += 1
                if self.counts[slot] == results.k():
                    below = farthest * _JUST_BELOW if farthest else -1.0
                    self.limits[slot] = lesser(self.limits[slot], below)
                    self.counts[slot], self.farthest[slot] = 0, 0.0
        results.tighten(slot, place, False)
        self.limits[slot] = lesser(self.limits[slot], results.limits[slot])
