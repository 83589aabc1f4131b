"""The rows that a model searches: an immutable run of segments, each with its own engines."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, Self

import numpy as np
from scipy import sparse

from vicinal._metrics import Metric, metric_from_state
from vicinal._search import approximate, results, storage
from vicinal._search.approximate.quantiser import Quantiser
from vicinal._search.planner import Planner
from vicinal._search.planner.quantised import MOST_SELF_SEARCHED
from vicinal._search.query import EVERY_ROW, Query, Selector
from vicinal._search.radius import gather
from vicinal._search.results import Nearest, Within
from vicinal._search.segment import Segment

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

    Searches are exact, except that an index with a `recall` may miss some of the k nearest rows.
    """

    def __init__(
        self,
        segments: list[Segment],
        recall: float | None = None,
        probing: approximate.Probing | None = None,
    ) -> None:
        self._segments, self.recall, self._probing = segments, recall, probing
        self._starts = [0, *accumulate(segment.n_rows for segment in segments)]
        first = segments[0].planner
        self.metric, self.algorithm, self.leaf_size = first.metric, first.algorithm, first.leaf_size
        self.n_columns: int = first.rows.shape[1]
        self._is_sparse = sparse.issparse(first.rows)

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
        index = cls([Segment(Planner(part, metric, algorithm, leaf_size)) for part in parts])
        index.rows = rows
        return index

    def to_state(self) -> dict[str, Any]:
        """Return the rows and the settings as plain data. Engines are built again when needed."""
        settings = {"algorithm": self.algorithm, "leaf_size": self.leaf_size}
        if self.recall is not None:
            settings |= {"recall": self.recall, "cells": self._probing and self._probing.to_state()}
        return {"rows": self.rows, "metric": self.metric.to_state()} | settings

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Index":
        """Undo `to_state`, with all the checks of `of`, since kernels trust what they are given.

        A state with a recall and no entry for its cells gets new ones.
        """
        rows, algorithm, leaf_size = state["rows"], state["algorithm"], state["leaf_size"]
        if algorithm not in ("auto", "ball_tree", "kd_tree", "brute") or not leaf_size >= 1:
            raise ValueError("its search settings are invalid")
        if rows.dtype.kind not in "biuf":
            raise ValueError("its rows are not numbers")
        index = cls.of(rows, metric_from_state(state["metric"], rows), algorithm, int(leaf_size))
        if "recall" in state and "cells" not in state:
            return index.with_recall(float(state["recall"]), 1)
        if "recall" in state:
            index.recall = float(state["recall"])
            if state["cells"] is not None:
                if not index._may_be_approximate():
                    raise ValueError("its cells do not fit its rows")
                index._probing = approximate.Probing.from_state(state["cells"], index.n_columns)
                index._segments = index._in_cells(index._probing.quantiser, 1)
        return index

    def __reduce__(self) -> tuple[Any, ...]:
        return Index.from_state, (self.to_state(),)

    def __len__(self) -> int:
        return self._starts[-1]

    @cached_property
    def rows(self) -> Any:
        """All the rows, read-only."""
        parts = [segment.rows for segment in self._segments]
        return parts[0] if len(parts) == 1 else storage.join(parts)

    def take(self, row_numbers: np.ndarray) -> Any:
        """Copy out some rows, without joining the segments of a dense index."""
        if self._is_sparse:
            return self.rows[row_numbers]
        row_numbers = np.asarray(row_numbers)
        if len(self._segments) == 1:
            return self._segments[0].take(row_numbers)
        dtype = storage.join([segment.planner.rows[:0] for segment in self._segments]).dtype
        taken = np.empty((*row_numbers.shape, self.n_columns), dtype)
        for start, segment in zip(self._starts, self._segments, strict=False):
            here = (row_numbers >= start) & (row_numbers < start + segment.n_rows)
            taken[here] = segment.take(row_numbers[here] - start)
        return taken

    def gains_from_self_search(self, k: int) -> bool:
        """Whether to search around all the rows at once, which may score each pair only once.

        The answer then takes about as much memory as the rows, or less.
        """
        is_whole = len(self._segments) == 1 and not self._is_sparse and self._probing is None
        return is_whole and k <= min(MOST_SELF_SEARCHED, self.n_columns // 2)

    def with_recall(self, recall: float | None, threads: int) -> "Index":
        """Return an index of these rows that finds this share of the k nearest; None is all."""
        if recall == self.recall:
            return self
        segments, probing = self._segments, None

        def in_cells(quantiser: Quantiser) -> tuple[Any, np.ndarray]:
            nonlocal segments
            segments = self._in_cells(quantiser, threads)
            return Index(segments)._nearest, np.concatenate([part.cells for part in segments])

        if recall is not None and recall < 1 and self._may_be_approximate():
            probing = approximate.calibrated(self, recall, threads, in_cells)
        return self._sharing_rows(Index(segments, recall, probing))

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
        tail = added._in_cells(self._probing.quantiser, 1) if self._probing else added._segments
        if storage.is_mapped(added.rows):
            return self._edited(self._segments + tail)
        # Each segment stays over twice the size of the next, so there are O(log n) of them, and
        # a row is copied and indexed O(log n) times however it arrives.
        kept, n_rows = list(self._segments), len(added)
        while kept and self._should_absorb(kept[-1], n_rows):
            n_rows += kept[-1].n_rows
            tail = [kept.pop(), *tail]
        return self._edited(kept + (tail if n_rows == len(added) else [Segment.joined(tail)]))

    def without(self, row_numbers: np.ndarray) -> "Index":
        """Return an index that lacks some rows, renumbered as `numpy.delete` would."""
        self._check_editable()
        is_gone = np.zeros(len(self), dtype=bool)
        is_gone[row_numbers] = True
        if is_gone.all():
            raise ValueError("Cannot remove every row: a model needs at least one.")
        segments, masks = [], np.split(is_gone, self._starts[1:-1])
        for segment, gone in zip(self._segments, masks, strict=True):
            if not gone.all():
                segments.append(segment.without(np.flatnonzero(gone)) if gone.any() else segment)
        return self._edited(segments)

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
        if not 0 < k < self._starts[-1]:
            self._check_k(query)
        if not query.rows.shape[0]:
            return results.unfilled(0, k)
        if self._probing is not None and self._probing.helps(k):
            # The calibration says nothing of a restricted search, so that stays exact.
            is_plain = radius is None and not query.selector.reads_rows()
            if is_plain and isinstance(query.rows, np.ndarray):
                return self._probing.nearest(self._nearest, query)
        return self._nearest(query)

    def _nearest(self, query: Query) -> Nearest:
        k = query.width
        if len(self._segments) == 1:
            search, query = self._segments[0].prepare(query)
            distances, rows, _ = search(query)
            return Nearest(distances, rows)
        best = results.unfilled(query.size, k)
        for start, segment, part in self._parts(query):
            width = min(k, segment.n_rows)
            radii = np.minimum(best.distances[:, -1], part.limits()) if start else part.radii
            search, part = segment.prepare(part._replace(k=width, width=width, radii=radii))
            distances, rows, _ = search(part)
            if not start:
                best.distances[:, :width], best.rows[:, :width] = distances, rows
            elif len(gain := np.flatnonzero(rows[:, 0] >= 0)):
                old, rows = Nearest(best.distances[gain], best.rows[gain]), rows[gain]
                new = Nearest(distances[gain], np.where(rows < 0, rows, rows + start))
                best.distances[gain], best.rows[gain] = results.merge([old, new], k)
        return best

    def within(
        self,
        queries: Any,
        radii: Any,
        threads: int,
        selector: Selector | None = None,
        measures: bool = True,
    ) -> Within:
        """Find the rows within each query's radius, the boundary included.

        If not `measures`, which is quicker, the distances and the order of the rows mean nothing.
        """
        query = self._query(queries, None, np.asarray(radii), selector, threads)
        query = query._replace(measures=measures)
        if not query.size:
            return Within(np.zeros(1, np.int64), np.empty(0), np.empty(0, np.int64))
        found, held = [], 0
        for start, segment, part in self._parts(query):
            more = gather(*segment.prepare(part), held)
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
                search, stored = segment.prepare(part)
                counts += search(stored).counts
        return counts

    def _query(
        self, queries: Any, k: int | None, radii: Any, selector: Selector | None, threads: int
    ) -> Query:
        given, selector = selector, selector or EVERY_ROW
        if queries is None:
            queries = np.arange(len(self))
        if queries.ndim == 1 and queries.dtype.kind in "iu":
            selector = selector._replace(own_rows=queries.astype(np.int64))
            queries = storage.widened(self._own_rows(selector.own_rows))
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

    def _parts(self, query: Query) -> Iterator[tuple[int, Segment, Query]]:
        """For each segment: its first row's number, itself, and the query for its rows."""
        for start, segment in zip(self._starts, self._segments, strict=False):
            selector = query.selector
            if len(self._segments) > 1:
                selector = selector.for_rows(slice(start, start + segment.n_rows))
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

    def _should_absorb(self, segment: Segment, n_rows: int) -> bool:
        is_small = segment.n_rows <= max(2 * n_rows, _FEW_VALUES // self.n_columns)
        fits = segment.n_rows + n_rows <= _MOST_ROWS
        return is_small and fits and not storage.is_mapped(segment.planner.rows)

    def _edited(self, segments: list[Segment]) -> "Index":
        """The cells are made afresh once the rows have doubled or halved since they were made."""
        index, probing = Index(segments), self._probing
        is_alike = probing is not None and 1 / 2 < len(index) / max(probing.n_rows, 1) < 2
        if is_alike and index._may_be_approximate():
            return Index(segments, self.recall, probing)
        return index.with_recall(self.recall, 1)

    def _sharing_rows(self, other: "Index") -> "Index":
        """A memory map's segments would otherwise be joined into a copy."""
        if "rows" in vars(self):
            other.rows = self.rows
        return other

    def _may_be_approximate(self) -> bool:
        return not self._is_sparse and approximate.suits(len(self), self.n_columns, self.metric)

    def _in_cells(self, quantiser: Quantiser, threads: int) -> list[Segment]:
        cells_of = partial(quantiser.cells_of, threads=threads)
        return [segment.with_cells(cells_of) for segment in self._segments]


def _one_each(radii: Any, n_queries: int) -> np.ndarray:
    radii = np.asarray(radii, dtype=np.float64)
    if radii.shape not in ((), (1,), (n_queries,)):
        raise ValueError(f"Give one radius, or one for each of the {n_queries} queries.")
    if not (radii >= 0).all():
        raise ValueError("A radius must be a number that is 0 or more.")
    return np.full(n_queries, radii)
