"""Listing or counting the rows within a radius.

The limit never falls, so the order of the visits does not matter, and a node's children are judged
together and stacked without a branch. A count also has an *inner* limit, within which every row is
surely in the radius. It takes a node that lies wholly inside that by its size, and a leaf's rows
by their totals, so it measures only the rows that are about as far away as the radius. A list
that needs no distances takes a leaf's rows in the same way.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import int64, jittable, uint64
from vicinal._jit.arranging import store_chosen
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import bits, count_bits, like, load, lowest_bit
from vicinal._search.engines.tree.candidates import hand_over
from vicinal._search.engines.tree.layout import (
    FIELDS,
    FIRST,
    LEAF_ROWS,
    LEAF_SECONDS,
    SIZE,
    START,
    STOP,
    WIDE,
    Layout,
)
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext
from vicinal._search.kernels.measuring import take_copies
from vicinal._search.result_sets.count import CountResultSet

_WAITING = 4 * LEAF_ROWS  # rows that are measured together


class Pending(NamedTuple):
    """What one query has yet to visit or measure."""

    point: np.ndarray  # (axes,), in the tree's frame
    nodes: np.ndarray
    rows: np.ndarray
    measures: bool  # whether the distances are wanted

    @classmethod
    def of(cls, depth: int, axes: int, dtype: type, measures: bool) -> "Pending":
        nodes, rows = (
            np.empty(n, np.int32) for n in ((depth + 1) * WIDE, _WAITING + 2 * LEAF_ROWS)
        )
        return cls(np.empty(axes, dtype), nodes, rows, measures)


@kernel
def search_ranges(
    tree: Layout,
    bounds: Any,
    context: QueryContext,
    results: CountResultSet,
    pending: Pending,
    inner: np.ndarray,
    done: int,
) -> int:
    """Go on from query number `done` until it is time to pause, and return how many are done.

    A row whose point is within `inner[query]` of the query's is taken without being measured.
    """
    frame, point, slot, spent = tree.frame, pending.point, uint64(0), 0.0
    while done < len(context.points) and spent < PAUSE_SECONDS:
        query, done, length = uint64(done), done + 1, 0.0
        results.open(slot, query)
        for axis in range(uint64(len(point))):
            point[axis] = value = frame.hold(context.points[query, axis], axis)
            length += abs(value)
        reach = context.reach(query, results.limits[slot])
        outer = frame.limit(context.norm, reach + frame.error * length)
        sure = frame.inner_limit(context.norm, inner[query], length)
        spent += _search_range(tree, bounds, context, results, pending, query, outer, sure)
        if pending.measures:
            results.close(slot, query)
        else:
            results.close_unmeasured(slot, query)
    return done


@jittable
def _search_range(
    tree: Layout,
    bounds: Any,
    context: QueryContext,
    results: CountResultSet,
    pending: Pending,
    query: int,
    outer: float,
    inner: float,
) -> float:
    """Search within two limits on the totals, and return the most seconds that it took."""
    point, slot, top, pending.nodes[0] = pending.point, uint64(0), 1, 0
    count = leaves = measured = int64(0)
    while top:
        top -= 1
        node = int64(pending.nodes[uint64(top)])
        firsts = load(tree.children, (node * FIELDS + FIRST) * WIDE, WIDE)
        near = bits(bounds.totals(context, node, query, point) <= outer) & bits(firsts >= 0)
        if inner > 0 and not results.output.rows.shape[1]:
            whole = near & bits(bounds.farthest(context, node, query, point) <= inner)
            near ^= whole
            while whole:
                lane, whole = lowest_bit(whole), whole & (whole - 1)
                start, stop = tree.children[node, START, lane], tree.children[node, STOP, lane]
                results.count_unlisted(slot, query, tree.order[start:stop])
                measured += (stop - start) * results.selector.restricts()
        is_node = bits(load(tree.children, (node * FIELDS + SIZE) * WIDE, WIDE) == 0)
        store_chosen(pending.nodes, top, firsts, near & is_node)
        top, near = top + count_bits(near & is_node), near & ~is_node
        while near:
            lane, near, leaves = lowest_bit(near), near & (near - 1), leaves + 1
            first = int64(tree.children[node, FIRST, lane])
            size = int64(tree.children[node, SIZE, lane])
            if size < 0:
                take_copies(tree.order[first : first - size], context, results, slot, query)
                measured += 1
                continue
            totals = tree.leaf_totals(context.norm, point, first, size)
            rows = load(tree.order, first, LEAF_ROWS)
            chosen = bits(totals <= like(point, outer)) & ~(-2 << (size - 1))
            chosen = results.members(query, tree.order[first:], rows, chosen)
            if inner > 0:
                sure = chosen & bits(totals <= like(point, inner))
                results.take_unmeasured(slot, rows, sure)
                chosen ^= sure
            if chosen:
                store_chosen(pending.rows, count, rows, chosen)
                count += count_bits(chosen)
                if count > _WAITING:
                    hand_over(pending.rows[:count], context, results, slot, query)
                    measured, count = measured + count, 0
    if count:
        hand_over(pending.rows[:count], context, results, slot, query)
    return leaves * len(point) * LEAF_SECONDS + (measured + count) * context.row_seconds
