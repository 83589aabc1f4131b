"""Searching for the rows' own neighbours, with each pair scored once.

Each pair of cells meets once, and a score serves both of its rows. Cell i meets cell i XOR s in
round s. So near cells meet first, and the threads of a round never share a row.
"""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import readiness, uint64
from vicinal._jit.compiler import bound, kernel
from vicinal._jit.simd import lesser
from vicinal._search.engines.quantised_scan.cells import CellTree
from vicinal._search.engines.quantised_scan.engine import QuantisedScan
from vicinal._search.engines.quantised_scan.global_codes.candidates import (
    OVERFLOWED,
    Candidates,
    share_of_errors,
)
from vicinal._search.engines.quantised_scan.global_codes.codes import GlobalCodes
from vicinal._search.engines.quantised_scan.global_codes.encoding import space_for
from vicinal._search.engines.quantised_scan.global_codes.estimates import Hits
from vicinal._search.engines.quantised_scan.global_codes.scanner import GlobalScanner
from vicinal._search.engines.quantised_scan.global_codes.scoring import scan_strip
from vicinal._search.engines.quantised_scan.scanners import visit_flat_cell
from vicinal._search.kernels.context import QueryContext
from vicinal._search.kernels.partition.nodes import AXIS, FLAT, LEAF, START, STOP
from vicinal._search.points import transformed
from vicinal._search.query import Query
from vicinal._search.resources import memory_limit
from vicinal._search.result_sets import result_set
from vicinal._search.results import Output
from vicinal._search.threads import pieces, run, stopping

_SAVED_SECONDS = 1e-12  # for each pair and axis; on the low side, so that compiling surely pays
_MOST_MEMORY = 1 / 4  # of the machine's, for the candidates
# A list has room for some rows, and for a multiple of those that are expected within its cap.
_SPARE_ROOM, _ROOM_FACTOR = 32, 2.5
# At most this many times k rows may be expected there, and once more for each run of columns. The
# lists then take memory in proportion to the rows.
_MOST_LISTED, _COLUMNS_PER_LISTED = 16, 32


class SelfSearching(NamedTuple):
    """When a self-search pays."""

    most_k: int
    # One more unit of length, beyond a row's neighbours, holds exp(growth) times as many rows.
    growth: float
    pays: Callable[[Hashable, float], bool]  # whether to compile kernels that save these seconds


