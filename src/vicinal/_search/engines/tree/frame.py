"""The precision that a tree prunes in: float32 about a centre, unless that would blur the points.

Taking a point about the centre, clipping it and rounding it moves it by at most `error` times its
length. For a point x and a query q at distance D, |x| <= |q| + D, and so as the tree holds them

    |x - q| <= D + error (D + 2 |q|).

The relative part counts as rounding. The rest is the query's *slack*, for which its 1-norm will
serve. A total that overflows is infinite, and so is any limit above it.
"""

from typing import NamedTuple

import numpy as np

from vicinal._jit.simd import convert, greater, lesser
from vicinal._metrics.norms import TINY, Lanes, Norm

_FLOAT32 = 2.0**-23  # twice the rounding unit
_SMALLEST = 2.0**-126  # below this, float32 rounds as coarsely as at this
_BLURRED_LEAVES = 16  # so few cost little, even to a query that must measure all their rows


class Frame(NamedTuple):
    centre: np.ndarray
    edge: float  # where points are clipped
    error: float  # twice the above, and a little more
    rounding: float  # of a total, relative to it
    tiny: float  # totals below this may have lost more to underflow; at least TINY

    @classmethod
    def of(cls, leaves: np.ndarray, norm: Norm) -> "Frame":
        """The frame for points whose leaves have these boxes: (leaves, 2, axes)."""
        axes = leaves.shape[2]
        sample = np.sort(leaves[:: 1 + len(leaves) // 32, 0], axis=0)
        centre = sample[len(sample) // 2].astype(np.float64)
        low, high = np.ascontiguousarray(leaves.transpose(1, 2, 0)) - centre[:, None]
        sides, lengths = (high - low).max(axis=0), np.abs(low).sum(axis=0)
        with np.errstate(over="ignore", under="ignore"):
            totals = norm.span(sides)
        sharp = (sides > 16 * _FLOAT32 * lengths) & (totals > 1e-30) & (totals < 1e36)
        if np.count_nonzero(sides[~sharp]) > _BLURRED_LEAVES:
            return cls(np.zeros(axes), np.inf, 0.0, 0.0, TINY)
        return cls(centre, 1e37, _FLOAT32 * 1.01, (axes + 32) * _FLOAT32, 1e-35)

    @property
    def dtype(self) -> type:
        return np.float32 if self.error else np.float64

    def hold(self, value: float, axis: int) -> float:
        """One coordinate, ready to be stored."""
        return lesser(greater(value - self.centre[axis], -self.edge), self.edge)

    def least_difference(self, held: Lanes, value: float) -> Lanes:
        """A float64 lower bound on the difference of an unrounded `value` and what is `held`."""
        held = convert(held, np.float64)
        return np.maximum(abs(held - value) - (abs(held) + _SMALLEST) * self.error, 0.0)

    def limit(self, norm: Norm, length: float) -> float:
        """The largest total between points that are `length` apart, slack included."""
        return norm.span(length) * (1 + self.rounding) + self.tiny
