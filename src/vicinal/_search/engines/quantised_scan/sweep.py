"""Taking a block of queries through the cells together."""

from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import jittable, uint32, uint64
from vicinal._jit.bytewise import QUERIES
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import bits, greater, lesser, load, splat, store
from vicinal._search.engines.quantised_scan.cells import IDLE, STRIP, Workspace, box_total
from vicinal._search.engines.quantised_scan.screening import score_strip, screen
from vicinal._search.engines.quantised_scan.shortlist import GIVEN_UP, Shortlist, rerank
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext
from vicinal._search.kernels.measuring import take_copies
from vicinal._search.kernels.partition.nodes import AXIS, FLAT, LEFT, START, STOP, Partition
from vicinal._search.result_sets import ResultSet
from vicinal._search.result_sets.ordering import RUN

_ROUNDS = 3  # a query's own cell, then the cells around it, then the rest
_RUNS = STRIP // RUN
# A box that has stopped none of this many queries is tried on only one in as many. A power of two.
_TRIALS = 8


class CellTree(NamedTuple):
    """The cells, as the leaves of a binary tree."""

    part: Partition
    boxes: np.ndarray  # (nodes, 2, axes)
    cells: np.ndarray  # (nodes,): a leaf's number among the cells
    around: int  # rows in the second round
    strip: int  # rows whose codes stay in the cache while all queries pass


class Traversal(NamedTuple):
    """Where a block of queries is on its way through the tree."""

    first: int  # only the cells that start in first:last are searched
    last: int
    regions: np.ndarray  # (queries, _ROUNDS + 1, 2): the places covered before each round
    stack: np.ndarray  # (depth, 2): nodes to visit, and their depths
    active: np.ndarray  # (depth, queries): at each depth, the queries that the node may serve
    counts: np.ndarray  # (depth,)
    # The round, or 0 before the first; the size of the stack; and the rows done of its top cell.
    paused_at: np.ndarray

    @classmethod
    def of(cls, places: slice, n_queries: int, depth: int) -> "Traversal":
        return cls(
            places.start,
            places.stop,
            np.zeros((n_queries, _ROUNDS + 1, 2), np.int32),
            np.empty((depth, 2), np.int64),
            np.empty((depth, n_queries), np.uint32),
            np.empty(depth, np.int64),
            np.zeros(3, np.int64),
        )


@kernel
def sweep(
    tree: CellTree,
    lower_bound: Any,
    context: QueryContext,
    traversal: Traversal,
    results: ResultSet,
    shortlist: Shortlist,
    work: Workspace,
) -> bool:
    """Visit near cells first: the limit that they set is what makes the far ones cheap.

    Returns false if it paused, and must be called again to go on.
    """
    nodes, n_queries, shortlist.spent[0] = tree.part.nodes, len(context.points), 0.0
    first_round, top, done = traversal.paused_at
    for query in range(uint64(0 if first_round else n_queries)):
        results.open(query, query)
        shortlist.limits[query] = context.limit(query, results.limits[query])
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
            elif count and nodes[node, START] >= traversal.first:
                queries = traversal.active[depth, :count]
                done = search_cell(
                    tree, lower_bound, context, results, shortlist, work, node, queries, done
                )
                if done:
                    traversal.paused_at[0], traversal.paused_at[1] = round_, top + 1
                    traversal.paused_at[2] = done
                    return False
            done = 0
        for query in range(uint64(n_queries)):
            is_due = not shortlist.is_even and shortlist.sizes[query] > 2 * results.k()
            if round_ == _ROUNDS or is_due:
                keep = 0 if round_ == _ROUNDS else shortlist.full // 2
                rerank(shortlist, context, results, uint32(query), keep)
            if round_ == _ROUNDS:
                results.close(query, query)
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
    if stop <= traversal.first or start >= traversal.last:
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


@jittable
def search_cell(
    tree: CellTree,
    lower_bound: Any,
    context: QueryContext,
    results: ResultSet,
    shortlist: Shortlist,
    work: Workspace,
    node: int,
    queries: np.ndarray,
    done: int,
) -> int:
    """Go on from row `done` of the cell. Return the rows done if it is time to pause, or else 0."""
    start, stop, kind, _ = tree.part.nodes[node]
    cell, rows, lanes = tree.cells[node], tree.part.order[start:stop], uint64(0)
    for query in queries:
        if shortlist.limits[query] == GIVEN_UP:
            continue
        if kind == FLAT:
            take_copies(rows, context, results, query, query)
            shortlist.limits[query] = context.limit(query, results.limits[query])
        else:
            work.queries[lanes], limit = query, shortlist.limits[query]
            if lower_bound.encode_query(cell, context.points[query], lanes, work) <= limit:
                work.set_ceiling(lanes, limit)
                lanes += uint64(1)
    store(work.queries, lanes, splat(uint32(IDLE), QUERIES))
    for first in range(done, len(rows) if lanes else 0, tree.strip):
        size = lesser(tree.strip, len(rows) - first)
        for lane in range(lanes):
            if lane & uint64(QUERIES - 1) == 0:
                score_strip(lower_bound, cell, start, first, size, lane, work)
            hits = load(work.hit_runs[lane & uint64(QUERIES - 1)], 0, _RUNS)
            runs = bits(hits > 0) & ((1 << ((size + RUN - 1) // RUN)) - 1)
            if runs:
                strip = tree.part.order[start + first :]
                screen(context, results, shortlist, work, runs, lane, strip, size)
        if shortlist.spent[0] > PAUSE_SECONDS:
            return first + size
    return 0
