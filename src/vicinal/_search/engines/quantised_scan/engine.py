"""Building a quantised scan, and running searches on it."""

from typing import Any

import numpy as np

from vicinal._jit.bytewise import MOST_AXES, QUERIES
from vicinal._metrics.norms import Euclidean, Manhattan, Norm
from vicinal._search.engines.quantised_scan.cells import PADDING, STRIP, Cells, Workspace
from vicinal._search.engines.quantised_scan.euclidean_bound import EuclideanBound
from vicinal._search.engines.quantised_scan.manhattan_bound import ManhattanBound
from vicinal._search.engines.quantised_scan.refinement import NoRefinement, RefinementCodes
from vicinal._search.engines.quantised_scan.shortlist import Shortlist
from vicinal._search.engines.quantised_scan.sweep import CellTree, Traversal, sweep
from vicinal._search.engines.quantised_scan.unquantised_bound import UnquantisedBound
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext, row_seconds
from vicinal._search.kernels.partition.boxes import fit_boxes
from vicinal._search.kernels.partition.building import partition
from vicinal._search.kernels.partition.nodes import START
from vicinal._search.kernels.partitioned import PartitionedEngine
from vicinal._search.query import Query
from vicinal._search.result_sets import result_set
from vicinal._search.results import Nearest, Output, merge
from vicinal._search.threads import pieces, run, stopping

_AROUND = 12  # cells near a query's own, which it visits before all the others
_SHARED_FROM = 1 << 22  # values in the index, above which one query is worth several threads


class QuantisedScan(PartitionedEngine):
    def __init__(
        self,
        rows: np.ndarray,
        formula: Any,
        norm: Norm,
        transform: Any,
        points: np.ndarray,
        refinement_codes: RefinementCodes | None,
        cell_size: int,
        threads: int,
    ) -> None:
        super().__init__(rows, formula, norm, transform)
        self._refinement_codes = refinement_codes
        part = partition(points, self.rows, cell_size, threads)
        part = part._replace(order=np.pad(part.order, (0, PADDING)))
        self.note_regions(part)
        boxes = fit_boxes(points, part, threads)
        cells, self._axes = Cells.of(points, part, boxes), points.shape[1]
        self._lower_bound: EuclideanBound | ManhattanBound | UnquantisedBound
        if self._axes <= MOST_AXES and isinstance(norm, Euclidean):
            self._lower_bound = EuclideanBound.of(cells, threads)
        elif self._axes <= MOST_AXES and isinstance(norm, Manhattan):
            self._lower_bound = ManhattanBound.of(cells, threads)
        else:
            self._lower_bound = UnquantisedBound.of(cells, norm)
        row_bytes = self._axes * (
            points.itemsize if isinstance(self._lower_bound, UnquantisedBound) else 1
        )
        strip = int(np.clip((1 << 17) // row_bytes // 64 * 64, 64, STRIP))
        numbers = np.searchsorted(cells.starts, part.nodes[:, START])
        self._tree = CellTree(part, boxes, numbers, _AROUND * cell_size, strip)
        self._depth = part.depth() + 2

    def block_size(self, width: int) -> int:
        speed = 1 << (30 if isinstance(self._lower_bound, UnquantisedBound) else 34)
        in_time = max(QUERIES, speed // (len(self.rows) * self._axes))
        in_memory = max(QUERIES, min(512, (1 << 18) // (width + 1), (1 << 19) // self._axes))
        # A sweep can pause only between strips, and may have to measure every row of one.
        in_one_strip = int(
            6 * PAUSE_SECONDS / (self._tree.strip * row_seconds(self.formula, self.rows.shape[1]))
        )
        return min(in_time, in_memory, max(QUERIES, in_one_strip))

    def search_block(
        self, context: QueryContext, query: Query, output: Output, places: np.ndarray
    ) -> None:
        n, m, k = len(self.rows), len(places), query.k
        if query.threads == 1 or not k or n * self._axes * m < _SHARED_FROM:
            return self._sweep(context, query, output, places, slice(0, n))
        block = query.take(places)

        def search_part(part: slice) -> Nearest:
            found = Output.empty(m, k)
            self._sweep(context, block, found, np.arange(m), part)
            return Nearest(found.distances, found.rows)

        parts = run(search_part, pieces(n, n, query.threads), query.threads)
        output.distances[places], output.rows[places] = merge(parts, k)

    def _sweep(
        self, context: QueryContext, query: Query, output: Output, places: np.ndarray, part: slice
    ) -> None:
        """Search the cells that start within `part` of the partition's order."""
        m, codes = len(places), self._refinement_codes
        refinement = codes.for_queries(context.queries) if codes else NoRefinement()
        traversal, results = (
            Traversal.of(part, m, self._depth),
            result_set(query, output, places, m),
        )
        scratch = Shortlist.of(m, query.k or 0, refinement), Workspace.of(context.points)
        while not stopping():
            if sweep(self._tree, self._lower_bound, context, traversal, results, *scratch):
                return
