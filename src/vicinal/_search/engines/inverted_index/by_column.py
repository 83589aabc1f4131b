"""Every row's true distance, summed column by column for a group of queries at once.

Each query of a group has a SIMD lane, and each row of a chunk has a vector of totals. A stored
value in a column that no query has adds to one row's totals. A column that some query has adds to
every row's. Taken in order of column, that is each pair's own sum, to the bit.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from vicinal._jit import int64, jittable, uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import bits, lesser, load, lowest_bit, splat, store
from vicinal._search.engines.inverted_index.aligning import Aligner
from vicinal._search.kernels.in_order import InOrder
from vicinal._search.postings import ByColumn, Lists, first_term
from vicinal._search.result_sets import ResultSet
from vicinal._search.results import owners

GROUP = 8  # queries
CHUNK = 448  # rows, whose totals fit in the smallest cache


class Groups(NamedTuple):
    """For each group of queries, the columns that any of them has."""

    starts: np.ndarray  # (groups + 1,)
    columns: np.ndarray
    targets: np.ndarray  # (columns, GROUP)
    squares: np.ndarray  # each query's own sum of squares, padded to whole groups

    @classmethod
    def of(cls, queries: Lists) -> Self:
        n_groups = -(-(len(queries.starts) - 1) // GROUP)
        groups, lanes = np.divmod(owners(queries.starts), GROUP)
        columns, ranks = np.unique(queries.places, return_inverse=True)
        keys, places = np.unique(groups * len(columns) + ranks, return_inverse=True)
        targets, squares = np.zeros((len(keys), GROUP)), np.ones(n_groups * GROUP)
        targets[places, lanes] = queries.values
        squares[: len(queries.starts) - 1] = queries.squares()
        groups, ranks = np.divmod(keys, max(1, len(columns)))
        return cls(groups.searchsorted(np.arange(n_groups + 1)), columns[ranks], targets, squares)


@kernel
def scan(
    split: Any,
    adds_unshared: bool,
    stored: ByColumn,
    groups: Groups,
    aligner: Aligner,
    totals: np.ndarray,
    results: ResultSet,
    order: InOrder,
) -> None:
    """Answer all the queries, each in a slot of its own. `totals` is (2, CHUNK * GROUP)."""
    n_queries, formula = len(results.places), aligner.formula
    for query in range(n_queries):
        order.open(results, query, query)
    for chunk in range(len(stored.starts) - 1):
        first_row = chunk * CHUNK
        n_rows = lesser(CHUNK, len(stored.squares) - first_row)
        for group in range(len(groups.starts) - 1):
            _add_columns(formula, adds_unshared, stored, chunk, groups, group, totals[0], totals[1])
            first, squares = group * GROUP, load(groups.squares, group * GROUP, GROUP)
            used = (1 << lesser(GROUP, n_queries - first)) - 1
            for row in range(first_row, first_row + n_rows):
                total = load(totals, (row - first_row) * GROUP, GROUP)
                sums = split.sums(total, splat(stored.squares[uint64(row)], GROUP), squares)
                distances, sound = formula.finish(sums), bits(formula.is_sound(sums))
                passed = (bits(distances <= load(order.limits, first, GROUP)) | ~sound) & used
                if passed:
                    store(order.lanes, 0, distances)
                while passed:
                    lane, passed = int64(lowest_bit(passed)), passed & (passed - 1)
                    if not sound >> lane & 1:
                        order.lanes[lane] = aligner.distance(row, first + lane)
                    order.offer(results, first + lane, first + lane, 1 << lane, row - lane)
    for query in range(n_queries):
        results.close(query, query)


@jittable
def _add_columns(
    formula: Any,
    adds_unshared: bool,
    stored: ByColumn,
    chunk: int,
    groups: Groups,
    group: int,
    totals: np.ndarray,
    held: np.ndarray,
) -> None:
    """Fill in the first sum of each row of the chunk, for each query of the group."""
    entry, end, one = uint64(stored.starts[chunk]), uint64(stored.starts[chunk + 1]), uint64(1)
    for at in range(0, CHUNK * GROUP, GROUP):
        store(totals, at, splat(0.0, GROUP))
    for place in range(groups.starts[group], groups.starts[group + 1] + 1):
        is_last = place == groups.starts[group + 1]
        column = 2**63 - 1 if is_last else groups.columns[place]
        while entry < end and stored.columns[entry] < column:
            at = int64(stored.rows[entry]) * GROUP
            store(
                totals, at, load(totals, at, GROUP) + first_term(formula, stored.values[entry], 0.0)
            )
            entry += one
        if is_last:
            break
        # The rows that have this column keep their new totals aside while all rows are updated.
        targets, first = load(groups.targets, place * GROUP, GROUP), entry
        while entry < end and stored.columns[entry] == column:
            at = int64(stored.rows[entry]) * GROUP
            term = first_term(formula, splat(stored.values[entry], GROUP), targets)
            store(held, at, load(totals, at, GROUP) + term)
            entry += one
        term = first_term(formula, splat(0.0, GROUP), targets)
        for at in range(0, CHUNK * GROUP * adds_unshared, GROUP):
            store(totals, at, load(totals, at, GROUP) + term)
        for shared in range(first, entry):
            at = int64(stored.rows[shared]) * GROUP
            store(totals, at, load(held, at, GROUP))
