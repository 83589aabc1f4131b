"""Rounding a point to 8-bit codes for dot products, and writing those into a tile.

A point is first taken about an origin, which gives its `differences`. A code is a difference in
whole steps.
"""

import numpy as np
from numpy import float32

from vicinal._jit import jittable, uint64
from vicinal._jit.bytewise import CHUNK, DOT_TILE, QUERY_ZERO, SHORT_SUMS
from vicinal._jit.simd import (
    convert,
    greater,
    lane_max,
    lane_numbers,
    lane_sum,
    lesser,
    load,
    splat,
    store,
    where,
)
from vicinal._metrics.norms import Lanes

ROW_TOP = 127  # the largest code of a row
LANES = 8  # differences are padded with zeros to a multiple of this

_HALF_LENGTH = 176  # of 181: rounding 64 codes adds at most 4


def tile_row(axes: int) -> tuple[int, int]:
    """The words of four codes in a row of a tile, and its bytes with the seeds."""
    words = -(-axes // 4)
    return words, 4 * (words + -(-axes // CHUNK))


@jittable
def least_step(differences: np.ndarray, top: int, for_tiles: bool) -> tuple[Lanes, Lanes]:
    """The finest step that keeps the codes within `top`; and the point's squared length."""
    peaks = nothing = splat(float32(0), LANES)
    square = longest = float32(0)
    for chunk in range(0, len(differences), CHUNK):
        squares = nothing
        for axis in range(chunk, lesser(chunk + CHUNK, len(differences)), LANES):
            values = load(differences, axis, LANES)
            peaks, squares = np.maximum(peaks, abs(values)), squares + values * values
        first, second = _halves(squares)
        square, longest = square + first + second, greater(longest, greater(first, second))
    step = greater(lane_max(peaks) * float32(1 / top), float32(1e-15))
    if SHORT_SUMS and for_tiles:
        step = greater(step, np.sqrt(longest) * float32(1 / _HALF_LENGTH))
    return step, square


@jittable
def round_to_codes(
    differences: np.ndarray, step: float, zero: int, codes: np.ndarray, at: int
) -> tuple[Lanes, Lanes, Lanes]:
    """Write the codes from `at` on, with `zero` added.

    Returns the length of their rounding, the sum of their squares, and their sum.
    """
    errors = squares = sums = splat(float32(0), LANES)
    per_step = float32(1) / step
    for axis in range(0, len(differences), LANES):
        exact = load(differences, axis, LANES) * per_step
        code = np.rint(exact)
        errors = errors + (exact - code) * (exact - code)
        squares, sums = squares + code * code, sums + code
        store(codes, at + axis, convert(code, np.int32) + zero)
    return np.sqrt(lane_sum(errors)), lane_sum(squares), lane_sum(sums)


@jittable
def write_to_tile(
    codes: np.ndarray, row_words: np.ndarray, n_words: int, words: np.ndarray, first: int
) -> None:
    """Copy a row's `codes`, also given as `row_words`, to every DOT_TILE-th word from `first`."""
    at = uint64(first)
    for chunk in range(0, n_words, CHUNK // 4):
        # Queries are stored with QUERY_ZERO added, so sums start from minus what that adds.
        end, sums = lesser(chunk + CHUNK // 4, n_words), splat(np.int32(0), LANES)
        for word in range(chunk, end, LANES // 4):
            signed = convert(load(codes, 4 * word, LANES), np.int8)
            sums = sums - convert(signed, np.int32) * QUERY_ZERO
        low, high = _halves(sums)
        words[at] = (low & 0xFFFF) | (high << 16) if SHORT_SUMS else low + high
        for index in range(uint64(chunk), uint64(end)):
            at += uint64(DOT_TILE)
            words[at] = row_words[index]
        at += uint64(DOT_TILE)


@jittable
def _halves(values: Lanes) -> tuple[Lanes, Lanes]:
    """The sums over axes 0 and 1 of every four, and over axes 2 and 3."""
    if not SHORT_SUMS:
        total = lane_sum(values)
        return total, total - total
    half = lane_numbers(LANES) & 2
    return lane_sum(where(half == 2, 0, values)), lane_sum(where(half == 0, 0, values))
