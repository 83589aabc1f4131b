"""What the two kinds of codes offer to a search, whichever cells it visits and in what order."""

from typing import Any, Protocol

import numpy as np

from vicinal._jit import jittable
from vicinal._search.engines.quantised_scan.cells import CellTree
from vicinal._search.engines.quantised_scan.shortlist import GIVEN_UP, Shortlist, WorkLimit
from vicinal._search.kernels.context import QueryContext
from vicinal._search.kernels.measuring import take_copies
from vicinal._search.result_sets import ResultSet


class Scanner(Protocol):
    """A NamedTuple that answers a block of queries from the cells that it is shown."""

    @property
    def context(self) -> QueryContext: ...

    @property
    def results(self) -> ResultSet: ...

    @property
    def shortlist(self) -> Shortlist: ...

    def open(self, query: int) -> None:
        """Start on the query that is now at this place in the context."""

    def fetch(self, tree: CellTree, node: int) -> None:
        """Start to fetch what the next visit, to this leaf, will need first."""

    def visit(self, tree: CellTree, node: int, queries: np.ndarray, done: int) -> int:
        """Search a leaf, and return 0; or pause, and return what to pass as `done` to go on."""

    def tighten(self, query: int) -> None:
        """Lower a query's limit, if that is worth doing before many more cells."""

    def close(self, query: int) -> None:
        """Write a query's answer, or give it up."""


class Codes(Protocol):
    """The codes of the rows of some cells."""

    strip: int  # rows that all queries pass before the next ones
    most_queries: int  # in a block

    def scanner(
        self, context: QueryContext, results: ResultSet, n_rows: int, work_limit: WorkLimit
    ) -> Scanner:
        """A scanner for the context's queries, which will be shown up to `n_rows` rows."""

    def reload(self, scanner: Any) -> None:
        """Make one of its scanners ready for the new queries in its context."""


@jittable
def visit_flat_cell(scanner: Scanner, rows: np.ndarray, queries: np.ndarray) -> None:
    """Offer equal rows, which need no codes."""
    context, results, shortlist = scanner.context, scanner.results, scanner.shortlist
    for query in queries:
        if shortlist.limits[query] != GIVEN_UP:
            take_copies(rows, context, results, query, query)
            shortlist.follow(context, results, query)
