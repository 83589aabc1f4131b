"""What a kernel knows of the metric: true distances, and how far to look for them."""

from typing import Any, NamedTuple, Self

import numpy as np

from vicinal._metrics.formulas import Whole
from vicinal._metrics.norms import TINY, Norm
from vicinal._metrics.transforms import Transform, relative_reach
from vicinal._search.kernels.halves import for_kernels
from vicinal._search.points import rounding

# A kernel returns after about this long at most, so that Python can see a Ctrl-C.
PAUSE_SECONDS = 0.1

_OF_QUERIES = "queries", "points", "slack", "scales"


def row_seconds(formula: Any, n_columns: int) -> float:
    """About the most that one true distance takes, with its row fetched from memory."""
    if isinstance(formula, Whole):  # it may take a power of each column, or multiply by a matrix
        return 2e-8 * (n_columns + 2) + 5e-10 * n_columns**2
    return 5e-10 * (n_columns + 32)


class QueryContext(NamedTuple):
    """The rows, and a block of queries both as given and as points to prune by."""

    formula: Any
    norm: Norm
    rows: np.ndarray
    queries: np.ndarray  # float64
    points: np.ndarray  # float64: the queries after the transform, if there is one
    slack: np.ndarray  # (queries,)
    scales: np.ndarray  # (queries,) under a relative transform, and otherwise empty
    stretch: float
    takes_root: bool
    rounding: float
    row_seconds: float

    @classmethod
    def of(
        cls,
        formula: Any,
        norm: Norm,
        rows: np.ndarray,
        queries: np.ndarray,
        transform: Transform | None = None,
        transformed: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Self:
        """`transformed` holds the queries' points and slack. Kernels need writable arrays."""
        points, slack = transformed or (queries, np.zeros(len(queries)))
        scales = slack[:0]
        if transform is not None and transform.relative:
            scales, slack = slack, np.zeros(len(slack))
        measuring, readable = for_kernels(formula, rows)
        return cls(
            measuring,
            norm,
            readable,
            queries,
            points,
            slack,
            scales,
            float(transform.stretch) if transform else 1.0,
            transform is not None and transform.power != 1,
            rounding(rows.shape[1]),
            row_seconds(formula, rows.shape[1]),
        )

    def copied(self) -> Self:
        """The same, with queries of its own."""
        return self._replace(**{name: getattr(self, name).copy() for name in _OF_QUERIES})

    def copy_queries(self, other: "QueryContext") -> None:
        for name in _OF_QUERIES:
            getattr(self, name)[:] = getattr(other, name)

    def reach(self, query: int, distance: float) -> float:
        """The largest norm between points whose rows are within `distance`."""
        if len(self.scales):
            return relative_reach(distance, self.scales[query])
        length = np.sqrt(distance) if self.takes_root else distance
        return (self.stretch * length + self.slack[query]) * (1 + self.rounding)

    def limit(self, query: int, distance: float) -> float:
        """The same as a total. Totals below TINY are not to be trusted, so they always pass."""
        return self.norm.span(self.reach(query, distance)) + TINY
