"""The true distance of one pair of sparse rows."""

from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import uint64
from vicinal._jit.compiler import subroutine
from vicinal._search.postings import Lists

_NO_COLUMN = 2**62


class Aligner(NamedTuple):
    formula: Any
    rows: Lists
    queries: Lists
    aligned: np.ndarray  # (2, the longest row and query together)

    @subroutine
    def distance(self, row: int, query: int) -> float:
        """Write the two out over the columns that either has, since the rest would add 0."""
        rows, queries, aligned = self.rows, self.queries, self.aligned
        i, row_end = rows.starts[row], rows.starts[row + 1]
        j, query_end = queries.starts[query], queries.starts[query + 1]
        size = 0
        while i < row_end or j < query_end:
            row_column = rows.places[uint64(i)] if i < row_end else _NO_COLUMN
            query_column = queries.places[uint64(j)] if j < query_end else _NO_COLUMN
            in_row, in_query = row_column <= query_column, query_column <= row_column
            aligned[0, uint64(size)] = rows.values[uint64(i)] if in_row else 0.0
            aligned[1, uint64(size)] = queries.values[uint64(j)] if in_query else 0.0
            i, j, size = i + in_row, j + in_query, size + 1
        return self.formula.distance(aligned[0][:size], aligned[1][:size])
