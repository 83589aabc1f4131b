"""The largest inner products, by way of a Euclidean search with any other engine.

Divide the rows by the greatest length M among them, and give each one more coordinate that brings
its length to 1. Scale a query to length 1, with 0 in that coordinate. For those points,

    |p - q|**2 = 2 + 2 distance / (M |query|)

so the nearest points belong to the nearest rows, but for rounding. A few more than k points are
asked for, and their rows are measured. If the last point lies beyond the reach of the k-th true
distance, so does every other, and the answer is proved. Otherwise more are asked for.
"""

from collections.abc import Callable

import numpy as np

from vicinal._metrics import Metric, resolve_metric
from vicinal._metrics.distances.inner_product import lengths
from vicinal._search.engines import Engine
from vicinal._search.engines.bounded_scan import BoundedScan
from vicinal._search.pairs import measure_pairs
from vicinal._search.points import frozen, rounding
from vicinal._search.query import Query
from vicinal._search.results import Nearest, Output, merge
from vicinal._search.storage import is_mapped
from vicinal._search.threads import pieces, run

_GROWTH = 8  # the factor by which an unproved query asks for more
_MOST_ASKED = 1 / 32  # of the rows: beyond this, a scan is quicker than asking again
_MOST_PAIRS = 2**21  # of a query and a row, asked for at once
_BLOCK = 2**17  # values that are converted or measured at once, in the processor's cache
_MOVED = 2.0**-22  # more than float32 moves two points of length 1


class InnerProduct(Engine):
    """`engine_of` makes the engine for some points under a metric."""

    def __init__(
        self,
        rows: np.ndarray,
        metric: Metric,
        engine_of: Callable[[np.ndarray, Metric], Engine],
        threads: int,
    ) -> None:
        self._rows, self._metric, self._engine = rows, metric, None
        self._scan = BoundedScan(rows, metric, threads)
        if is_mapped(rows):  # the points are a copy, which a memory map is meant to avoid
            return
        blocks = pieces(len(rows), _BLOCK // rows.shape[1])
        sizes = np.concatenate(run(lambda block: lengths(rows[block]), blocks, threads))
        self._longest = float(sizes.max()) or 1.0
        points = np.empty((len(rows), rows.shape[1] + 1), np.float32)
        points[:, -1] = np.sqrt(1 - (sizes / self._longest) ** 2)
        unit = np.float64(self._longest)
        run(lambda block: np.divide(rows[block], unit, out=points[block, :-1]), blocks, threads)
        self._engine = engine_of(frozen(points), resolve_metric("euclidean", None, None, points))

    def search(self, query: Query) -> Output:
        if self._engine is None or query.k is None:
            return self._scan.search(query)
        output = Output.empty(query.size, query.k)
        self._answer(self._engine, query, np.arange(query.size), query.k + 1, output)
        return output

    def _answer(
        self, engine: Engine, query: Query, numbers: np.ndarray, asked: int, output: Output
    ) -> None:
        """Answer the queries with these numbers, by asking for this many points at first."""
        for block in pieces(len(numbers), _MOST_PAIRS // asked):
            some = numbers[block]
            part = query if len(some) == query.size else query.take(some)
            found, is_proved = self._nearest(engine, part, min(asked, len(self._rows)))
            output.put(some, found)
            if len(unproved := some[~is_proved]):
                if asked * _GROWTH > _MOST_ASKED * len(self._rows):
                    output.put(unproved, self._scan.search(query.take(unproved)))
                else:
                    self._answer(engine, query, unproved, asked * _GROWTH, output)

    def _nearest(self, engine: Engine, query: Query, asked: int) -> tuple[Output, np.ndarray]:
        """The nearest rows among those of the nearest points, and whether that is the answer."""
        sizes, limits = lengths(query.rows), query.limits()
        points = np.zeros((query.size, query.rows.shape[1] + 1), np.float32)
        np.divide(query.rows, (sizes + (sizes == 0))[:, None], out=points[:, :-1])
        radii = None if query.radii is None else self._reach(limits, sizes)
        norms, rows, counts = engine.search(
            query._replace(rows=points, k=asked, width=asked, radii=radii)
        )
        distances, last = np.empty(rows.shape), norms[:, -1]

        def measure(block: slice) -> None:
            owners = np.arange(block.start, block.stop).repeat(asked)
            measured = measure_pairs(self._metric, self._rows, query, owners, rows[block].ravel())
            distances[block] = measured.reshape(-1, asked)

        blocks = pieces(query.size, _BLOCK // (asked * points.shape[1]))
        run(measure, blocks, query.threads)
        is_left_out = (rows < 0) | (distances > limits[:, None])
        distances[is_left_out], rows[is_left_out] = np.inf, -1
        found = Output(*merge([Nearest(distances, rows)], query.width), counts)
        reaches = self._reach(np.minimum(found.distances[:, -1], limits), sizes)
        return found, (last > reaches) | (last == np.inf) | (asked == len(self._rows))

    @np.errstate(all="ignore")
    def _reach(self, distances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """How far from its point a query of each length may have rows within its distance."""
        room = 4 * rounding(self._rows.shape[1])
        squares = 2 + 2 * distances / (self._longest * sizes)
        return np.where(sizes > 0, np.sqrt(np.maximum(squares, 0) + room) + _MOVED, np.inf)
