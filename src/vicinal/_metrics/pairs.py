"""Pairs of rows, laid out so that NumPy adds up their terms in the order that a kernel does.

A formula's `step`, given whole arrays and sums of zero, returns every term of every pair at once.
What remains is to add each pair's terms from the first column to the last. `numpy.sum` along a row
would add them as a tree, which gives other bits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

# Values in one block of pairs: few enough that a formula's temporary arrays stay in the cache.
_BLOCK = 2**15
# With fewer pairs than this side by side, adding one column at a time is mostly overhead.
_FEW_PAIRS = 8
# Stored values in one block of sparse pairs. Slicing a sparse matrix is slow, so these are larger.
_SPARSE_BLOCK = 2**17


def by_column(rows: np.ndarray) -> np.ndarray:
    """The rows in float64, transposed so that each column is contiguous."""
    return np.ascontiguousarray(rows.T, dtype=np.float64)


def ordered_sum(terms: np.ndarray) -> np.ndarray:
    """Add along the first axis, from the first term to the last."""
    if terms.size < _FEW_PAIRS * len(terms):
        return np.add.accumulate(terms)[-1]
    # NumPy only sums as a tree along the axis that is contiguous in memory.
    return np.add.reduce(np.ascontiguousarray(terms))


class Pairs:
    """Dense rows and queries. Axis 0 is the column, and the others broadcast against each other."""

    def __init__(self, values: np.ndarray, targets: np.ndarray) -> None:
        self.values, self.targets = values, targets

    def columns(self) -> Any:
        """The number of each term's column."""
        return (slice(None), *[None] * (self.values.ndim - 1))

    def terms(self, formula: Any) -> tuple[np.ndarray, ...]:
        """The terms of each of the formula's sums."""
        return formula.step(formula.start(0.0), self.values, self.targets, self.columns())

    def sums(self, formula: Any) -> tuple[np.ndarray, ...]:
        """The formula's sums for each pair."""
        return tuple(map(self.total, self.terms(formula)))

    def total(self, terms: np.ndarray) -> np.ndarray:
        """Add up each pair's terms in order."""
        return ordered_sum(terms)

    def largest(self, terms: np.ndarray) -> np.ndarray:
        """The largest of each pair's terms, none of which is negative."""
        return np.maximum.reduce(terms)

    def divided(self, terms: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Each pair's terms over that pair's unit, where a unit of 0 counts as 1."""
        return terms / (units + (units == 0))

    def holding(self, values: np.ndarray, targets: Any) -> "Pairs":
        """The same pairs with other values."""
        return Pairs(values, targets)

    def chosen(self, mask: np.ndarray) -> "Pairs":
        """The pairs that `mask` marks."""
        shape = len(self.values), *mask.shape
        return Pairs(*(np.broadcast_to(x, shape)[:, mask] for x in (self.values, self.targets)))


class SparsePairs(Pairs):
    """Sparse pairs end to end, each over the columns that either row has. The rest would add 0."""

    def __init__(self, values: np.ndarray, targets: np.ndarray, lengths: np.ndarray) -> None:
        super().__init__(values, targets)
        self._lengths = lengths
        self._owners = np.repeat(np.arange(len(lengths)), lengths)

    @classmethod
    def of(cls, rows: Any, queries: Any) -> "SparsePairs":
        """Align two CSR matrices of one shape, each with its columns in order."""
        # As the real and imaginary parts of one sum, the two values of a column come out together.
        aligned = rows + queries * np.complex128(1j)
        return cls(aligned.data.real, aligned.data.imag, np.diff(aligned.indptr))

    def total(self, terms: np.ndarray) -> np.ndarray:
        return np.bincount(self._owners, terms, len(self._lengths)).astype(np.float64, copy=False)

    def largest(self, terms: np.ndarray) -> np.ndarray:
        largest = np.zeros(len(self._lengths))
        np.maximum.at(largest, self._owners, terms)
        return largest

    def divided(self, terms: np.ndarray, units: np.ndarray) -> np.ndarray:
        return super().divided(terms, units[self._owners])

    def holding(self, values: np.ndarray, targets: Any) -> Pairs:
        return SparsePairs(values, targets, self._lengths)

    def chosen(self, mask: np.ndarray) -> Pairs:
        kept = mask[self._owners]
        return SparsePairs(self.values[kept], self.targets[kept], self._lengths[mask])


Measure = Callable[[Pairs], np.ndarray]


@np.errstate(all="ignore")
def paired(measure: Measure, rows: Any, queries: Any) -> np.ndarray:
    """Measure row i against query i, a block of pairs at a time."""
    n_pairs, is_dense = rows.shape[0], isinstance(rows, np.ndarray)
    if is_dense:
        step = _pairs_per_block(rows.shape[1])
    else:
        step = max(1, n_pairs * _SPARSE_BLOCK // (rows.nnz + queries.nnz + 1))
    distances = np.empty(n_pairs)
    for start in range(0, n_pairs, step):
        block = slice(start, start + step)
        x, y = (rows, queries) if n_pairs <= step else (rows[block], queries[block])
        pairs = Pairs(by_column(x), by_column(y)) if is_dense else SparsePairs.of(x, y)
        distances[block] = measure(pairs)
    return distances


@np.errstate(all="ignore")
def pairwise(measure: Measure, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Measure every row against every query, a block of pairs at a time."""
    (n_rows, n_columns), n_queries = rows.shape, len(queries)
    row_step, targets = _pairs_per_block(n_columns), by_column(queries)[:, :, None]
    if 0 < n_rows * n_queries <= row_step:
        return measure(Pairs(by_column(rows)[:, None], targets))
    distances = np.empty((n_queries, n_rows))
    for first in range(0, n_rows, row_step):
        values = by_column(rows[first : first + row_step])[:, None]
        query_step = max(1, row_step // values.shape[2])
        for start in range(0, n_queries, query_step):
            block = slice(start, start + query_step)
            distances[block, first : first + row_step] = measure(Pairs(values, targets[:, block]))
    return distances


def _pairs_per_block(n_columns: int) -> int:
    return max(1, _BLOCK // n_columns)
