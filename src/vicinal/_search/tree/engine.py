"""Building a tree, and running searches on it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vicinal._jit.compiler import bound
from vicinal._metrics.norms import Norm
from vicinal._search.engine import Engine, frozen
from vicinal._search.found import Answers, Found
from vicinal._search.partition.boxes import fit_boxes
from vicinal._search.partition.building import partition
from vicinal._search.partition.nodes import AXIS
from vicinal._search.space import Space
from vicinal._search.threads import stopping
from vicinal._search.tree.bounds import Balls, Boxes
from vicinal._search.tree.candidates import Candidates
from vicinal._search.tree.frame import Frame
from vicinal._search.tree.layout import LANES, lay_out
from vicinal._search.tree.precise import Stack, search_precisely
from vicinal._search.tree.traversal import PAUSED, Walk, search

_LEAST_BLOCK, _BLOCK_VALUES = 256, 1 << 20
_REUSE_UP_TO = 1024
_SLOTS = 16


class TreeEngine(Engine):
    def __init__(
        self,
        rows: np.ndarray,
        formula: Any,
        norm: Norm,
        chart: Any,
        points: np.ndarray,
        balls: bool,
        leaf_size: int,
        threads: int,
    ) -> None:
        super().__init__(rows, formula, norm, chart)
        arranged = np.empty_like(points)
        # As in scikit-learn, a leaf may hold twice `leaf_size`. It must also fit in one vector.
        part = partition(points, self.rows, min(2 * leaf_size + 2, LANES), threads, arranged)
        self.note_regions(part)
        arranged, in_place = frozen(arranged), part._replace(order=np.arange(len(rows), dtype="u4"))
        boxes = fit_boxes(arranged, in_place, threads)
        frame = Frame.of(boxes[part.nodes[:, AXIS] < 0], norm)
        self._layout, members, self._depth = lay_out(arranged, part, frame, threads)
        self._bounds = (
            Balls.around(arranged, in_place, members, norm, threads)
            if balls
            else Boxes.around(boxes, members, frame)
        )
        self._idle: list[tuple[np.ndarray, Any, Callable]] = []

    def nearest(
        self, queries: np.ndarray, k: int, radii: np.ndarray | None, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        if len(queries) != 1 or self.chart is not None or k > _REUSE_UP_TO:
            return super().nearest(queries, k, radii, threads)
        # One query takes far less time than making its working space, so that is kept.
        try:
            point, answers, call = self._idle.pop()
        except IndexError:
            answers = None
        if answers is None or answers.k != k:
            point, answers = queries.astype(np.float64), Answers.of(1, k, k, None)
            call = bound(search, *self._arguments(self.space(point, point, np.zeros(1)), answers))
        point[:] = queries
        answers.radii[0] = np.inf if radii is None else radii[0]
        if call():  # it paused or set the query aside, which is too rare to be worth going on from
            return super().nearest(queries, k, radii, threads)
        result = answers.distances.copy(), answers.rows.copy()
        self._idle.append((point, answers, call))
        return result

    def block_size(self, width: int) -> int:
        # The queries of one region may cost far more than the rest, so threads need several blocks
        # each to end together. A block should still be worth the Python around it.
        return max(_LEAST_BLOCK, _BLOCK_VALUES // (self.rows.shape[1] ** 2 * (width + 8)))

    def search(self, space: Space, answers: Answers, threads: int) -> None:
        arguments = self._arguments(space, answers)
        while (set_aside := search(*arguments)) == PAUSED:
            if stopping():
                return
        if set_aside:
            self._search_precisely(space, answers, arguments[4].set_aside[:set_aside])

    def _search_precisely(self, space: Space, answers: Answers, queries: np.ndarray) -> None:
        scratch = Found.of(answers, 1), Stack.of(self._depth, space.points.shape[1])
        while len(queries) and not stopping():
            done = search_precisely(self._layout, self._bounds, space, *scratch, queries)
            queries = queries[done:]

    def _arguments(self, space: Space, answers: Answers) -> tuple:
        width, dtype = answers.rows.shape[1], self._layout.frame.dtype
        slots = min(len(space.points), _SLOTS, 1 + 256 // (width + 1))
        walk = Walk.of(slots, self._depth, space, dtype)
        found, candidates = Found.of(answers, slots), Candidates.of(slots, width, dtype)
        return self._layout, self._bounds, space, found, walk, candidates
