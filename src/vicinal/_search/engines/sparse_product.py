"""Sparse rows with no compiler: a sparse product bounds every pair, and NumPy measures a few.

`postings` derives the bound. A query that it leaves with many rows, because they tie or nearly do,
gets its true distance to every row instead.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from vicinal._blas import matmul
from vicinal._metrics import Metric
from vicinal._metrics.norms import TINY
from vicinal._search.engines import Engine
from vicinal._search.postings import ByColumn, Encoded, Lists, Minima, Postings, first_term
from vicinal._search.query import Query
from vicinal._search.results import Output, in_blocks
from vicinal._search.selection import covering, within_but_late_ties
from vicinal._search.threads import pieces

_TABLE = 2**18  # bounds held at once, few enough to stay in the processor's cache
_TABLES_PER_TASK = 16
_MEASURED_VALUES = 2**18  # copied out at a time to be measured
# Measuring one pair takes about as long as going through this many rows by column.
_PAIR_COST = 40
_LINE_COST = 128  # of going by column for one query at all, in pairs


class SparseProduct(Engine):
    def __init__(self, rows: sparse.csr_matrix, metric: Metric) -> None:
        self._rows, self._metric = rows, metric
        self._postings = postings = Postings(rows, metric)
        # Whole numbers that are small enough add up with no rounding at all.
        self._is_whole = not postings.of_directions and _is_whole(rows.data, postings.halves)
        self._halves, self._empty_rows = postings.halves, np.flatnonzero(np.diff(rows.indptr) == 0)
        self._per_table = max(1, _TABLE // max(postings.common.shape))
        if postings.of_directions:
            self._halves = np.full(rows.shape[0], 0.5)  # a zero row too is at 1 from the others

    def search(self, query: Query) -> Output:
        return in_blocks(self._search_block, query, self._per_table * _TABLES_PER_TASK)

    def _search_block(self, query: Query) -> Output:
        queries, found, n_rows = Lists.of(query.rows), _Found(query), len(self._halves)
        encoded = self._postings.encode(queries)
        is_exact = self._is_whole and _is_whole(queries.values, encoded.halves)
        shrunk = self._halves * (1 - encoded.error * (not is_exact))
        # Under cosine with no negative value, rows with no overlap are at exactly 1.
        is_signed = self._postings.any_negative or queries.values.min(initial=0) < 0
        apart = float(shrunk[0]) if self._postings.of_directions and not is_signed else np.nan
        if query.k and not query.selector.reads_rows():
            shrunk[self._empty_rows[query.k + 1 :]] = np.nan  # they all tie
        proposed, crowded = [], []
        for block in pieces(query.size, self._per_table):
            # The table holds each bound less its query's half.
            table = self._overlaps(encoded, block)
            np.subtract(shrunk, table, out=table)
            if self._postings.of_directions and not encoded.halves[block].all():
                # Zero rows are at 0 from a zero query, so their bound is 0 too.
                table[np.ix_(encoded.halves[block] == 0, self._postings.halves == 0)] *= 0
            highest = self._highest(table, query, encoded, block, is_exact)
            passed = _passing(table, highest, highest if is_exact else apart, query)
            if not is_exact:
                lines = self._crowded(passed, query.k or 0)
                passed[lines] = False
                crowded += [block.start + line for line in lines]
            places = np.flatnonzero(passed)
            owners, rows = np.divmod(places + block.start * n_rows, n_rows)
            bounds = table.take(places)
            if is_exact:
                totals = 2 * (bounds + encoded.halves[owners])
                found.add_pairs(owners, self._metric.formula.finish((totals,)), rows)
            else:
                is_apart = bounds == apart
                found.add_pairs(owners[is_apart], np.ones(is_apart.sum()), rows[is_apart])
                proposed.append((owners[~is_apart], rows[~is_apart]))
        if proposed:
            owners, rows = map(np.concatenate, zip(*proposed, strict=True))
            found.add_pairs(owners, self._measure(query, owners, rows), rows)
        for number, distances in self._all_distances(query, queries, crowded):
            found.add_line(number, distances)
        return found.output()

    @np.errstate(over="ignore")
    def _highest(
        self, table: np.ndarray, query: Query, encoded: Encoded, block: slice, is_exact: bool
    ) -> np.ndarray:
        """The highest entry of each line that may answer. Rows not allowed become NaN."""
        halves, selector = encoded.halves[block], query.selector
        if selector.reads_rows():
            numbers = np.arange(block.start, block.stop)[:, None]
            np.copyto(table, np.nan, where=~selector.is_member(numbers, np.arange(table.shape[1])))
        radii = query.limits()[block] * (1 + encoded.error)
        highest = self._postings.split.bound(radii) + TINY - halves * (1 - encoded.error)
        if not query.k:
            return highest
        kth = covering(table, query.k + selector.restricts())
        if not is_exact:
            # A bound falls short by at most twice the error of the two halves, and a row's half is
            # at most twice the query's half plus twice the right-hand side.
            kth += 16 * encoded.error * (halves + abs(kth + halves)) + TINY
        return np.minimum(highest, kth)

    def _overlaps(self, encoded: Encoded, block: slice) -> np.ndarray:
        postings, common = self._postings, encoded.common[block]
        starts, terms, weights = encoded.rare.part(block)
        if isinstance(postings.split, Minima):
            lists = postings.by_term[terms]
            overlaps = postings.split.overlap(lists.data, weights.repeat(np.diff(lists.indptr)))
            shape = len(common), len(self._halves)
            # Making the matrix dense adds up the entries that fall in one place.
            table = sparse.csr_matrix(
                (overlaps, lists.indices, lists.indptr[starts]), shape
            ).toarray()
            if common.size:
                from scipy.spatial.distance import cdist

                table += (abs(common).sum(axis=1)[:, None] + self._common_sizes) / 2
                table -= cdist(common, postings.common, "cityblock") / 2
            return table
        from sklearn.utils.extmath import safe_sparse_dot

        rare = sparse.csr_matrix((weights, terms, starts), (len(common), postings.by_term.shape[0]))
        table = safe_sparse_dot(rare, postings.by_term, dense_output=True)
        if common.size:
            table += matmul(common, self._common_by_column)
        return table

    def _crowded(self, passed: np.ndarray, k: int) -> list[int]:
        """The lines of a table for which it is quicker to take every row's distance."""
        most = len(self._halves) // _PAIR_COST + _LINE_COST + 4 * k
        if np.count_nonzero(passed) <= most:
            return []
        return np.flatnonzero(np.count_nonzero(passed, axis=1) > most).tolist()

    def _measure(self, query: Query, owners: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The distance from each query `owners[i]` to the row `rows[i]`."""
        usual = self._rows.nnz // len(self._halves) + query.rows.nnz // query.size + 1
        distances, formula = np.empty(len(rows)), self._metric.formula
        queries = query.rows.astype(np.float64, copy=False)
        for some in pieces(len(rows), _MEASURED_VALUES // usual):
            pairs, is_sound = (self._rows[rows[some]], queries[owners[some]]), False
            if self._postings.of_directions:
                # Only one of the formula's sums needs the pair, and only its shared columns.
                products = Lists.of(pairs[0].multiply(pairs[1]))
                squares = self._squares[rows[some]], Lists.of(queries).squares()[owners[some]]
                with np.errstate(all="ignore"):
                    sums = products.totals_in_order(products.values), *squares
                    distances[some], is_sound = formula.finish(sums), formula.is_sound(sums).all()
            if not is_sound:
                distances[some] = self._metric.paired(*pairs)
        return distances

    def _all_distances(
        self, query: Query, queries: Lists, numbers: list[int]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each of these queries with its distance to every row, summed column by column."""
        if not numbers:
            return
        split, formula, n_rows = self._postings.split, self._metric.formula, len(self._halves)
        (_, columns, rows, values, squares), alone = self._by_column
        lows = np.append(columns.searchsorted(queries.places), 0)
        highs = columns.searchsorted(queries.places, side="right")
        query_squares = queries.squares()
        is_empty = queries.starts[:-1] == queries.starts[1:]
        firsts = np.where(is_empty, len(columns), lows[queries.starts[:-1]])

        def add_unshared(totals: np.ndarray, start: int, stop: int) -> None:
            if alone is not None:
                np.add.at(totals, rows[start:stop], alone[start:stop])

        # In this order, the queries share the sums over the columns before their first.
        before, reached = np.zeros(n_rows), 0
        for number in sorted(numbers, key=firsts.__getitem__):
            add_unshared(before, reached, firsts[number])
            start = reached = firsts[number]
            totals = before.copy()
            for entry in range(*queries.starts[number : number + 2]):
                shared, target = slice(lows[entry], highs[entry]), queries.values[entry]
                add_unshared(totals, start, shared.start)
                updated = totals[rows[shared]] + first_term(formula, values[shared], target)
                if alone is not None:
                    totals += first_term(formula, 0.0, target)
                totals[rows[shared]], start = updated, shared.stop
            add_unshared(totals, start, len(columns))
            with np.errstate(all="ignore"):
                sums = split.sums(totals, squares, query_squares[number])
                distances, unsound = formula.finish(sums), ~formula.is_sound(sums)
            if self._postings.of_directions:
                is_zero = self._postings.halves == 0
                if not queries.values[slice(*queries.starts[number : number + 2])].any():
                    yield number, 1.0 - is_zero
                    continue
                distances[is_zero], unsound[is_zero] = 1.0, False
            if len(again := np.flatnonzero(unsound)):
                distances[again] = self._measure(query, np.full(len(again), number), again)
            yield number, distances

    @cached_property
    def _by_column(self) -> tuple[ByColumn, np.ndarray | None]:
        """All the stored values, and the term of each where the query has 0, unless that is 0."""
        by_column = ByColumn.of(
            self._postings.rows, len(self._halves), self._postings.of_directions
        )
        by_column = by_column._replace(rows=by_column.rows.astype(np.intp))
        if self._postings.of_directions:
            return by_column, None
        return by_column, first_term(self._metric.formula, by_column.values, 0.0)

    @cached_property
    def _squares(self) -> np.ndarray:
        return self._postings.rows.squares()

    @cached_property
    def _common_sizes(self) -> np.ndarray:
        return abs(self._postings.common).sum(axis=1)

    @cached_property
    def _common_by_column(self) -> np.ndarray:
        return self._postings.common.T.copy()


class _Found:
    """The pairs that may be in the answer, and the number within each query's radius."""

    def __init__(self, query: Query) -> None:
        self._query, self._radii = query, query.limits()
        self._counts = np.zeros(query.size, np.int64)
        self._pairs: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def add_pairs(self, owners: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> None:
        kept = (distances <= self._radii[owners]) & self._query.selector.is_member(owners, rows)
        self._counts += np.bincount(owners[kept], minlength=len(self._counts))
        if not self._query.k:
            kept &= self._counts[owners] <= self._query.width  # the rest have no room to be listed
        self._pairs.append((owners[kept], distances[kept], rows[kept]))

    def add_line(self, number: int, distances: np.ndarray) -> None:
        """Take one query's distances to all the rows, and keep no more than its answer needs."""
        query, limit = self._query, self._radii[number]
        if query.selector.restricts():
            distances[~query.selector.is_member(number, np.arange(len(distances)))] = np.nan
        limits = np.minimum(limit, covering(distances[None], query.k) if query.k else [np.inf])
        rows = np.flatnonzero(_passing(distances[None], limits, limits, query))
        self._counts[number] = len(rows)
        if query.k or len(rows) <= query.width:
            self._pairs.append((np.full(len(rows), number), distances[rows], rows))

    def output(self) -> Output:
        owners, distances, rows = map(np.concatenate, zip(*self._pairs, strict=True))
        output = Output.of_pairs(owners, distances, rows, self._query.size, self._query.width)
        return output._replace(counts=self._counts)


def _passing(table: np.ndarray, highest: np.ndarray, ties: Any, query: Query) -> np.ndarray:
    """Mark the entries up to each line's highest, but few more than k that equal its tie.

    A tie is the greatest entry that could pass, and the rows that have it are at one distance.
    """
    if not query.k or not (is_capped := highest >= ties).any():
        return table <= highest[:, None]
    below = np.where(is_capped, np.nextafter(ties, -np.inf), highest)
    return within_but_late_ties(table, highest, below, query.k + query.selector.restricts())


def _is_whole(values: np.ndarray, halves: np.ndarray) -> bool:
    """Whether these are whole numbers, whose sums are too small for two to share a square root."""
    return bool(halves.max() < 2.0**46 and (np.rint(values) == values).all())
