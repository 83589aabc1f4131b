"""Depth-first search in float64, for queries whose distances float32 cannot tell apart.

The points are still those of the tree's frame, but the query is not rounded. So the bounds err by
a share of the *points'* size, however far off the query is. It guesses nothing, and prunes by the
k-th true distance alone.

From far enough away, float64 itself makes many rows equally distant, and the lowest row numbers
win. Where the distance is the norm, a bound is the same sum over smaller differences. It is then no
larger even after rounding, so a row whose bound only ties with the k-th distance can be ruled out
by its number.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import int64, jittable, uint64
from vicinal._jit.arranging import store_chosen
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import bits, count_bits, lesser, load, splat, store
from vicinal._search.engines.tree.candidates import TOGETHER
from vicinal._search.engines.tree.layout import FIRST, LEAF_ROWS, LEAF_SECONDS, SIZE, WIDE, Layout
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext
from vicinal._search.kernels.measuring import measure, take_copies
from vicinal._search.result_sets.base import ALL_ROWS
from vicinal._search.result_sets.nearest import NearestResultSet

_STEP = 16  # points of a leaf that are bounded at once
# Between these, a distance is the plain sum, with no rescaling against overflow or underflow.
_LEAST_PLAIN, _MOST_PLAIN = 1e-90, 1e140


class Stack(NamedTuple):
    """The children that a query has yet to visit. Of each node's, the nearest is on top."""

    totals: np.ndarray
    children: np.ndarray  # (entries, 2): the first and the size, as in `Layout`
    point: np.ndarray  # (axes,): the query, clipped as the points are
    lanes: np.ndarray  # (WIDE,)
    rows: np.ndarray  # the rows of one leaf that are worth measuring
    rounds_alike: bool  # whether a bound is rounded just as the distance is

    @classmethod
    def of(cls, depth: int, axes: int, rounds_alike: bool) -> "Stack":
        size, rows = depth * WIDE + 1, np.empty(LEAF_ROWS + _STEP, np.int32)
        children = np.empty((size, 2), np.int64)
        return cls(np.empty(size), children, np.empty(axes), np.empty(WIDE), rows, rounds_alike)

    def push(self, tree: Layout, node: int, top: int, limit: float) -> int:
        """Add the node's children whose totals, in `lanes`, are within the limit."""
        base = top
        for lane in range(WIDE):
            total = self.lanes[lane]
            if tree.children[node, FIRST, lane] >= 0 and total <= limit:
                at, top = top, top + 1
                while at > base and self.totals[at - 1] < total:
                    self.totals[at] = self.totals[at - 1]
                    self.children[at, 0], self.children[at, 1] = self.children[at - 1]
                    at -= 1
                self.totals[at] = total
                self.children[at, 0] = tree.children[node, FIRST, lane]
                self.children[at, 1] = tree.children[node, SIZE, lane]
        return top


@kernel
def search_precisely(
    tree: Layout,
    bounds: Any,
    context: QueryContext,
    results: NearestResultSet,
    stack: Stack,
    queries: np.ndarray,
) -> int:
    """Answer the queries until it is time to pause, and return how many that was."""
    slot, point, done, spent = uint64(0), stack.point, 0, 0.0
    while done < len(queries) and spent < PAUSE_SECONDS:
        query, done = queries[done], done + 1
        results.open(slot, query)
        for axis in range(len(point)):
            point[axis] = tree.frame.clip(context.points[query, axis], axis)
        top, stack.totals[0], stack.children[0, 0], stack.children[0, 1] = 1, 0.0, 0, 0
        kth, kth_row = np.inf, int64(ALL_ROWS)
        while top:
            top, limit = top - 1, context.limit(query, results.limits[slot])
            first, size = stack.children[top]
            is_exact = stack.rounds_alike and _LEAST_PLAIN < kth < _MOST_PLAIN
            total, count = stack.totals[top], int64(1)
            if total > limit or (is_exact and context.norm.finish(total) > kth):
                continue
            if size == 0:
                totals = bounds.precise_totals(context, tree.frame, first, query, point)
                store(stack.lanes, 0, totals)
                top = stack.push(tree, first, top, limit)
            elif size < 0:
                take_copies(tree.order[first : first - size], context, results, slot, query)
            else:
                last = (kth if is_exact else np.inf), kth_row
                count = _screen_leaf(tree, context, results, stack, query, first, size, limit, last)
                if count:
                    zero = splat(0.0, TOGETHER)
                    offered = measure(stack.rows[:count], zero, context, results, slot, query)
                    kth, kth_row = results.keep_before(slot, offered, kth, kth_row)
            spent += 4 * len(point) * LEAF_SECONDS + count * context.row_seconds
        results.close(slot, query)
    return done


@jittable
def _screen_leaf(
    tree: Layout,
    context: QueryContext,
    results: NearestResultSet,
    stack: Stack,
    query: int,
    start: int,
    size: int,
    limit: float,
    last: tuple[float, int],
) -> int:
    """List the leaf's rows that may be within the limit and come before `last`, and count them."""
    count, point = int64(0), stack.point
    for first in range(0, size, _STEP):
        totals, at = splat(0.0, _STEP), start * len(point) + first
        for axis in range(len(point)):
            held = load(tree.values, at + axis * size, _STEP)
            differences = tree.frame.least_difference(held, held, point[axis], axis)
            totals = context.norm.fold(totals, differences)
        chosen = bits(totals <= limit) & ((1 << lesser(size - first, _STEP)) - 1)
        rows = load(tree.order, start + first, _STEP)
        if chosen and last[0] < np.inf:
            least = context.norm.finish(totals)
            chosen &= bits(least < last[0]) | bits(least == last[0]) & bits(rows < last[1])
        chosen = results.members(query, tree.order[start + first :], rows, chosen)
        store_chosen(stack.rows, count, rows, chosen)
        count += count_bits(chosen)
    return count
