"""A full scan in a kernel, for a formula whose bound is missing or rules too little out.

Each SIMD lane measures a row of its own, axis by axis, so the sums are those of every other engine.
For that, a *panel* of rows is transposed, once for a whole group of queries:

    rows (16 x axes)  ->  panel (axes x 16), in float64
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from vicinal._jit import jittable, uint64
from vicinal._jit.compiler import kernel, subroutine
from vicinal._jit.powers import ERROR, rough_power
from vicinal._jit.simd import bits, columns, lesser, load, lowest_bit, row_starts, splat, store
from vicinal._metrics import Metric
from vicinal._metrics.formulas import Lanes
from vicinal._metrics.metric import Powers
from vicinal._search.engines import Engine
from vicinal._search.kernels.halves import for_kernels
from vicinal._search.kernels.in_order import InOrder
from vicinal._search.points import frozen
from vicinal._search.query import Query
from vicinal._search.result_sets import ResultSet, result_set
from vicinal._search.results import Output
from vicinal._search.threads import pieces, run

_PANEL = 16  # rows; the sums of more would not fit in the registers of AVX2
_GROUP = 64  # queries; enough that transposing a panel is a small part of the work
_GROUP_PLACES = 2**16  # neighbours that a group's result sets may hold, so as to stay in the cache
_TASK_VALUES = 2**29  # compared by one task, which keeps it well under a second
# A result set takes only finite distances, so this stands in for infinity.
_LARGEST = float(np.finfo(np.float64).max)


class _RoughPowers(NamedTuple):
    """A formula whose sums give only a lower bound, so they are never sound, but rule rows out."""

    exact: Any
    powers: Powers
    shrinkage: float

    @classmethod
    def of(cls, metric: Any) -> Self:
        # The terms and then their root are each too high by at most exp(ERROR (1 + 1 / p)).
        return cls(metric.formula, metric.powers, math.exp(-3 * ERROR * (1 + 1 / metric.powers.p)))

    def start(self, zero: Lanes) -> tuple:
        return (zero,)

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        size = abs((value - target) * self.powers.scales[axis])
        return (sums[0] + rough_power(size, self.powers.p) * self.powers.weights[axis],)

    def finish(self, sums: tuple) -> Lanes:
        return rough_power(sums[0], 1.0 / self.powers.p) * self.shrinkage

    def is_sound(self, sums: tuple) -> Lanes:
        return sums[0] < 0.0

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        return self.exact.distance(row, query)


class CompiledScan(Engine):
    def __init__(self, rows: np.ndarray, metric: Metric) -> None:
        formula = _RoughPowers.of(metric) if metric.powers else metric.formula
        self._formula, self._rows = for_kernels(formula, frozen(rows))
        self._metric = metric

    def search(self, query: Query) -> Output:
        output, (n_rows, n_columns) = Output.empty(query.size, query.width), self._rows.shape
        numbers = np.arange(_PANEL, dtype=np.uint32)

        def search_block(block: slice) -> None:
            queries = query.rows[block].astype(np.float64)
            slots = min(len(queries), _GROUP, 1 + _GROUP_PLACES // (query.width + 1))
            results = result_set(query, output, np.arange(block.start, block.stop), slots)
            panel, order = np.empty((n_columns, _PANEL)), InOrder.of(slots)
            is_rough = self._metric.powers is not None
            _scan(self._formula, is_rough, self._rows, queries, numbers, panel, results, order)

        most = int(_TASK_VALUES / (n_rows * (n_columns * self._metric.column_cost**2 + 16)))
        run(search_block, pieces(query.size, most, query.threads), query.threads)
        output.distances[output.distances == _LARGEST] = np.inf
        return output


@kernel
def _scan(
    formula: Any,
    is_rough: bool,
    rows: np.ndarray,
    queries: np.ndarray,
    numbers: np.ndarray,
    panel: np.ndarray,
    results: ResultSet,
    order: InOrder,
) -> None:
    for first in range(0, len(queries), len(order.limits)):
        last = lesser(first + len(order.limits), len(queries))
        for query in range(first, last):
            order.open(results, query - first, query)
        for start in range(0, len(rows), _PANEL):
            used = lesser(_PANEL, len(rows) - start)
            _transpose(rows[start : start + used], numbers[:used], panel)
            for query in range(first, last):
                sums, target = formula.start(splat(0.0, _PANEL)), queries[uint64(query)]
                for axis in range(uint64(len(target))):
                    values = load(panel, axis * uint64(_PANEL), _PANEL)
                    sums = formula.step(sums, values, target[axis], axis)
                distances = formula.finish(sums)
                unsound = ~bits(formula.is_sound(sums)) & ((1 << used) - 1)
                if is_rough:
                    unsound &= bits(distances <= order.limits[query - first])
                if unsound:
                    store(order.lanes, 0, distances)
                    _measure_singly(formula, rows[start:], target, unsound, order.lanes)
                    distances = load(order.lanes, 0, _PANEL)
                distances = np.minimum(distances, _LARGEST)
                order.offer_lanes(results, query - first, query, distances, start, used)
        for query in range(first, last):
            results.close(query - first, query)


@subroutine
def _measure_singly(
    formula: Any, rows: np.ndarray, target: np.ndarray, chosen: int, distances: np.ndarray
) -> None:
    """For each bit i of `chosen`, measure row i on its own."""
    while chosen:
        lane, chosen = lowest_bit(chosen), chosen & (chosen - 1)
        distances[lane] = formula.distance(rows[lane], target)


@jittable
def _transpose(rows: np.ndarray, numbers: np.ndarray, panel: np.ndarray) -> None:
    """Fill the panel with these rows. If they are too few, the last repeats."""
    whole = len(panel) & -4
    for half in range(0, _PANEL, 8):
        starts = row_starts(rows, numbers, half, splat(0.0, 8))
        for axis in range(0, whole, 4):
            a, b, c, d = columns(rows, starts, axis, 4)
            store(panel, axis * _PANEL + half, a)
            store(panel, (axis + 1) * _PANEL + half, b)
            store(panel, (axis + 2) * _PANEL + half, c)
            store(panel, (axis + 3) * _PANEL + half, d)
        for axis in range(whole, len(panel)):
            store(panel, axis * _PANEL + half, columns(rows, starts, axis, 1)[0])
