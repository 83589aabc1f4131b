"""The rows within a radius: their number, and the rows themselves if there is room for all."""

import numpy as np

from vicinal._jit import uint64
from vicinal._jit.arranging import store_chosen
from vicinal._jit.simd import count_bits
from vicinal._metrics.norms import Lanes
from vicinal._search.result_sets.count import CountResultSet
from vicinal._search.result_sets.ordering import keep_within


class RadiusResultSet(CountResultSet):
    """Its `state` counts the rows that were dropped for lack of room."""

    __slots__ = ()

    def tighten(self, slot: int, size: int, fully: bool) -> None:
        distances, rows = self.distances[slot], self.rows[slot]
        self.hold(slot, keep_within(distances, rows, self.sizes[slot], size, self.limits[slot]))

    def take_unmeasured(self, slot: int, rows: Lanes, chosen: int) -> None:
        store_chosen(self.rows[slot], self.sizes[slot], rows, chosen)
        self.hold(slot, self.sizes[slot] + count_bits(chosen))

    def close_unmeasured(self, slot: int, query: int) -> None:
        place = uint64(self.places[query])
        self.output.counts[place] = self.state[slot] + self.sizes[slot]
        for i in range(uint64(self.sizes[slot])):
            self.output.rows[place, i] = self.rows[slot, i]

    def hold(self, slot: int, size: int) -> None:
        """Keep the first `size` entries, or only their number if the answer has no room."""
        if size > self.output.rows.shape[1]:
            size, self.state[slot] = 0, self.state[slot] + size
        self.sizes[slot] = size

    def close(self, slot: int, query: int) -> float:
        distances, rows = self.distances[slot], self.rows[slot]
        size = keep_within(distances, rows, 0, self.sizes[slot], self.limits[slot])
        self.output.counts[self.places[query]] = self.state[slot] + size
        self.write(slot, query, size)
        return np.inf
