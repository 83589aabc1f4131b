"""Codes that are taken about each cell's own centre, and so suit rows of any shape.

A query is encoded afresh for each cell that it visits.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import uint32, uint64
from vicinal._jit.bytewise import MOST_AXES, QUERIES
from vicinal._jit.simd import bits, lesser, load, splat, store
from vicinal._metrics.norms import Euclidean, Manhattan, Norm
from vicinal._search.engines.quantised_scan.cells import (
    IDLE,
    STRIP,
    Cells,
    CellTree,
    Workspace,
    strip_rows,
)
from vicinal._search.engines.quantised_scan.euclidean_bound import EuclideanBound
from vicinal._search.engines.quantised_scan.manhattan_bound import ManhattanBound
from vicinal._search.engines.quantised_scan.refinement import NoRefinement, RefinementCodes
from vicinal._search.engines.quantised_scan.screening import score_strip, screen
from vicinal._search.engines.quantised_scan.shortlist import GIVEN_UP, Shortlist, WorkLimit, rerank
from vicinal._search.engines.quantised_scan.unquantised_bound import UnquantisedBound
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext
from vicinal._search.result_sets import ResultSet
from vicinal._search.result_sets.ordering import RUN

_RUNS = STRIP // RUN


class ResidualCodes:
    def __init__(
        self, cells: Cells, threads: int, norm: Norm, refinement: RefinementCodes | None = None
    ) -> None:
        self._lower_bound: EuclideanBound | ManhattanBound | UnquantisedBound
        self._refinement, row_bytes, speed = refinement, cells.points.shape[1], 1 << 34
        if row_bytes <= MOST_AXES and isinstance(norm, Euclidean):
            self._lower_bound = EuclideanBound.of(cells, threads)
        elif row_bytes <= MOST_AXES and isinstance(norm, Manhattan):
            self._lower_bound = ManhattanBound.of(cells, threads)
        else:
            self._lower_bound = UnquantisedBound.of(cells, norm)
            row_bytes, speed = row_bytes * cells.points.itemsize, 1 << 30
        self.strip = strip_rows(row_bytes)
        # Scoring is not counted toward a pause, so a block's must not take long.
        self.most_queries = min(512, speed // cells.points.size)

    def scanner(
        self, context: QueryContext, results: ResultSet, n_rows: int, work_limit: WorkLimit
    ) -> "ResidualScanner":
        codes, (m, n_columns) = self._refinement, context.queries.shape
        refinement = codes.for_queries(context.queries) if codes else NoRefinement()
        shortlist = Shortlist.of(m, results, refinement, (n_rows, n_columns), work_limit)
        work = Workspace.of(context.points)
        return ResidualScanner(context, results, shortlist, self._lower_bound, work, self.strip)

    def reload(self, scanner: "ResidualScanner") -> None:
        if self._refinement is not None:
            old = scanner.shortlist.refinement
            new = self._refinement.for_queries(scanner.context.queries)
            old.differences[:], old.slack[:] = new.differences, new.slack


class ResidualScanner(NamedTuple):
    context: QueryContext
    results: ResultSet
    shortlist: Shortlist
    lower_bound: Any
    work: Workspace
    strip: int

    def open(self, query: int) -> None:
        self.shortlist.open(self.context, self.results, query)

    def fetch(self, tree: CellTree, node: int) -> None:
        pass

    def visit(self, tree: CellTree, node: int, queries: np.ndarray, done: int) -> int:
        context, shortlist, work = self.context, self.shortlist, self.work
        start, stop, _, _ = tree.part.nodes[node]
        cell, lanes = tree.cells[node], uint64(0)
        for query in queries:
            work.queries[lanes], limit = query, shortlist.limits[query]
            if limit == GIVEN_UP:
                continue
            if self.lower_bound.encode_query(cell, context.points[query], lanes, work) <= limit:
                work.set_ceiling(lanes, limit)
                lanes += uint64(1)
        store(work.queries, lanes, splat(uint32(IDLE), QUERIES))
        for first in range(done, stop - start if lanes else 0, self.strip):
            size = lesser(self.strip, stop - start - first)
            for lane in range(lanes):
                if lane & uint64(QUERIES - 1) == 0:
                    score_strip(self.lower_bound, cell, start, first, size, lane, work)
                hits = load(work.hit_runs[lane & uint64(QUERIES - 1)], 0, _RUNS)
                runs = bits(hits > 0) & ((1 << ((size + RUN - 1) // RUN)) - 1)
                if runs:
                    rows = tree.part.order[start + first :]
                    screen(context, self.results, shortlist, work, runs, lane, rows, size)
            if shortlist.spent[0] > PAUSE_SECONDS:
                return first + size
        return 0

    def tighten(self, query: int) -> None:
        shortlist = self.shortlist
        if not shortlist.is_even and shortlist.sizes[query] > 2 * self.results.k():
            rerank(shortlist, self.context, self.results, uint32(query), shortlist.full // 2)

    def close(self, query: int) -> None:
        rerank(self.shortlist, self.context, self.results, uint32(query), 0)
        self.results.close(query, query)
