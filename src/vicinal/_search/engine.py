"""What the trees and the filter share: turning a batch of queries into blocks for a kernel."""

from abc import abstractmethod
from typing import Any

import numpy as np

from vicinal._metrics.norms import Norm
from vicinal._search.found import Answers
from vicinal._search.partition.building import gather
from vicinal._search.partition.nodes import Partition
from vicinal._search.partition.regions import Regions
from vicinal._search.searcher import Searcher
from vicinal._search.space import Space, Whole, rounding
from vicinal._search.threads import pieces, run

_BATCH_VALUES = 1 << 23  # queries are charted and sorted this many values at a time
_FEW = 16  # queries that are not worth a task of their own


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba would compile a kernel again for a writable array."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def charted(chart: Any, rows: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """`chart.place(rows)`, in blocks that stay in the cache. With no chart, the rows themselves."""
    if chart is None:
        return frozen(rows), np.zeros(len(rows))
    first, *blocks = pieces(len(rows), max(256, (1 << 18) // rows.shape[1]))
    head, head_slack = chart.place(rows[first])
    if not blocks:
        return frozen(np.ascontiguousarray(head)), head_slack
    points, slack = np.empty((len(rows), head.shape[1]), head.dtype), np.empty(len(rows))
    points[first], slack[first] = head, head_slack

    def place(block: slice) -> None:
        points[block], slack[block] = chart.place(rows[block])

    run(place, blocks, threads)
    return frozen(points), slack


def _lean(values: np.ndarray) -> np.ndarray:
    """The same values, held once if they are all equal, so that picking some misses no cache."""
    return np.broadcast_to(values[0], len(values)) if values.min() == values.max() else values


def _taken(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    taken = np.empty((len(chosen), values.shape[1]))
    gather(values, chosen, taken)
    return taken


def _row_seconds(formula: Any, n_columns: int) -> float:
    """About the most that one true distance takes, with its row fetched from memory."""
    if isinstance(formula, Whole):  # it may take a power of each column, or multiply by a matrix
        return 2e-8 * (n_columns + 2) + 5e-10 * n_columns**2
    return 5e-10 * (n_columns + 32)


class Engine(Searcher):
    """An index over one segment of rows, built on a partition of their points."""

    _regions: Regions

    def __init__(self, rows: np.ndarray, formula: Any, norm: Norm, chart: Any) -> None:
        self.rows, self.norm, self.chart = frozen(rows), norm, chart
        self.formula = formula if hasattr(formula, "step") else Whole(formula)
        self.row_seconds = _row_seconds(self.formula, rows.shape[1])
        self._reach = (
            float(chart.stretch) if chart else 1.0,
            chart is not None and chart.power != 1,
            rounding(rows.shape[1]),
            self.row_seconds,
        )

    @abstractmethod
    def block_size(self, width: int) -> int:
        """The most queries for one task."""

    @abstractmethod
    def search(self, space: Space, answers: Answers, threads: int) -> None:
        """Answer each query of `space`, in kernel calls that are short enough for Ctrl-C."""

    def note_regions(self, part: Partition) -> None:
        """Keep enough of the partition to sort queries by."""
        self._regions = Regions.of(part, max(0, len(part.nodes).bit_length() - 2))

    def space(self, queries: np.ndarray, points: np.ndarray, slack: np.ndarray) -> Space:
        """The space of some queries, given in writable float64 arrays."""
        return Space(self.formula, self.norm, self.rows, queries, points, slack, *self._reach)

    def space_of_few(self, queries: np.ndarray) -> Space:
        points, slack = charted(self.chart, queries, 1)
        return self.space(queries.astype(np.float64), points.astype(np.float64), slack)

    def answer(self, queries: np.ndarray, answers: Answers, threads: int) -> None:
        if len(queries) <= _FEW:
            return self.search(self.space_of_few(queries), answers, threads)
        for batch in pieces(len(queries), max(4096, _BATCH_VALUES // queries.shape[1])):
            self._answer_batch(queries[batch], batch.start, answers, threads)

    def _answer_batch(
        self, queries: np.ndarray, first: int, answers: Answers, threads: int
    ) -> None:
        points, slack = charted(self.chart, queries, threads)
        slack, radii = _lean(slack), _lean(answers.radii[first : first + len(queries)])
        # In this order, each query finds its part of the index still in the cache.
        queries, order = frozen(queries), self._regions.sort(points, threads)[0]

        def answer(chosen: np.ndarray, threads: int) -> None:
            exact = _taken(queries, chosen)
            placed = exact if self.chart is None else _taken(points, chosen)
            places = chosen.astype(np.int64)
            some = answers._replace(radii=radii[places], places=places + first)
            self.search(self.space(exact, placed, slack[places]), some, threads)

        blocks = pieces(len(order), self.block_size(answers.rows.shape[1]), threads, _FEW)
        run(lambda block: answer(order[block], threads // len(blocks) or 1), blocks, threads)
