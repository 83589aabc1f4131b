"""True distances in NumPy, for the pairs that an engine with no compiler could not rule out."""

import numpy as np

from vicinal._metrics import Metric
from vicinal._search.query import Query

_BLOCK = 2**19  # values that are gathered at once


def measure_pairs(
    metric: Metric, rows: np.ndarray, query: Query, owners: np.ndarray, numbers: np.ndarray
) -> np.ndarray:
    """The distance from each query `owners[i]` to the row `numbers[i]`."""
    distances, step = np.empty(len(owners)), max(256, _BLOCK // rows.shape[1])
    for first in range(0, len(owners), step):
        block = slice(first, first + step)
        pairs = rows.take(numbers[block], axis=0), query.rows.take(owners[block], axis=0)
        distances[block] = metric.paired(*pairs)
    return distances
