"""A tree's points, and the choice of what searches them."""

from functools import cached_property
from typing import Any

import numpy as np

from vicinal._jit import readiness
from vicinal._search import thread_count
from vicinal.spatial._arguments import box_sizes, check_finite
from vicinal.spatial._checked_scipy import CheckedTree, agrees
from vicinal.spatial._periodic import PeriodicSpace
from vicinal.spatial._space import Pairs, Space

# Up to this many points and queries, SciPy's tree is built and searched sooner than ours.
SMALL = 1000
# A call with one query costs about this many rows of SciPy's build more in an `Index` than there.
_ROWS_PER_CALL = 200
# Matching two of SciPy's trees beats an `Index` that has no kernels. After this many points, a few
# seconds' work, the jobs go to the `Index` all the same, so that it comes to load them.
_PAIRED_WITHOUT_KERNELS = 2_000_000


class Points:
    """A private copy of the points, with a `Space` for each p that has been asked for."""

    _paired_rows = 0  # by SciPy's trees, in this process

    def __init__(self, rows: np.ndarray, boxsize: Any) -> None:
        if rows.ndim != 2 or not rows.shape[1]:
            raise ValueError(f"data must have shape (n, m), with m at least 1; got {rows.shape}.")
        check_finite(rows, "data")
        self.sizes = None if boxsize is None else box_sizes(boxsize, rows)
        self._box = self.sizes if self.sizes is not None and self.sizes.any() else None
        self._spaces: dict[float, Space] = {}
        self._single_calls = 0
        self.rows = rows
        self.rows = rows.copy() if len(rows) <= SMALL else self.space(2).index.rows

    def space(self, p: float) -> Space:
        if p not in self._spaces:
            if not p >= 1:
                raise ValueError(f"p must be at least 1, and may be infinite; got {p}.")
            shared = self.rows, p, thread_count(None)
            self._spaces[p] = (
                Space(*shared) if self._box is None else PeriodicSpace(*shared, self._box)
            )
        return self._spaces[p]

    def for_queries(self, p: float, n_queries: int) -> CheckedTree | None:
        """SciPy's tree, if it suits the job. A large one is built once single queries have paid."""
        n_rows, n_columns = self.rows.shape
        if not 0 < n_queries <= SMALL or not n_rows:
            return None
        if n_rows > SMALL:
            self._single_calls += n_queries == 1
            if n_queries > 1 or self._single_calls * _ROWS_PER_CALL < n_rows:
                return None
        return self._checked if agrees(p, n_columns, self._box is not None) else None

    def for_pairs(self, p: float) -> CheckedTree | None:
        """SciPy's tree, if it suits a job on all the points of two trees."""
        n_rows, n_columns = self.rows.shape
        if n_rows > SMALL:
            if readiness.any_ready() or Points._paired_rows + n_rows > _PAIRED_WITHOUT_KERNELS:
                return None
            Points._paired_rows += n_rows
        return self._checked if n_rows and agrees(p, n_columns, self._box is not None) else None

    def pairs(
        self, queries: np.ndarray, radii: Any, p: float, threads: int, measures: bool = False
    ) -> Pairs:
        """The pairs within each query's radius. No row is within a negative one."""
        radii = np.broadcast_to(radii, len(queries))
        if not len(self.rows) or not len(queries):
            return Pairs(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
        pairs = self.space(p).pairs(queries, np.maximum(radii, 0), threads, measures)
        return pairs.where(radii[pairs.queries] >= 0) if radii.min() < 0 else pairs

    def pairs_from(
        self, others: "Points", radius: float, p: float, threads: int, measures: bool = False
    ) -> Pairs:
        """The pairs within a radius, with the other points as the queries."""
        checked, other = self.for_pairs(p), others.for_pairs(p)
        found = other.pairs(checked, radius, p) if checked and other else None
        return found or self.pairs(others.rows, radius, p, threads, measures)

    def count(self, queries: np.ndarray, radii: Any, p: float, threads: int) -> np.ndarray:
        """The number of rows within each query's radius."""
        radii = np.broadcast_to(radii, len(queries))
        if not len(self.rows) or not len(queries):
            return np.zeros(len(queries), np.intp)
        checked = self.for_queries(p, len(queries)) if len(self.rows) <= SMALL else None
        if checked and (counts := checked.lengths(queries, radii, p)) is not None:
            return counts
        return self.space(p).count(queries, np.maximum(radii, 0), threads) * (radii >= 0)

    @cached_property
    def _checked(self) -> CheckedTree:
        return CheckedTree(self.rows, self._box)
