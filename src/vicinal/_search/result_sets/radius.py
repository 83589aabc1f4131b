"""The rows within a radius: their number, and the rows themselves if there is room for all."""

import numpy as np

from vicinal._search.result_sets.count import CountResultSet
from vicinal._search.result_sets.ordering import keep_within


class RadiusResultSet(CountResultSet):
    """Its `state` counts the rows that were dropped for lack of room."""

    __slots__ = ()

    def tighten(self, slot: int, size: int, fully: bool) -> None:
        distances, rows = self.distances[slot], self.rows[slot]
        size = keep_within(distances, rows, self.sizes[slot], size, self.limits[slot])
        if size > self.output.rows.shape[1]:
            size, self.state[slot] = 0, self.state[slot] + size
        self.sizes[slot] = size

    def close(self, slot: int, query: int) -> float:
        distances, rows = self.distances[slot], self.rows[slot]
        size = keep_within(distances, rows, 0, self.sizes[slot], self.limits[slot])
        self.output.counts[self.places[query]] = self.state[slot] + size
        self.write(slot, query, size)
        return np.inf
