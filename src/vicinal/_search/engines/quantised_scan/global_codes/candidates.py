"""Every row's candidates for its own nearest rows, collected from both ends of each pair."""

from typing import NamedTuple, Self

import numpy as np
from numpy import float32

from vicinal._jit import int64, uint64
from vicinal._jit.bytewise import DOT_TILE
from vicinal._jit.simd import greater, load
from vicinal._metrics.norms import Lanes
from vicinal._search.engines.quantised_scan.cells import PADDING
from vicinal._search.engines.quantised_scan.global_codes.caps import FAR, Caps
from vicinal._search.engines.quantised_scan.global_codes.scoring import total_within
from vicinal._search.query import Selector

OVERFLOWED = -1  # in place of a size: the row is left to an ordinary search
# The errors point in no particular direction, so on d axes they move a length by about 1 / sqrt(d)
# of what they might. Caps that allow for this many times that keep the lists short, and seldom
# fail.
_STANDARD_ERRORS = 6


def share_of_errors(axes: int) -> float:
    return min(1, _STANDARD_ERRORS / axes**0.5)


class Candidates(NamedTuple):
    """A collector whose queries are the rows. All its arrays are in the partition's order."""

    order: np.ndarray
    selector: Selector
    caps: Caps
    share: float32  # of the errors, that the caps allow for
    reaches: np.ndarray  # (rows + padding,): the caps, with the slack
    slack: np.ndarray  # (rows,)
    sizes: np.ndarray  # (rows,)
    rows: np.ndarray  # (rows, room)
    least_lengths: np.ndarray  # (rows, room)

    @classmethod
    def of(
        cls, order: np.ndarray, n: int, selector: Selector, k: int, room: int, share: float
    ) -> Self:
        """For the first `n` places, with `room` in each list."""
        shape = n, room
        lengths = np.full(n + PADDING, FAR, float32), np.empty(n, float32)
        lists = np.zeros(n, np.int32), np.empty(shape, np.uint32), np.empty(shape, float32)
        return cls(order, selector, Caps.of(n, k), float32(share), *lengths, *lists)

    def row_limits(self, place: int, error: float) -> Lanes:
        return total_within(load(self.reaches, place, DOT_TILE), error)

    def passes(self, scores: Lanes, ceiling: float, square: float, row_limits: Lanes) -> Lanes:
        return scores <= np.maximum(row_limits - square, ceiling)

    def reach(self, query: int, place: int) -> float:
        return greater(self.reaches[query], self.reaches[place])

    def fetch_pair(self, query: int, place: int) -> None:
        self.caps.fetch(query)
        self.caps.fetch(place)

    def offer(self, query: int, place: int, length: float, error: float) -> None:
        """Within one cell, some pairs come up both ways round."""
        if query <= place:
            self._add(query, place, length, error)
        if query < place:
            self._add(place, query, length, error)

    def _add(self, owner: int, other: int, length: float, error: float) -> None:
        if length - error > self.reaches[owner] or self.sizes[owner] == OVERFLOWED:
            return
        if not self.selector.is_member(int64(self.order[owner]), int64(self.order[other])):
            return
        cap = self.caps.add(owner, length + self.share * error)
        reach = self.reaches[owner] = cap + self.slack[owner]
        rows, lengths, size = self.rows[owner], self.least_lengths[owner], uint64(self.sizes[owner])
        rows[size], lengths[size], size = self.order[other], length - error, size + uint64(1)
        if size == len(rows):
            # Drop the rows that the cap has since ruled out.
            size = uint64(0)
            for i in range(uint64(len(rows))):
                rows[size], lengths[size] = rows[i], lengths[i]
                size += uint64(lengths[size] <= reach)
        self.sizes[owner] = size
        if size == len(rows):
            self.sizes[owner], self.reaches[owner] = OVERFLOWED, 0
