"""The quantised scan over k-means cells, where each query names the cells that it probes.

The cells take turns, and all the queries that probe one pass over its codes together.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import int64, uint32, uint64
from vicinal._jit.compiler import bound, kernel
from vicinal._jit.simd import bits, lesser, load, lowest_bit
from vicinal._metrics import Metric
from vicinal._search.engines import Engine
from vicinal._search.engines.quantised_scan.cells import PADDING, Cells, Workspace
from vicinal._search.engines.quantised_scan.engine import lower_bound_of
from vicinal._search.engines.quantised_scan.refinement import NoRefinement
from vicinal._search.engines.quantised_scan.shortlist import Shortlist, WorkLimit, rerank
from vicinal._search.engines.quantised_scan.sweep import CellTree, search_cell
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext
from vicinal._search.kernels.partition.boxes import fit_boxes
from vicinal._search.kernels.partition.nodes import LEAF, START, STOP, Partition
from vicinal._search.points import frozen, transformed
from vicinal._search.query import EVERY_ROW, Query, Selector
from vicinal._search.result_sets import ResultSet, result_set
from vicinal._search.results import Output, in_blocks, offsets_of
from vicinal._search.threads import stopping

_BLOCK = 1024  # queries
_MARKS = 32  # of the queries that probe a cell, read at once
_CODE_SECONDS = 2e-11  # about the most that one code takes, for one query


class _Call(NamedTuple):
    """The kernel, bound to arrays with room for a block of queries."""

    run: Callable[[], bool]
    context: QueryContext
    results: ResultSet
    probed: np.ndarray  # a mark for each cell and query, cell by cell
    progress: np.ndarray  # the number of queries; and the cell, and the row in it, to go on from


class ProbedScan(Engine):
    def __init__(self, rows: np.ndarray, metric: Metric, cells: np.ndarray, threads: int) -> None:
        assert metric.norm is not None
        self._norm = metric.norm
        self._rows, self._metric, self._transform = frozen(rows), metric, metric.transform(rows)
        points = transformed(self._transform, rows, threads)[0]
        sizes = np.bincount(cells)
        self._in_use, edges = np.flatnonzero(sizes), offsets_of(sizes[sizes > 0])
        nodes = np.full((len(self._in_use), 4), LEAF, np.int32)
        nodes[:, START], nodes[:, STOP] = edges[:-1], edges[1:]
        order = cells.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")
        part = Partition(np.pad(order.astype(np.uint32), (0, PADDING)), nodes, np.zeros(len(nodes)))
        boxes = fit_boxes(points, part, threads)
        self._lower_bound, strip = lower_bound_of(
            Cells.of(points, part, boxes), metric.norm, threads
        )
        self._tree = CellTree(part, boxes[:0].copy(), np.arange(len(nodes)), 0, strip)
        self._idle: list[_Call] = []

    def search(self, query: Query) -> Output:
        return in_blocks(self._search_block, query, _BLOCK)

    def _search_block(self, query: Query) -> Output:
        # No row of another cell is looked at, so rows need not be tested for their cells.
        probed, m = query.selector.probed, query.size
        selector = query.selector._replace(cells=EVERY_ROW.cells, probed=EVERY_ROW.probed)
        call = self._call(query, selector)
        points, slack = transformed(self._transform, query.rows, 1)
        context, results, output = call.context, call.results, call.results.output
        context.queries[:m], context.points[:m], context.slack[:m] = query.rows, points, slack
        results.radii[:m], call.progress[:] = (
            np.inf if query.radii is None else query.radii,
            (m, 0, 0),
        )
        call.probed[: len(self._in_use) * m] = probed.take(self._in_use, axis=0).ravel()
        while not call.run():
            if stopping():
                return Output.unfilled(m, query.width)
        found = Output(output.distances[:m].copy(), output.rows[:m].copy(), output.counts[:m])
        if not selector.restricts():
            self._idle.append(call)
        return found

    def _call(self, query: Query, selector: Selector) -> _Call:
        """Making the working space takes as long as a search, so one that fits is used again."""
        m, k = query.size, query.width
        with suppress(IndexError):
            call = self._idle.pop()
            if (
                call.results.state.k == k
                and m <= len(call.results.radii)
                and not selector.restricts()
            ):
                return call
        room = min(2 * m - 1, _BLOCK)
        queries, slack = np.zeros((room, self._rows.shape[1])), np.zeros(room)
        moved = queries if self._transform is None else queries.copy(), slack
        context = QueryContext.of(
            self._metric.formula, self._norm, self._rows, queries, self._transform, moved
        )
        asked, places = query._replace(radii=None, selector=selector), np.arange(room)
        results = result_set(asked, Output.empty(room, k), places, room)
        shortlist = Shortlist.of(
            room, k, NoRefinement(), self._rows.shape, WorkLimit(np.inf, False)
        )
        probed, progress = (
            np.zeros(len(self._in_use) * room + _MARKS, np.uint8),
            np.zeros(3, np.int64),
        )
        scratch = (
            shortlist,
            Workspace.of(context.points),
            probed,
            np.empty(room, np.uint32),
            progress,
        )
        run = bound(_probe, self._tree, self._lower_bound, context, results, *scratch)
        return _Call(run, context, results, probed, progress)


@kernel
def _probe(
    tree: CellTree,
    lower_bound: Any,
    context: QueryContext,
    results: ResultSet,
    shortlist: Shortlist,
    work: Workspace,
    probed: np.ndarray,
    visitors: np.ndarray,
    progress: np.ndarray,
) -> bool:
    """Return false on a pause, after which it must be called again."""
    nodes, (m, first, done), shortlist.spent[0] = tree.part.nodes, progress, 0.0
    for query in range(uint64(0 if first or done else m)):
        results.open(query, query)
        shortlist.limits[query] = context.limit(query, results.limits[query])
    for cell in range(first, len(nodes)):
        count = 0
        for at in range(0, m, _MARKS):
            marks = bits(load(probed, cell * m + at, _MARKS) != 0) & (
                (1 << lesser(m - at, _MARKS)) - 1
            )
            while marks:
                visitors[uint64(count)] = at + int64(lowest_bit(marks))
                marks, count = marks & (marks - 1), count + 1
        if count:
            codes = (nodes[cell, STOP] - nodes[cell, START]) * context.points.shape[1]
            done = search_cell(
                tree, lower_bound, context, results, shortlist, work, cell, visitors[:count], done
            )
            shortlist.spent[0] += count * codes * _CODE_SECONDS
            if done or shortlist.spent[0] > PAUSE_SECONDS:
                progress[1], progress[2] = cell + (done == 0), done
                return False
    for query in range(uint64(m)):
        rerank(shortlist, context, results, uint32(query), 0)
        results.close(query, query)
    return True
