"""The inverted index, and turning a batch of queries into blocks for its kernels."""

from functools import cached_property

import numpy as np
from scipy import sparse

from vicinal._metrics import Metric
from vicinal._search.engines import Engine
from vicinal._search.engines.inverted_index import by_column, overlaps
from vicinal._search.engines.inverted_index.aligning import Aligner
from vicinal._search.kernels.in_order import InOrder
from vicinal._search.postings import ByColumn, Lists, Postings
from vicinal._search.query import EVERY_ROW, Query
from vicinal._search.result_sets import BATCH, ResultSet, result_set
from vicinal._search.results import Output
from vicinal._search.threads import pieces, run

# Rows and stored values visited by one task, which keeps it well under a second.
_TASK_WORK = 2**29
# Measuring one pair takes about as long as going through this many rows by column.
_PAIR_COST = 24
_SCAN_COST = 32  # of going by column for one query at all, in pairs
# Queries that go by column together, and the neighbours that their result sets may hold.
_MOST_SLOTS, _MOST_PLACES = 128, 2**16

_compiled: set[tuple] = set()


class InvertedIndex(Engine):
    """For each column, the rows that have it."""

    def __init__(self, rows: sparse.csr_matrix, metric: Metric) -> None:
        self._formula, self._n_rows = metric.formula, rows.shape[0]
        self._postings = postings = Postings(rows, metric)
        self._longest, by_term = postings.rows.longest(), postings.by_term
        padding = -self._n_rows % BATCH
        common = np.zeros((postings.common.shape[1], self._n_rows + padding))
        common[:, : self._n_rows] = postings.common.T
        self._index = overlaps.Index(
            postings.split,
            np.append(postings.halves * (1 - postings.error), np.full(padding, np.inf)),
            Lists(by_term.indptr.astype(np.int64), by_term.indices.astype(np.uint32), by_term.data),
            common,
            postings.of_directions,
        )
        del postings.common, postings.by_term  # the index holds them now

    def search(self, query: Query) -> Output:
        output, index = Output.empty(query.size, query.width), self._index
        k, queries = query.k or 1, Lists.of(query.rows)
        best_batches = query._replace(k=k, width=k, radii=None, selector=EVERY_ROW)
        is_unsigned = not (self._postings.any_negative or queries.values.min(initial=0) < 0)
        longest = queries.longest()

        kind = type(index.split), query.k is None, query.width == 0
        if kind not in _compiled:
            # Compile the second kernel along with the first, rather than amid some later search.
            stored = ByColumn.of(self._postings.rows.part(slice(0, 1)), by_column.CHUNK, False)
            self._scan(
                stored, queries.part(slice(0, 0)), result_set(query, output, np.arange(0), 1), 0
            )
            _compiled.add(kind)

        most = self._n_rows // _PAIR_COST + _SCAN_COST

        def by_overlaps(block: slice, numbers: np.ndarray) -> np.ndarray:
            """Answer these queries, but for those that it returns."""
            some = queries.part(block)
            encoded = self._postings.encode(some)
            work = overlaps.Work(
                np.empty(len(index.halves)),
                np.empty(len(index.halves) // BATCH),
                np.empty(len(index.common) + 1, np.int64),
                np.zeros(len(numbers), bool),
                most,
                is_unsigned,
            )
            overlaps.search(
                index,
                encoded._replace(halves=encoded.halves * (1 - encoded.error)),
                self._aligner(some, longest),
                work,
                result_set(query, output, numbers, 1),
                result_set(best_batches, Output.empty(1, k), np.zeros(1, np.int64), 1),
            )
            return numbers[work.is_crowded]

        def search_block(block: slice) -> None:
            crowded = np.arange(block.start, block.stop)
            if 2 * k < most:
                crowded = by_overlaps(block, crowded)
            for part in pieces(len(crowded), min(_MOST_SLOTS, 1 + _MOST_PLACES // k)):
                asked = Lists.of(query.rows[crowded[part]])
                results = result_set(query, output, crowded[part], len(crowded[part]))
                self._scan(self._by_column, asked, results, longest)

        work = len(index.halves) * (longest + 4) + len(self._postings.rows.values)
        size = min(_TASK_WORK // work, _MOST_PLACES * 16 // (len(index.common) + 1))
        run(search_block, pieces(query.size, size, query.threads, smallest=16), query.threads)
        return output

    def _scan(self, stored: ByColumn, queries: Lists, results: ResultSet, longest: int) -> None:
        groups = by_column.Groups.of(queries)
        by_column.scan(
            self._index.split,
            not self._index.of_directions,
            stored,
            groups,
            self._aligner(queries, longest),
            np.empty((2, by_column.CHUNK * by_column.GROUP)),
            results,
            InOrder.of(len(groups.squares)),
        )

    def _aligner(self, queries: Lists, longest: int) -> Aligner:
        aligned = np.empty((2, self._longest + longest))
        return Aligner(self._formula, self._postings.rows, queries, aligned)

    @cached_property
    def _by_column(self) -> ByColumn:
        return ByColumn.of(self._postings.rows, by_column.CHUNK, self._index.of_directions)
