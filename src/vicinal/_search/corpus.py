"""The rows that a model searches: an immutable run of segments, each with its own indexes."""

from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np
from scipy import sparse

from vicinal._metrics import Metric, metric_from_state
from vicinal._search import radius, results, storage
from vicinal._search.planner import Planner
from vicinal._search.results import Nearest, Within
from vicinal._search.scan import Graph, Scan

# Engines number rows in 32 bits.
_MOST_ROWS = 2**31 - 1
# Values in one segment of a memory map. Indexing a segment may take a passing copy of it.
_MAPPED_VALUES = 2**25
# A segment with fewer values is cheaper to copy than to search on its own.
_FEW_VALUES = 2**13


class _Segment:
    """Consecutive rows, and whichever engine suits a search of them."""

    def __init__(self, rows: Any, metric: Metric, algorithm: str, leaf_size: int) -> None:
        self.rows = rows
        self.n_rows: int = rows.shape[0]
        self._scan: Any = Scan(rows, metric)
        self._metric = metric
        self._planner = None
        if metric.formula is not None and isinstance(rows, np.ndarray):
            self._planner = Planner(rows, metric, algorithm, leaf_size)

    def engine(self, queries: Any, threads: int) -> Any:
        if isinstance(queries, np.ndarray):
            if self._planner is not None:
                return self._planner.engine(queries, threads) or self._scan
        elif self._metric.name == "precomputed":
            return Graph()
        if self._metric.formula is None:
            return self._scan
        return self._inverted_index

    @cached_property
    def _inverted_index(self) -> Any:
        from vicinal._search.sparse import InvertedIndex

        return InvertedIndex(sparse.csr_matrix(self.rows), self._metric)


