"""Turning the cells that each query probes into the queries that visit each cell."""

from typing import NamedTuple, Self

import numpy as np

from vicinal._jit import int64, jittable, uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import bits, lesser, load, lowest_bit
from vicinal._search.query import Selector
from vicinal._search.result_sets.ordering import RUN

_OWN, _OTHERS = range(2)
_MOST_EXCESS = 2e9  # which no cell has, and which 32 bits hold


class Visits(NamedTuple):
    queries: np.ndarray  # (cells, room): those whose own cell it is at the end, and others before
    counts: np.ndarray  # (2, cells + padding): of the first kind, and of the second
    turns: np.ndarray  # (2 * cells + 1, 3): a cell, and the range of its queries that then visit it
    order: np.ndarray  # the queries, by their own cells
    # The number of queries, and of turns; the turn to go on from, or -1; how much of it is done.
    progress: np.ndarray

    @classmethod
    def empty(cls, n_cells: int, room: int) -> Self:
        return cls(
            np.empty((n_cells, room | 1), np.uint32),  # an odd width suits the cache
            np.empty((2, n_cells + RUN), np.int32),
            np.zeros((2 * n_cells + 1, 3), np.int32),
            np.empty(room, np.uint32),
            np.empty(4, np.int64),
        )

    def plan(self, selector: Selector) -> None:
        _plan(selector.excesses, selector.probed, *self)


@kernel
def _plan(
    excesses: np.ndarray,
    probed: np.ndarray,
    queries: np.ndarray,
    counts: np.ndarray,
    turns: np.ndarray,
    order: np.ndarray,
    progress: np.ndarray,
) -> None:
    """It takes plain arrays, whose types Numba works out far sooner than a NamedTuple's."""
    (n_cells, room), ordered, n_turns = queries.shape, 0, 0
    counts[:] = 0
    for query in range(len(excesses)):
        if not _add_visits(query, excesses[query], probed[query], queries, counts):
            order[ordered], ordered = query, ordered + 1
    for kind in (_OWN, _OTHERS):
        for at in range(0, n_cells, RUN):
            visited = bits(load(counts[kind], at, RUN) != 0)
            while visited:
                cell, visited = at + int64(lowest_bit(visited)), visited & (visited - 1)
                count, turn = counts[kind, cell], turns[n_turns]
                start = room - count if kind == _OWN else 0
                turn[0], turn[1], turn[2], n_turns = cell, start, start + count, n_turns + 1
                for i in range(count if kind == _OWN else 0):
                    order[ordered], ordered = queries[cell, start + i], ordered + 1
    progress[0], progress[1], progress[2], progress[3] = len(excesses), n_turns, -1, 0


@jittable
def _add_visits(
    query: int, excesses: np.ndarray, probed: np.ndarray, queries: np.ndarray, counts: np.ndarray
) -> bool:
    """List a query under each cell that it probes, and say whether its own is one."""
    (n_cells, room), own, others, has_own = queries.shape, counts[_OWN], counts[_OTHERS], False
    above = np.int32(lesser(probed[0], _MOST_EXCESS))
    up_to = np.int32(lesser(probed[1], _MOST_EXCESS))
    for at in range(0, n_cells, RUN):
        # The last run is read again in part, so as to stay within the array.
        first = lesser(at, len(excesses) - RUN)
        some = load(excesses, first, RUN)
        marks = bits((some > above) & (some <= up_to)) >> (at - first)
        marks &= (1 << lesser(n_cells - at, RUN)) - 1
        while marks:
            cell, marks = uint64(at) + lowest_bit(marks), marks & (marks - 1)
            if excesses[cell] == 0 and not has_own:
                own[cell], has_own = own[cell] + 1, True
                queries[cell, room - own[cell]] = query
            else:
                queries[cell, uint64(others[cell])] = query
                others[cell] += 1
    return has_own
