"""scikit-learn's metric names and parameters, turned into a `Metric`."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from vicinal._metrics.distances import (
    angular,
    counting,
    haversine,
    inner_product,
    mahalanobis,
    minkowski,
    nan_euclidean,
    relative,
    supplied,
)
from vicinal._metrics.metric import Metric

_POWERS = {
    **dict.fromkeys(["euclidean", "l2"], 2.0),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], 1.0),
    **dict.fromkeys(["chebyshev", "infinity"], np.inf),
}
_POWER_NAMES = {1.0: "manhattan", 2.0: "euclidean", np.inf: "chebyshev"}

# Each class takes the name and the parameters, and then what its table is named for.
_PLAIN: dict[str, Callable[..., Metric]] = {
    "cosine": angular.CosineMetric,
    "haversine": haversine.HaversineMetric,
    "inner_product": inner_product.InnerProductMetric,
    "precomputed": supplied.PrecomputedMetric,
}
_WITH_WIDTH: dict[str, Callable[..., Metric]] = {
    "nan_euclidean": nan_euclidean.NanEuclideanMetric,
    **dict.fromkeys(counting.RATIOS, counting.SetMetric),
}
_WITH_WEIGHTS: dict[str, Callable[..., Metric]] = {
    "braycurtis": relative.BrayCurtisMetric,
    "canberra": relative.CanberraMetric,
    "correlation": angular.CorrelationMetric,
    "hamming": counting.HammingMetric,
    "sqeuclidean": minkowski.SquaredEuclideanMetric,
}
_WITH_OWN_PARAMETERS = ["minkowski", "p", "seuclidean", "mahalanobis", "pyfunc"]
_NAMES = sorted([*_POWERS, *_PLAIN, *_WITH_WIDTH, *_WITH_WEIGHTS, *_WITH_OWN_PARAMETERS])

VALID_METRICS = {algorithm: list(_NAMES) for algorithm in ("ball_tree", "kd_tree", "brute")}
"""The metric names that each algorithm accepts: all of them. One with no bound is scanned."""

VALID_METRICS_SPARSE = {
    "ball_tree": [],
    "kd_tree": [],
    "brute": ["cityblock", "cosine", "euclidean", "l1", "l2", "manhattan", "precomputed"],
}
"""The metric names that take sparse input, which is never searched with a tree."""


def is_precomputed(metric: Any) -> bool:
    """Whether an estimator's `metric` says that its input holds distances, and not rows."""
    return isinstance(metric, str) and _PLAIN.get(metric) is supplied.PrecomputedMetric


def resolve_metric(
    metric: Any,
    p: float | None,
    metric_params: dict[str, Any] | None,
    rows: Any,
    *,
    coefficients: np.ndarray | None = None,
    dtype: str | None = None,
) -> Metric:
    """Check an estimator's metric settings against the width of `rows`, and settle them.

    The keywords come from a stored metric. `coefficients` are the scales or the factor that it
    derived from its parameters, kept so that no other machine or release can derive other bits.
    `dtype` is the type that the rows had when a function was fitted on them.
    """
    params = dict(metric_params or {})
    n_columns, given_dtype = rows.shape[1], dtype or rows.dtype
    if callable(metric):
        return supplied.FunctionMetric(metric, params, metric, params, given_dtype)
    if hasattr(metric, "pairwise"):
        return _from_object(metric, rows)
    if metric not in _NAMES:
        raise ValueError(
            f"Metric {metric!r} not valid. Use a function of two rows, or one of: "
            f"{', '.join(_NAMES)}."
        )
    if metric == "pyfunc":
        if not callable(params.get("func")):
            raise ValueError("Metric 'pyfunc' needs a function: pass metric_params={'func': f}.")
        keywords = {key: value for key, value in params.items() if key != "func"}
        return supplied.FunctionMetric(metric, params, params["func"], keywords, given_dtype)
    # As in scikit-learn, `p` may accompany any metric, and only Minkowski's reads it.
    p = params.pop("p", p)
    if metric in ("minkowski", "p"):
        return _minkowski(p, params, n_columns, coefficients)
    if metric == "seuclidean":
        return _standardised(params, n_columns)
    if metric == "mahalanobis":
        return _mahalanobis(params, n_columns, coefficients)
    if metric in _WITH_WEIGHTS:
        _allow_only(metric, params, "w")
        weights = _weights(params, n_columns)
        params = {} if weights is None else {"w": weights}
        resolved = _WITH_WEIGHTS[metric](metric, params, params.get("w", np.ones(n_columns)))
        resolved.adapt(rows)
        return resolved
    _allow_only(metric, params)
    if metric in _POWERS:
        return minkowski.MinkowskiMetric(metric, {}, _POWERS[metric], n_columns)
    if metric in _WITH_WIDTH:
        return _WITH_WIDTH[metric](metric, {}, n_columns)
    return _PLAIN[metric](metric, {})


