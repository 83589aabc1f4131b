"""What the trees and the quantised scan share: cutting a batch of queries into blocks."""

from abc import abstractmethod
from typing import Any

import numpy as np

from vicinal._metrics.norms import Norm
from vicinal._metrics.transforms import Transform
from vicinal._search.engines import Engine
from vicinal._search.kernels.context import QueryContext
from vicinal._search.kernels.partition.building import gather
from vicinal._search.kernels.partition.nodes import Partition
from vicinal._search.kernels.partition.regions import Regions
from vicinal._search.points import frozen, transformed
from vicinal._search.query import Query
from vicinal._search.results import Output
from vicinal._search.threads import pieces, run

_BATCH_VALUES = 1 << 23  # queries are transformed and sorted this many values at a time
_FEW = 16  # queries that are not worth a task of their own


class PartitionedEngine(Engine):
    """An engine that is built on a partition of the rows' points."""

    _regions: Regions

    def __init__(
        self, rows: np.ndarray, formula: Any, norm: Norm, transform: Transform | None
    ) -> None:
        self.rows, self.formula, self.norm, self.transform = frozen(rows), formula, norm, transform

    @abstractmethod
    def block_size(self, width: int) -> int:
        """The most queries for one task."""

    @abstractmethod
    def search_block(
        self, context: QueryContext, query: Query, output: Output, places: np.ndarray
    ) -> None:
        """Answer the queries of `context`, which are those numbered `places` in `query`.

        Each call of a kernel must be short enough for Ctrl-C.
        """

    def note_regions(self, part: Partition) -> None:
        """Keep enough of the partition to sort queries by."""
        self._regions = Regions.of(part, max(0, len(part.nodes).bit_length() - 2))

    def context(self, queries: np.ndarray, points: np.ndarray, slack: np.ndarray) -> QueryContext:
        """The context of some queries, given in writable float64 arrays."""
        return QueryContext.of(
            self.formula, self.norm, self.rows, queries, self.transform, (points, slack)
        )

    def search(self, query: Query) -> Output:
        output, queries = Output.empty(query.size, query.width), query.rows
        if len(queries) <= _FEW:
            points, slack = transformed(self.transform, queries, 1)
            context = self.context(queries.astype(np.float64), points.astype(np.float64), slack)
            self.search_block(context, query, output, np.arange(len(queries)))
        else:
            for batch in pieces(len(queries), max(4096, _BATCH_VALUES // queries.shape[1])):
                self._search_batch(query, batch, output)
        return output

    def _search_batch(self, query: Query, batch: slice, output: Output) -> None:
        queries, threads = frozen(query.rows[batch]), query.threads
        points, slack = transformed(self.transform, queries, threads)
        slack = _held_once(slack) if self.transform else np.broadcast_to(0.0, len(points))
        # In this order, each query finds its part of the index still in the cache.
        order = self._regions.sort(points, threads)[0]

        def answer(chosen: np.ndarray, threads: int) -> None:
            exact = _taken(queries, chosen)
            moved = exact if self.transform is None else _taken(points, chosen)
            places = chosen.astype(np.int64)
            context = self.context(exact, moved, slack[places])
            self.search_block(
                context, query._replace(threads=threads), output, places + batch.start
            )

        blocks = pieces(len(order), self.block_size(query.width), threads, _FEW)
        run(lambda block: answer(order[block], threads // len(blocks) or 1), blocks, threads)


def _held_once(values: np.ndarray) -> np.ndarray:
    """The same values, stored once if they are all equal, so that picking some misses no cache."""
    return np.broadcast_to(values[0], len(values)) if values.min() == values.max() else values


def _taken(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    taken = np.empty((len(chosen), values.shape[1]))
    gather(values, chosen, taken)
    return taken
