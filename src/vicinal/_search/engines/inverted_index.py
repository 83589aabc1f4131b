"""Exact search of sparse rows through an inverted index.

Each supported distance splits into a part for each row and a sum over their shared columns:

    Euclidean   distance**2 / 2 = |x|**2 / 2 + |y|**2 / 2 - sum(x * y)
    Manhattan   distance / 2    = |x|_1 / 2  + |y|_1 / 2  - sum(min(|x|, |y|) where signs agree)
    cosine      distance       >= Euclidean's right-hand side, for rows scaled to length 1

The index adds up those overlaps for every row at once. No overlap exceeds the two halves, so
shrinking the halves by the rounding error makes the right-hand side a lower bound. Only the rows
that it cannot rule out are measured, by the same formula as dense rows and to the same bits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from scipy import sparse

from vicinal._jit import jittable
from vicinal._jit.compiler import kernel, subroutine
from vicinal._jit.simd import bits, lane_min, load, lowest_bit, splat, store
from vicinal._metrics import Metric
from vicinal._metrics.norms import TINY, Lanes
from vicinal._search.engines import Engine
from vicinal._search.points import rounding
from vicinal._search.query import EVERY_ROW, Query
from vicinal._search.result_sets import BATCH, ResultSet, result_set
from vicinal._search.results import Output, owners
from vicinal._search.threads import pieces, run

# A column that this share of the rows has (a stop word) is quicker to add up as one vector.
_COMMON = 1 / 10
# Rows and stored values visited by one task, which keeps it well under a second.
_TASK_WORK = 2**27
# The one slot of each result set. As a NumPy integer, Numba does not compile for its value.
_SLOT: Any = np.int64(0)


class _Products(NamedTuple):
    """The split of Euclidean distance, and of cosine distance if `of_directions`."""

    of_directions: bool

    def overlap(self, value: Lanes, target: float) -> Lanes:
        return value * target

    def bound(self, distance: float) -> float:
        return distance if self.of_directions else distance * distance / 2


class _Minima(NamedTuple):
    """The split of Manhattan distance."""

    of_directions: bool = False

    def overlap(self, value: Lanes, target: float) -> Lanes:
        return np.maximum(np.minimum(value * np.copysign(1.0, target), abs(target)), 0.0)

    def bound(self, distance: float) -> float:
        return distance / 2


class _Lists(NamedTuple):
    """Compressed rows or columns: list ``i`` is entries ``starts[i]:starts[i + 1]``."""

    starts: np.ndarray
    places: np.ndarray
    values: np.ndarray


class _Index(NamedTuple):
    rows: _Lists
    halves: np.ndarray  # (rows,), padded with infinity to whole batches
    postings: _Lists  # by term; the common terms are numbered first, and their lists are empty
    common: np.ndarray  # (common terms, padded rows)


class _Queries(NamedTuple):
    rows: _Lists
    halves: np.ndarray
    terms: np.ndarray  # each entry's column as the index numbers it, or -1 if no row has it
    weights: np.ndarray  # each entry's value as the split takes it
    apart_is_one: bool  # under cosine with no negative value, no overlap means exactly 1


class _Work(NamedTuple):
    overlaps: np.ndarray  # (padded rows,)
    lows: np.ndarray  # (batches,): the least bound in each batch of rows
    common: np.ndarray  # the entries of the query that are common terms
    aligned: np.ndarray  # (2, entries): a row and a query, over the columns that either has


class InvertedIndex(Engine):
    """For each column, the rows that have it."""

    def __init__(self, rows: sparse.csr_matrix, metric: Metric) -> None:
        self._formula = metric.formula
        self._split = _Minima() if metric.norm.p == 1 else _Products(metric.name == "cosine")
        self._rounding = rounding(rows.shape[1])
        self._longest = int(np.diff(rows.indptr).max())
        self._any_negative = rows.data.min(initial=0) < 0
        lists, weights, halves = self._prepared(rows)
        n_rows, padded = len(halves), -(-len(halves) // BATCH) * BATCH

        # Only the columns in use are numbered, so that a vast hashed width costs nothing.
        self._columns, used, counts = np.unique(
            lists.places, return_inverse=True, return_counts=True
        )
        by_frequency = np.argsort(-counts)
        self._terms = np.argsort(by_frequency)
        n_common = int((counts >= _COMMON * padded).sum())
        by_term = sparse.csr_matrix(
            (weights, self._terms[used], lists.starts), (n_rows, len(counts))
        ).T.tocsr()
        common = np.zeros((n_common, padded))
        common[:, :n_rows] = by_term[:n_common].toarray()
        skipped = by_term.indptr[n_common]
        postings = _Lists(
            (by_term.indptr.astype(np.int64) - skipped).clip(min=0),
            by_term.indices[skipped:].astype(np.uint32),
            by_term.data[skipped:].copy(),
        )
        halves = np.pad(halves, (0, padded - n_rows), constant_values=np.inf)
        self._index = _Index(lists, halves, postings, common)

    def search(self, query: Query) -> Output:
        output, queries, index = Output.empty(query.size, query.width), query.rows, self._index
        k = query.k or 1
        best_batches = query._replace(k=k, width=k, radii=None, selector=EVERY_ROW)
        encoded = self._encoded(queries)
        longest = int(np.diff(queries.indptr).max())

        def search_block(block: slice) -> None:
            work = _Work(
                np.empty(len(index.halves)),
                np.empty(len(index.halves) // BATCH),
                np.empty(longest, np.int64),
                np.empty((2, self._longest + longest)),
            )
            results = result_set(query, output, np.arange(block.start, block.stop), 1)
            guess = result_set(best_batches, Output.empty(1, k), np.zeros(1, np.int64), 1)
            _search(self._formula, self._split, index, encoded, work, results, guess, block.start)

        # At worst, every row is aligned with the query and offered.
        most = _TASK_WORK // (len(index.halves) * (longest + 4) + len(index.rows.values))
        run(search_block, pieces(query.size, most, query.threads, smallest=16), query.threads)
        return output

    def _encoded(self, queries: Any) -> _Queries:
        lists, weights, halves = self._prepared(queries)
        terms = np.full(len(weights), -1)
        if len(self._columns):
            used = np.searchsorted(self._columns[:-1], lists.places)
            terms = np.where(self._columns[used] == lists.places, self._terms[used], terms)
        signed = self._any_negative or lists.values.min(initial=0) < 0
        return _Queries(lists, halves, terms, weights, self._split.of_directions and not signed)

    def _prepared(self, rows: Any) -> tuple[_Lists, np.ndarray, np.ndarray]:
        """Rows in the kernel's types, their values as the split takes them, and their halves."""
        weights = values = rows.data.astype(np.float64, copy=False)
        lists = _Lists(rows.indptr.astype(np.int64), rows.indices.astype(np.int64), values)
        n_rows, row = rows.shape[0], owners(lists.starts)
        if self._split.of_directions:
            # Dividing by the largest value first keeps the squares from vanishing.
            peaks = np.zeros(n_rows)
            np.maximum.at(peaks, row, np.abs(values))
            weights = values / (peaks + (peaks == 0))[row]
            weights /= np.sqrt(np.maximum(np.bincount(row, weights * weights, n_rows), 1))[row]
        sizes = np.abs(weights) if isinstance(self._split, _Minima) else weights * weights
        return lists, weights, np.bincount(row, sizes, n_rows) * (0.5 * (1 - self._rounding))


