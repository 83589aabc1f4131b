"""The precision that a tree prunes in: float32 about a centre, unless that would blur the points.

Taking a point about the centre, clipping it and rounding it moves it by at most `error` times its
length. For a point x and a query q at distance D, |x| <= |q| + D, and so as the tree holds them

    |x - q| <= D + error (D + 2 |q|).

The relative part counts as rounding. The rest is the query's *slack*, for which its 1-norm will
serve. A total that overflows is infinite, and so is any limit above it.
"""

from typing import NamedTuple

import numpy as np

from vicinal._jit.compiler import kernel
from vicinal._jit.simd import convert, greater, lesser
from vicinal._metrics.norms import TINY, Lanes, Norm
from vicinal._search.kernels.partition.nodes import AXIS

_FLOAT32 = 2.0**-23  # twice the rounding unit
_SMALLEST = 2.0**-126  # below this, float32 rounds as coarsely as at this
_EDGE = 1e37  # a difference of two clipped values still fits in float32
_SHARP = 16 * _FLOAT32  # a leaf's longest side, over its distance from the centre
_FAR = 256  # times the spread of the points
MOST_BLURRED = 16  # so few leaves cost little, even to a query that must measure all their rows


class Frame(NamedTuple):
    centre: np.ndarray
    edge: float  # where points are clipped
    error: float  # twice the above, and a little more
    rounding: float  # of a total, relative to it
    tiny: float  # totals below this may have lost more to underflow; at least TINY
    far: float  # from a query with more slack than this, most points look equally distant

    @classmethod
    def about(cls, points: np.ndarray) -> "Frame":
        """The float32 frame about a point amid these."""
        sample = np.sort(points[:: 1 + len(points) // 32], axis=0)
        centre = sample[len(sample) // 2].astype(np.float64)
        error, spread = _FLOAT32 * 1.01, float(np.abs(sample[[0, -1]] - centre).sum()) or np.inf
        rounding = (len(centre) + 32) * _FLOAT32
        return cls(centre, _EDGE, error, rounding, 1e-35, error * _FAR * spread)

    @classmethod
    def exact(cls, axes: int) -> "Frame":
        """The frame that holds points as they are, in float64."""
        return cls(np.zeros(axes), np.inf, 0.0, 0.0, TINY, np.inf)

    def count_blurred(self, nodes: np.ndarray, boxes: np.ndarray, norm: Norm) -> int:
        """The leaves that are too small or too large for float32 to tell their points apart."""
        return _count_blurred(
            self, nodes, boxes, float(norm.finish(1e-30)), float(norm.finish(1e36))
        )

    @property
    def dtype(self) -> type:
        return np.float32 if self.error else np.float64

    def hold(self, value: float, axis: int) -> float:
        """One coordinate, ready to be stored."""
        return lesser(greater(value - self.centre[axis], -self.edge), self.edge)

    def clip(self, value: float, axis: int) -> float:
        """One coordinate, clipped as `hold` would, but not moved or rounded."""
        return lesser(greater(value, self.centre[axis] - self.edge), self.centre[axis] + self.edge)

    def least_difference(self, low: Lanes, high: Lanes, value: float, axis: int) -> Lanes:
        """In float64, how near a clipped `value` can be to points held between `low` and `high`."""
        lows, highs = convert(low, np.float64), convert(high, np.float64)
        lows = lows - (abs(lows) + _SMALLEST) * self.error + self.centre[axis]
        highs = highs + (abs(highs) + _SMALLEST) * self.error + self.centre[axis]
        return np.maximum(np.maximum(lows - value, value - highs), 0.0)

    def limit(self, norm: Norm, length: float) -> float:
        """The largest total between points that are `length` apart, slack included."""
        return norm.span(length) * (1 + self.rounding) + self.tiny

    def inner_limit(self, norm: Norm, length: float, query_length: float) -> float:
        """A total within which points are surely at most `length` apart, or a negative number.

        Clipping shortens a distance, but leaves it too long for this to count it.
        """
        length = lesser(length, _EDGE / 4) - self.error * query_length
        if length <= 0 or query_length > _EDGE / 4:
            return -1.0
        return lesser(norm.span(length), _EDGE) * (1 - self.rounding) - self.tiny


@kernel
def _count_blurred(
    frame: Frame, nodes: np.ndarray, boxes: np.ndarray, least: float, most: float
) -> int:
    count = 0
    for node in range(len(nodes)):
        side = length = 0.0
        for axis in range(boxes.shape[2] if nodes[node, AXIS] < 0 else 0):
            low = np.float64(boxes[node, 0, axis])
            side = greater(boxes[node, 1, axis] - low, side)
            length += abs(low - frame.centre[axis])
        count += side > 0 and not greater(_SHARP * length, least) < side < most
    return count
