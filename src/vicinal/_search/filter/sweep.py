"""Taking a block of queries through the cells together, and the engine that does so."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import int64, jittable, uint32, uint64
from vicinal._jit.arranging import store_chosen
from vicinal._jit.bytewise import MOST_AXES, QUERIES
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import (
    bits,
    convert,
    count_bits,
    lane_count,
    lesser,
    load,
    lowest_bit,
    splat,
    store,
    store_bits,
    where,
)
from vicinal._metrics.norms import Euclidean, Lanes, Manhattan, Norm
from vicinal._search import results
from vicinal._search.engine import Engine
from vicinal._search.filter.cells import (
    IDLE,
    LANES,
    PADDING,
    STRIP,
    Cells,
    Work,
    box_total,
)
from vicinal._search.filter.dot_sieve import DotSieve
from vicinal._search.filter.draft import Drafts, NoCheck
from vicinal._search.filter.gap_sieve import GapSieve
from vicinal._search.filter.plain_sieve import PlainSieve
from vicinal._search.filter.shortlist import Shortlist, settle
from vicinal._search.found import Answers, Found
from vicinal._search.measuring import take_copies
from vicinal._search.ordering import about_kth
from vicinal._search.partition.boxes import fit_boxes
from vicinal._search.partition.building import partition
from vicinal._search.partition.nodes import AXIS, FLAT, LEFT, START, STOP, Partition
from vicinal._search.space import Space
from vicinal._search.threads import pieces, run

_ROUNDS = 3  # a query's own cell, then the cells around it, then the rest
_RUNS = STRIP // LANES
_AROUND = 12  # cells
_SHARED_FROM = 1 << 22  # values in the index, above which one query is worth several threads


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


class FilterEngine(Engine):
    def __init__(
        self,
        rows: np.ndarray,
        formula: Any,
        norm: Norm,
        chart: Any,
        points: np.ndarray,
        drafts: Drafts | None,
        cell_size: int,
        threads: int,
    ) -> None:
        super().__init__(rows, formula, norm, chart)
        self._drafts = drafts
        part = partition(points, self.rows, cell_size, threads)
        part = part._replace(order=np.pad(part.order, (0, PADDING)))
        self.note_regions(part)
        boxes = fit_boxes(points, part, threads)
        cells, self._axes = Cells.of(points, part, boxes), points.shape[1]
        self._sieve: DotSieve | GapSieve | PlainSieve
        if self._axes <= MOST_AXES and isinstance(norm, Euclidean):
            self._sieve = DotSieve.of(cells, threads)
        elif self._axes <= MOST_AXES and isinstance(norm, Manhattan):
            self._sieve = GapSieve.of(cells, threads)
        else:
            self._sieve = PlainSieve.of(cells, norm)
        row_bytes = self._axes * (points.itemsize if isinstance(self._sieve, PlainSieve) else 1)
        strip = int(np.clip((1 << 17) // row_bytes // 64 * 64, 64, STRIP))
        numbers = np.searchsorted(cells.starts, part.nodes[:, START])
        self._grid = Grid(part, boxes, numbers, _AROUND * cell_size, strip)
        self._depth = part.depth() + 2

    def block_size(self, width: int, trial: Callable[[], float]) -> int:
        speed = 1 << (30 if isinstance(self._sieve, PlainSieve) else 34)
        in_time = max(QUERIES, speed // (len(self.rows) * self._axes))
        in_memory = max(QUERIES, min(512, (1 << 18) // (width + 1), (1 << 19) // self._axes))
        return min(in_time, in_memory)

    def search(self, space: Space, answers: Answers, threads: int) -> None:
        n, m, k = len(self.rows), len(space.points), answers.k
        if threads == 1 or not k or n * self._axes * m < _SHARED_FROM:
            return self._sweep(space, answers, slice(0, n))

        def search_part(places: slice) -> results.Nearest:
            part = Answers.of(m, k, k, answers.radii)
            self._sweep(space, part, places)
            return results.Nearest(part.distances, part.rows)

        best = results.merge(run(search_part, pieces(n, n, threads), threads), k)
        answers.distances[answers.places], answers.rows[answers.places] = best

    def _sweep(self, space: Space, answers: Answers, places: slice) -> None:
        m, depth = len(space.points), self._depth
        route = Route(
            places.start,
            places.stop,
            np.zeros((m, _ROUNDS + 1, 2), np.int32),
            np.empty((depth, 2), np.int64),
            np.empty((depth, m), np.uint32),
            np.empty(depth, np.int64),
        )
        check = self._drafts.check(space.queries) if self._drafts else NoCheck()
        scratch = Found.of(answers, m), Shortlist.of(m, answers.k, check), Work.of(space.points)
        _sweep(self._grid, self._sieve, space, route, *scratch)


@kernel
def _sweep(
    grid: Grid,
    sieve: Any,
    space: Space,
    route: Route,
    found: Found,
    shortlist: Shortlist,
    work: Work,
) -> None:
    """Visit near cells first: the limit that they set is what makes the far ones cheap."""
    nodes, n_queries = grid.part.nodes, len(space.points)
    for query in range(uint64(n_queries)):
        found.open(query, query)
        shortlist.limits[query] = space.limit(query, found.limits[query])
        route.active[0, query] = query
        _find_regions(grid, space.points[query], route.regions[query])
    route.counts[0] = n_queries

    for round_ in range(1, _ROUNDS + 1):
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
                _search_cell(grid, sieve, space, found, shortlist, work, node, queries)
        for query in range(uint64(n_queries)):
            if round_ == _ROUNDS or shortlist.sizes[query] > 2 * found.answers.k:
                keep = 0 if round_ == _ROUNDS else shortlist.full // 2
                settle(shortlist, space, found, uint32(query), keep)
            if round_ == _ROUNDS:
                found.close(query, query)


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
) -> None:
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
    for first in range(0, len(rows) if lanes else 0, grid.strip):
        size = lesser(grid.strip, len(rows) - first)
        for lane in range(lanes):
            if lane & uint64(QUERIES - 1) == 0:
                _score_strip(sieve, cell, start, first, size, lane, work)
            hits = load(work.hit_runs[lane & uint64(QUERIES - 1)], 0, _RUNS)
            runs = bits(hits > 0) & ((1 << ((size + LANES - 1) // LANES)) - 1)
            if runs:
                _screen(
                    space,
                    found,
                    shortlist,
                    work,
                    runs,
                    lane,
                    grid.part.order[start + first :],
                    size,
                )


@jittable
def _score_strip(
    sieve: Any, cell: int, start: int, first: int, size: int, lane: int, work: Work
) -> None:
    """Take QUERIES lanes through a strip. No sum leaves the registers, and nothing branches."""
    at, ceilings = 0, work.ceilings[lane:]
    while at < size:
        a, b, c, d = sieve.scores(cell, start, first + at, lane, work)
        _note(work, 0, at, a, ceilings[0])
        _note(work, 1, at, b, ceilings[1])
        _note(work, 2, at, c, ceilings[2])
        _note(work, 3, at, d, ceilings[3])
        at += lane_count(a)


@jittable
def _note(work: Work, place: int, at: int, scores: Lanes, ceiling: np.float32) -> None:
    store(work.scores, place * (STRIP + LANES) + at, scores)
    store_bits(work.hits, place * STRIP + at, scores <= ceiling)


@jittable
def _screen(
    space: Space,
    found: Found,
    shortlist: Shortlist,
    work: Work,
    runs: int,
    lane: int,
    rows: np.ndarray,
    count: int,
) -> None:
    """Shortlist the rows within a lane's ceiling, from the runs of a strip that have any."""
    query, scores, k = work.queries[lane], work.scores[lane & uint64(QUERIES - 1)], found.answers.k
    bounds, listed = shortlist.bounds[query], shortlist.rows[query]
    ceiling, offset, unit = work.ceilings[lane], work.offsets[lane], work.units[lane]
    store(scores, count, splat(np.float32(np.inf), LANES))
    # Until there is a limit, every row would pass. So the k best go first, and set one.
    opening = shortlist.limits[query] == np.inf and 0 < 2 * k < count
    if opening:
        ceiling = _about_kth_score(scores, count, k, work.passed)
    while True:
        size = shortlist.sizes[query]
        left, passed = runs, 0
        while left:
            at, left = int64(lowest_bit(left)) * LANES, left & (left - 1)
            some = load(scores, at, LANES)
            hits = bits(some <= ceiling)
            store_chosen(work.passed, passed, some, hits)
            store_chosen(listed, size + passed, load(rows, at, LANES), hits)
            passed += count_bits(hits)
            if opening:
                store(scores, at, where(some <= ceiling, np.inf, some))
        for at in range(0, passed, 8):
            some_bounds = (convert(load(work.passed, at, 8), np.float64) + offset) * unit
            store(bounds, size + at, some_bounds)
        shortlist.sizes[query] = size = size + passed
        if opening or size >= shortlist.full:
            settle(shortlist, space, found, query, shortlist.full // 2)
            ceiling = work.set_ceiling(lane, shortlist.limits[query])
        if not opening:
            return
        opening = False


@jittable
def _about_kth_score(scores: np.ndarray, count: int, k: int, spare: np.ndarray) -> np.float32:
    if k <= LANES // 2 and count > LANES:
        # The least score in each lane: k of those are nearly the k least of all.
        lows = load(scores, 0, LANES)
        for at in range(LANES, count, LANES):
            lows = np.minimum(lows, load(scores, at, LANES))
        store(spare, 0, lows)
        scores, count = spare, LANES
    return np.float32(about_kth(scores, count, k))
