"""The norms that engines prune under, and the two formulas that most searches use.

A *norm* is a per-axis `fold`, a `finish` from the total to a distance, and `span`, the inverse
of `finish`. Each method is plain arithmetic, so one definition serves floats, SIMD vectors and
NumPy arrays.

The formulas here may find that their sums overflowed or vanished. They then measure the pair
again, in units of its largest difference or value.
"""

import math
from typing import NamedTuple

import numpy as np

from vicinal._jit import jittable
from vicinal._metrics.formulas import Lanes, sums_of

# Totals in this range lost nothing to overflow, and less than a rounding error to underflow.
TINY, HUGE = 1e-200, 1e300
# Whole powers up to this one are products, which are fast and the same on every platform.
LARGEST_PRODUCT = 8


class Euclidean(NamedTuple):
    p: float = 2.0

    def fold(self, total: Lanes, difference: Lanes) -> Lanes:
        return total + difference * difference

    def finish(self, total: Lanes) -> Lanes:
        return np.sqrt(total)

    def span(self, distance: Lanes) -> Lanes:
        return distance * distance


class Manhattan(NamedTuple):
    p: float = 1.0

    def fold(self, total: Lanes, difference: Lanes) -> Lanes:
        return total + abs(difference)

    def finish(self, total: Lanes) -> Lanes:
        return total

    def span(self, distance: Lanes) -> Lanes:
        return distance


class Chebyshev(NamedTuple):
    p: float = math.inf

    def fold(self, total: Lanes, difference: Lanes) -> Lanes:
        return np.maximum(total, abs(difference))

    def finish(self, total: Lanes) -> Lanes:
        return total

    def span(self, distance: Lanes) -> Lanes:
        return distance


class Hamming(NamedTuple):
    """The number of axes that differ."""

    p: float = 0.0

    def fold(self, total: Lanes, difference: Lanes) -> Lanes:
        return total + (difference != 0.0)

    def finish(self, total: Lanes) -> Lanes:
        return total

    def span(self, distance: Lanes) -> Lanes:
        return distance


class Power(NamedTuple):
    """A whole power from 3 to `LARGEST_PRODUCT`."""

    p: int

    def fold(self, total: Lanes, difference: Lanes) -> Lanes:
        return total + self.span(abs(difference))

    def finish(self, total: Lanes) -> Lanes:
        return np.float_power(total, 1.0 / self.p)

    def span(self, distance: Lanes) -> Lanes:
        product = distance * distance * distance
        if self.p > 3:
            for _ in range(self.p - 3):
                product = product * distance
        return product


Norm = Euclidean | Manhattan | Chebyshev | Hamming | Power


@jittable
def _largest_difference(row: np.ndarray, query: np.ndarray) -> float:
    largest = 0.0
    for axis in range(len(row)):
        difference = abs(np.float64(row[axis]) - np.float64(query[axis]))
        largest = difference if difference > largest else largest
    return largest


class Minkowski(NamedTuple):
    """The distance that is `norm` itself."""

    norm: Norm

    def start(self, zero: Lanes) -> tuple:
        return (zero,)

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        return (self.norm.fold(sums[0], value - target),)

    def finish(self, sums: tuple) -> Lanes:
        return self.norm.finish(sums[0])

    def is_sound(self, sums: tuple) -> Lanes:
        least, most = (TINY, HUGE) if 1 < self.norm.p <= LARGEST_PRODUCT else (0.0, np.inf)
        return (least <= sums[0]) & (sums[0] <= most)

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        (total,), unit = sums_of(self, row, query), 1.0
        if not self.is_sound((total,)):
            # Measure in units of the largest difference.
            total, unit = 0.0, _largest_difference(row, query)
            for axis in range(len(row) if unit else 0):
                difference = np.float64(row[axis]) - np.float64(query[axis])
                total = self.norm.fold(total, difference / unit)
        return unit * self.norm.finish(total)


class RealPower(NamedTuple):
    """Minkowski distance for any `p`, in units of the largest difference."""

    p: float

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        total, unit = 0.0, _largest_difference(row, query)
        for axis in range(len(row) if unit else 0):
            size = abs(np.float64(row[axis]) - np.float64(query[axis]))
            total += np.float_power(size / unit, self.p)
        return unit * np.float_power(total, 1.0 / self.p)


def bounding(p: float) -> Norm:
    """The nearest norm at or above a `p` of 1 or more. Norms fall as p grows, so it is a bound."""
    if p <= 2:
        return Manhattan() if p == 1 else Euclidean()
    return Power(math.ceil(p)) if p <= LARGEST_PRODUCT else Chebyshev()


class Cosine(NamedTuple):
    """One less the cosine. As sqrt(s * s) is exactly s, a row is at 0 from itself."""

    between_zero_rows: float = 0.0

    def start(self, zero: Lanes) -> tuple:
        return zero, zero, zero

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        return sums[0] + value * target, sums[1] + value * value, sums[2] + target * target

    def finish(self, sums: tuple) -> Lanes:
        return np.minimum(np.maximum(1.0 - sums[0] / np.sqrt(sums[1] * sums[2]), 0.0), 2.0)

    def is_sound(self, sums: tuple) -> Lanes:
        both = sums[1] * sums[2]
        return (np.minimum(np.minimum(sums[1], sums[2]), both) >= TINY) & (both <= HUGE)

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        sums = sums_of(self, row, query)
        if not self.is_sound(sums):
            # Divide each row by its largest value.
            row_unit = query_unit = 0.0
            for axis in range(len(row)):
                row_unit = max(row_unit, abs(np.float64(row[axis])))
                query_unit = max(query_unit, abs(np.float64(query[axis])))
            if row_unit == 0 or query_unit == 0:
                return self.between_zero_rows if row_unit == query_unit else 1.0
            sums = self.start(0.0)
            for axis in range(len(row)):
                value, target = np.float64(row[axis]), np.float64(query[axis])
                sums = self.step(sums, value / row_unit, target / query_unit, axis)
        return self.finish(sums)
