"""Scaling rows to length 1, compiled. Only an engine needs it, so it loads with the engines."""

import numpy as np

from vicinal._jit import jittable, uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import convert, lane_sum, load, splat
from vicinal._metrics.norms import TINY


@kernel
def normalise(rows: np.ndarray, points: np.ndarray) -> None:
    """Write each row divided by its length. A zero row stays zero."""
    for i in range(len(rows)):
        row, lift = rows[i], 1.0
        square = _square(row, lift)
        if square < TINY:
            # A power of two rounds nothing, and lifts even the least float clear of underflow.
            lift = 2.0**700
            square = _square(row, lift)
        factor = 1 / np.sqrt(square + (square == 0))
        for axis in range(uint64(len(row))):
            points[i, axis] = row[axis] * lift * factor


@jittable
def _square(row: np.ndarray, lift: float) -> float:
    squares, whole = splat(0.0, 8), len(row) & -8
    for axis in range(0, whole, 8):
        values = convert(load(row, axis, 8), np.float64) * lift
        squares = squares + values * values
    square = lane_sum(squares)
    for value in row[whole:]:
        square += (value * lift) * (value * lift)
    return square
