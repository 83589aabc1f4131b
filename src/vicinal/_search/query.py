"""What a search asks for: the one value that goes down to every engine."""

from typing import Any, NamedTuple, Self

import numpy as np

Keys = tuple[np.ndarray, np.ndarray]  # an integer for each row, and one for each query
Which = slice | np.ndarray


class Selector(NamedTuple):
    """Which rows may answer each query. Make one with `Selector.of`.

    A condition whose arrays are empty does not apply. Every selector therefore has one type, and
    a restricted search needs no kernels of its own.
    """

    among: np.ndarray  # (rows,): true where a row may answer
    same_rows: np.ndarray  # (rows,): a row must have the query's key
    same_queries: np.ndarray  # (queries,)
    different_rows: np.ndarray  # (rows,): a row must not have the query's key
    different_queries: np.ndarray  # (queries,)
    own_rows: np.ndarray  # (queries,): the row that each query is, which may not answer it
    # In an approximate search, the excess of a row's cell must lie in the query's probed range.
    cells: np.ndarray  # (rows,)
    excesses: np.ndarray  # (queries, cells or more)
    probed: np.ndarray  # (queries, 2): above the first, and up to the second

    @classmethod
    def of(
        cls,
        among: np.ndarray | None = None,
        same: Keys | None = None,
        different: Keys | None = None,
    ) -> Self:
        """Allow the rows that meet every condition given."""
        keys = (np.array(part, np.int64) for pair in (same, different) for part in pair or ((), ()))
        others = np.empty(0, np.int64), np.empty(0, np.int32), np.empty((0, 0), np.int32)
        marks = np.array(() if among is None else among, bool)
        return cls._make([marks, *keys, *others, np.empty((0, 2))])

    def is_member(self, query: Any, row: Any) -> Any:
        """Whether a row may answer a query. Takes two numbers, or two arrays that broadcast."""
        member = row >= 0
        if len(self.own_rows):
            member = member & (row != self.own_rows[query])
        if len(self.among):
            member = member & self.among[row]
        if len(self.same_rows):
            member = member & (self.same_rows[row] == self.same_queries[query])
        if len(self.different_rows):
            member = member & (self.different_rows[row] != self.different_queries[query])
        if len(self.cells):
            excess = self.excesses[query, self.cells[row]]
            member = member & (self.probed[query, 0] < excess) & (excess <= self.probed[query, 1])
        return member

    def reads_rows(self) -> bool:
        """Whether there is a mask or a key for each row, which may leave a query few rows."""
        keys = len(self.same_rows) + len(self.different_rows) + len(self.cells)
        return len(self.among) + keys > 0

    def restricts(self) -> bool:
        return len(self.own_rows) > 0 or self.reads_rows()

    def for_queries(self, which: Which) -> Self:
        """The selector for some of the queries."""
        if self is EVERY_ROW:
            return self
        return self._replace(
            excesses=_some(self.excesses, which),
            probed=_some(self.probed, which),
            same_queries=_some(self.same_queries, which),
            different_queries=_some(self.different_queries, which),
            own_rows=_some(self.own_rows, which),
        )

    def for_rows(self, which: Which) -> Self:
        """The selector for a range of the rows, or an ascending choice, numbered from 0."""
        if not self.restricts():
            return self
        if isinstance(which, slice):
            inside = (which.start <= self.own_rows) & (self.own_rows < which.stop)
            places = self.own_rows - which.start
        else:
            places = which[:-1].searchsorted(self.own_rows)
            inside = which[places] == self.own_rows
        return self._replace(
            among=_some(self.among, which),
            same_rows=_some(self.same_rows, which),
            different_rows=_some(self.different_rows, which),
            own_rows=np.where(inside, places, -1),
        )

    def check(self, n_rows: int, n_queries: int) -> None:
        """Refuse arrays of the wrong length, beyond whose ends a kernel would read."""
        if self.among.size and self.among.shape != (n_rows,):
            raise ValueError(f"Give a mark for each of the {n_rows} rows.")
        keys = (self.same_rows, self.same_queries), (self.different_rows, self.different_queries)
        for of_rows, of_queries in keys:
            if of_rows.size and (of_rows.shape, of_queries.shape) != ((n_rows,), (n_queries,)):
                raise ValueError(f"Give keys for the {n_rows} rows and the {n_queries} queries.")


EVERY_ROW = Selector.of()


class Query(NamedTuple):
    """A batch of queries, and what is wanted for each.

    ==================  ====  ==========
    Wanted              k     width
    ==================  ====  ==========
    The k nearest rows  k     k
    Those in a radius   None  1 or more
    Only their number   None  0
    ==================  ====  ==========
    """

    rows: Any  # (queries, columns), dense or CSR
    k: int | None
    width: int  # how many neighbours there is room to list for each query
    radii: np.ndarray | None  # (queries,): no row beyond this distance answers
    selector: Selector
    threads: int
    measures: bool = True  # if false, a radius's rows may come in any order, with any distances

    @property
    def size(self) -> int:
        return self.rows.shape[0]

    def take(self, which: Which) -> Self:
        """The same search, for some of the queries."""
        return self._replace(
            rows=self.rows[which],
            radii=None if self.radii is None else self.radii[which],
            selector=self.selector.for_queries(which),
        )

    def limits(self) -> np.ndarray:
        """A new array of each query's radius, which is infinite if none was given."""
        return np.full(self.size, np.inf if self.radii is None else self.radii)


def _some(values: np.ndarray, which: Which) -> np.ndarray:
    return np.ascontiguousarray(values[which]) if len(values) else values
