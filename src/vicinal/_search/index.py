"""The rows that a model searches: an immutable run of segments, each with its own engines."""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np
from scipy import sparse

from vicinal._metrics import Metric, metric_from_state
from vicinal._search import results, storage
from vicinal._search.planner import Planner
from vicinal._search.query import EVERY_ROW, Query, Selector
from vicinal._search.radius import gather
from vicinal._search.results import Nearest, Within

# Engines number rows in 32 bits.
_MOST_ROWS = 2**31 - 1
# Values in one segment of a memory map. Indexing a segment may take a passing copy of it.
_MAPPED_VALUES = 2**25
# A segment with fewer values is cheaper to copy than to search on its own.
_FEW_VALUES = 2**13


class Index:
    """Rows to search under one metric. Make one with `Index.of`.

    An index never changes. Adding or removing rows gives another, which shares the segments that
    were not touched, and so their engines.

    Every search takes `queries` as a 2-D array or sparse matrix. A 1-D array of row numbers stands
    for those of the index's own rows, each without itself, and None for all of them. A `selector`
    restricts which rows may answer.
    """

    def __init__(
        self, segments: list[Planner], metric: Metric, algorithm: str, leaf_size: int
    ) -> None:
        self._segments = segments
        self._starts = [0, *accumulate(segment.rows.shape[0] for segment in segments)]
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
        if metric.is_precomputed:
            if n_rows != n_columns:
                raise ValueError(f"Precomputed matrix must be square; got shape {rows.shape}.")
        elif storage.is_mapped(rows):
            step = max(1, _MAPPED_VALUES // n_columns)
        parts = [rows] if n_rows <= step else [rows[i : i + step] for i in range(0, n_rows, step)]
        segments = [Planner(part, metric, algorithm, leaf_size) for part in parts]
        index = cls(segments, metric, algorithm, leaf_size)
        index.rows = rows
        return index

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
        return Index.of, (self.rows, self.metric, self.algorithm, self.leaf_size)

    def __len__(self) -> int:
        return self._starts[-1]

    @cached_property
    def rows(self) -> Any:
        """All the rows, read-only."""
        parts = [segment.rows for segment in self._segments]
        return parts[0] if len(parts) == 1 else storage.join(parts)

    def take(self, row_numbers: np.ndarray) -> Any:
        """Copy out some rows, without joining the segments of a dense index."""
        if len(self._segments) == 1 or self._is_sparse:
            return (
                self.rows[row_numbers] if self._is_sparse else self.rows.take(row_numbers, axis=0)
            )
        row_numbers = np.asarray(row_numbers)
        dtype = storage.join([segment.rows[:0] for segment in self._segments]).dtype
        taken = np.empty((*row_numbers.shape, self.n_columns), dtype)
        for start, segment in zip(self._starts, self._segments, strict=False):
            here = (row_numbers >= start) & (row_numbers < start + segment.rows.shape[0])
            taken[here] = segment.rows[row_numbers[here] - start]
        return taken

    def extended(self, rows: Any) -> "Index":
        """Return an index with more rows at the end."""
        self._check_editable()
        self._check_shape(rows)
        if not rows.shape[0]:
            return self
        if self._is_sparse:
            rows = sparse.csr_matrix(rows)
        elif sparse.issparse(rows):
            rows = rows.toarray()
        added = Index.of(rows, self.metric, self.algorithm, self.leaf_size)
        if storage.is_mapped(added.rows):
            return self._with(self._segments + added._segments)
        # Each segment stays over twice the size of the next, so there are O(log n) of them, and
        # a row is copied and indexed O(log n) times however it arrives.
        kept, tail, n_rows = list(self._segments), [added.rows], len(added)
        while kept and self._should_absorb(kept[-1], n_rows):
            n_rows += kept[-1].rows.shape[0]
            tail.insert(0, kept.pop().rows)
        return self._with(kept + (added._segments if len(tail) == 1 else [self._joined(tail)]))

    def without(self, row_numbers: np.ndarray) -> "Index":
        """Return an index that lacks some rows, renumbered as `numpy.delete` would."""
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

    def nearest(
        self,
        queries: Any,
        k: int,
        threads: int,
        selector: Selector | None = None,
        radius: Any = None,
    ) -> Nearest:
        """Find each query's k nearest rows, of those within `radius` if that is given."""
        query = self._query(queries, k, radius, selector, threads)
        self._check_k(query)
        if not query.size:
            return results.unfilled(0, k)
        if len(self._segments) == 1:
            distances, rows, _ = self._segments[0].engine(query).search(query)
            return Nearest(distances, rows)
        best = results.unfilled(query.size, k)
        for start, segment, part in self._parts(query):
            width, limits = (
                min(k, segment.rows.shape[0]),
                np.minimum(best.distances[:, -1], part.limits()),
            )
            part = part._replace(k=width, width=width, radii=limits if start else part.radii)
            distances, rows, _ = segment.engine(part).search(part)
            if not start:
                best.distances[:, :width], best.rows[:, :width] = distances, rows
            elif len(gain := np.flatnonzero(rows[:, 0] >= 0)):
                old, rows = Nearest(best.distances[gain], best.rows[gain]), rows[gain]
                new = Nearest(distances[gain], np.where(rows < 0, rows, rows + start))
                best.distances[gain], best.rows[gain] = results.merge([old, new], k)
        return best

    def within(
        self, queries: Any, radii: Any, threads: int, selector: Selector | None = None
    ) -> Within:
        """Find the rows within each query's radius, the boundary included."""
        query = self._query(queries, None, np.asarray(radii), selector, threads)
        if not query.size:
            return Within(np.zeros(1, np.int64), np.empty(0), np.empty(0, np.int64))
        found, held = [], 0
        for start, segment, part in self._parts(query):
            more = gather(segment.engine(part).search, part, held)
            found.append(more._replace(rows=more.rows + np.int64(start)) if start else more)
            held += len(more.rows)
        return results.merge_within(found)

    def count(
        self, queries: Any, radii: Any, threads: int, selector: Selector | None = None
    ) -> np.ndarray:
        """Count the rows within each query's radius, the boundary included."""
        query = self._query(queries, None, np.asarray(radii), selector, threads)
        counts = np.zeros(query.size, dtype=np.int64)
        if query.size:
            for _, segment, part in self._parts(query):
                counts += segment.engine(part).search(part).counts
        return counts

    def _query(
        self, queries: Any, k: int | None, radii: Any, selector: Selector | None, threads: int
    ) -> Query:
        given, selector = selector, selector or EVERY_ROW
        if queries is None:
            queries = np.arange(len(self))
        if queries.ndim == 1 and queries.dtype.kind in "iu":
            selector = selector._replace(own_rows=queries.astype(np.int64))
            queries = self._own_rows(selector.own_rows)
        else:
            queries = self._admit(queries, threads)
        if given is not None:
            given.check(len(self), queries.shape[0])
        if radii is not None:
            radii = _one_each(radii, queries.shape[0])
        return Query(queries, k, k or 0, radii, selector, threads)

    def _own_rows(self, numbers: np.ndarray) -> Any:
        if len(numbers) and (np.diff(numbers) == 1).all():
            return self.rows[numbers[0] : numbers[-1] + 1]  # no copy, which a memory map needs
        return self.take(numbers)

    def _parts(self, query: Query) -> Iterator[tuple[int, Planner, Query]]:
        """For each segment: its first row's number, itself, and the query for its rows."""
        for start, segment in zip(self._starts, self._segments, strict=False):
            selector = query.selector
            if len(self._segments) > 1:
                selector = selector.for_rows(slice(start, start + segment.rows.shape[0]))
            yield start, segment, query._replace(selector=selector)

    def _admit(self, queries: Any, threads: int) -> Any:
        self._check_shape(queries)
        if self._is_sparse and not self.metric.is_precomputed:
            queries = sparse.csr_matrix(queries)
        return storage.borrow(queries, self.metric, threads)

    def _check_shape(self, rows: Any) -> None:
        if rows.ndim != 2 or rows.shape[1] != self.n_columns:
            raise ValueError(
                f"X must be 2-D with {self.n_columns} columns, like the fitted rows; "
                f"got shape {rows.shape}."
            )

    def _check_k(self, query: Query) -> None:
        k, without_self = query.width, len(query.selector.own_rows) > 0
        if k < 1:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}.")
        if k > self._starts[-1] - without_self:
            relation = "<" if without_self else "<="
            raise ValueError(
                f"Expected n_neighbors {relation} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {len(self)}, n_samples = {query.size}. "
                "Ask for fewer neighbours, or fit more rows."
            )

    def _check_editable(self) -> None:
        if self.metric.is_precomputed:
            raise ValueError("Rows of precomputed distances cannot be added or removed; fit again.")

    def _should_absorb(self, segment: Planner, n_rows: int) -> bool:
        is_small = segment.rows.shape[0] <= max(2 * n_rows, _FEW_VALUES // self.n_columns)
        fits = segment.rows.shape[0] + n_rows <= _MOST_ROWS
        return is_small and fits and not storage.is_mapped(segment.rows)

    def _joined(self, parts: list[Any]) -> Planner:
        return Planner(storage.join(parts), self.metric, self.algorithm, self.leaf_size)

    def _with(self, segments: list[Planner]) -> "Index":
        return Index(segments, self.metric, self.algorithm, self.leaf_size)


def _one_each(radii: Any, n_queries: int) -> np.ndarray:
    radii = np.asarray(radii, dtype=np.float64)
    if radii.shape not in ((), (1,), (n_queries,)):
        raise ValueError(f"Give one radius, or one for each of the {n_queries} queries.")
    if not (radii >= 0).all():
        raise ValueError("A radius must be a number that is 0 or more.")
    return np.full(n_queries, radii)
