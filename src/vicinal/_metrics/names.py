"""scikit-learn's metric names and parameters, turned into a `Metric`."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from vicinal._metrics import compiled, scanned
from vicinal._metrics.metric import Metric

_POWERS = {
    **dict.fromkeys(["euclidean", "l2"], 2.0),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], 1.0),
    **dict.fromkeys(["chebyshev", "infinity"], np.inf),
}
_POWER_NAMES = {1.0: "manhattan", 2.0: "euclidean", np.inf: "chebyshev"}

_WITHOUT_PARAMETERS: dict[str, Callable[[str, dict[str, Any]], Metric]] = {
    "cosine": compiled.Cosine,
    "correlation": compiled.Correlation,
    "haversine": compiled.Haversine,
    "jaccard": compiled.Jaccard,
    "sqeuclidean": compiled.SquaredEuclidean,
    "nan_euclidean": scanned.NanEuclidean,
    "precomputed": scanned.Precomputed,
    **dict.fromkeys(["braycurtis", "canberra"], scanned.FromSciPy),
    **dict.fromkeys(
        ["dice", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule"],
        scanned.OnSets,
    ),
}
_WITH_PARAMETERS = ["minkowski", "p", "seuclidean", "mahalanobis", "hamming", "pyfunc"]
_WEIGHTED_BY_SCIPY = ["braycurtis", "canberra", "correlation", "hamming", "sqeuclidean"]
_NAMES = sorted([*_POWERS, *_WITHOUT_PARAMETERS, *_WITH_PARAMETERS])

VALID_METRICS = {algorithm: list(_NAMES) for algorithm in ("ball_tree", "kd_tree", "brute")}
"""The metric names that each algorithm accepts: all of them. One with no bound is scanned."""

VALID_METRICS_SPARSE = {
    "ball_tree": [],
    "kd_tree": [],
    "brute": ["cityblock", "cosine", "euclidean", "l1", "l2", "manhattan", "precomputed"],
}
"""The metric names that take sparse input, which is never searched with a tree."""


def resolve_metric(
    metric: Any, p: float | None, metric_params: dict[str, Any] | None, rows: Any
) -> Metric:
    """Check an estimator's metric settings against the width of `rows`, and settle them."""
    params = dict(metric_params or {})
    n_columns = rows.shape[1]
    if callable(metric):
        return scanned.Function(metric, params, partial(metric, **params))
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
        return scanned.Function(metric, params, partial(params["func"], **keywords))
    # As in scikit-learn, `p` may accompany any metric, and only Minkowski's reads it.
    p = params.pop("p", p)
    if metric in ("minkowski", "p"):
        return _minkowski(p, params, n_columns)
    if metric == "seuclidean":
        return _standardised(params, n_columns)
    if metric == "mahalanobis":
        return _mahalanobis(params, n_columns)
    if metric in _WEIGHTED_BY_SCIPY and params.get("w") is not None:
        _allow_only(metric, params, "w")
        return scanned.FromSciPy(metric, {"w": _weights(params, n_columns)})
    _allow_only(metric, params)
    params = {}
    if metric in _POWERS:
        return compiled.Minkowski(metric, params, _POWERS[metric])
    if metric == "hamming":
        return compiled.Hamming(metric, params, n_columns)
    return _WITHOUT_PARAMETERS[metric](metric, params)


def _from_object(metric: Any, rows: Any) -> Metric:
    """A ``DistanceMetric`` hides its parameters, so only one that has none can be compiled."""
    name = type(metric).__name__.rpartition("Distance")[0].lower()
    known = name in (*_POWERS, "haversine", "hamming", "jaccard")
    if known and type(metric).__module__.startswith("sklearn.") and isinstance(rows, np.ndarray):
        return resolve_metric(name, None, None, rows)
    return scanned.PairwiseFunction(metric, {}, metric.pairwise)


def _minkowski(p: Any, params: dict[str, Any], n_columns: int) -> Metric:
    _allow_only("minkowski", params, "w")
    if not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be a number greater than 0; got {p!r}.")
    power, weights = float(p), _weights(params, n_columns)
    params = {"p": p, "w": weights}
    if power < 1:
        return scanned.FromSciPy("minkowski", params)
    if weights is not None:
        scales = np.where(weights > 0, weights ** (1 / power), 0.0)
        return compiled.Weighted("minkowski", params, power, scales)
    if power in _POWER_NAMES:
        return compiled.Minkowski(_POWER_NAMES[power], {}, power)
    return compiled.Minkowski("minkowski", params, power)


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
    return compiled.Weighted("seuclidean", {"V": variances}, 2, 1 / np.sqrt(variances))


def _mahalanobis(params: dict[str, Any], n_columns: int) -> Metric:
    _allow_only("mahalanobis", params, "V", "VI")
    key = "V" if params.get("VI") is None else "VI"
    if params.get(key) is None:
        raise ValueError(
            "Metric 'mahalanobis' needs a covariance matrix V or its inverse VI: "
            "pass metric_params={'V': numpy.cov(X.T)}."
        )
    matrix = _array(params, key, (n_columns, n_columns))
    # With its diagonal scaled to 1, the columns' units cost the decomposition no accuracy.
    scales = np.sqrt(np.abs(matrix.diagonal()))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / scales / scales[:, None])
    noise = n_columns * np.finfo(np.float64).eps * np.abs(values).max()
    if key == "V":
        if values[0] <= noise:
            raise ValueError(
                "V must be positive definite. Drop constant or dependent columns, "
                "or pass VI=numpy.linalg.pinv(V)."
            )
        factor = (vectors / np.sqrt(values)).T / scales
    else:
        # An inverse is seldom computed to full precision, so a zero may come out just below 0.
        if values[0] < -np.sqrt(noise):
            raise ValueError("VI must be positive semi-definite, as an inverse covariance is.")
        factor = (vectors * np.sqrt(values.clip(min=0))).T * scales
    return compiled.Mahalanobis("mahalanobis", {key: matrix}, factor)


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
