"""A full scan in a kernel, for a formula that has no bound to prune by."""

from typing import Any

import numpy as np

from vicinal._jit import uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import lesser, splat
from vicinal._metrics import Metric
from vicinal._search.engines import Engine
from vicinal._search.kernels.context import QueryContext
from vicinal._search.kernels.measuring import measure
from vicinal._search.points import frozen
from vicinal._search.query import Query
from vicinal._search.result_sets import ResultSet, result_set
from vicinal._search.results import Output
from vicinal._search.threads import pieces, run

_GROUP = 16  # queries that visit a strip of rows while it is in the cache
_STRIP = 128  # rows
_TOGETHER = 8  # rows measured side by side, so that their sums overlap
_TASK_VALUES = 2**26  # compared by one task, which keeps it well under a second


class CompiledScan(Engine):
    def __init__(self, rows: np.ndarray, metric: Metric) -> None:
        self._rows, self._metric = frozen(rows), metric

    def search(self, query: Query) -> Output:
        output = Output.empty(query.size, query.width)

        def search_block(block: slice) -> None:
            queries = query.rows[block].astype(np.float64)
            context = QueryContext.of(self._metric.formula, self._metric.norm, self._rows, queries)
            results = result_set(query, output, np.arange(block.start, block.stop), _GROUP)
            _scan(context, results, np.empty(_STRIP + 1, np.uint32))

        blocks = pieces(query.size, _TASK_VALUES // self._rows.size, query.threads)
        run(search_block, blocks, query.threads)
        return output


@kernel
def _scan(context: QueryContext, results: ResultSet, chosen: Any) -> None:
    n_queries, n_rows = len(context.queries), len(context.rows)
    for first in range(0, n_queries, _GROUP):
        slots = lesser(_GROUP, n_queries - first)
        for slot in range(slots):
            results.open(slot, first + slot)
        for start in range(0, n_rows, _STRIP):
            for slot in range(slots):
                query, count = first + slot, 0
                for row in range(start, lesser(start + _STRIP, n_rows)):
                    chosen[uint64(count)] = row
                    count += results.is_member(query, row)
                zero = splat(0.0, _TOGETHER)
                size = measure(chosen[:count], zero, context, results, slot, query)
                results.tighten(slot, size, False)
        for slot in range(slots):
            results.close(slot, first + slot)
