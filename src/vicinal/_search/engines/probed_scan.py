"""The quantised scan over k-means cells, where each query names the cells that it probes.

The cells take turns, and all the queries that probe one pass over its codes together.
"""

from typing import Any

import numpy as np

from vicinal._jit import int64, uint32, uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import bits, lesser, load, lowest_bit
from vicinal._metrics import Metric
from vicinal._search.engines import Engine
from vicinal._search.engines.quantised_scan.cells import PADDING, Cells, Workspace
from vicinal._search.engines.quantised_scan.engine import lower_bound_of
from vicinal._search.engines.quantised_scan.refinement import NoRefinement
from vicinal._search.engines.quantised_scan.shortlist import Patience, Shortlist, rerank
from vicinal._search.engines.quantised_scan.sweep import CellTree, search_cell
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext
from vicinal._search.kernels.partition.boxes import fit_boxes
from vicinal._search.kernels.partition.nodes import LEAF, START, STOP, Partition
from vicinal._search.points import frozen, transformed
from vicinal._search.query import EVERY_ROW, Query
from vicinal._search.result_sets import ResultSet, result_set
from vicinal._search.results import Output, in_blocks, offsets_of
from vicinal._search.threads import stopping

_BLOCK = 1024  # queries
_MARKS = 32  # of the queries that probe a cell, read at once
_CODE_SECONDS = 2e-11  # about the most that one code takes, for one query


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

    def search(self, query: Query) -> Output:
        return in_blocks(self._search_block, query, _BLOCK)

    def _search_block(self, query: Query) -> Output:
        metric, m = self._metric, query.size
        points, slack = transformed(self._transform, query.rows, 1)
        queries = query.rows.astype(np.float64)
        moved = queries if self._transform is None else points.astype(np.float64), slack
        context = QueryContext.of(
            metric.formula, self._norm, self._rows, queries, self._transform, moved
        )
        probed = np.zeros(len(self._in_use) * m + _MARKS, np.uint8)
        probed[:-_MARKS] = query.selector.probed[self._in_use].ravel()
        # No row of another cell is looked at, so rows need not be tested for their cells.
        selector = query.selector._replace(cells=EVERY_ROW.cells, probed=EVERY_ROW.probed)
        output = Output.empty(m, query.width)
        results = result_set(query._replace(selector=selector), output, np.arange(m), m)
        shortlist = Shortlist.of(
            m, query.width, NoRefinement(), self._rows.shape, Patience(np.inf, False)
        )
        scratch = shortlist, Workspace.of(context.points)
        arguments = self._tree, self._lower_bound, context, results, *scratch
        progress, visitors = np.zeros(2, np.int64), np.empty(m, np.uint32)
        while not _probe(*arguments, probed, visitors, progress) and not stopping():
            pass
        return output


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
    """Go on from the cell, and the row in it, that `progress` holds. Return false on a pause."""
    nodes, m, shortlist.spent[0] = tree.part.nodes, len(context.points), 0.0
    first, done = progress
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
                progress[0], progress[1] = cell + (done == 0), done
                return False
    for query in range(uint64(m)):
        rerank(shortlist, context, results, uint32(query), 0)
        results.close(query, query)
    return True
