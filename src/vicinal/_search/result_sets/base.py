"""What every result set shares.

An engine opens a slot for a query, and rules out only what lies beyond `limits[slot]`. It offers
rows in batches: each is put in the next free place, from `sizes[slot]` on, and then `tighten`
takes them in. So an offer is two stores, with nothing to compare and no branch. An engine offers
only the rows that `members` or `is_member` allows.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from vicinal._jit import int64, uint64
from vicinal._jit.simd import bits, lesser, lowest_bit, prefetch
from vicinal._metrics.norms import Lanes
from vicinal._search.query import Query, Selector
from vicinal._search.result_sets.ordering import RANKED, Scratch, order_ties, rank, select
from vicinal._search.results import Output

BATCH = 32  # offers that always fit between two calls of `tighten`
ALL_ROWS = 2**31 - 1  # the k of a search that wants every row within its radius


class ResultSet(NamedTuple):
    """The base class. A subclass gives the methods that raise `NotImplementedError` here."""

    output: Output
    selector: Selector
    places: np.ndarray  # (queries,): each query's number in `output` and `selector`
    radii: np.ndarray  # (queries,)
    distances: np.ndarray  # (slots, capacity): the distances offered
    rows: np.ndarray  # (slots, capacity)
    limits: np.ndarray  # (slots,): no row beyond this distance belongs to the answer
    sizes: np.ndarray  # (slots,): the entries held
    scratch: Scratch
    state: Any  # what a subclass keeps besides

    @classmethod
    def of(cls, query: Query, output: Output, places: np.ndarray, slots: int) -> Self:
        # A slot holds twice its answer, a batch of offers, and padding for whole vectors.
        shape = slots, 2 * query.width + 3 * BATCH
        return cls(
            output,
            query.selector,
            places,
            np.full(len(places), np.inf) if query.radii is None else query.radii[places],
            np.empty(shape),
            np.empty(shape, np.int32),
            np.empty(slots),
            np.empty(slots, np.int64),
            Scratch.of(shape[1]),
            cls.new_state(query, slots),
        )

    @staticmethod
    def new_state(query: Query, slots: int) -> Any:
        raise NotImplementedError

    def open(self, slot: int, query: int) -> None:
        """Start a query in a slot."""
        raise NotImplementedError

    def tighten(self, slot: int, size: int, fully: bool) -> None:
        """Take in the offers up to place `size`. Lower the limit: `fully`, or where it is cheap."""
        raise NotImplementedError

    def count_unlisted(self, slot: int, query: int, rows: np.ndarray) -> None:
        """Note rows that are within the limit, but that the answer has no room to list."""
        raise NotImplementedError

    def close(self, slot: int, query: int) -> float:
        """Write the answer. Return its last distance, or infinity if it has places left."""
        raise NotImplementedError

    def k(self) -> int:
        """How many rows it takes to lower the limit."""
        return ALL_ROWS

    def offer(self, slot: int, place: int, distance: float, row: int) -> None:
        self.distances[slot, uint64(place)], self.rows[slot, uint64(place)] = distance, row

    def is_member(self, query: int, row: int) -> bool:
        return self.selector.is_member(self.places[query], int64(row))

    def members(self, query: int, rows: np.ndarray, lanes: Lanes, chosen: int) -> int:
        """Clear the bits of `chosen` whose rows may not answer. `lanes` holds the same `rows`."""
        if self.selector.reads_rows():
            left = chosen
            while left:
                lane, left = lowest_bit(left), left & (left - 1)
                chosen ^= int64(not self.is_member(query, rows[lane])) << int64(lane)
        elif len(self.selector.own_rows):
            chosen &= bits(lanes != self.selector.own_rows[self.places[query]])
        return chosen

    def count_members(self, query: int, rows: np.ndarray) -> int:
        if not self.selector.restricts():
            return len(rows)
        count = 0
        for row in rows:
            count += self.is_member(query, row)
        return count

    def empty(self, slot: int, query: int) -> None:
        """Clear a slot, and start to fetch both ends of where its answer will go."""
        self.limits[slot], self.sizes[slot] = self.radii[query], 0
        width = self.output.rows.shape[1]
        for end in range(2):
            prefetch(self.output.distances, (self.places[query] + end) * width - end)
            prefetch(self.output.rows, (self.places[query] + end) * width - end)

    def write(self, slot: int, query: int, size: int) -> float:
        """Write the nearest of a slot's first `size` entries in order, padded with (inf, -1)."""
        output, distances, rows = self.output, self.distances[slot], self.rows[slot]
        width, place = output.rows.shape[1], uint64(self.places[query])
        if size > RANKED:
            size = select(distances, rows, size, width, int64(0), self.scratch)
        elif not order_ties(distances, rows, size):
            rank(distances, rows, size, self.scratch)
            distances, rows = self.scratch.keys, self.scratch.rows
        size = lesser(size, width)
        for i in range(uint64(size)):
            output.distances[place, i], output.rows[place, i] = distances[i], rows[i]
        last = distances[uint64(size - 1)] if size == width else np.inf
        while size < width:
            output.distances[place, size], output.rows[place, size] = np.inf, -1
            size += 1
        return last