@kernel
def _search(
    formula: Any,
    split: Any,
    index: _Index,
    queries: _Queries,
    work: _Work,
    results: ResultSet,
    guess: ResultSet,
    first: int,
) -> None:
    for query in range(first, first + len(results.places)):
        _add_overlaps(split, index, queries, work, query)
        half = queries.halves[query]
        # The k batches with the least bounds hold k rows that are likely to be the nearest.
        # Measuring those first leaves next to nothing for the second pass.
        likely = -np.inf
        if results.k() < len(work.lows):
            guess.open(_SLOT, _SLOT)
            for batch in range(len(work.lows)):
                if work.lows[batch] < guess.limits[_SLOT]:
                    guess.offer(_SLOT, guess.sizes[_SLOT], work.lows[batch], batch)
                    guess.tighten(_SLOT, guess.sizes[_SLOT] + 1, False)
            guess.tighten(_SLOT, guess.sizes[_SLOT], True)
            likely = guess.limits[_SLOT]
        results.open(_SLOT, query - first)
        for above, up_to in ((-np.inf, likely), (likely, np.inf)):
            for batch in range(len(work.lows)):
                # Padding has an infinite bound, which even an infinite radius must not admit.
                limit = min(split.bound(results.limits[_SLOT]) + TINY, up_to, 1e308)
                if work.lows[batch] > limit:
                    continue
                bounds = _bounds(index, load(work.overlaps, batch * BATCH, BATCH), batch, half)
                passed = bits(bounds <= limit) & ~bits(bounds <= above)
                place = results.sizes[_SLOT]
                while passed:
                    row: Any = batch * BATCH + np.int64(lowest_bit(passed))
                    passed &= passed - 1
                    if not results.is_member(query - first, row):
                        continue
                    if queries.apart_is_one and work.overlaps[row] == 0:
                        distance = 1.0 if index.halves[row] + half else 0.0
                    else:
                        size = _align(index.rows, row, queries.rows, query, work.aligned)
                        distance = formula.distance(work.aligned[0][:size], work.aligned[1][:size])
                    results.offer(_SLOT, place, distance, row)
                    place += 1
                results.tighten(_SLOT, place, False)
        results.close(_SLOT, query - first)


