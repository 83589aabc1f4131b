"""Each distance, defined once.

- `metric`: what a search needs to know of a distance.
- `distances`: the metrics, one module for each family, each with its formula.
- `names`: scikit-learn's names and parameters for them.
- `formulas`: what kernels ask of a formula.
- `norms`: the norms that engines prune under, and the Minkowski and cosine formulas.
- `transforms`: changes of coordinates under which a norm bounds a distance from below.
- `pairs`: running a formula in NumPy, to the same bits as in a kernel.

A new metric is a class in `distances` and a line in `names`.
"""

from vicinal._metrics.metric import Metric
from vicinal._metrics.names import (
    VALID_METRICS,
    VALID_METRICS_SPARSE,
    is_precomputed,
    metric_from_state,
    resolve_metric,
)

__all__ = [
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "Metric",
    "is_precomputed",
    "metric_from_state",
    "resolve_metric",
]
