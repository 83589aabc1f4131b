"""Which engine answers a search. All give the same answer, so this is only about time."""

import os
import threading
import weakref
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from vicinal._metrics import Metric

if TYPE_CHECKING:
    from vicinal._search.engine import Engine

# Seconds of NumPy scans that one kind of search may add up to before its kernels are loaded.
# That is about what loading costs, so a program never loses more than as much again.
PATIENCE = 0.3

_TREE_COLUMNS = 7

_scanned: Counter = Counter()
_planners: "weakref.WeakSet[Planner]" = weakref.WeakSet()


class Planner:
    """The indexes of one dense segment, each built when it first pays."""

    def __init__(self, rows: np.ndarray, metric: Metric, algorithm: str, leaf_size: int) -> None:
        self._rows, self._metric = rows, metric
        self._algorithm, self._leaf_size = algorithm, int(leaf_size)
        self._engine: Engine | None = None
        self._lock = threading.Lock()
        _planners.add(self)

    def engine(self, queries: np.ndarray, k: int, threads: int) -> "Engine | None":
        """The engine for these queries, or None where the NumPy scan is the quicker way."""
        if self._engine is None and not self._can_wait(len(queries)):
            with self._lock:
                self._engine = self._engine or self._build(threads)
        return self._engine

    def _can_wait(self, n_queries: int) -> bool:
        n, d = self._rows.shape
        kind = type(self._metric.formula), type(self._metric.norm), self._rows.dtype, self._family()
        _scanned[kind] += 1e-4 + 4e-6 * d + 1e-9 * n_queries * n * (2 * d + 10)
        return _scanned[kind] <= PATIENCE and not self._metric.needs_kernel

    def _family(self) -> str:
        if self._algorithm != "auto":
            return self._algorithm
        return "kd_tree" if self._rows.shape[1] <= _TREE_COLUMNS else "brute"

    def _build(self, threads: int) -> "Engine":
        from vicinal._search.filter import FilterEngine
        from vicinal._search.tree import TreeEngine

        rows, metric, family = self._rows, self._metric, self._family()
        common = rows, metric.formula, metric.norm, metric.chart(rows)
        if family == "brute":
            return FilterEngine(*common, 512 if rows.shape[1] <= 32 else 2048, threads)
        return TreeEngine(*common, family == "ball_tree", self._leaf_size, threads)


def _unlock() -> None:
    """A thread that was building an index when the process forked is not there to finish."""
    for planner in _planners:
        planner._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)
