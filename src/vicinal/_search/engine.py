"""What the trees and the filter share: turning a batch of queries into blocks for a kernel."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from vicinal._metrics.norms import Norm
from vicinal._search.found import Answers
from vicinal._search.partition import START, Partition, locate
from vicinal._search.space import Space, rounding
from vicinal._search.threads import pieces, run

_BATCH_VALUES = 1 << 23  # queries are charted and sorted this many values at a time
_SORT_FROM = 64
_HOMES = 1 << 13  # the queries are sorted into about this many regions


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba would compile a kernel again for a writable array."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def charted(chart: Any, rows: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """`chart.place(rows)`, in blocks that stay in the cache."""
    first, *blocks = pieces(len(rows), max(256, (1 << 17) // rows.shape[1]))
    head, head_slack = chart.place(rows[first])
    points, slack = np.empty((len(rows), head.shape[1]), head.dtype), np.empty(len(rows))
    points[first], slack[first] = head, head_slack

    def place(block: slice) -> None:
        points[block], slack[block] = chart.place(rows[block])

    run(place, blocks, threads)
    return frozen(points), slack


class Engine(ABC):
    """An index over one segment of rows, built on a partition of their points."""

    partition: Partition

    def __init__(self, rows: np.ndarray, formula: Any, norm: Norm, chart: Any) -> None:
        self.rows, self.formula, self.norm, self.chart = frozen(rows), formula, norm, chart
        self._reach = (
            float(chart.stretch) if chart else 1.0,
            chart is not None and chart.power != 1,
            rounding(rows.shape[1]),
        )

    def nearest(
        self, queries: np.ndarray, k: int, radii: np.ndarray | None, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest rows within each query's radius, with (inf, -1) where there are fewer."""
        answers = self._answer(queries, k, k, radii, threads)
        return answers.distances, answers.rows

    def within(
        self, queries: np.ndarray, radii: np.ndarray, width: int, threads: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How many rows lie within each radius, and those rows where they fit in `width`."""
        answers = self._answer(queries, 0, width, radii, threads)
        return answers.counts, answers.distances, answers.rows

    @abstractmethod
    def blocks(self, n_queries: int, width: int, threads: int) -> list[slice]:
        """How to cut a batch of queries into tasks, each well under a second long."""

    @abstractmethod
    def search(self, space: Space, answers: Answers, targets: np.ndarray, threads: int) -> None:
        """Answer each query of `space` at its place in `targets`."""

    def points(self, threads: int) -> np.ndarray:
        """The rows, in the coordinates to prune by."""
        return self.rows if self.chart is None else charted(self.chart, self.rows, threads)[0]

    def space(self, queries: np.ndarray, points: np.ndarray, slack: np.ndarray) -> Space:
        exact = queries.astype(np.float64, order="C")
        points = exact if self.chart is None else points.astype(np.float64, order="C")
        return Space(self.formula, self.norm, self.rows, exact, points, slack, *self._reach)

    def place(self, queries: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
        if self.chart is None:
            return queries, np.zeros(len(queries))
        return charted(self.chart, queries, threads)

    def _answer(
        self, queries: np.ndarray, k: int, width: int, radii: np.ndarray | None, threads: int
    ) -> Answers:
        m = len(queries)
        answers = Answers.of(m, k, width, radii)
        if m == 1:
            space = self.space(queries, *self.place(queries, 1))
            self.search(space, answers, np.zeros(1, np.int64), threads)
        else:
            for batch in pieces(m, max(4096, _BATCH_VALUES // queries.shape[1])):
                self._answer_batch(queries[batch], batch.start, answers, threads)
        return answers

    def _answer_batch(
        self, queries: np.ndarray, first: int, answers: Answers, threads: int
    ) -> None:
        points, slack = self.place(queries, threads)
        order = self._by_region(points, threads)
        blocks = self.blocks(len(order), answers.rows.shape[1], threads)

        def answer(block: slice) -> None:
            chosen = order[block]
            exact = queries.take(chosen, 0)
            placed = exact if self.chart is None else points.take(chosen, 0)
            space = self.space(exact, placed, slack[chosen])
            self.search(space, answers, chosen + first, threads // len(blocks) or 1)

        run(answer, blocks, threads)

    def _by_region(self, points: np.ndarray, threads: int) -> np.ndarray:
        """An order in which each query finds its part of the index still in the cache."""
        n = len(self.rows)
        if len(points) < _SORT_FROM:
            return np.arange(len(points))
        homes = locate(self.partition, frozen(points), n // _HOMES, threads)
        starts = self.partition.nodes[:, START].take(homes)
        # NumPy sorts 16-bit keys by radix.
        keys = (starts >> max(0, n.bit_length() - 16)).astype(np.uint16)
        return np.argsort(keys, kind="stable")