class Corpus:
    """Rows to search under one metric. Make one with `Corpus.of`.

    A corpus never changes. Adding or removing rows gives another, which shares the segments that
    were not touched, and so their indexes. In every search, ``queries=None`` stands for each of
    the corpus's own rows, without itself.
    """

    def __init__(
        self, segments: list[_Segment], metric: Metric, algorithm: str, leaf_size: int
    ) -> None:
        self._segments = segments
        self._starts = [0, *accumulate(segment.n_rows for segment in segments)]
        self.metric = metric
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_columns: int = segments[0].rows.shape[1]
        self._is_sparse = sparse.issparse(segments[0].rows)

    @classmethod
    def of(
        cls,
        rows: Any,
        metric: Metric,
        algorithm: str = "auto",
        leaf_size: int = 30,
        threads: int = 1,
    ) -> Self:
        """Check and copy a 2-D array or sparse matrix; a read-only memory map is used in place."""
        if rows.ndim != 2 or 0 in rows.shape:
            raise ValueError(f"X needs at least one row and one column; got shape {rows.shape}.")
        rows = storage.own(rows, metric, threads)
        n_rows, n_columns = rows.shape
        step = _MOST_ROWS
        if metric.name == "precomputed":
            if n_rows != n_columns:
                raise ValueError(f"Precomputed matrix must be square; got shape {rows.shape}.")
        elif storage.is_mapped(rows):
            step = max(1, _MAPPED_VALUES // n_columns)
        parts = [rows] if n_rows <= step else [rows[i : i + step] for i in range(0, n_rows, step)]
        segments = [_Segment(part, metric, algorithm, leaf_size) for part in parts]
        corpus = cls(segments, metric, algorithm, leaf_size)
        corpus.rows = rows
        return corpus

    def to_state(self) -> dict[str, Any]:
        """Return the rows and the settings as plain data. Engines are built again when needed."""
        settings = {"algorithm": self.algorithm, "leaf_size": self.leaf_size}
        return {"rows": self.rows, "metric": self.metric.to_state()} | settings

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Undo `to_state`, with all the checks of `of`, since kernels trust what they are given."""
        rows, algorithm, leaf_size = state["rows"], state["algorithm"], state["leaf_size"]
        if algorithm not in ("auto", "ball_tree", "kd_tree", "brute") or not leaf_size >= 1:
            raise ValueError("its search settings are invalid")
        if rows.dtype.kind not in "biuf":
            raise ValueError("its rows are not numbers")
        return cls.of(rows, metric_from_state(state["metric"], rows), algorithm, int(leaf_size))

    def __reduce__(self) -> tuple[Any, ...]:
        return Corpus.of, (self.rows, self.metric, self.algorithm, self.leaf_size)

    def __len__(self) -> int:
        return self._starts[-1]

    @cached_property
    def rows(self) -> Any:
        """All the rows, read-only."""
        parts = [segment.rows for segment in self._segments]
        return parts[0] if len(parts) == 1 else storage.join(parts)

    def take(self, row_numbers: np.ndarray) -> Any:
        """Copy out some rows, without joining the segments of a dense corpus."""
        if len(self._segments) == 1 or self._is_sparse:
            return (
                self.rows[row_numbers] if self._is_sparse else self.rows.take(row_numbers, axis=0)
            )
        row_numbers = np.asarray(row_numbers)
        dtype = storage.join([segment.rows[:0] for segment in self._segments]).dtype
        taken = np.empty((*row_numbers.shape, self.n_columns), dtype)
        for start, segment in zip(self._starts, self._segments, strict=False):
            here = (row_numbers >= start) & (row_numbers < start + segment.n_rows)
            taken[here] = segment.rows[row_numbers[here] - start]
        return taken

    def extended(self, rows: Any) -> "Corpus":
        """Return a corpus with more rows at the end."""
        self._check_editable()
        self._check_shape(rows)
        if not rows.shape[0]:
            return self
        if self._is_sparse:
            rows = sparse.csr_matrix(rows)
        elif sparse.issparse(rows):
            rows = rows.toarray()
        added = Corpus.of(rows, self.metric, self.algorithm, self.leaf_size)
        if storage.is_mapped(added.rows):
            return self._with(self._segments + added._segments)
        # Each segment stays over twice the size of the next, so there are O(log n) of them, and
        # a row is copied and indexed O(log n) times however it arrives.
        kept, tail, n_rows = list(self._segments), [added.rows], len(added)
        while kept and self._should_absorb(kept[-1], n_rows):
            n_rows += kept[-1].n_rows
            tail.insert(0, kept.pop().rows)
        return self._with(kept + (added._segments if len(tail) == 1 else [self._joined(tail)]))

    def without(self, row_numbers: np.ndarray) -> "Corpus":
        """Return a corpus that lacks some rows, renumbered as `numpy.delete` would."""
        self._check_editable()
        keep = np.ones(len(self), dtype=bool)
        keep[row_numbers] = False
        if not keep.any():
            raise ValueError("Cannot remove every row: a model needs at least one.")
        segments = []
        for segment, kept in zip(self._segments, np.split(keep, self._starts[1:-1]), strict=True):
            if kept.all():
                segments.append(segment)
            elif kept.any():
                segments.append(self._joined([segment.rows[kept]]))
        return self._with(segments)

    def nearest(self, queries: Any, k: int, threads: int) -> Nearest:
        """Find each query's k nearest rows."""
        self._check_k(k, queries)
        if queries is None:
            return results.without_self(
                self._nearest(self.rows, k + 1, threads), np.arange(len(self))
            )
        return self._nearest(self._admit(queries, threads), k, threads)

    def within(self, queries: Any, radii: Any, threads: int) -> Within:
        """Find the rows within each query's radius, the boundary included."""
        if queries is None:
            found = self._within(self.rows, radii, threads)
            return results.without_self_within(found, np.arange(len(self)))
        return self._within(self._admit(queries, threads), radii, threads)

    def count(self, queries: Any, radii: Any, threads: int) -> np.ndarray:
        """Count the rows within each query's radius, the boundary included."""
        if queries is not None:
            return self._count(self._admit(queries, threads), radii, threads)
        if self.metric.formula is None:
            # A distance that is not ours may put a row outside its own radius.
            return np.diff(self.within(None, radii, threads).offsets)
        return self._count(self.rows, radii, threads) - 1

    def _nearest(self, queries: Any, k: int, threads: int) -> Nearest:
        if not queries.shape[0]:
            return results.unfilled(0, k)
        first = self._segments[0]
        width = min(k, first.n_rows)
        best = Nearest(*first.engine(queries, threads).nearest(queries, width, None, threads))
        if width < k:
            best = results.merge([best, results.unfilled(queries.shape[0], k - width)], k)
        for place in range(1, len(self._segments)):
            start, segment = self._starts[place], self._segments[place]
            width = min(k, segment.n_rows)
            engine = segment.engine(queries, threads)
            limits = best.distances[:, -1].copy()
            distances, rows = engine.nearest(queries, width, limits, threads)
            gain = np.flatnonzero((rows[:, 0] >= 0) & (distances[:, 0] <= limits))
            if len(gain):
                rows = rows[gain].astype(np.int64, copy=False)
                old = Nearest(best.distances[gain], best.rows[gain])
                new = Nearest(distances[gain], np.where(rows < 0, rows, rows + start))
                best.distances[gain], best.rows[gain] = results.merge([old, new], k)
        return best

    def _within(self, queries: Any, radii: Any, threads: int) -> Within:
        radii = _one_each(radii, queries.shape[0])
        if not len(radii):
            return Within(np.zeros(1, np.int64), np.empty(0), np.empty(0, np.int64))
        parts, held = [], 0
        for start, segment in zip(self._starts, self._segments, strict=False):
            part = radius.gather(segment.engine(queries, threads), queries, radii, threads, held)
            parts.append(part._replace(rows=part.rows + np.int64(start)) if start else part)
            held += len(part.rows)
        return results.merge_within(parts)

    def _count(self, queries: Any, radii: Any, threads: int) -> np.ndarray:
        radii = _one_each(radii, queries.shape[0])
        counts = np.zeros(len(radii), dtype=np.int64)
        if len(radii):
            for segment in self._segments:
                counts += segment.engine(queries, threads).within(queries, radii, 0, threads)[0]
        return counts

    def _admit(self, queries: Any, threads: int) -> Any:
        self._check_shape(queries)
        if self._is_sparse and self.metric.name != "precomputed":
            queries = sparse.csr_matrix(queries)
        return storage.borrow(queries, self.metric, threads)

    def _check_shape(self, rows: Any) -> None:
        if rows.ndim != 2 or rows.shape[1] != self.n_columns:
            raise ValueError(
                f"X must be 2-D with {self.n_columns} columns, like the fitted rows; "
                f"got shape {rows.shape}."
            )

    def _check_k(self, k: int, queries: Any) -> None:
        if k < 1:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}.")
        if k > self._starts[-1] - (queries is None):
            relation, n_queries = ("<", len(self)) if queries is None else ("<=", queries.shape[0])
            raise ValueError(
                f"Expected n_neighbors {relation} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {len(self)}, n_samples = {n_queries}. "
                "Ask for fewer neighbours, or fit more rows."
            )

    def _check_editable(self) -> None:
        if self.metric.name == "precomputed":
            raise ValueError("Rows of precomputed distances cannot be added or removed; fit again.")

    def _should_absorb(self, segment: _Segment, n_rows: int) -> bool:
        is_small = segment.n_rows <= max(2 * n_rows, _FEW_VALUES // self.n_columns)
        fits = segment.n_rows + n_rows <= _MOST_ROWS
        return is_small and fits and not storage.is_mapped(segment.rows)

    def _joined(self, parts: list[Any]) -> _Segment:
        return _Segment(storage.join(parts), self.metric, self.algorithm, self.leaf_size)

    def _with(self, segments: list[_Segment]) -> "Corpus":
        return Corpus(segments, self.metric, self.algorithm, self.leaf_size)


def _one_each(radii: Any, n_queries: int) -> np.ndarray:
    radii = np.asarray(radii, dtype=np.float64)
    if radii.shape not in ((), (1,), (n_queries,)):
        raise ValueError(f"Give one radius, or one for each of the {n_queries} queries.")
    if not (radii >= 0).all():
        raise ValueError("A radius must be a number that is 0 or more.")
    return np.full(n_queries, radii)
