"""Taking a block of queries through the cells together."""

from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import jittable, uint32, uint64
from vicinal._jit.bytewise import QUERIES
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import bits, greater, lesser, load, splat, store
from vicinal._search.filter.cells import IDLE, LANES, STRIP, Work, box_total
from vicinal._search.filter.screening import score_strip, screen
from vicinal._search.filter.shortlist import Shortlist, settle
from vicinal._search.found import Found
from vicinal._search.measuring import take_copies
from vicinal._search.partition.nodes import AXIS, FLAT, LEFT, START, STOP, Partition
from vicinal._search.space import PAUSE_SECONDS, Space

_ROUNDS = 3  # a query's own cell, then the cells around it, then the rest
_RUNS = STRIP // LANES


class Grid(NamedTuple):
    """The cells, as the leaves of a binary tree."""

    part: Partition
    boxes: np.ndarray  # (nodes, 2, axes)
    cells: np.ndarray  # (nodes,): a leaf's number among the cells
    around: int  # rows in the second round
    strip: int  # rows whose codes stay in the cache while all queries pass


class Route(NamedTuple):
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
    def of(cls, places: slice, n_queries: int, depth: int) -> "Route":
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
    grid: Grid,
    sieve: Any,
    space: Space,
    route: Route,
    found: Found,
    shortlist: Shortlist,
    work: Work,
) -> bool:
    """Visit near cells first: the limit that they set is what makes the far ones cheap.

    Returns false if it paused, and must be called again to go on.
    """
    nodes, n_queries, shortlist.spent[0] = grid.part.nodes, len(space.points), 0.0
    first_round, top, done = route.paused_at
    for query in range(uint64(0 if first_round else n_queries)):
        found.open(query, query)
        shortlist.limits[query] = space.limit(query, found.limits[query])
        route.active[0, query] = query
        _find_regions(grid, space.points[query], route.regions[query])
    route.counts[0] = n_queries

    for round_ in range(greater(first_round, 1), _ROUNDS + 1):
        if not top:
            top, route.stack[0, 0], route.stack[0, 1] = 1, 0, 1
        while top:
            top -= 1
            node, depth = route.stack[top]
            count = _narrow(grid, space, shortlist.limits, route, round_, node, depth)
            if count and nodes[node, AXIS] >= 0:
                left, middle = nodes[node, LEFT], route.active[depth, count // 2]
                near = left + (route.regions[middle, 1, 0] >= nodes[left, STOP])
                route.stack[top, 0], route.stack[top + 1, 0] = 2 * left + 1 - near, near
                route.stack[top, 1] = route.stack[top + 1, 1] = depth + 1
                top += 2
            elif count and nodes[node, START] >= route.first:
                queries = route.active[depth, :count]
                done = _search_cell(grid, sieve, space, found, shortlist, work, node, queries, done)
                if done:
                    route.paused_at[0], route.paused_at[1] = round_, top + 1
                    route.paused_at[2] = done
                    return False
            done = 0
        for query in range(uint64(n_queries)):
            if round_ == _ROUNDS or shortlist.sizes[query] > 2 * found.answers.k:
                keep = 0 if round_ == _ROUNDS else shortlist.full // 2
                settle(shortlist, space, found, uint32(query), keep)
            if round_ == _ROUNDS:
                found.close(query, query)
    return True


@jittable
def _find_regions(grid: Grid, point: np.ndarray, regions: np.ndarray) -> None:
    nodes, node = grid.part.nodes, 0
    regions[2, 1] = regions[3, 1] = nodes[0, STOP]
    while nodes[node, AXIS] >= 0:
        too_many = nodes[node, STOP] - nodes[node, START] > grid.around
        node = nodes[node, LEFT] + (point[nodes[node, AXIS]] >= grid.part.cuts[node])
        if too_many:
            regions[2, 0], regions[2, 1] = nodes[node, START], nodes[node, STOP]
    regions[1, 0], regions[1, 1] = nodes[node, START], nodes[node, STOP]


@jittable
def _narrow(
    grid: Grid, space: Space, limits: np.ndarray, route: Route, round_: int, node: int, depth: int
) -> int:
    """List those of the parent's queries that have business in this node in this round."""
    start, stop = grid.part.nodes[node, START], grid.part.nodes[node, STOP]
    if stop <= route.first or start >= route.last:
        return 0
    count, tried, low, high = 0, 0, grid.boxes[node, 0], grid.boxes[node, 1]
    for query in route.active[depth - 1, : route.counts[depth - 1]]:
        done, now = route.regions[query, round_ - 1], route.regions[query, round_]
        if start < now[1] and stop > now[0] and not (start >= done[0] and stop <= done[1]):
            # A box that has stopped none of many queries is tried on only one in eight.
            passes = start <= route.regions[query, 1, 0] < stop or (
                count == tried > 8 and tried & 7 != 0
            )
            route.active[depth, count], tried = query, tried + 1
            count += (
                passes or box_total(space.norm, low, high, space.points[query]) <= limits[query]
            )
    route.counts[depth] = count
    return count


@jittable
def _search_cell(
    grid: Grid,
    sieve: Any,
    space: Space,
    found: Found,
    shortlist: Shortlist,
    work: Work,
    node: int,
    queries: np.ndarray,
    done: int,
) -> int:
    """Go on from row `done` of the cell. Return the rows done if it is time to pause, or else 0."""
    start, stop, kind, _ = grid.part.nodes[node]
    cell, rows, lanes = grid.cells[node], grid.part.order[start:stop], uint64(0)
    for query in queries:
        if kind == FLAT:
            take_copies(rows, space, found, query, query)
            shortlist.limits[query] = space.limit(query, found.limits[query])
        else:
            work.queries[lanes], limit = query, shortlist.limits[query]
            if sieve.aim(cell, space.points[query], lanes, work) <= limit:
                work.set_ceiling(lanes, limit)
                lanes += uint64(1)
    store(work.queries, lanes, splat(uint32(IDLE), QUERIES))
    for first in range(done, len(rows) if lanes else 0, grid.strip):
        size = lesser(grid.strip, len(rows) - first)
        for lane in range(lanes):
            if lane & uint64(QUERIES - 1) == 0:
                score_strip(sieve, cell, start, first, size, lane, work)
            hits = load(work.hit_runs[lane & uint64(QUERIES - 1)], 0, _RUNS)
            runs = bits(hits > 0) & ((1 << ((size + LANES - 1) // LANES)) - 1)
            if runs:
                strip = grid.part.order[start + first :]
                screen(space, found, shortlist, work, runs, lane, strip, size)
        if shortlist.spent[0] > PAUSE_SECONDS:
            return first + size
    return 0
