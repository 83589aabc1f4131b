"""A run of an index's rows, with the engines that search them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from vicinal._search import storage
from vicinal._search.planner import Planner
from vicinal._search.query import EVERY_ROW, Query, Selector
from vicinal._search.results import Output

# Removed rows stay stored, and searches pass them by, until they are this share of the segment.
_MOST_REMOVED = 1 / 8
_CHEAP_TO_COPY = 2**18  # values; a smaller segment drops removed rows at once


class Segment:
    """The planner's rows, less those whose places are in the ascending array `removed`.

    Outside this class, the rows that are left are numbered from 0. In an approximate index, `cells`
    holds the cell of each stored row.
    """

    def __init__(
        self, planner: Planner, cells: np.ndarray | None = None, removed: np.ndarray | None = None
    ) -> None:
        self.planner, self._cells, self._removed = planner, cells, removed
        self.n_rows: int = planner.rows.shape[0] - (0 if removed is None else len(removed))

    @classmethod
    def joined(cls, parts: list["Segment"]) -> "Segment":
        planner = parts[0].planner.like(storage.join([part.rows for part in parts]))
        cells = [part.cells for part in parts if part.cells is not None]
        return cls(planner, np.concatenate(cells) if len(cells) == len(parts) else None)

    @property
    def rows(self) -> Any:
        stored = self.planner.rows
        return stored if self._removed is None else storage.join([stored[self._is_kept]])

    @property
    def cells(self) -> np.ndarray | None:
        return (
            self._cells
            if self._cells is None or self._removed is None
            else self._cells[self._is_kept]
        )

    def take(self, numbers: np.ndarray) -> np.ndarray:
        return self.planner.rows.take(self._places(numbers), axis=0)

    def with_cells(self, cells_of: Callable[[np.ndarray], np.ndarray]) -> "Segment":
        return Segment(
            self.planner.like(self.planner.rows), cells_of(self.planner.rows), self._removed
        )

    def without(self, numbers: np.ndarray) -> "Segment":
        """The segment without some of its rows, given by ascending numbers."""
        removed, stored = self._places(numbers), self.planner.rows
        if self._removed is not None:
            removed = np.union1d(self._removed, removed)
        lighter = Segment(self.planner, self._cells, removed)
        is_large = stored.size > _CHEAP_TO_COPY  # for sparse rows, in stored values
        if is_large and len(removed) <= _MOST_REMOVED * stored.shape[0]:
            return lighter
        return Segment(self.planner.like(lighter.rows), lighter.cells)

    def prepare(self, query: Query) -> tuple[Callable[[Query], Output], Query]:
        """The query as the stored rows take it, and the function that answers it or any part."""
        selector, removed = query.selector, self._removed
        if selector is EVERY_ROW and removed is None:
            return self.planner.search, query
        if selector.probed.size and self._cells is not None:
            selector = selector._replace(cells=self._cells)
        if removed is not None:
            selector = self._for_stored_rows(selector)
        if selector is not query.selector:
            query = query._replace(selector=selector)
        engine = self.planner.engine(query)
        if removed is None:
            return engine.search, query

        def search(part: Query) -> Output:
            output = engine.search(part)
            return output._replace(rows=output.rows - removed.searchsorted(output.rows))

        return search, query

    @cached_property
    def _is_kept(self) -> np.ndarray:
        is_kept = np.ones(self.planner.rows.shape[0], bool)
        is_kept[self._removed] = False
        return is_kept

    def _places(self, numbers: np.ndarray) -> np.ndarray:
        """Where the rows with these numbers are stored. The number -1 stays."""
        if self._removed is None:
            return numbers
        kept_before = self._removed - np.arange(len(self._removed))
        return numbers + kept_before.searchsorted(numbers, "right")

    def _for_stored_rows(self, selector: Selector) -> Selector:
        def spread(values: np.ndarray) -> np.ndarray:
            if not len(values):
                return values
            stored = np.zeros(len(self._is_kept), values.dtype)
            stored[self._is_kept] = values
            return stored

        return selector._replace(
            among=spread(selector.among) if len(selector.among) else self._is_kept,
            same_rows=spread(selector.same_rows),
            different_rows=spread(selector.different_rows),
            own_rows=self._places(selector.own_rows),
        )
