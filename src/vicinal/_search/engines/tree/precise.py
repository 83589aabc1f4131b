"""Depth-first search in float64, for queries whose distances float32 cannot tell apart.

The points are still those of the tree's frame, but the query is not rounded. So the bounds err by
a share of the *points'* size, however far off the query is. It guesses nothing, and prunes by the
result set's limit alone.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import int64, jittable, uint64
from vicinal._jit.arranging import store_chosen
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import bits, count_bits, lesser, load, splat, store
from vicinal._search.engines.tree.layout import LEAF_ROWS, WIDE, Layout
from vicinal._search.engines.tree.traversal import LEAF_SECONDS, hand_over
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext
from vicinal._search.kernels.measuring import take_copies
from vicinal._search.result_sets import ResultSet

_STEP = 16  # points of a leaf that are bounded at once


class Stack(NamedTuple):
    """The children that a query has yet to visit. Of each node's, the nearest is on top."""

    totals: np.ndarray
    children: np.ndarray  # (entries, 2), as in `Layout`
    point: np.ndarray  # (axes,): the query in the tree's frame, not rounded
    lanes: np.ndarray  # (WIDE,)
    rows: np.ndarray  # the rows of one leaf that are worth measuring

    @classmethod
    def of(cls, depth: int, axes: int) -> "Stack":
        size, rows = depth * WIDE + 1, np.empty(LEAF_ROWS + _STEP, np.int32)
        children = np.empty((size, 2), np.int64)
        return cls(np.empty(size), children, np.empty(axes), np.empty(WIDE), rows)

    def push(self, tree: Layout, node: int, top: int, limit: float) -> int:
        """Add the node's children whose totals, in `lanes`, are within the limit."""
        base = top
        for lane in range(WIDE):
            total = self.lanes[lane]
            if tree.children[node, 0, lane] >= 0 and total <= limit:
                at, top = top, top + 1
                while at > base and self.totals[at - 1] < total:
                    self.totals[at] = self.totals[at - 1]
                    self.children[at, 0], self.children[at, 1] = self.children[at - 1]
                    at -= 1
                self.totals[at] = total
                self.children[at, 0], self.children[at, 1] = tree.children[node, :, lane]
        return top


@kernel
def search_precisely(
    tree: Layout,
    bounds: Any,
    context: QueryContext,
    results: ResultSet,
    stack: Stack,
    queries: np.ndarray,
) -> int:
    """Answer the queries until it is time to pause, and return how many that was."""
    slot, point, done, spent = uint64(0), stack.point, 0, 0.0
    while done < len(queries) and spent < PAUSE_SECONDS:
        query, done = queries[done], done + 1
        results.open(slot, query)
        for axis in range(len(point)):
            point[axis] = tree.frame.hold(context.points[query, axis], axis)
        top, stack.totals[0], stack.children[0, 0], stack.children[0, 1] = 1, 0.0, 0, 0
        while top:
            top, limit = top - 1, context.limit(query, results.limits[slot])
            first, size = stack.children[top]
            if stack.totals[top] > limit:
                continue
            count = 1
            if size == 0:
                store(
                    stack.lanes, 0, bounds.precise_totals(context, tree.frame, first, query, point)
                )
                top = stack.push(tree, first, top, limit)
            elif size < 0:
                take_copies(tree.order[first : first - size], context, results, slot, query)
            else:
                count = _screen_leaf(tree, context, results, query, stack, first, size, limit)
                hand_over(stack.rows[:count], context, results, slot, query)
            spent += 4 * len(point) * LEAF_SECONDS + count * context.row_seconds
        results.close(slot, query)
    return done


@jittable
def _screen_leaf(
    tree: Layout,
    context: QueryContext,
    results: ResultSet,
    query: int,
    stack: Stack,
    start: int,
    size: int,
    limit: float,
) -> int:
    """List the leaf's rows that may be within the limit, and count them."""
    count = int64(0)
    for first in range(0, size, _STEP):
        totals, at = splat(0.0, _STEP), start * len(stack.point) + first
        for value in stack.point:
            differences = tree.frame.least_difference(load(tree.values, at, _STEP), value)
            totals, at = context.norm.fold(totals, differences), at + size
        chosen = bits(totals <= limit) & ((1 << lesser(size - first, _STEP)) - 1)
        rows = load(tree.order, start + first, _STEP)
        chosen = results.members(query, tree.order[start + first :], rows, chosen)
        store_chosen(stack.rows, count, rows, chosen)
        count += count_bits(chosen)
    return count
