"""What a kernel knows of the metric: true distances, and how far to look for them."""

from typing import Any, NamedTuple, Self

import numpy as np

from vicinal._metrics.norms import TINY, Lanes, Norm
from vicinal._metrics.transforms import Transform
from vicinal._search.points import rounding

# A kernel returns after about this long at most, so that Python can see a Ctrl-C.
PAUSE_SECONDS = 0.1


class Whole(NamedTuple):
    """A formula that needs both rows whole, so that its sums, which stay zero, are never sound."""

    formula: Any

    def start(self, zero: Lanes) -> tuple:
        return (zero,)

    def step(self, sums: tuple, value: Lanes, target: float) -> tuple:
        return sums

    def finish(self, sums: tuple) -> Lanes:
        return sums[0]

    def is_sound(self, sums: tuple) -> Lanes:
        return sums[0] != 0.0

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        return self.formula.distance(row, query)


def row_seconds(formula: Any, n_columns: int) -> float:
    """About the most that one true distance takes, with its row fetched from memory."""
    if not _has_steps(formula):  # it may take a power of each column, or multiply by a matrix
        return 2e-8 * (n_columns + 2) + 5e-10 * n_columns**2
    return 5e-10 * (n_columns + 32)


def _has_steps(formula: Any) -> bool:
    return hasattr(formula, "step")


class QueryContext(NamedTuple):
    """The rows, and a block of queries both as given and as points to prune by."""

    formula: Any
    norm: Norm
    rows: np.ndarray
    queries: np.ndarray  # float64
    points: np.ndarray  # float64: the queries after the transform, if there is one
    slack: np.ndarray  # (queries,)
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
        return cls(
            formula if _has_steps(formula) else Whole(formula),
            norm,
            rows,
            queries,
            points,
            slack,
            float(transform.stretch) if transform else 1.0,
            transform is not None and transform.power != 1,
            rounding(rows.shape[1]),
            row_seconds(formula, rows.shape[1]),
        )

    def reach(self, query: int, distance: float) -> float:
        """The largest norm between points whose rows are within `distance`."""
        length = np.sqrt(distance) if self.takes_root else distance
        return (self.stretch * length + self.slack[query]) * (1 + self.rounding)

    def limit(self, query: int, distance: float) -> float:
        """The same as a total. Totals below TINY are not to be trusted, so they always pass."""
        return self.norm.span(self.reach(query, distance)) + TINY