@jittable
def _bounds(index: _Index, overlaps: Lanes, batch: int, half: float) -> Lanes:
    return np.maximum(load(index.halves, batch * BATCH, BATCH) + half - overlaps, 0.0)


@jittable
def _add_overlaps(split: Any, index: _Index, queries: _Queries, work: _Work, query: int) -> None:
    """Fill in the query's overlap with every row, and the least bound of each batch."""
    postings, overlaps, n_common = index.postings, work.overlaps, 0
    for start in range(0, len(overlaps), BATCH):
        store(overlaps, start, splat(0.0, BATCH))
    for entry in range(queries.rows.starts[query], queries.rows.starts[query + 1]):
        term, target = queries.terms[entry], queries.weights[entry]
        if term >= len(index.common):
            for i in range(uint64(postings.starts[term]), uint64(postings.starts[term + 1])):
                overlaps[postings.places[i]] += split.overlap(postings.values[i], target)
        elif term >= 0:
            work.common[n_common] = entry
            n_common += 1
    half = queries.halves[query]
    for batch in range(len(work.lows)):
        start = batch * BATCH
        sums = load(overlaps, start, BATCH)
        for i in range(uint64(n_common)):
            at = uint64(work.common[i])
            values = load(index.common, queries.terms[at] * len(overlaps) + start, BATCH)
            sums = sums + split.overlap(values, queries.weights[at])
        store(overlaps, start, sums)
        work.lows[batch] = lane_min(_bounds(index, sums, batch, half))


@subroutine
def _align(rows: _Lists, row: int, queries: _Lists, query: int, aligned: np.ndarray) -> int:
    """Write out a row and a query over the columns that either has; the rest would add 0."""
    i, row_end = rows.starts[row], rows.starts[row + 1]
    j, query_end = queries.starts[query], queries.starts[query + 1]
    size = 0
    while i < row_end or j < query_end:
        row_column = rows.places[uint64(i)] if i < row_end else 2**62
        query_column = queries.places[uint64(j)] if j < query_end else 2**62
        in_row, in_query = row_column <= query_column, query_column <= row_column
        aligned[0, uint64(size)] = rows.values[uint64(i)] if in_row else 0.0
        aligned[1, uint64(size)] = queries.values[uint64(j)] if in_query else 0.0
        i, j, size = i + in_row, j + in_query, size + 1
    return size
