"""Taking a block of queries through the cells together."""

from typing import NamedTuple

import numpy as np

from vicinal._jit import jittable, uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import greater
from vicinal._search.engines.quantised_scan.cells import CellTree, box_total
from vicinal._search.engines.quantised_scan.scanners import Scanner, visit_flat_cell
from vicinal._search.kernels.context import QueryContext
from vicinal._search.kernels.partition.nodes import AXIS, FLAT, LEFT, START, STOP

_ROUNDS = 3  # a query's own cell, then the cells around it, then the rest
# A box that has stopped none of this many queries is tried on only one in as many. A power of two.
_TRIALS = 8


class Traversal(NamedTuple):
    """Where a block of queries is on its way through the tree."""

    span: np.ndarray  # (2,): only the cells that start between these places are searched
    regions: np.ndarray  # (queries, _ROUNDS + 1, 2): the places covered before each round
    stack: np.ndarray  # (depth, 2): nodes to visit, and their depths
    active: np.ndarray  # (depth, queries): at each depth, the queries that the node may serve
    counts: np.ndarray  # (depth,)
    # The round, or 0 before the first; the size of the stack; and how much of its top cell is done.
    paused_at: np.ndarray

    @classmethod
    def of(cls, places: slice, n_queries: int, depth: int) -> "Traversal":
        return cls(
            np.array([places.start, places.stop]),
            np.zeros((n_queries, _ROUNDS + 1, 2), np.int32),
            np.empty((depth, 2), np.int64),
            np.empty((depth, n_queries), np.uint32),
            np.empty(depth, np.int64),
            np.zeros(3, np.int64),
        )

    def restart(self, places: slice) -> None:
        self.span[0], self.span[1], self.paused_at[:] = places.start, places.stop, 0


@kernel
def sweep(tree: CellTree, traversal: Traversal, scanner: Scanner) -> bool:
    """Visit near cells first: the limit that they set is what makes the far ones cheap.

    Returns false if it paused, and must be called again to go on.
    """
    context, shortlist = scanner.context, scanner.shortlist
    nodes, n_queries, shortlist.spent[0] = tree.part.nodes, len(context.points), 0.0
    first_round, top, done = traversal.paused_at
    for query in range(uint64(0 if first_round else n_queries)):
        scanner.open(query)
        traversal.active[0, query] = query
        _find_regions(tree, context.points[query], traversal.regions[query])
    traversal.counts[0] = n_queries

    for round_ in range(greater(first_round, 1), _ROUNDS + 1):
        if not top:
            top, traversal.stack[0, 0], traversal.stack[0, 1] = 1, 0, 1
        while top:
            top -= 1
            node, depth = traversal.stack[top]
            count = _narrow(tree, context, shortlist.limits, traversal, round_, node, depth)
            if count and nodes[node, AXIS] >= 0:
                left, middle = nodes[node, LEFT], traversal.active[depth, count // 2]
                near = left + (traversal.regions[middle, 1, 0] >= nodes[left, STOP])
                traversal.stack[top, 0], traversal.stack[top + 1, 0] = 2 * left + 1 - near, near
                traversal.stack[top, 1] = traversal.stack[top + 1, 1] = depth + 1
                top += 2
            elif count and nodes[node, START] >= traversal.span[0]:
                queries, (start, stop, kind, _) = traversal.active[depth, :count], nodes[node]
                if kind == FLAT:
                    visit_flat_cell(scanner, tree.part.order[start:stop], queries)
                else:
                    done = scanner.visit(tree, node, queries, done)
                if done:
                    traversal.paused_at[0], traversal.paused_at[1] = round_, top + 1
                    traversal.paused_at[2] = done
                    return False
            done = 0
        for query in range(uint64(n_queries)):
            if round_ == _ROUNDS:
                scanner.close(query)
            else:
                scanner.tighten(query)
    return True


@jittable
def _find_regions(tree: CellTree, point: np.ndarray, regions: np.ndarray) -> None:
    nodes, node = tree.part.nodes, 0
    regions[2, 1] = regions[3, 1] = nodes[0, STOP]
    while nodes[node, AXIS] >= 0:
        too_many = nodes[node, STOP] - nodes[node, START] > tree.around
        node = nodes[node, LEFT] + (point[nodes[node, AXIS]] >= tree.part.cuts[node])
        if too_many:
            regions[2, 0], regions[2, 1] = nodes[node, START], nodes[node, STOP]
    regions[1, 0], regions[1, 1] = nodes[node, START], nodes[node, STOP]


@jittable
def _narrow(
    tree: CellTree,
    context: QueryContext,
    limits: np.ndarray,
    traversal: Traversal,
    round_: int,
    node: int,
    depth: int,
) -> int:
    """List those of the parent's queries that must visit this node in this round."""
    start, stop = tree.part.nodes[node, START], tree.part.nodes[node, STOP]
    if stop <= traversal.span[0] or start >= traversal.span[1]:
        return 0
    count, tried, low, high = 0, 0, tree.boxes[node, 0], tree.boxes[node, 1]
    for query in traversal.active[depth - 1, : traversal.counts[depth - 1]]:
        done, now = traversal.regions[query, round_ - 1], traversal.regions[query, round_]
        if start < now[1] and stop > now[0] and not (start >= done[0] and stop <= done[1]):
            passes = start <= traversal.regions[query, 1, 0] < stop or (
                count == tried > _TRIALS and tried & (_TRIALS - 1) != 0
            )
            traversal.active[depth, count], tried = query, tried + 1
            count += (
                passes or box_total(context.norm, low, high, context.points[query]) <= limits[query]
            )
    traversal.counts[depth] = count
    return count
