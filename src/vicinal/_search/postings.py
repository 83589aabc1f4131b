"""Sparse rows by column, as both sparse engines search them.

Each supported distance splits into a *half* for each row and an *overlap*, summed over the columns
that the two rows share:

    Euclidean   distance**2 / 2 = |x|**2 / 2 + |y|**2 / 2 - sum(x * y)
    Manhattan   distance / 2    = |x|_1 / 2  + |y|_1 / 2  - sum(min(|x|, |y|) where signs agree)
    cosine      distance       >= Euclidean's right-hand side, for rows scaled to length 1

No overlap exceeds the two halves, so shrinking the halves by the rounding error makes the
right-hand side a lower bound. Only the rows that it cannot rule out are measured, by the same
formula as dense rows and to the same bits.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from vicinal._jit import jittable
from vicinal._metrics import Metric
from vicinal._metrics.formulas import Lanes
from vicinal._metrics.norms import TINY, Cosine
from vicinal._search.points import rounding
from vicinal._search.results import owners

# A column that this part of the rows has (a stop word) is quicker to add up as one vector.
_COMMON = 1 / 10
# A common column whose values lie this many times their spread from 0 is moved to 0.
_OFFSET = 8


class Products(NamedTuple):
    """The split of Euclidean distance."""

    divisor: float = 2.0

    def overlap(self, value: Lanes, target: Lanes) -> Lanes:
        return value * target

    def bound(self, distance: Lanes) -> Lanes:
        """The right-hand side at this distance."""
        return distance * distance / self.divisor

    def sums(self, total: Lanes, row_square: Lanes, query_square: Lanes) -> tuple:
        """All the formula's sums, from the first and each row's own sum of squares."""
        return (total,)


class Minima(NamedTuple):
    """The split of Manhattan distance."""

    divisor: float = 2.0

    def overlap(self, value: Lanes, target: Lanes) -> Lanes:
        return np.maximum(np.minimum(value * np.copysign(1.0, target), abs(target)), 0.0)

    def bound(self, distance: Lanes) -> Lanes:
        return distance / self.divisor

    def sums(self, total: Lanes, row_square: Lanes, query_square: Lanes) -> tuple:
        return (total,)


class Directions(NamedTuple):
    """The split of cosine distance."""

    divisor: float = 1.0

    def overlap(self, value: Lanes, target: Lanes) -> Lanes:
        return value * target

    def bound(self, distance: Lanes) -> Lanes:
        return distance / self.divisor

    def sums(self, total: Lanes, row_square: Lanes, query_square: Lanes) -> tuple:
        return total, row_square, query_square


@jittable
def first_term(formula: Any, value: Lanes, target: Lanes) -> Lanes:
    """One column's part of a formula's first sum, the only one that depends on both rows."""
    return formula.step(formula.start(0.0), value, target, 0)[0]


class Lists(NamedTuple):
    """Compressed rows or columns: list ``i`` is entries ``starts[i]:starts[i + 1]``."""

    starts: np.ndarray
    places: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, rows: Any) -> Self:
        """A CSR matrix, in the types that kernels take."""
        starts, places = (x.astype(np.int64, copy=False) for x in (rows.indptr, rows.indices))
        return cls(starts, places, rows.data.astype(np.float64, copy=False))

    def totals(self, terms: np.ndarray) -> np.ndarray:
        """The sum of each list's terms, added in any order."""
        totals, is_used = np.zeros(len(self.starts) - 1), self.starts[1:] > self.starts[:-1]
        totals[is_used] = np.add.reduceat(terms, self.starts[:-1][is_used], dtype=np.float64)
        return totals

    def totals_in_order(self, terms: np.ndarray) -> np.ndarray:
        """The same, added in order as a formula does, which is slower."""
        totals = np.bincount(owners(self.starts), terms, len(self.starts) - 1)
        return totals.astype(np.float64, copy=False)

    def squares(self) -> np.ndarray:
        return self.totals_in_order(self.values * self.values)

    def part(self, block: slice) -> Self:
        """A run of the lists."""
        starts = self.starts[block.start : block.stop + 1]
        entries = slice(starts[0], starts[-1])
        return type(self)(starts - starts[0], self.places[entries], self.values[entries])

    def longest(self) -> int:
        return int(np.diff(self.starts).max())


class Encoded(NamedTuple):
    """Rows as the split takes them."""

    rare: Lists  # by term, without the common columns and those that no indexed row has
    common: np.ndarray  # (rows, common columns)
    halves: np.ndarray  # not yet shrunk
    error: float  # the relative error to allow for


