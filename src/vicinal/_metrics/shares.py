"""How much of a distance each column is responsible for."""

from collections.abc import Callable
from functools import partial

import numpy as np

from vicinal._metrics import charts, compiled
from vicinal._metrics.metric import Metric

# Maps paired rows, in float64, to the terms of the sum inside their distance, up to a factor.
Terms = Callable[[np.ndarray, np.ndarray], np.ndarray]


def splits_by_column(metric: Metric) -> bool:
    """Whether the distance is built from a term for each column."""
    return _terms_of(metric) is not None


def distance_shares(metric: Metric, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Split the distance from each query to its row, for a metric that `splits_by_column`.

    Each pair's shares add up to 1, or are all 0 where no column differs.
    """
    terms_of = _terms_of(metric)
    assert terms_of is not None
    terms = terms_of(queries.astype(np.float64), rows.astype(np.float64))
    totals = terms.sum(axis=1, keepdims=True)
    return np.divide(terms, totals, out=np.zeros(terms.shape), where=totals > 0)


def _terms_of(metric: Metric) -> Terms | None:
    if isinstance(metric, compiled.Weighted):
        return partial(_powers, metric.params.get("p", 2), scales=metric.formula.scales)
    if isinstance(metric, compiled.Minkowski):
        return partial(_powers, metric.params.get("p", metric.norm.p))
    if isinstance(metric, compiled.Mahalanobis):
        return partial(_quadratic_form, metric.formula.factor)
    if metric.name == "minkowski":  # a power below 1
        p, weights = metric.params["p"], metric.params["w"]
        return partial(_powers, p, scales=1.0 if weights is None else weights ** (1 / p))
    return _BY_NAME.get(metric.name) if isinstance(metric.name, str) else None


def _powers(p: float, a: np.ndarray, b: np.ndarray, scales: np.ndarray | float = 1.0) -> np.ndarray:
    """In units of the largest gap, nothing overflows, and an infinite `p` picks out that gap."""
    return _over_largest(np.fmax(abs(a - b) * scales, 0)) ** p  # fmax drops a missing value


def _quadratic_form(factor: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A term is negative where a column's gap makes the others' less surprising."""
    gaps = a - b
    return gaps * (gaps @ factor.T @ factor)


def _directions(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Cosine distance is half the squared distance between the rows scaled to length 1."""
    a, b = _over_largest(a), _over_largest(b)
    a, b = (x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1) for x in (a, b))
    return _powers(2, a, b)


def _canberra(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return abs(a - b) / np.where(a == b, 1, abs(a) + abs(b))


def _haversines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    terms = np.sin((a - b) / 2) ** 2
    terms[:, 1] *= np.cos(a[:, 0]) * np.cos(b[:, 0])
    return terms


def _disagreements(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a != 0) != (b != 0)


def _over_largest(values: np.ndarray) -> np.ndarray:
    largest = abs(values).max(axis=1, keepdims=True)
    return values / np.where(largest > 0, largest, 1)


_BY_NAME: dict[str, Terms] = {
    "braycurtis": partial(_powers, 1),
    "canberra": _canberra,
    "correlation": lambda a, b: _directions(charts.centred(a), charts.centred(b)),
    "cosine": _directions,
    "hamming": np.not_equal,
    "haversine": _haversines,
    **dict.fromkeys(["sqeuclidean", "nan_euclidean"], partial(_powers, 2)),
    **dict.fromkeys(
        ["dice", "jaccard", "rogerstanimoto", "sokalmichener", "sokalsneath"], _disagreements
    ),
}