def metric_from_state(state: dict[str, Any], rows: Any) -> Metric:
    """Make a metric again from its `to_state`, with all the checks of a new one."""
    kept = {key: value for key, value in state.items() if key not in ("name", "params")}
    return resolve_metric(state["name"], None, state["params"], rows, **kept)


def _from_object(metric: Any, rows: Any) -> Metric:
    """A ``DistanceMetric`` hides its parameters, so only one that has none can be compiled."""
    name = type(metric).__name__.rpartition("Distance")[0].lower()
    known = name in (*_POWERS, *_PLAIN, *_WITH_WIDTH, *_WITH_WEIGHTS)
    if known and type(metric).__module__.startswith("sklearn.") and isinstance(rows, np.ndarray):
        return resolve_metric(name, None, None, rows)
    return supplied.ObjectMetric(metric, {}, metric.pairwise, {}, np.float64)


def _minkowski(p: Any, params: dict[str, Any], n_columns: int, scales: Any) -> Metric:
    _allow_only("minkowski", params, "w")
    if not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be a number greater than 0; got {p!r}.")
    power, weights = float(p), _weights(params, n_columns)
    params = {"p": p, "w": weights}
    if power < 1:
        weights = np.ones(n_columns) if weights is None else weights
        return minkowski.FractionalMinkowskiMetric("minkowski", params, power, weights)
    if weights is not None:
        if scales is None:
            roots = np.sqrt(weights) if power == 2 else np.float_power(weights, 1 / power)
            scales = np.where(weights > 0, roots, 0.0)
        scales = _array({"w": scales}, "w", (n_columns,))
        return minkowski.WeightedMinkowskiMetric("minkowski", params, power, scales)
    if power in _POWER_NAMES:
        return minkowski.MinkowskiMetric(_POWER_NAMES[power], {}, power, n_columns)
    return minkowski.MinkowskiMetric("minkowski", params, power, n_columns)


def _standardised(params: dict[str, Any], n_columns: int) -> Metric:
    _allow_only("seuclidean", params, "V")
    if params.get("V") is None:
        raise ValueError(
            "Metric 'seuclidean' needs each column's variance: "
            "pass metric_params={'V': X.var(axis=0)}."
        )
    variances = _array(params, "V", (n_columns,))
    if (variances <= 0).any():
        raise ValueError("Every variance in V must be above 0. Drop the constant columns.")
    scales = 1 / np.sqrt(variances)
    return minkowski.WeightedMinkowskiMetric("seuclidean", {"V": variances}, 2, scales)


def _mahalanobis(params: dict[str, Any], n_columns: int, factor: Any) -> Metric:
    _allow_only("mahalanobis", params, "V", "VI")
    key = "V" if params.get("VI") is None else "VI"
    if params.get(key) is None:
        raise ValueError(
            "Metric 'mahalanobis' needs a covariance matrix V or its inverse VI: "
            "pass metric_params={'V': numpy.cov(X.T)}."
        )
    matrix = _array(params, key, (n_columns, n_columns))
    if factor is None:
        factor = mahalanobis.factor_of(matrix, is_covariance=key == "V")
    factor = _array({key: factor}, key, matrix.shape)
    return mahalanobis.MahalanobisMetric("mahalanobis", {key: matrix}, factor)


def _weights(params: dict[str, Any], n_columns: int) -> np.ndarray | None:
    if params.get("w") is None:
        return None
    weights = _array(params, "w", (n_columns,))
    if (weights < 0).any():
        raise ValueError("w cannot contain negative weights.")
    return weights


def _array(params: dict[str, Any], key: str, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(params[key], dtype=np.float64, ndmin=len(shape))
    if array.shape != shape:
        raise ValueError(
            f"{key} must have shape {shape} to match the columns of X; got {array.shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{key} contains NaN or infinity.")
    return array


def _allow_only(metric: str, params: dict[str, Any], *allowed: str) -> None:
    unknown = [key for key, value in params.items() if key not in allowed and value is not None]
    if unknown:
        takes = f"takes only {', '.join(allowed)}" if allowed else "takes no parameters"
        raise ValueError(f"Metric {metric!r} {takes}; remove {unknown} from metric_params.")
