"""The compiled distances beyond Minkowski and cosine.

Most have no branch, so the same `distance` runs in a kernel, on two rows, and in NumPy, on two
stacks of columns that broadcast against each other. That is why the two agree bit for bit.
"""

from typing import NamedTuple

import numpy as np

from vicinal._jit import jittable
from vicinal._metrics.norms import Euclidean, Lanes, Norm


@jittable
def _wide(value: Lanes) -> Lanes:
    """As float64. Before NumPy 2.4, `np.float64` makes a scalar of an array of one item."""
    return value * np.float64(1)


@jittable
def _gap(row: np.ndarray, query: np.ndarray, axis: int) -> Lanes:
    return _wide(row[axis]) - _wide(query[axis])


@jittable
def _total(norm: Norm, row: np.ndarray, query: np.ndarray) -> Lanes:
    total = 0.0
    for axis in range(len(row)):
        total = norm.fold(total, _gap(row, query, axis))
    return total


@jittable
def mean_step(row: np.ndarray) -> Lanes:
    """The mean less the first value. Centred in these two steps, a constant row is exactly 0."""
    total = 0.0
    for axis in range(len(row)):
        total = total + (_wide(row[axis]) - _wide(row[0]))
    return total / len(row)


class Total(NamedTuple):
    """A norm's unfinished total over `divisor`: squared Euclidean, and Hamming's share."""

    norm: Norm
    divisor: float

    def distance(self, row: np.ndarray, query: np.ndarray) -> Lanes:
        return _total(self.norm, row, query) / self.divisor


class Scaled(NamedTuple):
    """A norm of the gaps, each multiplied by its axis's scale."""

    norm: Norm
    scales: np.ndarray

    def distance(self, row: np.ndarray, query: np.ndarray) -> Lanes:
        total = 0.0
        for axis in range(len(row)):
            total = self.norm.fold(total, _gap(row, query, axis) * self.scales[axis])
        return self.norm.finish(total)


class ScaledPower(NamedTuple):
    """Minkowski distance of the scaled gaps for any `p`, in units of the largest of them."""

    p: float
    scales: np.ndarray

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        total = unit = 0.0
        for axis in range(len(row)):
            unit = max(unit, abs(_gap(row, query, axis) * self.scales[axis]))
        for axis in range(len(row) if unit else 0):
            total += (abs(_gap(row, query, axis) * self.scales[axis]) / unit) ** self.p
        return unit * total ** (1.0 / self.p)


class Whitened(NamedTuple):
    """Mahalanobis distance as the length of ``factor @ gaps``, a sum that cannot go negative."""

    norm: Euclidean
    factor: np.ndarray

    def distance(self, row: np.ndarray, query: np.ndarray) -> Lanes:
        total = 0.0
        for component in range(len(self.factor)):
            along = 0.0
            for axis in range(len(row)):
                along = along + self.factor[component, axis] * _gap(row, query, axis)
            total = self.norm.fold(total, along)
        return self.norm.finish(total)


class Correlation(NamedTuple):
    """Cosine distance of the centred rows. A constant row is at 1 from all but constant rows."""

    largest: float = 2.0

    def distance(self, row: np.ndarray, query: np.ndarray) -> Lanes:
        row_mean, query_mean = mean_step(row), mean_step(query)
        cross = row_square = query_square = 0.0
        for axis in range(len(row)):
            value = (_wide(row[axis]) - _wide(row[0])) - row_mean
            target = (_wide(query[axis]) - _wide(query[0])) - query_mean
            cross = cross + value * target
            row_square = row_square + value * value
            query_square = query_square + target * target
        # Two roots, because the product of the squares could overflow.
        lengths = np.sqrt(row_square) * np.sqrt(query_square)
        distance = np.minimum(
            np.maximum(1.0 - cross / (lengths + (lengths == 0)), 0.0), self.largest
        )
        # sqrt(s) * sqrt(s) may miss s, yet a row must be at 0 from itself.
        return distance * ((cross != row_square) | (cross != query_square))


class Jaccard(NamedTuple):
    """Of the axes where either row is not zero, the share where only one is."""

    absent: float = 0.0

    def distance(self, row: np.ndarray, query: np.ndarray) -> Lanes:
        one = either = 0.0
        for axis in range(len(row)):
            in_row, in_query = row[axis] != self.absent, query[axis] != self.absent
            one = one + (in_row ^ in_query)
            either = either + (in_row | in_query)
        return one / (either + (either == 0))


class GreatCircle(NamedTuple):
    """The arc between two (latitude, longitude) pairs in radians, by the haversine formula."""

    radius: float = 1.0

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        north = np.sin(0.5 * _gap(row, query, 0))
        east = np.sin(0.5 * _gap(row, query, 1))
        parallels = np.cos(_wide(row[0])) * np.cos(_wide(query[0]))
        half_chord = np.sqrt(min(max(north * north + parallels * east * east, 0.0), 1.0))
        return 2.0 * self.radius * np.arcsin(half_chord)
