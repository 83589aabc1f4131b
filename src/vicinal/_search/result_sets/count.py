"""The number of rows within a radius."""

import numpy as np

from vicinal._jit.simd import count_bits
from vicinal._metrics.norms import Lanes
from vicinal._search.query import Query
from vicinal._search.result_sets.base import ResultSet
from vicinal._search.result_sets.ordering import keep_within


class CountResultSet(ResultSet):
    """Its `state` is each slot's count so far."""

    __slots__ = ()

    @staticmethod
    def new_state(query: Query, slots: int) -> np.ndarray:
        return np.empty(slots, np.int64)

    def open(self, slot: int, query: int) -> None:
        self.empty(slot, query)
        self.state[slot] = 0

    def tighten(self, slot: int, size: int, fully: bool) -> None:
        distances, rows = self.distances[slot], self.rows[slot]
        self.state[slot] += keep_within(distances, rows, 0, size, self.limits[slot])
        self.sizes[slot] = 0

    def take_unmeasured(self, slot: int, rows: Lanes, chosen: int) -> None:
        """Take in the chosen lanes' rows, which are members and known to be within the limit."""
        self.state[slot] += count_bits(chosen)

    def close_unmeasured(self, slot: int, query: int) -> None:
        """Like `close`, where the distances and the order are not wanted."""
        self.close(slot, query)

    def count_unlisted(self, slot: int, query: int, rows: np.ndarray) -> None:
        self.state[slot] += self.count_members(query, rows)

    def close(self, slot: int, query: int) -> float:
        self.tighten(slot, self.sizes[slot], True)
        self.output.counts[self.places[query]] = self.state[slot]
        return np.inf
