"""Caps: how far each query's k-th row is at most, known from the codes alone.

The bound holds from above too, with the errors added. So a search keeps the k least of those upper
bounds, drops the rows beyond the last, and measures none until the end.

That bounds the length between points, which a transform may have shortened. If the k-th true
distance then lies beyond the cap, the query is given up.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy import float32

from vicinal._jit.simd import (
    greater,
    lane_numbers,
    last_lane,
    load,
    prefetch,
    shift_up,
    splat,
    store,
    where,
)
from vicinal._metrics.norms import Lanes
from vicinal._search.memory import aligned_zeros

FAR = 1e18  # a reach beyond any length, whose square float32 still holds
_MOST_CAPPED = 128  # neighbours; for more, keeping the bounds in order takes too long

_LANES = 16


class Caps(NamedTuple):
    # (queries, places): each query's k least bounds, in order, after zeros to fill whole vectors.
    least: np.ndarray
    zeros: int

    @classmethod
    def of(cls, n_queries: int, k: int) -> Self:
        """With too large a k, they stay at FAR."""
        places = -(-k // _LANES) * _LANES if k <= _MOST_CAPPED else 0
        least = aligned_zeros(n_queries * places, float32).reshape(n_queries, places)
        return cls(least, -k % _LANES)

    def open(self, query: int) -> None:
        least = self.least[query]
        for at in range(0, len(least), _LANES):
            is_zero = lane_numbers(_LANES) + at < self.zeros
            store(least, at, where(is_zero, 0, splat(float32(FAR), _LANES)))

    def fetch(self, query: int) -> None:
        prefetch(self.least, query * self.least.shape[1])

    def is_short(self) -> bool:
        """Whether adding a bound takes less time than a branch on whether it is needed."""
        return self.least.shape[1] == _LANES

    def add(self, query: int, bound: Lanes) -> Lanes:
        """Take in a row's upper bound, and return the cap."""
        least, cap = self.least[query], float32(FAR)
        for at in range(0, len(least), _LANES):
            old = load(least, at, _LANES)
            # With the minimum taken last, LLVM would use a masked store, which is very slow.
            new = np.maximum(np.minimum(old, bound), shift_up(old))
            store(least, at, new)
            # The greatest is pushed out, into the next vector.
            cap, bound = last_lane(new), greater(last_lane(old), bound)
        return cap
