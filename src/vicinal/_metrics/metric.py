"""What a search needs to know about a distance."""

from typing import Any

import numpy as np

from vicinal._metrics.charts import Chart
from vicinal._metrics.norms import Euclidean, Norm


class Metric:
    """A distance with its parameters settled. Make one with `resolve_metric`.

    Attributes
    ----------
    name, params
        What scikit-learn calls ``effective_metric_`` and ``effective_metric_params_``.
    formula
        A NamedTuple whose ``distance(row, query)`` kernels can call, or None if only a scan can
        measure this distance.
    norm
        The norm that bounds the distance from below, on the rows or in their `chart`.
    needs_kernel
        True if `pairwise` might differ from the kernels in the last bit, or would be very slow.
    gain
        The most that the formula multiplies a value by, which narrows the safe magnitudes.
    survives_underflow
        Whether rows whose squares vanish are still measured correctly.
    """

    formula: Any = None
    norm: Norm = Euclidean()
    needs_kernel = False
    gain = 1.0
    survives_underflow = False
    takes_sparse = False
    takes_nan = False
    thread_safe = True

    def __init__(self, name: Any, params: dict[str, Any]) -> None:
        self.name = name
        self.params = params

    def check(self, rows: Any) -> None:
        """Refuse rows or queries for which this distance has no meaning."""

    def chart(self, rows: np.ndarray) -> Chart | None:
        """Give the coordinates to prune in, or None if `norm` bounds the rows as they are."""
        return None

    def pairwise(self, rows: Any, queries: Any) -> np.ndarray:
        """Measure every pair without a kernel, as an array of shape (queries, rows)."""
        return self.formula.distance(*columns(rows, queries))


def columns(rows: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """View rows and queries so that taking one axis of each broadcasts to (queries, rows)."""
    return rows.T[:, None, :], queries.T[:, :, None]


def pair_by_pair(distance: Any, rows: Any, queries: Any) -> np.ndarray:
    """Call a Python function on every pair."""
    distances = np.empty((queries.shape[0], rows.shape[0]))
    rows = list(rows)
    for i, query in enumerate(queries):
        values = np.array([distance(query, row) for row in rows])
        if values.dtype.kind not in "biuf" or values.size != len(rows):
            raise TypeError(
                "Custom distance function must accept two vectors and return a float. "
                f"It returned {values[0]!r}."
            )
        distances[i] = values.ravel()
    return distances
