"""Each distance, defined once.

- `norms`, `formulas`: the arithmetic, shared by compiled kernels and NumPy.
- `charts`: changes of coordinates under which a norm bounds a distance from below.
- `metric`: what a search needs to know of a distance; `compiled` and `scanned` are its kinds.
- `names`: scikit-learn's names and parameters for them.
"""

from vicinal._metrics.metric import Metric
from vicinal._metrics.names import VALID_METRICS, VALID_METRICS_SPARSE, resolve_metric

__all__ = ["VALID_METRICS", "VALID_METRICS_SPARSE", "Metric", "resolve_metric"]
