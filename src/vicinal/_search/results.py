"""What a search returns, and how the results of separate searches are joined.

Neighbours are always ordered by distance, then by row number.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from vicinal._search.memory import for_output
from vicinal._search.query import Query, Which
from vicinal._search.threads import pieces, run

_FEW_PAIRS = 256


class Nearest(NamedTuple):
    """Each query's nearest rows, as two arrays of shape (queries, k).

    A place that no row fills holds an infinite distance and row -1.
    """

    distances: np.ndarray
    rows: np.ndarray


class Within(NamedTuple):
    """The rows within each query's radius; query ``i`` owns ``offsets[i]:offsets[i + 1]``."""

    offsets: np.ndarray
    distances: np.ndarray
    rows: np.ndarray


class Output(NamedTuple):
    """The buffers that an engine fills: each query's neighbours, padded with (inf, -1)."""

    distances: np.ndarray  # (queries, width)
    rows: np.ndarray  # (queries, width)
    # (queries,): the rows within each radius, where no k was given. A query with more than there
    # is room for has no valid list.
    counts: np.ndarray

    @classmethod
    def empty(cls, n_queries: int, width: int) -> Self:
        shape, counts = (n_queries, width), np.empty(n_queries, np.int64)
        return cls(for_output(shape, np.float64), for_output(shape, np.int64), counts)

    @classmethod
    def unfilled(cls, n_queries: int, width: int) -> Self:
        return cls(*unfilled(n_queries, width), np.zeros(n_queries, np.int64))

    @classmethod
    def of_pairs(
        cls, query: np.ndarray, distances: np.ndarray, rows: np.ndarray, n_queries: int, width: int
    ) -> Self:
        """List and count each query's nearest pairs. The pairs may come in any order."""
        if not width:
            return cls(*unfilled(n_queries, 0), np.bincount(query, minlength=n_queries))
        return cls._of_sorted(*_sorted_pairs(query, distances, rows, n_queries), n_queries, width)

    @classmethod
    def of_runs(
        cls, query: np.ndarray, distances: np.ndarray, rows: np.ndarray, n_queries: int, width: int
    ) -> Self:
        """The same for pairs that come query by query, and mostly in order of distance."""
        is_unsorted = (distances[1:] <= distances[:-1]) & (query[1:] == query[:-1])
        needs_sorting = np.zeros(n_queries, bool)
        needs_sorting[query[1:][is_unsorted]] = True
        some = np.flatnonzero(needs_sorting[query])
        pairs = query[some], distances[some], rows[some]
        _, distances[some], rows[some] = _sorted_pairs(*pairs, n_queries)
        return cls._of_sorted(query, distances, rows, n_queries, width)

    @classmethod
    def _of_sorted(
        cls, query: np.ndarray, distances: np.ndarray, rows: np.ndarray, n_queries: int, width: int
    ) -> Self:
        counts, found = np.bincount(query, minlength=n_queries), unfilled(n_queries, width)
        is_filled = np.arange(width) < counts[:, None]
        places = (offsets_of(counts)[:-1, None] + np.arange(width))[is_filled]
        found.distances[is_filled], found.rows[is_filled] = distances[places], rows[places]
        return cls(*found, counts)

    def put(self, which: Which, part: "Output") -> None:
        """Copy in the answers to some of the queries."""
        for whole, some in zip(self, part, strict=True):
            whole[which] = some


def concatenate(parts: Sequence[Output]) -> Output:
    """Join the answers to consecutive batches of queries."""
    return parts[0] if len(parts) == 1 else Output(*map(np.concatenate, zip(*parts, strict=True)))


def in_blocks(search: Callable[[Query], Output], query: Query, size: int) -> Output:
    """Answer at most `size` queries at a time, on the query's threads."""
    if query.size <= max(size, 1):
        return search(query)
    output = Output.empty(query.size, query.width)

    def search_block(block: slice) -> None:
        output.put(block, search(query.take(block)))

    run(search_block, pieces(query.size, size, query.threads), query.threads)
    return output


def merge(parts: Sequence[Nearest], k: int) -> Nearest:
    """Keep the k nearest of several searches for the same queries, rows numbered alike."""
    distances = np.concatenate([part.distances for part in parts], axis=1)
    rows = np.concatenate([part.rows for part in parts], axis=1)
    # Read as unsigned, the -1 of an unfilled place sorts after every row.
    order = np.lexsort((rows.astype(np.uint64), distances))[:, :k]
    query = np.arange(len(rows))[:, None]
    return Nearest(distances[query, order], rows[query, order])


def _sorted_pairs(
    query: np.ndarray, distances: np.ndarray, rows: np.ndarray, n_queries: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort pairs by query, then by distance, then by row."""
    rank_bits, row_bits = len(query).bit_length(), int(rows.max(initial=0)).bit_length()
    if len(query) < _FEW_PAIRS or n_queries.bit_length() + rank_bits + row_bits > 63:
        order = np.lexsort((rows, distances, query))
        return query[order], distances[order], rows[order]
    # With each distance as its rank, the three fit one integer, which sorts several times faster.
    distinct, ranks = np.unique(distances, return_inverse=True)
    keys = np.sort((query << rank_bits | ranks) << row_bits | rows)
    ranks = keys >> row_bits & (1 << rank_bits) - 1
    return keys >> rank_bits + row_bits, distinct[ranks], keys & (1 << row_bits) - 1


def merge_within(parts: Sequence[Within]) -> Within:
    """Join radius searches for the same queries over consecutive ranges of rows."""
    if len(parts) == 1:
        return parts[0]
    query = np.concatenate([owners(part.offsets) for part in parts])
    distances = np.concatenate([part.distances for part in parts])
    rows = np.concatenate([part.rows for part in parts])
    _, distances, rows = _sorted_pairs(query, distances, rows, len(parts[0].offsets))
    offsets = np.sum([part.offsets for part in parts], axis=0)
    return Within(offsets, distances, rows)


def unfilled(n_queries: int, width: int) -> Nearest:
    """Make a result that holds no rows yet."""
    shape = (n_queries, width)
    return Nearest(np.full(shape, np.inf), np.full(shape, -1, dtype=np.int64))


def owners(offsets: np.ndarray) -> np.ndarray:
    """Give the query that each entry of a flat result belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def offsets_of(counts: np.ndarray) -> np.ndarray:
    """Give where each query's entries start in a flat result, and where the last one's end."""
    offsets = np.zeros(len(counts) + 1, dtype=np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets
