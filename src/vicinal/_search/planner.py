"""Which engine answers a query. All give the same answer, so this is only about time.

An engine's module is imported only when it is built, because importing Numba takes longer than
most small jobs.
"""

import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from vicinal._metrics import Metric, transforms
from vicinal._metrics.norms import Euclidean, Manhattan, Minkowski
from vicinal._search.engines import Engine
from vicinal._search.engines.numpy_scan import NumpyScan
from vicinal._search.engines.precomputed import PrecomputedGraph
from vicinal._search.points import transformed
from vicinal._search.profile import DataProfile
from vicinal._search.query import Query
from vicinal._search.storage import is_mapped

# Seconds of NumPy scans that one kind of search may add up to before its kernels are loaded.
# That is about what loading costs, so a program never loses more than as much again.
SCAN_BUDGET = 0.3
SMALLEST_BUILD = 3e-4  # seconds

_NARROW = 6  # with no more columns than this, a tree always wins
_PROFILE_FROM = 2048  # rows; fewer make one cell of the quantised scan, which has nothing to prune
_REDUCE_FROM = 8192  # rows; with fewer, choosing the axes costs more than it saves
_REDUCE_UP_TO = 4096  # columns; choosing among more takes memory in their square
_REFINE_FROM = 256  # columns; narrower rows are as quick to measure as their refinement codes

_scanned: Counter = Counter()
_planners: "weakref.WeakSet[Planner]" = weakref.WeakSet()


class Planner:
    """The engines of one segment of rows, each built when it first pays."""

    def __init__(self, rows: Any, metric: Metric, algorithm: str, leaf_size: int) -> None:
        self._rows, self._metric = rows, metric
        self._algorithm, self._leaf_size = algorithm, int(leaf_size)
        self._scan = NumpyScan(rows, metric)
        self._engines: dict[str, Engine] = {}
        self._scanned = 0.0
        self._lock = threading.Lock()
        _planners.add(self)

    def engine(self, query: Query) -> Engine:
        """The engine for a query."""
        is_dense = isinstance(query.rows, np.ndarray)
        if self._metric.is_precomputed and not is_dense:
            return PrecomputedGraph()
        if self._metric.formula is None:
            return self._scan
        if not is_dense:
            return self._built("sparse", self._inverted_index, query.threads)
        if "dense" not in self._engines and self._can_wait(query):
            return self._scan
        return self._built("dense", self._dense_engine, query.threads)

    def _built(self, name: str, build: Callable[[int], Engine], threads: int) -> Engine:
        if name not in self._engines:
            with self._lock:
                if name not in self._engines:
                    self._engines[name] = build(threads)
        return self._engines[name]

    def _can_wait(self, query: Query) -> bool:
        """Scan until the scans have cost as much as what would replace them."""
        metric, (n, d) = self._metric, self._rows.shape
        if metric.needs_kernel:
            return False
        cost = 2e-5 + 3e-6 * d + 1e-9 * query.size * n * (2 * d + 10)
        types = type(metric.formula), type(metric.norm), self._rows.dtype
        kind = types, self._algorithm, d <= _NARROW
        _scanned[kind] += cost
        self._scanned += cost
        return _scanned[kind] <= SCAN_BUDGET or self._scanned <= min(SCAN_BUDGET, SMALLEST_BUILD)

    def _inverted_index(self, threads: int) -> Engine:
        from vicinal._search.engines.inverted_index import InvertedIndex

        return InvertedIndex(sparse.csr_matrix(self._rows), self._metric)

    def _dense_engine(self, threads: int) -> Engine:
        rows, metric = self._rows, self._metric
        if metric.norm is None:
            from vicinal._search.engines.compiled_scan import CompiledScan

            return CompiledScan(rows, metric)
        if metric.counts_columns and not self._algorithm.endswith("tree"):
            from vicinal._search.engines.bit_scan import BitScan

            return BitScan(rows, metric, threads)

        transform, (n, d) = metric.transform(rows), rows.shape
        points, auto = transformed(transform, rows, threads)[0], self._algorithm == "auto"
        tree = self._algorithm.endswith("tree") or (auto and d <= _NARROW)
        profile = None if tree or n <= _PROFILE_FROM else DataProfile.of(points)
        if tree or (auto and profile is not None and self._suits_tree(profile)):
            from vicinal._search.engines.tree import TreeEngine

            shape = self._algorithm == "ball_tree", self._leaf_size
            return TreeEngine(rows, metric.formula, metric.norm, transform, points, *shape, threads)
        return self._quantised_scan(transform, points, profile, threads)

    def _quantised_scan(
        self, transform: Any, points: np.ndarray, profile: DataProfile | None, threads: int
    ) -> Engine:
        from vicinal._search.engines.quantised_scan import QuantisedScan, RefinementCodes, reduction

        rows, formula, norm = self._rows, self._metric.formula, self._metric.norm
        (n, d), codes, cell_size = points.shape, None, _PROFILE_FROM
        if isinstance(formula, Minkowski) and norm.p in (3, 4):
            # These have no codes, but by Hölder |v|_2 <= d**(1/2 - 1/p) |v|_p is close enough.
            norm, transform = Euclidean(), transforms.unchanged(d, d ** (1 / 2 - 1 / norm.p), 1.0)
        if profile is not None and isinstance(norm, Euclidean | Manhattan):
            reduced, refines = None, d >= _REFINE_FROM and norm == self._metric.norm
            if n >= _REDUCE_FROM and max(48, 8 * profile.rank) <= d <= _REDUCE_UP_TO:
                reduce = reduction.projected if isinstance(norm, Euclidean) else reduction.pooled
                reduced = reduce(points, profile, refines)
            # The index of a memory map must stay small, so it has room for one set of full codes.
            if refines and (reduced or not is_mapped(rows)):
                codes = RefinementCodes(points, norm, transform, profile, threads)
            if reduced is not None:
                transform = transforms.stacked(transform, reduced)
                points = transformed(reduced, points, threads)[0]
        if profile is not None:
            # Small cells prune better, and large ones cost less to enter.
            cell_size = 256 if profile.crowding < 0.02 else 512 if profile.crowding < 0.35 else 4096
        return QuantisedScan(rows, formula, norm, transform, points, codes, cell_size, threads)

    def _suits_tree(self, profile: DataProfile) -> bool:
        d, itemsize = self._rows.shape[1], self._rows.itemsize
        # A tree holds its points in float32 at best. An index may take 0.6 of the rows' memory,
        # and 24 bytes for each.
        fits = 4.3 * d + 4.5 <= 0.6 * max(itemsize, 4) * d + 24
        blurred = 0 < np.median(np.linalg.norm(profile.differences, axis=1)) < 1e-5  # by float32
        return fits and not blurred and d <= 32 and profile.dimension <= 4


def _unlock() -> None:
    """A thread that was building an engine when the process forked is not there to finish."""
    for planner in _planners:
        planner._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)
