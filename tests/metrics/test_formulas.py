"""Each metric's full scan computes what its name means elsewhere."""

import numpy as np
import pytest
import reference
import samples
from numpy.testing import assert_allclose, assert_array_equal
from samples import SHAPES, awkward, corpus_of
from scipy import sparse
from sklearn.metrics import DistanceMetric, pairwise_distances

from vicinal._metrics import resolve_metric


def table(name, rows, queries, **params):
    return resolve_metric(name, 2, params, rows).pairwise(rows, queries)


@pytest.mark.parametrize("dtype", ["float64", "float32", "uint8", "int16"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev", "cosine", "hamming"])
def test_plain_metrics_are_summed_column_by_column_in_float64(name, shape, dtype):
    rows = awkward(shape, 40, 11, seed=0, dtype=np.dtype(dtype))
    assert_array_equal(table(name, rows, rows[:9]), reference.distances(rows, rows[:9], name))


@pytest.mark.parametrize(
    "label",
    [
        *(f"minkowski:{p}" for p in (0.5, 1.5, 3, 20)),
        *(f"weighted:{p}" for p in (0.5, 1, 2, 3.5, "inf")),
        *["seuclidean", "mahalanobis", "sqeuclidean", "correlation", "haversine"],
        *["canberra", "braycurtis"],
    ],
)
def test_other_metrics_match_their_definitions_and_put_a_row_at_zero_from_itself(label):
    rows = awkward("normal", 25, 6, seed=0)
    if label == "haversine":
        rows = samples.on_the_globe(rows)
    name, params = samples.settings(label, 6)
    found = table(name, rows, rows, **params)
    assert_allclose(found, reference.distances(rows, rows, name, **params), 1e-11, 1e-15)
    assert not found.diagonal().any()


@pytest.mark.parametrize(
    "name", ["jaccard", "dice", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath"]
)
def test_set_metrics_see_only_which_columns_are_not_zero(name):
    rows = awkward("ties", 25, 12, seed=0)
    assert_allclose(table(name, rows, rows), DistanceMetric.get_metric(name).pairwise(rows != 0))


@pytest.mark.parametrize("name", ["cosine", "correlation", "jaccard", "dice", "braycurtis"])
def test_zero_rows_are_at_zero_from_each_other_and_one_from_the_rest(name):
    rows = np.array([[0.0, 0, 0], [0, 0, 0], [1, 2, 0]])
    assert table(name, rows, rows).tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]


def test_hamming_takes_weights():
    assert table("hamming", np.array([[1, 0]]), np.zeros((1, 2)), w=[1, 3]) == 0.25


def test_constant_rows_have_no_correlation():
    rows = np.array([[0.1, 0.1, 0.1], [0.7, 0.7, 0.7], [1, 2, 4]])
    assert table("correlation", rows, rows[:1]).tolist() == [[0, 0, 1]]


def test_a_large_power_does_not_overflow():
    rows = np.array([[9, 9], [5, 1], [2, 1]]) * 1e4
    assert table("minkowski", rows, np.zeros((1, 2)), p=100)[0, 2] == 2e4
    assert table("minkowski", rows, np.zeros((1, 2)), p=100, w=[1, 1])[0, 2] == 2e4


def test_mahalanobis_takes_a_covariance_or_its_inverse_in_any_units():
    rows = awkward("normal", 50, 3, seed=0) @ np.tri(3)
    expected = reference.distances(rows, rows, "mahalanobis", VI=np.linalg.inv(np.cov(rows.T)))
    rows *= [1e-9, 1, 1e9]
    assert_allclose(table("mahalanobis", rows, rows, V=np.cov(rows.T)), expected)


def test_nan_euclidean_skips_gaps_and_puts_rows_with_nothing_shared_last():
    rows = np.array([[np.nan, 1, np.nan], [0, 1, 2], [3, np.nan, 5]])
    found = corpus_of(rows, "nan_euclidean").nearest(rows[2:], 3, 1)
    assert found.rows.tolist() == [[2, 1, 0]]
    expected = pairwise_distances(rows, metric="nan_euclidean")[2, 1]
    assert_allclose(found.distances, [[0, expected, np.inf]])


def gap(query, row, times=1):
    return times * abs(query - row).sum()


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("metric", "params", "times"),
    [
        (gap, {"times": 2}, 2),
        ("pyfunc", {"func": gap}, 1),
        (DistanceMetric.get_metric("manhattan"), {}, 1),
        (DistanceMetric.get_metric("minkowski", p=1, w=np.full(3, 2.0)), {}, 2),
    ],
)
def test_functions_and_metric_objects_are_searched(metric, params, times, store):
    rows = awkward("ties", 12, 3, seed=0, dtype=np.uint8)
    found = corpus_of(store(rows), metric, "kd_tree", **params).nearest(None, 3, 2)
    distances, expected = reference.nearest(rows, None, 3, "manhattan")
    assert_array_equal(found, (times * distances, expected))


@pytest.mark.parametrize("value", ["1", None, [1.0, 2.0]])
def test_a_function_must_return_a_number(value):
    with pytest.raises(TypeError, match="return a float"):
        corpus_of(np.eye(2), lambda *_: value).nearest(None, 1, 1)


def test_a_function_that_returns_nan_is_named():
    with pytest.raises(ValueError, match="returned NaN"):
        corpus_of(np.eye(2), lambda *_: np.nan).nearest(None, 1, 1)
