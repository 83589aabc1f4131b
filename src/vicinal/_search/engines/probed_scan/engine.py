"""Building the codes of the cells, and taking each block of queries through its visits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vicinal._jit import uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import lesser, prefetch
from vicinal._metrics import Metric
from vicinal._search.engines import Engine
from vicinal._search.engines.probed_scan.visits import Visits
from vicinal._search.engines.quantised_scan.calls import Call, IdleCalls
from vicinal._search.engines.quantised_scan.cells import PADDING, Cells, CellTree
from vicinal._search.engines.quantised_scan.handover import hand_over
from vicinal._search.engines.quantised_scan.scanners import Codes
from vicinal._search.engines.quantised_scan.shortlist import GIVEN_UP, WorkLimit
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext
from vicinal._search.kernels.partition.boxes import fit_boxes
from vicinal._search.kernels.partition.nodes import LEAF, START, STOP, Partition
from vicinal._search.points import frozen, transformed
from vicinal._search.query import EVERY_ROW, Query
from vicinal._search.result_sets import result_set
from vicinal._search.results import Output, in_blocks, offsets_of
from vicinal._search.threads import stopping

_BLOCK = 4096  # queries
_FEW = 64  # queries that share one size of working space
# Getting fresh memory can take a third of a search, so working space is kept: one block's, or
# enough for this many queries to each row.
_KEPT = 1 / 32
_CODE_SECONDS = 2e-11  # about the most that one code takes, for one query


class ProbedScan(Engine):
    def __init__(
        self,
        rows: np.ndarray,
        metric: Metric,
        cells: np.ndarray,
        encode: Callable[[Cells, int], Codes],
        fallback: Engine,
        threads: int,
    ) -> None:
        """`fallback` takes each query that is given up."""
        assert metric.norm is not None
        self._norm, self._fallback = metric.norm, fallback
        self._rows, self._metric, self._transform = frozen(rows), metric, metric.transform(rows)
        points = transformed(self._transform, rows, threads)[0]
        edges = offsets_of(sizes := np.bincount(cells))
        nodes = np.full((len(sizes), 4), LEAF, np.int32)
        nodes[:, START], nodes[:, STOP] = edges[:-1], edges[1:]
        order = cells.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")
        part = Partition(np.pad(order.astype(np.uint32), (0, PADDING)), nodes, np.zeros(len(nodes)))
        boxes = fit_boxes(points, part, threads)
        leaves = Cells(points, part.order, edges[:-1].copy(), sizes, boxes.astype(np.float64))
        self._codes = encode(leaves, threads)
        self._tree = CellTree(part, boxes[:0].copy(), np.arange(len(nodes)), 0)
        self._idle_for_few, self._idle_for_many = IdleCalls(), IdleCalls(most_kinds=1)

    def search(self, query: Query) -> Output:
        return in_blocks(self._search_block, query, _BLOCK)

    def _search_block(self, query: Query) -> Output:
        selector, m = query.selector, len(query.rows)
        # A segment with removed rows always sends the same mask, and a kept call holds on to it.
        kind = m > 1, query.width, id(selector.among), len(selector.own_rows) > 0
        idle = self._idle_for_many if m > _FEW else self._idle_for_few
        call = idle.take(kind)
        if call is None or m > len(call.route.order):
            call = self._call(query, m if m == 1 else max(m + m // 16, _FEW))
        context, results, visits = call.scanner.context, call.scanner.results, call.route
        context.queries[:m] = query.rows
        results.radii[:m] = np.inf if query.radii is None else query.radii
        if self._transform is not None:
            context.points[:m], context.slack[:m] = transformed(self._transform, query.rows, 1)
        if len(selector.own_rows):
            results.selector.own_rows[:m] = selector.own_rows
        visits.plan(selector)
        while (given_up := call.run()) < 0:
            if stopping():
                return Output.unfilled(m, query.width)
        output = results.output
        found = Output(output.distances[:m].copy(), output.rows[:m].copy(), output.counts[:m])
        if given_up:
            places = np.flatnonzero(call.scanner.shortlist.given_up()[:m])
            hand_over(self._fallback, query, found, places)
        idle.keep(kind, call, self._rows.size * _KEPT // context.queries.size)
        return found

    def _call(self, query: Query, room: int) -> Call:
        queries, slack = np.empty((room, self._rows.shape[1])), np.zeros(room)
        moved = queries if self._transform is None else np.empty_like(queries), slack
        context = QueryContext.of(
            self._metric.formula, self._norm, self._rows, queries, self._transform, moved
        )
        # No row of another cell is looked at, so rows need not be tested for their cells.
        own_rows = np.empty(room if len(query.selector.own_rows) else 0, np.int64)
        selector = EVERY_ROW._replace(among=query.selector.among, own_rows=own_rows)
        asked = query._replace(radii=None, selector=selector)
        results = result_set(asked, Output.empty(room, query.width), np.arange(room), room)
        scanner = self._codes.scanner(context, results, len(self._rows), WorkLimit(np.inf, False))
        return Call(_probe, self._tree, Visits.empty(len(self._tree.cells), room), scanner)


@kernel
def _probe(tree: CellTree, visits: Visits, scanner: Any) -> int:
    """Return how many queries were given up; or -1 on a pause, to be called again."""
    (m, n_turns, first, done), nodes, given_up = visits.progress, tree.part.nodes, 0
    spent = scanner.shortlist.spent
    spent[0] = 0.0
    for query in range(uint64(m if first < 0 else 0)):
        scanner.open(query)
    for turn in range(first + (first < 0), n_turns):
        cell, start, stop = visits.turns[turn]
        prefetch(nodes, 4 * visits.turns[lesser(turn + 2, n_turns), 0])
        prefetch(tree.cells, visits.turns[lesser(turn + 2, n_turns), 0])
        scanner.fetch(tree, visits.turns[turn + 1, 0])
        done = scanner.visit(tree, cell, visits.queries[cell, start:stop], done)
        codes = (nodes[cell, STOP] - nodes[cell, START]) * scanner.context.points.shape[1]
        spent[0] += (stop - start) * codes * _CODE_SECONDS
        if done or spent[0] > PAUSE_SECONDS:
            visits.progress[2], visits.progress[3] = turn + (done == 0), done
            return -1
    for query in visits.order[:m]:
        scanner.close(query)
        given_up += scanner.shortlist.limits[query] == GIVEN_UP
    return given_up