class SelfSearchingScan(QuantisedScan):
    """For cells whose boxes rule little out, since a self-search looks at none."""

    _codes: GlobalCodes

    def __init__(self, when: SelfSearching, *stages: Any) -> None:
        super().__init__(*stages)
        self._when, self._share = when, share_of_errors(self.rows.shape[1])
        types = type(self.formula), self.rows.dtype, type(self._codes.for_queries(0, False))
        self._key = "self-search", *map(str, types)

    def search(self, query: Query) -> Output:
        if query.size != len(self.rows) or not self._is_self_search(query):
            return super().search(query)
        output, (order, nodes, _) = Output.empty(query.size, query.width), self._tree.part
        blocks = pieces(query.size, self.block_size(query.width), query.threads)
        lists = query.width, self._room(query.width), self._share
        candidates = Candidates.of(order, query.size, query.selector, *lists)
        self._collect(candidates, blocks, query)
        for start, stop, _, _ in nodes[nodes[:, AXIS] == FLAT]:
            candidates.sizes[start:stop] = OVERFLOWED

        def answer(block: slice) -> np.ndarray:
            places = order[block].astype(np.int64)
            scanner = self._scanner(query, output, places)
            self._answer(scanner, candidates, block.start)
            return places[scanner.shortlist.given_up()]

        if len(given_up := np.concatenate(run(answer, blocks, query.threads))):
            output.put(given_up, super().search(query.take(given_up)))
        return output

    def exercise(self, query: Query) -> None:
        super().exercise(query)
        if query.k:
            self._has_kernels(query, 0)

    def _listed_per_neighbour(self) -> float:
        """The rows whose codes put them within a cap, over those that truly are neighbours."""
        return math.exp(min(self._when.growth * (1 + self._share) * self._codes.usual_error, 99))

    def _room(self, k: int) -> int:
        return _SPARE_ROOM + int(_ROOM_FACTOR * k * self._listed_per_neighbour())

    def _is_self_search(self, query: Query) -> bool:
        (n, d), k = self.rows.shape, query.k
        if not k or k > self._when.most_k or query.radii is not None:
            return False
        return (
            self._listed_per_neighbour() <= _MOST_LISTED + d / _COLUMNS_PER_LISTED
            and 8 * n * self._room(k) <= _MOST_MEMORY * memory_limit()
            and all(np.array_equal(query.rows[b], self.rows[b]) for b in pieces(n, 1024))
            and self._has_kernels(query, n * n * self._axes * _SAVED_SECONDS)
        )

    def _has_kernels(self, query: Query, saved: float) -> bool:
        def compile_all() -> None:
            one, order = query.take(slice(1)), self._tree.part.order
            candidates = Candidates.of(order, 1, one.selector, one.width, 1, 1)
            codes = self._codes.for_queries(1, False)
            self._encode(codes, candidates, 0, one.rows)
            self._meeting(codes, candidates, order)
            scanner = self._scanner(one, Output.empty(1, one.width), np.zeros(1, np.int64))
            self._answer(scanner, candidates, 0)

        return self._when.pays(self._key, saved) and readiness.compile_now(self._key, compile_all)

    def _context_of(self, rows: np.ndarray) -> QueryContext:
        (points, slack), queries = transformed(self.transform, rows, 1), rows.astype(np.float64)
        moved = points.astype(np.float64) if self.transform else queries
        return self.context(queries, moved, slack)

    def _collect(self, candidates: Candidates, blocks: list[slice], query: Query) -> None:
        # A slope holds for one end of a pair only.
        codes = self._codes.for_queries(query.size, has_slopes=False)
        order, nodes, _ = self._tree.part

        def encode(block: slice) -> None:
            self._encode(codes, candidates, block.start, query.rows[order[block]])

        run(encode, blocks, query.threads)
        places, size = np.arange(query.size, dtype=np.uint32), self.block_size(query.width)
        idle = [self._meeting(codes, candidates, places) for _ in range(query.threads)]

        def meet(pair: tuple[int, int]) -> None:
            task, call = meeting = idle.pop()
            start, stop = nodes[pair[0], START], nodes[pair[0], STOP]
            for some in pieces(stop - start, size):
                if not stopping():
                    task[:] = start + some.start, start + some.stop, pair[1]
                    call()
            idle.append(meeting)

        cells = [leaf for leaf in self._tree.part.leaves().tolist() if nodes[leaf, AXIS] == LEAF]
        for s in range(1 << (len(cells) - 1).bit_length()):
            pairs = [(one, cells[i ^ s]) for i, one in enumerate(cells) if i <= i ^ s < len(cells)]
            run(meet, pairs, query.threads)

    def _encode(self, codes: Any, candidates: Candidates, first: int, rows: np.ndarray) -> None:
        context = self._context_of(rows)
        whole = self._codes.whole_points(context)
        points = context.points, whole, context.slack
        _encode(codes, candidates, first, *points, space_for(whole.shape[1]))

    def _meeting(
        self, codes: Any, candidates: Candidates, places: np.ndarray
    ) -> tuple[np.ndarray, Callable[[], None]]:
        """One thread's task, and the call that carries it out."""
        task = np.empty(3, np.int64)
        return task, bound(_meet, self._tree, codes, Hits.empty(), candidates, places, task)

    def _scanner(self, query: Query, output: Output, places: np.ndarray) -> GlobalScanner:
        results = result_set(query, output, places, len(places))
        context = self._context_of(query.rows[places])
        return self._codes.scanner(context, results, len(self.rows), self._work_limit)

    def _answer(self, scanner: GlobalScanner, candidates: Candidates, first: int) -> None:
        nodes = self._tree.part.nodes
        flat_cells, asking = nodes[nodes[:, AXIS] == FLAT], np.empty(1, np.uint32)
        _answer(scanner, candidates, first, flat_cells, asking)


@kernel
def _encode(
    codes: Any,
    candidates: Candidates,
    first: int,
    points: np.ndarray,
    whole_points: np.ndarray,
    slack: np.ndarray,
    space: np.ndarray,
) -> None:
    for i in range(len(points)):
        codes.encode(first + i, points[i], whole_points[i], space)
        candidates.caps.open(first + i)
        candidates.slack[first + i] = slack[i] * codes.tiles.frame.per_unit


@kernel
def _meet(
    tree: CellTree,
    codes: Any,
    hits: Hits,
    candidates: Candidates,
    places: np.ndarray,
    task: np.ndarray,
) -> None:
    """Take the rows at a range of places through a leaf, which holds those or later ones."""
    first_query, last_query, node = task
    first_strips, cell = codes.tiles.first_strips, tree.cells[node]
    for strip in range(first_strips[cell], first_strips[cell + 1]):
        last = lesser(last_query, codes.tiles.strips[strip, 1])
        scan_strip(codes, hits, candidates, strip, places[first_query:last])


@kernel
def _answer(
    scanner: GlobalScanner,
    candidates: Candidates,
    first: int,
    flat_cells: np.ndarray,
    asking: np.ndarray,
) -> None:
    """Measure the candidates of the rows from a place on. Flat cells have no codes to score."""
    for query in range(uint64(len(scanner.reaches))):
        place, asking[0] = uint64(first) + query, query
        scanner.start(query)
        if candidates.sizes[place] == OVERFLOWED:
            scanner.shortlist.give_up(query)
        scanner.cap(query, candidates.reaches[place])
        for i in range(candidates.sizes[place]):
            scanner.list_row(query, candidates.rows[place, i], candidates.least_lengths[place, i])
        for cell in flat_cells:
            visit_flat_cell(scanner, candidates.order[cell[START] : cell[STOP]], asking)
        scanner.close(query)
