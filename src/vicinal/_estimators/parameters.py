"""What each parameter may be, for the estimators here and for Dask's."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from vicinal._neighborhoods.weights import WEIGHTS

Constraints = dict[str, Any]

SEARCH: Constraints = {
    "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
    "leaf_size": [Interval(Integral, 1, None, closed="left")],
    "p": [Interval(Real, 0, None, closed="right"), None],
    # The last is a DistanceMetric. Naming that class would import all of sklearn.metrics.
    "metric": [str, callable, HasMethods("pairwise")],
    "metric_params": [dict, None],
    "n_jobs": [Integral, None],
}
K: Constraints = {"n_neighbors": [Interval(Integral, 1, None, closed="left"), None]}
RECALL: Constraints = {
    "recall": [Interval(Real, 0, 1, closed="right"), None],
    "verbose": ["verbose"],
}
RADIUS: Constraints = {"radius": [Interval(Real, 0, None, closed="both"), None]}
VOTING: Constraints = SEARCH | {"weights": [StrOptions(set(WEIGHTS)), callable, None]}
TIE_BREAK: Constraints = {"tie_break": [StrOptions({"first", "nearest"})]}
K_REGRESSOR: Constraints = VOTING | K | RECALL | {"include_ties": ["boolean"]}
K_CLASSIFIER: Constraints = (
    K_REGRESSOR | TIE_BREAK | {"class_weight": [StrOptions({"balanced"}), dict, list, None]}
)


def same_value(one: Any, other: Any) -> bool:
    """Compare two values of a parameter, which may be or hold arrays."""
    if one is other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_value(one[k], other[k]) for k in one)
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        return np.array_equal(one, other)
    return bool(np.all(one == other))
