"""Building a quantised scan, and running searches on it."""

from typing import Any

import numpy as np

from vicinal._jit.bytewise import MOST_AXES, QUERIES
from vicinal._metrics.norms import Euclidean, Manhattan, Norm
from vicinal._search.engines import Engine
from vicinal._search.engines.quantised_scan.cells import PADDING, STRIP, Cells, Workspace
from vicinal._search.engines.quantised_scan.euclidean_bound import EuclideanBound
from vicinal._search.engines.quantised_scan.handover import hand_over, in_parts
from vicinal._search.engines.quantised_scan.manhattan_bound import ManhattanBound
from vicinal._search.engines.quantised_scan.refinement import NoRefinement, RefinementCodes
from vicinal._search.engines.quantised_scan.shortlist import Shortlist, WorkLimit
from vicinal._search.engines.quantised_scan.sweep import CellTree, Traversal, sweep
from vicinal._search.engines.quantised_scan.unquantised_bound import UnquantisedBound
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext, row_seconds
from vicinal._search.kernels.partition.boxes import fit_boxes
from vicinal._search.kernels.partition.building import partition
from vicinal._search.kernels.partition.nodes import START
from vicinal._search.kernels.partitioned import PartitionedEngine
from vicinal._search.query import Query
from vicinal._search.result_sets import result_set
from vicinal._search.results import Output
from vicinal._search.threads import stopping

_AROUND = 12  # cells near a query's own, which it visits before all the others
_STRIP_BYTES = 1 << 17  # of codes, which stay in the second-level cache while all queries pass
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
        fallback: Engine,
        work_limit: WorkLimit,
        threads: int,
    ) -> None:
        """`fallback` takes each query that goes past the `work_limit`."""
        super().__init__(rows, formula, norm, transform)
        self._refinement_codes, self._fallback, self._patience = (
            refinement_codes,
            fallback,
            work_limit,
        )
        part = partition(points, self.rows, cell_size, threads)
        part = part._replace(order=np.pad(part.order, (0, PADDING)))
        self.note_regions(part)
        boxes = fit_boxes(points, part, threads)
        cells, self._axes = Cells.of(points, part, boxes), points.shape[1]
        self._lower_bound, strip = lower_bound_of(cells, norm, threads)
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
        is_long = len(self.rows) * self._axes * len(places) >= _SHARED_FROM
        parts = query.threads if is_long else 1
        given_up = in_parts(self._sweep, context, query, output, places, parts)
        hand_over(self._fallback, query, output, places[given_up])

    def exercise(self, query: Query) -> None:
        self.search(query)
        self._fallback.exercise(query)

    def _sweep(
        self, context: QueryContext, query: Query, output: Output, places: np.ndarray, part: slice
    ) -> np.ndarray:
        """Search the cells that start within `part`, and say which queries were given up."""
        m, codes = len(places), self._refinement_codes
        refinement = codes.for_queries(context.queries) if codes else NoRefinement()
        shortlist = Shortlist.of(m, query.k or 0, refinement, self.rows[part].shape, self._patience)
        traversal, work = Traversal.of(part, m, self._depth), Workspace.of(context.points)
        results = result_set(query, output, places, m)
        while not sweep(
            self._tree, self._lower_bound, context, traversal, results, shortlist, work
        ):
            if stopping():
                break
        return shortlist.given_up()


def lower_bound_of(cells: Cells, norm: Norm, threads: int) -> tuple[Any, int]:
    """The lower bound for a norm, and the rows in a strip of what it reads."""
    row_bytes = axes = cells.points.shape[1]
    lower_bound: EuclideanBound | ManhattanBound | UnquantisedBound
    if axes <= MOST_AXES and isinstance(norm, Euclidean):
        lower_bound = EuclideanBound.of(cells, threads)
    elif axes <= MOST_AXES and isinstance(norm, Manhattan):
        lower_bound = ManhattanBound.of(cells, threads)
    else:
        lower_bound, row_bytes = UnquantisedBound.of(cells, norm), axes * cells.points.itemsize
    return lower_bound, int(np.clip(_STRIP_BYTES // row_bytes // PADDING * PADDING, PADDING, STRIP))