class Postings:
    """For each column, the rows that have it."""

    def __init__(self, rows: sparse.csr_matrix, metric: Metric) -> None:
        self.rows, (n_rows, n_columns) = Lists.of(rows), rows.shape
        self.of_directions = isinstance(metric.formula, Cosine)
        is_manhattan = metric.norm is not None and metric.norm.p == 1
        self.split: Any = (
            Directions if self.of_directions else Minima if is_manhattan else Products
        )()
        self.any_negative = bool(rows.data.min(initial=0) < 0)
        self._longest = self.rows.longest()

        # A term is a column's number. Where that would leave most unused, as in a vast hashed
        # width, it is the column's rank among those in use.
        self._columns, terms = None, self.rows.places
        if n_columns > 4 * rows.nnz + 1024:
            self._columns, terms = np.unique(terms, return_inverse=True)
            n_columns = len(self._columns)
        counts = np.bincount(terms, minlength=n_columns + 1)  # the last is for unknown columns
        is_common = counts >= _COMMON * (n_rows + 32)
        # For each term, its place among the common columns; -1 if rare, and -2 if unused.
        places = np.where(is_common, is_common.cumsum() - 1, -1 - (counts == 0))
        self._places = places.astype(np.int32)
        self._n_common, self._origin = int(is_common.sum()), None
        if self._n_common and not self.of_directions:
            sample = Lists.of(rows[:: 1 + n_rows // 64])
            self._origin = _origin_of(self.encode(sample).common)
        (starts, places, values), self.common, self.halves, self.error = self.encode(
            self.rows, terms
        )
        by_row = sparse.csr_matrix((values, places, starts), (n_rows, len(counts)))
        self.by_term: sparse.csr_matrix = by_row.T.tocsr()

    def encode(self, rows: Lists, terms: np.ndarray | None = None) -> Encoded:
        """Split rows into their rare and common columns, and take their halves."""
        terms = self._terms_of(rows.places) if terms is None else terms
        weights = _normalised(rows) if self.of_directions else rows.values
        size = np.abs if isinstance(self.split, Minima) else np.square
        places, n_rows = self._places[terms], len(rows.starts) - 1
        rare, common = Lists(rows.starts, terms, weights), np.zeros((n_rows, self._n_common))
        sizes, others = size(weights), np.flatnonzero(places != -1)
        if len(others):
            starts, is_rare = rows.starts - others.searchsorted(rows.starts), places == -1
            rare = Lists(starts, terms[is_rare], weights[is_rare])
            is_common = places[others] >= 0
            entries, of_entries = others[is_common], owners(rows.starts - starts)[is_common]
            common[of_entries, places[entries]], sizes[entries] = weights[entries], 0
        if self._origin is not None:
            common -= self._origin
        halves = (rows.totals(sizes) + size(common).sum(axis=1)) / 2
        return Encoded(
            rare, common, halves, rounding(self._longest + rows.longest() + self._n_common)
        )

    def _terms_of(self, columns: np.ndarray) -> np.ndarray:
        if self._columns is None:
            return columns
        ranks = self._columns.searchsorted(columns)
        is_known = np.append(self._columns, -1)[ranks] == columns
        return np.where(is_known, ranks, len(self._columns))


class ByColumn(NamedTuple):
    """The stored values of each chunk of rows, in order of column and then of row.

    Adding them to their rows' totals in that order gives the formula's own sums, for every row at
    once. That is the way to tell apart rows that are too nearly tied for any bound.
    """

    starts: np.ndarray  # (chunks + 1,)
    columns: np.ndarray
    rows: np.ndarray  # within the chunk
    values: np.ndarray
    squares: np.ndarray  # (rows,): each row's own sum of squares, where the formula needs it

    @classmethod
    def of(cls, rows: Lists, chunk: int, with_squares: bool) -> Self:
        n_rows, n_entries = len(rows.starts) - 1, len(rows.places)
        stored = cls(
            np.append(rows.starts[:-1:chunk], n_entries),
            np.empty(n_entries, np.int64),
            np.empty(n_entries, np.uint32),
            np.empty(n_entries),
            rows.squares() if with_squares else np.zeros(n_rows),
        )
        for number, first in enumerate(range(0, n_rows, chunk)):
            some, entries = (
                rows.part(slice(first, first + chunk)),
                slice(*stored.starts[number:][:2]),
            )
            order = _stable_order(some.places)
            stored.columns[entries], stored.values[entries] = some.places[order], some.values[order]
            stored.rows[entries] = owners(some.starts)[order]
        return stored


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """As a stable `argsort`. Sorting each key together with its place is several times quicker."""
    bits = len(keys).bit_length()
    if bits + int(keys.max(initial=0)).bit_length() > 63:
        return keys.argsort(kind="stable")
    return np.sort(keys << bits | np.arange(len(keys))) & (1 << bits) - 1


def _origin_of(sample: np.ndarray) -> np.ndarray | None:
    """A middle value of each column that is far from 0, such as a timestamp, and otherwise 0.

    Moving a column changes no difference, but its offset would swamp the halves' rounding.
    """
    low, middle, high = np.sort(sample, axis=0)[np.array([1, 2, 3]) * len(sample) // 4]
    origin = np.where(abs(middle) > _OFFSET * (high - low), middle, 0.0)
    return origin if origin.any() else None


@np.errstate(all="ignore")
def _normalised(rows: Lists) -> np.ndarray:
    """The values of the rows scaled to length 1."""
    values, lengths = rows.values, np.diff(rows.starts)
    squares = rows.totals(values * values)
    if ((squares < TINY) & (lengths > 0)).any():
        # Dividing by the largest value first keeps the squares from vanishing.
        largest = np.zeros(len(lengths))
        np.maximum.at(largest, owners(rows.starts), np.abs(values))
        values = values / (largest + (largest == 0)).repeat(lengths)
        squares = np.maximum(rows.totals(values * values), 1)
    return values / np.sqrt(squares).repeat(lengths)
