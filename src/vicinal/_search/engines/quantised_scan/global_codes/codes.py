"""Building global codes, and the scanners that search them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import float32

from vicinal._jit.bytewise import QUERY_TOP
from vicinal._metrics.transforms import Transform
from vicinal._search.engines.quantised_scan.cells import Cells
from vicinal._search.engines.quantised_scan.global_codes.caps import Caps
from vicinal._search.engines.quantised_scan.global_codes.encoding import (
    ERROR,
    Frame,
    RowCodes,
    space_for,
)
from vicinal._search.engines.quantised_scan.global_codes.estimates import Hits, Refined, Unrefined
from vicinal._search.engines.quantised_scan.global_codes.scanner import GlobalScanner
from vicinal._search.engines.quantised_scan.global_codes.tiles import Tiles
from vicinal._search.engines.quantised_scan.quantising import ROW_TOP
from vicinal._search.engines.quantised_scan.refinement import NoRefinement
from vicinal._search.engines.quantised_scan.shortlist import Shortlist, WorkLimit
from vicinal._search.kernels.context import QueryContext
from vicinal._search.points import transformed
from vicinal._search.result_sets import ResultSet


class WholePoints(NamedTuple):
    """The points before a dimension reduction."""

    points: np.ndarray
    transform: Transform | None  # from the rows to those
    gain: float  # of the reduction, by which their lengths become reaches


class GlobalCodes:
    most_queries = 2048

    def __init__(
        self, cells: Cells, threads: int, unit: float, whole: WholePoints | None = None
    ) -> None:
        """`unit` is a usual distance between the cells' points."""
        self._order, self._tiles = cells.order, Tiles.of(cells, 1 / unit, threads)
        self._transform, self._whole_rows, self.strip = None, None, self._tiles.strip
        if whole is not None:
            self._transform, per_unit = whole.transform, whole.gain / unit
            self._whole_rows = RowCodes.of_rows(whole.points, cells.order, per_unit, threads)

    @cached_property
    def usual_error(self) -> float:
        """Of a query and a row together, in the best estimate of their length."""
        rows = self._whole_rows
        errors = self._tiles.errors if rows is None else rows.facts[:, ERROR]
        coarser = 1 if rows is None else ROW_TOP / QUERY_TOP  # a query's steps, than a row's
        return float(np.median(errors[:: 1 + len(errors) // 1024])) * (1 + coarser)

    def for_queries(self, n_queries: int, has_slopes: bool) -> Unrefined | Refined:
        """The rows' codes, and room for those of some queries."""

        def room(frame: Frame) -> RowCodes:
            frame = frame if has_slopes else frame._replace(far=np.inf)
            return RowCodes.empty(frame, n_queries, np.uint8)

        tiles, rows = self._tiles, self._whole_rows
        if rows is None:
            return Unrefined(tiles, room(tiles.frame))
        return Refined(tiles, room(tiles.frame), rows, room(rows.frame))

    def whole_points(self, context: QueryContext) -> np.ndarray:
        """The points of the context's queries, before any reduction."""
        if self._whole_rows is None:
            return context.points
        if self._transform is None:
            return context.queries
        return transformed(self._transform, context.queries, 1)[0].astype(np.float64)

    def scanner(
        self, context: QueryContext, results: ResultSet, n_rows: int, work_limit: WorkLimit
    ) -> GlobalScanner:
        whole = self.whole_points(context)
        (m, axes), scanned = whole.shape, (n_rows, context.rows.shape[1])
        return GlobalScanner(
            context,
            results,
            Shortlist.of(m, results, NoRefinement(), scanned, work_limit, 1),
            self.for_queries(m, has_slopes=True),
            Caps.of(m, results.k()),
            np.empty(m, float32),
            np.empty(m, float32),
            np.empty(m, float32),
            1 / self._tiles.frame.per_unit,
            self._order,
            whole,
            space_for(axes),
            Hits.empty(),
            np.empty(m, np.uint32),
        )

    def reload(self, scanner: GlobalScanner) -> None:
        if self._transform is not None:
            scanner.whole_points[:] = self.whole_points(scanner.context)
