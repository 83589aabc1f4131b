"""Sparse rows with no compiler: a sparse product bounds every pair, and NumPy measures a few.

`postings` derives the bound. A query that it leaves with many rows, because they tie or nearly do,
gets its true distance to every row instead.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from vicinal._blas import matmul
from vicinal._metrics import Metric
from vicinal._metrics.norms import TINY
from vicinal._search.engines import Engine
from vicinal._search.postings import ByColumn, Encoded, Lists, Minima, Postings
from vicinal._search.query import Query
from vicinal._search.results import Output, in_blocks
from vicinal._search.selection import covering
from vicinal._search.threads import pieces

_TABLE = 2**18  # bounds held at once, few enough to stay in the processor's cache
_TABLES_PER_TASK = 16
_MEASURED_VALUES = 2**18  # copied out at a time to be measured
# Measuring one pair takes about as long as going through this many rows by column.
_PAIR_COST = 40


class SparseProduct(Engine):
    def __init__(self, rows: sparse.csr_matrix, metric: Metric) -> None:
        self._rows, self._metric = rows, metric
        self._postings = postings = Postings(rows, metric)
        # Whole numbers that are small enough add up with no rounding at all.
        self._is_whole = not postings.of_directions and _is_whole(rows.data, postings.halves)
        self._halves = postings.halves
        self._per_table = max(1, _TABLE // max(postings.common.shape))
        if postings.of_directions:
            self._halves = np.full(rows.shape[0], 0.5)  # a zero row too is at 1 from the others

    def search(self, query: Query) -> Output:
        return in_blocks(self._search_block, query, self._per_table * _TABLES_PER_TASK)

    def _search_block(self, query: Query) -> Output:
        queries, found = Lists.of(query.rows), _Found(query)
        encoded = self._postings.encode(queries)
        is_exact = self._is_whole and _is_whole(queries.values, encoded.halves)
        proposed, crowded = [], []
        for block in pieces(query.size, self._per_table):
            table, passed = self._screen(query, encoded, block, is_exact)
            for line in self._crowded(passed, encoded.halves[block], query.k or 0):
                passed[line], number = False, block.start + line
                if is_exact:
                    totals = 2 * (table[line] + encoded.halves[number])
                    found.add_line(number, self._metric.formula.finish((totals,)))
                else:
                    crowded.append(number)
            proposed.append(np.flatnonzero(passed) + block.start * len(self._halves))
        owners, rows = np.divmod(np.concatenate(proposed), len(self._halves))
        found.add_pairs(owners, self._measure(query, owners, rows), rows)
        for number, distances in self._all_distances(query, queries, crowded):
            found.add_line(number, distances)
        return found.output()

    @np.errstate(over="ignore")
    def _screen(
        self, query: Query, encoded: Encoded, block: slice, is_exact: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of a block of queries, less each query's own half; and which of them pass."""
        table, halves = self._overlaps(encoded, block), encoded.halves[block]
        error, selector = 0.0 if is_exact else encoded.error, query.selector
        np.subtract(self._halves * (1 - error), table, out=table)
        if selector.reads_rows():
            numbers = np.arange(block.start, block.stop)[:, None]
            np.copyto(table, np.nan, where=~selector.is_member(numbers, np.arange(table.shape[1])))
        radii = query.limits()[block] * (1 + encoded.error)
        highest = self._postings.split.bound(radii) + TINY - halves * (1 - error)
        if query.k:
            # A bound falls short by at most twice the error of the two halves, and a row's half is
            # at most twice the query's half plus twice the right-hand side.
            kth = covering(table, query.k + selector.restricts())
            if not is_exact:
                kth += 16 * error * (halves + abs(kth + halves)) + TINY
            highest = np.minimum(highest, kth)
        return table, table <= highest[:, None]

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

    def _crowded(self, passed: np.ndarray, halves: np.ndarray, k: int) -> list[int]:
        """The lines of a table for which it is quicker to take every row's distance."""
        most = len(self._halves) // _PAIR_COST + 2 * k + 16
        # Under cosine, the table does not know that a zero query is at 0 from zero rows.
        is_crowded = (halves == 0) & self._postings.of_directions
        if np.count_nonzero(passed) > most:
            is_crowded |= np.array([np.count_nonzero(line) for line in passed]) > most
        return np.flatnonzero(is_crowded).tolist()

    def _measure(self, query: Query, owners: np.ndarray, rows: np.ndarray) -> np.ndarray:
        usual = self._rows.nnz // len(self._halves) + query.rows.nnz // query.size + 1
        distances = np.empty(len(rows))
        for some in pieces(len(rows), _MEASURED_VALUES // usual):
            distances[some] = self._metric.paired(self._rows[rows[some]], query.rows[owners[some]])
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
        query_squares = queries.totals(queries.values * queries.values)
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
                updated = totals[rows[shared]] + split.term(values[shared], target)
                if alone is not None:
                    totals += split.term(0.0, target)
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
        by_column = ByColumn.of(self._postings.rows, len(self._halves))
        by_column = by_column._replace(rows=by_column.rows.astype(np.intp))
        if self._postings.of_directions:
            return by_column, None
        return by_column, self._postings.split.term(by_column.values, 0.0)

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
        self._pairs.append((owners[kept], distances[kept], rows[kept]))

    def add_line(self, number: int, distances: np.ndarray) -> None:
        """Take one query's distances to all the rows, and keep no more than its answer needs."""
        query, limit = self._query, self._radii[number]
        if query.selector.restricts():
            distances[~query.selector.is_member(number, np.arange(len(distances)))] = np.nan
        if query.k:
            limit = min(limit, covering(distances[None], query.k)[0])
        rows = np.flatnonzero(distances <= limit)
        self._counts[number] = len(rows)
        if query.k:
            # Of the rows that tie at the limit, only the first k can answer.
            is_tied = distances[rows] == limit
            rows = np.append(rows[~is_tied], rows[is_tied][: query.k])
        if query.k or len(rows) <= query.width:
            self._pairs.append((np.full(len(rows), number), distances[rows], rows))

    def output(self) -> Output:
        owners, distances, rows = map(np.concatenate, zip(*self._pairs, strict=True))
        output = Output.of_pairs(owners, distances, rows, self._query.size, self._query.width)
        return output._replace(counts=self._counts)


def _is_whole(values: np.ndarray, halves: np.ndarray) -> bool:
    """Whether these are whole numbers, whose sums are too small for two to share a square root."""
    return bool(halves.max() < 2.0**46 and (np.rint(values) == values).all())
