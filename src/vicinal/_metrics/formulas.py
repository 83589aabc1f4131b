"""What kernels ask of a formula, and two wrappers that supply most of it.

A *formula* is a NamedTuple with these methods:

    distance(row, query)              the true distance of two rows
    start(zero)                       the empty sums
    step(sums, value, target, axis)   the sums with one more axis added
    finish(sums)                      the distance, from the sums over all axes
    is_sound(sums)                    false where only `distance` will do

The last four are plain arithmetic, so they also run on many rows side by side, in SIMD lanes or in
NumPy. Sums go axis by axis without fused multiply-adds, so every engine gets the same bits.

Powers are taken by `np.float_power`, which calls the C library as kernels do. On some CPUs,
NumPy's `**` has a routine of its own, with other last bits.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import jittable, uint64

Lanes = Any  # a float, a SIMD vector or a NumPy array


@jittable
def sums_of(formula: Any, row: np.ndarray, query: np.ndarray) -> tuple:
    """A formula's sums over one pair of rows."""
    sums = formula.start(0.0)
    for axis in range(uint64(len(row))):
        sums = formula.step(sums, np.float64(row[axis]), np.float64(query[axis]), axis)
    return sums


class Summed(NamedTuple):
    """A formula, from `terms` that have `start`, `step` and `finish` and are always sound."""

    terms: Any

    def start(self, zero: Lanes) -> tuple:
        return self.terms.start(zero)

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        return self.terms.step(sums, value, target, axis)

    def finish(self, sums: tuple) -> Lanes:
        return self.terms.finish(sums)

    def is_sound(self, sums: tuple) -> Lanes:
        return sums[0] == sums[0]

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        return self.terms.finish(sums_of(self.terms, row, query))


class Whole(NamedTuple):
    """A formula, from a `distance` that needs both rows whole. Its sums are never sound."""

    inner: Any

    def start(self, zero: Lanes) -> tuple:
        return (zero,)

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        return sums

    def finish(self, sums: tuple) -> Lanes:
        return sums[0]

    def is_sound(self, sums: tuple) -> Lanes:
        return sums[0] != 0.0

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        return self.inner.distance(row, query)
