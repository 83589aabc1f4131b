"""Metric names and parameters mean what they do in scikit-learn, or are refused."""

import numpy as np
import pytest
import sklearn.neighbors
from samples import index_of

from vicinal._metrics import VALID_METRICS, VALID_METRICS_SPARSE, resolve_metric


def test_every_scikit_learn_name_is_accepted():
    for algorithm, names in sklearn.neighbors.VALID_METRICS.items():
        assert set(names) <= set(VALID_METRICS[algorithm])
    assert set(sklearn.neighbors.VALID_METRICS_SPARSE["brute"]) == set(
        VALID_METRICS_SPARSE["brute"]
    )


@pytest.mark.parametrize(
    ("name", "p"), [("minkowski", 1), ("minkowski", 2), ("minkowski", 3), ("l1", 2), ("cosine", 2)]
)
def test_the_effective_metric_is_scikit_learns(name, p):
    theirs = sklearn.neighbors.NearestNeighbors(metric=name, p=p).fit(np.eye(2))
    ours = resolve_metric(name, p, None, np.eye(2))
    assert (ours.name, ours.params) == (theirs.effective_metric_, theirs.effective_metric_params_)


def test_editing_parameters_afterwards_changes_nothing():
    variances = np.ones(2)
    index = index_of(np.eye(2), "seuclidean", V=variances)
    variances[:] = 9
    assert index.metric.params["V"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("name", "params", "cause"),
    [
        ("euclid", {}, "not valid.*euclidean"),
        ("cosine", {"w": [1, 1]}, "takes no parameters"),
        ("minkowski", {"p": 0}, "greater than 0"),
        ("minkowski", {"p": np.nan}, "greater than 0"),
        ("minkowski", {"w": [1, -1]}, "negative"),
        ("minkowski", {"w": [1, 1, 1]}, "shape"),
        ("minkowski", {"w": [1, np.nan]}, "NaN"),
        ("seuclidean", {}, "variance"),
        ("seuclidean", {"V": [1, 0]}, "constant columns"),
        ("mahalanobis", {}, "covariance"),
        ("mahalanobis", {"V": np.ones((2, 2))}, "positive definite"),
        ("mahalanobis", {"VI": [[1, 2], [2, 1]]}, "semi-definite"),
        ("pyfunc", {}, "needs a function"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(name, params, cause):
    with pytest.raises(ValueError, match=cause):
        resolve_metric(name, 2, params, np.eye(2))


@pytest.mark.parametrize(
    ("row", "cause"),
    [([41, 20], "latitude.*radians"), ([1, 20], "longitude.*radians"), ([0, 0, 0], "3 columns")],
)
def test_haversine_refuses_what_is_not_a_place_in_radians(row, cause):
    with pytest.raises(ValueError, match=cause):
        index_of(np.array([row]), "haversine")


def test_haversine_takes_the_poles_in_float32():
    assert len(index_of(np.radians([[90, 360], [-90, -180]]).astype("f4"), "haversine")) == 2
