"""Building a quantised scan, and running searches on it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vicinal._jit.bytewise import QUERIES
from vicinal._metrics.norms import Norm
from vicinal._search.engines import Engine
from vicinal._search.engines.quantised_scan.calls import Call, IdleCalls
from vicinal._search.engines.quantised_scan.cells import PADDING, Cells, CellTree
from vicinal._search.engines.quantised_scan.handover import hand_over, in_parts
from vicinal._search.engines.quantised_scan.scanners import Codes
from vicinal._search.engines.quantised_scan.shortlist import WorkLimit
from vicinal._search.engines.quantised_scan.sweep import Traversal, sweep
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext, row_seconds
from vicinal._search.kernels.partition.boxes import fit_boxes
from vicinal._search.kernels.partition.building import partition
from vicinal._search.kernels.partition.nodes import START
from vicinal._search.kernels.partitioned import PartitionedEngine
from vicinal._search.query import Query
from vicinal._search.result_sets import ResultSet, result_set
from vicinal._search.results import Output
from vicinal._search.threads import stopping

_AROUND = 12  # cells near a query's own, which it visits before all the others
_REUSE_UP_TO = 1024  # neighbours; the working space for more is too large to keep
_SHARED_FROM = 1 << 22  # values in the index, above which one query is worth several threads


class QuantisedScan(PartitionedEngine):
    def __init__(
        self,
        rows: np.ndarray,
        formula: Any,
        norm: Norm,
        transform: Any,
        points: np.ndarray,
        encode: Callable[[Cells, int], Codes],
        cell_size: int,
        fallback: Engine,
        work_limit: WorkLimit,
        threads: int,
    ) -> None:
        """`fallback` takes each query that goes past the `work_limit`."""
        super().__init__(rows, formula, norm, transform)
        self._fallback, self._work_limit = fallback, work_limit
        part = partition(points, self.rows, cell_size, threads)
        part = part._replace(order=np.pad(part.order, (0, PADDING)))
        self.note_regions(part)
        boxes = fit_boxes(points, part, threads)
        cells, self._axes = Cells.of(points, part, boxes), points.shape[1]
        self._codes = encode(cells, threads)
        numbers = np.searchsorted(cells.starts, part.nodes[:, START])
        self._tree = CellTree(part, boxes, numbers, _AROUND * cell_size)
        self._depth, self._idle = part.depth() + 2, IdleCalls()

    def block_size(self, width: int) -> int:
        in_memory = min((1 << 18) // (width + 1), (1 << 19) // self._axes)
        # A sweep can pause only between strips, and may have to measure every row of one.
        in_one_strip = int(
            6 * PAUSE_SECONDS / (self._codes.strip * row_seconds(self.formula, self.rows.shape[1]))
        )
        return max(QUERIES, min(self._codes.most_queries, in_memory, in_one_strip))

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
        if len(places) == 1 and query.width <= _REUSE_UP_TO and not query.selector.restricts():
            return self._sweep_for_one(context, query, output, places[0], part)
        call = self._call(context, result_set(query, output, places, len(places)), part)
        return _finish(call)

    def _sweep_for_one(
        self, context: QueryContext, query: Query, output: Output, place: int, part: slice
    ) -> np.ndarray:
        if (call := self._idle.take((query.k, query.width))) is None:
            results = result_set(query, Output.empty(1, query.width), np.zeros(1, np.int64), 1)
            call = self._call(context.copied(), results, part)
        scanner = call.scanner
        scanner.context.copy_queries(context)
        scanner.results.radii[0] = np.inf if query.radii is None else query.radii[place]
        self._codes.reload(scanner)
        call.route.restart(part)
        given_up = _finish(call)
        output.put(slice(place, place + 1), scanner.results.output)
        self._idle.keep((query.k, query.width), call)
        return given_up

    def _call(self, context: QueryContext, results: ResultSet, part: slice) -> Call:
        scanner = self._codes.scanner(context, results, part.stop - part.start, self._work_limit)
        traversal = Traversal.of(part, len(context.queries), self._depth)
        return Call(sweep, self._tree, traversal, scanner)


def _finish(call: Call) -> np.ndarray:
    while not call.run():
        if stopping():
            break
    return call.scanner.shortlist.given_up()
