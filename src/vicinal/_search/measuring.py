"""Giving the collector the rows that an index could not rule out, at their true distances."""

import numpy as np

from vicinal._jit import jittable, uint32, uint64
from vicinal._jit.compiler import subroutine
from vicinal._jit.simd import (
    bits,
    columns,
    lane_count,
    lesser,
    lowest_bit,
    per_line,
    prefetch,
    row_starts,
    store,
)
from vicinal._metrics.norms import Lanes
from vicinal._search.found import BATCH, Found
from vicinal._search.space import Space


@jittable
def fetch(rows: np.ndarray, space: Space) -> None:
    """Start to fetch rows that are about to be measured."""
    axes = space.rows.shape[1]
    for row in rows:
        prefetch(space.rows, uint32(row) * axes)
        prefetch(space.rows, uint32(row) * axes + axes - 1)


@jittable
def measure(
    rows: np.ndarray, zero: Lanes, space: Space, found: Found, slot: int, query: int
) -> int:
    """Offer rows, as many at a time as `zero` has lanes, and return the collector's new size.

    Each lane sums axis by axis, as every engine does.
    """
    formula, target, together = space.formula, space.queries[query], lane_count(zero)
    keys, size, whole = found.keys[slot], found.sizes[slot], len(target) & -4
    for first in range(0, len(rows), together):
        if size > len(keys) - BATCH - together:
            size = take_in(found, slot, size, False)
        sums, starts = formula.start(zero), row_starts(space.rows, rows, first, zero)
        for line in range(0, whole, 32):
            for row in rows[first + together : first + 2 * together]:
                for part in range(0, 32, per_line(space.rows)):
                    prefetch(space.rows, uint32(row) * len(target) + line + part)
            for axis in range(line, lesser(line + 32, whole), 4):
                (a, b, c, d), at = columns(space.rows, starts, axis, 4), uint64(axis)
                sums = formula.step(formula.step(sums, a, target[at]), b, target[at + uint64(1)])
                sums = formula.step(sums, c, target[at + uint64(2)])
                sums = formula.step(sums, d, target[at + uint64(3)])
        for last in range(uint64(whole), uint64(len(target))):
            sums = formula.step(sums, columns(space.rows, starts, last, 1)[0], target[last])
        store(keys, size, formula.finish(sums))
        used = lesser(together, len(rows) - first)
        for lane in range(together):
            found.rows[slot, uint64(size + lane)] = rows[uint64(first + lesser(lane, used - 1))]
        unsound = ~bits(formula.is_sound(sums)) & ((1 << used) - 1)
        while unsound:
            place, unsound = uint64(size) + lowest_bit(unsound), unsound & (unsound - 1)
            keys[place] = formula.distance(space.rows[uint32(found.rows[slot, place])], target)
        size += used
    return size


@subroutine
def take_in(found: Found, slot: int, size: int, fully: bool) -> int:
    found.tighten(slot, size, fully)
    return found.sizes[slot]


@subroutine
def take_copies(rows: np.ndarray, space: Space, found: Found, slot: int, query: int) -> None:
    """Give the collector equal rows, in ascending order, for the cost of one. Only k can matter."""
    distance = space.formula.distance(space.rows[uint32(rows[0])], space.queries[query])
    if distance <= found.limits[slot]:
        wanted = lesser(len(rows), found.answers.k or found.answers.rows.shape[1] + 1)
        for first in range(0, wanted, BATCH):
            size = found.sizes[slot]
            for row in rows[first : lesser(first + BATCH, wanted)]:
                found.offer(slot, size, distance, row)
                size += 1
            take_in(found, slot, size, False)
        if not found.answers.k:
            found.marks[slot] += len(rows) - wanted
