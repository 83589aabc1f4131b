"""Which engine answers a search. All give the same answer, so this is only about time."""

import os
import threading
import weakref
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from vicinal._metrics import Metric, charts
from vicinal._metrics.norms import Euclidean, Manhattan, Minkowski
from vicinal._search.storage import is_mapped
from vicinal._search.survey import Survey

if TYPE_CHECKING:
    from vicinal._search.searcher import Searcher

# Seconds of NumPy scans that one kind of search may add up to before its kernels are loaded.
# That is about what loading costs, so a program never loses more than as much again.
PATIENCE = 0.3
SMALLEST_BUILD = 3e-4  # seconds

_NARROW = 6  # with no more columns than this, a tree always wins
_SURVEY_FROM = 2048  # rows; fewer make one cell of the filter, which has nothing to prune
_SHORTEN_FROM = 8192  # rows; with fewer, choosing the axes costs more than it saves
_SHORTEN_UP_TO = 4096  # columns; choosing among more takes memory in their square

_DRAFT_FROM = 256  # columns

_scanned: Counter = Counter()
_planners: "weakref.WeakSet[Planner]" = weakref.WeakSet()


class Planner:
    """The indexes of one dense segment, each built when it first pays."""

    def __init__(self, rows: np.ndarray, metric: Metric, algorithm: str, leaf_size: int) -> None:
        self._rows, self._metric = rows, metric
        self._algorithm, self._leaf_size = algorithm, int(leaf_size)
        self._engine: Searcher | None = None
        self._scanned = 0.0
        self._lock = threading.Lock()
        _planners.add(self)

    def engine(self, queries: np.ndarray, threads: int) -> "Searcher | None":
        """The engine for these queries, or None where the NumPy scan is the quicker way."""
        if self._engine is None and not self._can_wait(len(queries)):
            with self._lock:
                self._engine = self._engine or self._build(threads)
        return self._engine

    def _can_wait(self, n_queries: int) -> bool:
        """Scan until the scans have cost as much as what would replace them."""
        if self._metric.needs_kernel:
            return False
        (n, d), formula = self._rows.shape, self._metric.formula
        cost = 2e-5 + 3e-6 * d + 1e-9 * n_queries * n * (2 * d + 10)
        kind = (
            type(formula),
            type(self._metric.norm),
            self._rows.dtype,
            self._algorithm,
            d <= _NARROW,
        )
        _scanned[kind] += cost
        self._scanned += cost
        return _scanned[kind] <= PATIENCE or self._scanned <= min(PATIENCE, SMALLEST_BUILD)

    def _build(self, threads: int) -> "Searcher":
        rows, metric = self._rows, self._metric
        if metric.name in ("hamming", "jaccard") and not self._algorithm.endswith("tree"):
            from vicinal._search.bitwise import BitScan

            return BitScan(rows, metric, threads)

        from vicinal._search.engine import charted
        from vicinal._search.tree import TreeEngine

        chart, (n, d) = metric.chart(rows), rows.shape
        points, auto = charted(chart, rows, threads)[0], self._algorithm == "auto"
        tree = self._algorithm.endswith("tree") or (auto and d <= _NARROW)
        survey = None if tree or n <= _SURVEY_FROM else Survey.of(points)
        if tree or (auto and survey is not None and self._suits_tree(survey)):
            shape = self._algorithm == "ball_tree", self._leaf_size
            return TreeEngine(rows, metric.formula, metric.norm, chart, points, *shape, threads)
        return self._filter(chart, points, survey, threads)

    def _filter(
        self, chart: Any, points: np.ndarray, survey: Survey | None, threads: int
    ) -> "Searcher":
        from vicinal._search import compact
        from vicinal._search.engine import charted
        from vicinal._search.filter import Drafts, FilterEngine

        rows, formula, norm = self._rows, self._metric.formula, self._metric.norm
        (n, d), drafts, cell_size = points.shape, None, _SURVEY_FROM
        if isinstance(formula, Minkowski) and norm.p in (3, 4):
            # These have no codes, but by Hölder |v|_2 <= d**(1/2 - 1/p) |v|_p is close enough.
            norm, chart = Euclidean(), charts.unchanged(d, d ** (1 / 2 - 1 / norm.p), 1.0)
        if survey is not None and isinstance(norm, Euclidean | Manhattan):
            shorter, drafted = None, d >= _DRAFT_FROM and norm == self._metric.norm
            if n >= _SHORTEN_FROM and max(48, 8 * survey.rank) <= d <= _SHORTEN_UP_TO:
                shorten = compact.projected if isinstance(norm, Euclidean) else compact.pooled
                shorter = shorten(points, survey, drafted)
            # The index of a memory map must stay small, so it has room for one set of full codes.
            if drafted and (shorter or not is_mapped(rows)):
                drafts = Drafts(points, norm, chart, survey, threads)
            if shorter is not None:
                chart, points = charts.stacked(chart, shorter), charted(shorter, points, threads)[0]
        if survey is not None:
            # Small cells prune better, and large ones cost less to enter.
            cell_size = 256 if survey.crowding < 0.02 else 512 if survey.crowding < 0.35 else 4096
        return FilterEngine(rows, formula, norm, chart, points, drafts, cell_size, threads)

    def _suits_tree(self, survey: Survey) -> bool:
        d, itemsize = self._rows.shape[1], self._rows.itemsize
        # A tree holds its points in float32 at best. An index may take 0.6 of the rows' memory,
        # and 24 bytes for each.
        fits = 4.3 * d + 4.5 <= 0.6 * max(itemsize, 4) * d + 24
        blurred = 0 < np.median(np.linalg.norm(survey.gaps, axis=1)) < 1e-5  # by float32
        return fits and not blurred and d <= 32 and survey.dimension <= 4


def _unlock() -> None:
    """A thread that was building an index when the process forked is not there to finish."""
    for planner in _planners:
        planner._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)
