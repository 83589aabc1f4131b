"""For each missing value, the k nearest rows that have a value in its column: its *donors*.

Each missing value is a search with a restriction of its own, but those of one query share their
distances. So a block of queries gets a table of lower bounds to all the rows, and then:

1. The rows with the least bounds are measured, a few more than k. They usually include k donors
   for each of the query's missing values.
2. A value that is still short of donors takes the least bounds among its own column's rows.
3. If a row that was not measured could still be among the k, all such rows are measured.

The answer is that of a full scan, in order of distance and then of row number.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vicinal._metrics import Metric
from vicinal._metrics.distances.nan_euclidean import MeanSquares
from vicinal._search.results import Nearest
from vicinal._search.selection import kth_least, least_of_groups, places_within

# Bounds held at once by one thread, and the fewest queries that keep a matrix product efficient.
_TABLE_SIZE, _FEWEST_QUERIES = 2**20, 32
# Values copied out at a time to be measured.
_MEASURED_VALUES = 2**15
# Step 1 does not aim to serve a column that fewer than this part of the rows have.
_RAREST = 0.15
# Beyond these, float32 would overflow or its rounding would rule nothing out.
_FLOAT32_LARGEST, _FLOAT32_WIDEST = 1e15, 20_000


class Table(NamedTuple):
    """What is known of the distances from some queries to all the rows."""

    lower: np.ndarray  # (queries, rows); NaN where there is no distance
    limit: Callable[[np.ndarray], np.ndarray]  # the highest bound of a row at each distance
    measure: Callable[[np.ndarray, np.ndarray], np.ndarray]  # from query and row numbers

    @classmethod
    def of_distances(cls, distances: np.ndarray) -> "Table":
        return cls(distances, np.asarray, lambda queries, rows: distances[queries, rows])


class NanEuclideanTables:
    """Bounds from matrix products: in float32, until that has let too many rows through."""

    def __init__(self, rows: np.ndarray, metric: Metric, queries: np.ndarray) -> None:
        self._rows, self._metric = rows, metric
        largest = max(
            abs(extreme.reduce(part, None, initial=0))
            for part in (rows, queries)
            for extreme in (np.fmin, np.fmax)
        )
        fits = largest < _FLOAT32_LARGEST and rows.shape[1] < _FLOAT32_WIDEST
        self._is_coarse, self._local = fits, threading.local()
        self._mean_squares = MeanSquares(rows, np.float32 if fits else np.float64)

    def table(self, queries: np.ndarray) -> Table:
        """The table of some queries, which holds until this thread asks for another."""
        mean_squares, n_columns = self._mean_squares, queries.shape[1]
        # Each thread keeps its table, since fresh memory takes longer to touch than to fill.
        held = getattr(self._local, "table", None)
        if held is None or held.dtype != mean_squares.dtype or len(held) < len(queries):
            shape = len(queries) + 1, len(self._rows)
            held = self._local.table = np.empty(shape, mean_squares.dtype)
        lower = self._lower_for(mean_squares, queries)(queries, held[: len(queries)])

        def limit(distances: np.ndarray) -> np.ndarray:
            return distances * distances / n_columns + mean_squares.underflow

        def measure(owners: np.ndarray, rows: np.ndarray) -> np.ndarray:
            if self._is_coarse and len(rows) > lower.size / 16 + 64 * len(queries):
                self._is_coarse, self._mean_squares = False, MeanSquares(self._rows, np.float64)
            distances, step = np.empty(len(rows)), 1 + _MEASURED_VALUES // n_columns
            for start in range(0, len(rows), step):
                some = slice(start, start + step)
                distances[some] = self._metric.paired(self._rows[rows[some]], queries[owners[some]])
            return distances

        return Table(lower, limit, measure)

    def _lower_for(self, mean_squares: MeanSquares, queries: np.ndarray) -> Callable:
        """The quickest bounds for these queries, which are quicker if all lack the same columns."""
        present = ~np.isnan(queries)
        if len(queries) < _FEWEST_QUERIES // 2 or (present != present[0]).any():
            return mean_squares.lower
        key = mean_squares.dtype, present[0].tobytes()
        if getattr(self._local, "key", None) != key:
            self._local.key, self._local.lower = key, mean_squares.for_pattern(present[0])
        return self._local.lower


class Donors:
    """The search for k donors among rows whose values are `present`, of shape (rows, columns)."""

    def __init__(self, present: np.ndarray, k: int) -> None:
        self._present, self._k = np.ascontiguousarray(present.T), k
        self._n_donors = self._present.sum(axis=1)
        self.block_size = max(_FEWEST_QUERIES, _TABLE_SIZE // max(present.shape))

    def search(self, table: Table, owners: np.ndarray, columns: np.ndarray) -> Nearest:
        """Find the donors of the value in `columns[i]` of query `owners[i]`, padded (inf, -1)."""
        k, n_rows = self._k, self._present.shape[1]
        # So many rows hold k donors, with over two standard deviations to spare. One more may be
        # the query itself, and the last only shows that no other row is as near.
        rates = self._n_donors[columns] / n_rows
        rate = rates[rates >= _RAREST].min(initial=1)
        count = int((k + 2.5 * np.sqrt(k * (1 - rate))) / rate) + 3
        # Where measuring a row is cheap beside step 2, take more, to get past ties.
        count += min(k, n_rows // (64 * len(self._present)))
        least = least_of_groups(table.lower, count)
        limits = np.maximum(kth_least(least, count), table.limit(np.zeros(1)))
        every_query = np.arange(len(table.lower))
        found = self._within(table, table.lower, least, limits, every_query, owners, columns)
        short = np.flatnonzero(table.limit(found.distances[:, -1]) > limits[owners])
        step = max(1, _TABLE_SIZE // n_rows)
        for start in range(0, len(short), step):
            some = short[start : start + step]
            found.distances[some], found.rows[some] = self._singly(
                table, owners[some], columns[some]
            )
        return found

    def _singly(self, table: Table, owners: np.ndarray, columns: np.ndarray) -> Nearest:
        """Steps 2 and 3, with a line of bounds for each missing value."""
        lower = table.lower[owners]
        with np.errstate(invalid="ignore"):
            # 0 / 0 makes NaN of the rows that lack the column, far sooner than a mask would.
            lower += np.divide(0, self._present[columns], dtype=lower.dtype)
        least, lines = least_of_groups(lower, self._k + 1), np.arange(len(lower))
        limits = kth_least(least, self._k + 1)
        found = self._within(table, lower, least, limits, owners, lines, columns)
        needed = table.limit(found.distances[:, -1])
        if len(short := np.flatnonzero(needed > limits)):
            found.distances[short], found.rows[short] = self._within(
                table,
                lower[short],
                least[short],
                needed[short],
                owners[short],
                lines[: len(short)],
                columns[short],
            )
        return found

    def _within(
        self,
        table: Table,
        lower: np.ndarray,
        least: np.ndarray,
        limits: np.ndarray,
        queries: np.ndarray,
        lines: np.ndarray,
        columns: np.ndarray,
    ) -> Nearest:
        """Measure the rows whose bounds are within the limits, and pick each value's donors.

        Line j of `lower` belongs to query `queries[j]`, and missing value i to line `lines[i]`.
        `least` is the `least_of_groups` of `lower`.
        """
        n_lines, n_rows = lower.shape
        with np.errstate(over="ignore"):
            rounded_up = np.nextafter(limits.astype(lower.dtype), np.inf)
        places = np.ravel_multi_index(places_within(lower, least, rounded_up), lower.shape)
        owners, rows = np.divmod(np.sort(places), n_rows)
        if (np.diff(queries) > 0).all():
            distances = table.measure(queries[owners], rows)
        else:
            pairs, places = np.unique(queries[owners] * n_rows + rows, return_inverse=True)
            distances = table.measure(*np.divmod(pairs, n_rows))[places]
        order = np.lexsort((distances, owners))
        distances, rows = distances[order], rows[order]
        ends = np.searchsorted(owners, np.arange(n_lines + 1))

        found = Nearest(np.full((len(lines), self._k), np.inf), np.full((len(lines), self._k), -1))
        # Each value goes down its line's rows, twice as many each time, until it has k donors.
        firsts, lasts, width = ends[lines], ends[lines + 1], 2 * self._k + 8
        counts = np.zeros(len(lines), np.int64)
        while len(values := np.flatnonzero((counts < self._k) & (firsts < lasts))):
            places = firsts[values, None] + np.arange(width)
            is_donor = places < lasts[values, None]
            is_donor &= self._present[columns[values, None], rows.take(places, mode="clip")]
            ranks = is_donor.cumsum(axis=1) + counts[values, None]
            is_donor &= ranks <= self._k
            at, taken = (values[is_donor.nonzero()[0]], ranks[is_donor] - 1), places[is_donor]
            found.distances[at], found.rows[at] = distances[taken], rows[taken]
            counts[values] = ranks[:, -1]
            firsts[values] += width
            width = min(2 * width, max(width, _TABLE_SIZE // len(values)))
        return found
