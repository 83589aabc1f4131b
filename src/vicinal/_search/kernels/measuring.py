"""Offering a result set the rows that an engine could not rule out, at their true distances."""

from typing import Any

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
from vicinal._search.kernels.context import QueryContext
from vicinal._search.result_sets import BATCH, ResultSet

_QUERY_AHEAD = 128  # values of a wide query that are fetched before their turn


@jittable
def fetch(rows: np.ndarray, context: QueryContext) -> None:
    """Start to fetch rows that are about to be measured."""
    axes = context.rows.shape[1]
    for row in rows:
        prefetch(context.rows, uint32(row) * axes)
        prefetch(context.rows, uint32(row) * axes + axes - 1)


@jittable
def measure(
    rows: np.ndarray, zero: Lanes, context: QueryContext, results: ResultSet, slot: int, query: int
) -> int:
    """Offer rows, as many at a time as `zero` has lanes, and return the slot's new size.

    Each lane sums axis by axis, as every engine does.
    """
    formula, target, together = context.formula, context.queries[query], lane_count(zero)
    keys, size, whole = results.distances[slot], results.sizes[slot], len(target) & -4
    for first in range(0, len(rows), together):
        if size > len(keys) - BATCH - together:
            size = take_in(results, slot, size, False)
        sums, starts = formula.start(zero), row_starts(context.rows, rows, first, zero)
        for line in range(0, whole, 32):
            for row in rows[first + together : first + 2 * together]:
                for part in range(0, 32, per_line(context.rows)):
                    prefetch(context.rows, uint32(row) * len(target) + line + part)
            for part in range(0, 32, per_line(target)):
                prefetch(target, line + _QUERY_AHEAD + part)
            for axis in range(line, lesser(line + 32, whole), 4):
                (a, b, c, d), at = columns(context.rows, starts, axis, 4), uint64(axis)
                sums = _step(formula, sums, a, target, at)
                sums = _step(formula, sums, b, target, at + uint64(1))
                sums = _step(formula, sums, c, target, at + uint64(2))
                sums = _step(formula, sums, d, target, at + uint64(3))
        for last in range(uint64(whole), uint64(len(target))):
            sums = _step(formula, sums, columns(context.rows, starts, last, 1)[0], target, last)
        store(keys, size, formula.finish(sums))
        used = lesser(together, len(rows) - first)
        for lane in range(together):
            results.rows[slot, uint64(size + lane)] = rows[uint64(first + lesser(lane, used - 1))]
        unsound = ~bits(formula.is_sound(sums)) & ((1 << used) - 1)
        while unsound:
            place, unsound = uint64(size) + lowest_bit(unsound), unsound & (unsound - 1)
            keys[place] = formula.distance(context.rows[uint32(results.rows[slot, place])], target)
        size += used
    return size


@jittable
def _step(formula: Any, sums: tuple, values: Lanes, target: np.ndarray, axis: int) -> tuple:
    return formula.step(sums, values, target[axis], axis)


@subroutine
def take_in(results: ResultSet, slot: int, size: int, fully: bool) -> int:
    results.tighten(slot, size, fully)
    return results.sizes[slot]


@subroutine
def take_copies(
    rows: np.ndarray, context: QueryContext, results: ResultSet, slot: int, query: int
) -> None:
    """Offer equal rows, which come in ascending order, for the cost of one distance."""
    distance = context.formula.distance(context.rows[uint32(rows[0])], context.queries[query])
    if distance <= results.limits[slot]:
        seen, room = 0, results.output.rows.shape[1]
        while seen < len(rows) and room > 0:
            size = old = results.sizes[slot]
            for row in rows[seen : seen + lesser(room, BATCH)]:
                results.offer(slot, size, distance, row)
                size, seen = size + results.is_member(query, row), seen + 1
            room -= size - old
            take_in(results, slot, size, False)
        results.count_unlisted(slot, query, rows[seen:])
