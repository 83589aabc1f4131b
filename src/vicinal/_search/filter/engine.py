"""Building a filter, and running searches on it."""

from typing import Any

import numpy as np

from vicinal._jit.bytewise import MOST_AXES, QUERIES
from vicinal._metrics.norms import Euclidean, Manhattan, Norm
from vicinal._search import results
from vicinal._search.engine import Engine
from vicinal._search.filter.cells import PADDING, STRIP, Cells, Work
from vicinal._search.filter.dot_sieve import DotSieve
from vicinal._search.filter.draft import Drafts, NoCheck
from vicinal._search.filter.gap_sieve import GapSieve
from vicinal._search.filter.plain_sieve import PlainSieve
from vicinal._search.filter.shortlist import Shortlist
from vicinal._search.filter.sweep import Grid, Route, sweep
from vicinal._search.found import Answers, Found
from vicinal._search.partition.boxes import fit_boxes
from vicinal._search.partition.building import partition
from vicinal._search.partition.nodes import START
from vicinal._search.space import PAUSE_SECONDS, Space
from vicinal._search.threads import pieces, run, stopping

_AROUND = 12  # cells
_SHARED_FROM = 1 << 22  # values in the index, above which one query is worth several threads


class FilterEngine(Engine):
    def __init__(
        self,
        rows: np.ndarray,
        formula: Any,
        norm: Norm,
        chart: Any,
        points: np.ndarray,
        drafts: Drafts | None,
        cell_size: int,
        threads: int,
    ) -> None:
        super().__init__(rows, formula, norm, chart)
        self._drafts = drafts
        part = partition(points, self.rows, cell_size, threads)
        part = part._replace(order=np.pad(part.order, (0, PADDING)))
        self.note_regions(part)
        boxes = fit_boxes(points, part, threads)
        cells, self._axes = Cells.of(points, part, boxes), points.shape[1]
        self._sieve: DotSieve | GapSieve | PlainSieve
        if self._axes <= MOST_AXES and isinstance(norm, Euclidean):
            self._sieve = DotSieve.of(cells, threads)
        elif self._axes <= MOST_AXES and isinstance(norm, Manhattan):
            self._sieve = GapSieve.of(cells, threads)
        else:
            self._sieve = PlainSieve.of(cells, norm)
        row_bytes = self._axes * (points.itemsize if isinstance(self._sieve, PlainSieve) else 1)
        strip = int(np.clip((1 << 17) // row_bytes // 64 * 64, 64, STRIP))
        numbers = np.searchsorted(cells.starts, part.nodes[:, START])
        self._grid = Grid(part, boxes, numbers, _AROUND * cell_size, strip)
        self._depth = part.depth() + 2

    def block_size(self, width: int) -> int:
        speed = 1 << (30 if isinstance(self._sieve, PlainSieve) else 34)
        in_time = max(QUERIES, speed // (len(self.rows) * self._axes))
        in_memory = max(QUERIES, min(512, (1 << 18) // (width + 1), (1 << 19) // self._axes))
        # A sweep can pause only between strips, and may have to measure every row of one.
        in_one_strip = int(6 * PAUSE_SECONDS / (self._grid.strip * self.row_seconds))
        return min(in_time, in_memory, max(QUERIES, in_one_strip))

    def search(self, space: Space, answers: Answers, threads: int) -> None:
        n, m, k = len(self.rows), len(space.points), answers.k
        if threads == 1 or not k or n * self._axes * m < _SHARED_FROM:
            return self._sweep(space, answers, slice(0, n))

        def search_part(places: slice) -> results.Nearest:
            part = Answers.of(m, k, k, answers.radii)
            self._sweep(space, part, places)
            return results.Nearest(part.distances, part.rows)

        best = results.merge(run(search_part, pieces(n, n, threads), threads), k)
        answers.distances[answers.places], answers.rows[answers.places] = best

    def _sweep(self, space: Space, answers: Answers, places: slice) -> None:
        m = len(space.points)
        check = self._drafts.check(space.queries) if self._drafts else NoCheck()
        scratch = Found.of(answers, m), Shortlist.of(m, answers.k, check), Work.of(space.points)
        route = Route.of(places, m, self._depth)
        while not sweep(self._grid, self._sieve, space, route, *scratch) and not stopping():
            pass
