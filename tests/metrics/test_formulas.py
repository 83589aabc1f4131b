"""Each metric's full scan computes what its name means elsewhere."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
import reference
import samples
from numpy.testing import assert_allclose, assert_array_equal
from samples import SHAPES, awkward, index_of
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import DistanceMetric, pairwise_distances

from vicinal._metrics import metric_from_state, resolve_metric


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
    if label == "braycurtis":
        rows = abs(rows)  # SciPy and scikit-learn define it differently on signed data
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


def test_nan_euclidean_skips_missing_values_and_puts_rows_with_nothing_shared_last():
    rows = np.array([[np.nan, 1, np.nan], [0, 1, 2], [3, np.nan, 5]])
    found = index_of(rows, "nan_euclidean").nearest(rows[2:], 3, 1)
    assert found.rows.tolist() == [[2, 1, 0]]
    expected = pairwise_distances(rows, metric="nan_euclidean")[2, 1]
    assert_allclose(found.distances, [[0, expected, np.inf]])


def total_difference(query, row, times=1):
    return times * abs(query - row).sum()


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("metric", "params", "times"),
    [
        (total_difference, {"times": 2}, 2),
        ("pyfunc", {"func": total_difference}, 1),
        (DistanceMetric.get_metric("manhattan"), {}, 1),
        (DistanceMetric.get_metric("minkowski", p=1, w=np.full(3, 2.0)), {}, 2),
    ],
)
def test_functions_and_metric_objects_are_searched(metric, params, times, store):
    rows = awkward("ties", 12, 3, seed=0, dtype=np.uint8)
    found = index_of(store(rows), metric, "kd_tree", **params).nearest(None, 3, 2)
    distances, expected = reference.nearest(rows, None, 3, "manhattan")
    assert_array_equal(found, (times * distances, expected))


@pytest.mark.parametrize("value", ["1", None, [1.0, 2.0]])
def test_a_function_must_return_a_number(value):
    with pytest.raises(TypeError, match="return a float"):
        index_of(np.eye(2), lambda *_: value).nearest(None, 1, 1)


def test_a_function_that_returns_nan_is_named():
    with pytest.raises(ValueError, match="returned NaN"):
        index_of(np.eye(2), lambda *_: np.nan).nearest(None, 1, 1)


@pytest.mark.parametrize(
    "name", ["canberra", "correlation", "hamming", "sqeuclidean", "braycurtis"]
)
def test_weights_mean_what_they_do_in_scipy(name):
    rows, weights = abs(awkward("normal", 12, 5, seed=0)).round(1), np.array([1, 0, 2.5, 3, 0.1])
    expected = reference.distances(rows, rows, name, w=weights)
    assert_allclose(table(name, rows, rows, w=weights), expected, 1e-11, 1e-15)


def test_yule_is_scipys():
    rows = awkward("ties", 25, 12, seed=0) != 0
    assert_array_equal(table("yule", rows, rows), reference.distances(rows, rows, "yule"))


def test_bray_curtis_on_signed_data_is_that_of_scikit_learns_searches():
    rows = awkward("normal", 25, 4, seed=0)
    expected = DistanceMetric.get_metric("braycurtis").pairwise(rows)
    assert_allclose(table("braycurtis", rows, rows), expected)


@pytest.mark.parametrize("name", ["jaccard", "dice", "russellrao", "yule"])
def test_a_set_metric_warns_of_numbers_but_not_of_zeros_and_ones(name):
    rows = awkward("normal", 6, 4, seed=0)
    with pytest.warns(DataConversionWarning, match=f"converted to boolean for metric {name}"):
        index_of(rows, name)
    with warnings.catch_warnings(action="error"):
        index = index_of((rows > 0) * 1.0, name)
        index.nearest(rows > 1, 1, 1)
    with pytest.warns(DataConversionWarning):
        index.nearest(rows, 1, 1)


@pytest.mark.parametrize(
    ("dtype", "function"),
    [
        (np.int64, lambda a, b: np.arange(16.0).reshape(4, 4)[a[0], b[1]]),
        (np.uint8, lambda a, b: np.unpackbits(a ^ b).sum()),
        (bool, lambda a, b: (~a & ~b).sum()),
    ],
)
def test_a_function_that_needs_integers_gets_the_type_that_was_fitted(dtype, function):
    rows = awkward("ties", 8, 2, seed=0).astype(dtype)
    expected = reference.nearest_in(np.array([[function(a, b) for b in rows] for a in rows]), 3)
    index = index_of(rows, function)
    assert_array_equal(index.nearest(rows, 3, 1), expected)
    restored = metric_from_state(index.metric.to_state(), index.rows)
    assert_array_equal(restored.paired(index.rows, index.rows), [function(a, a) for a in rows])
    with pytest.raises((IndexError, TypeError)):
        index.nearest(rows + 0.5, 3, 1)


@pytest.mark.parametrize("rank", [1, 3, 6])
def test_mahalanobis_takes_an_inverse_that_is_singular(rank):
    rows = awkward("normal", 40, rank, seed=0) @ awkward("normal", rank, 6, seed=1)
    inverse = np.linalg.pinv(np.cov(rows.T), 1e-10)
    expected = reference.distances(rows, rows, "mahalanobis", VI=inverse)
    assert_allclose(table("mahalanobis", rows, rows, VI=inverse), expected, 1e-7)


def test_mahalanobis_has_the_same_bits_under_every_blas_kernel():
    script = """
import hashlib, numpy as np
from vicinal._metrics import resolve_metric
rows, matrix = np.random.default_rng(0).random((30, 40)), 0.3 + 0.7 * np.eye(40)
for key in ("V", "VI"):
    table = resolve_metric("mahalanobis", 2, {key: matrix}, rows).pairwise(rows, rows)
    print(hashlib.sha256(table).hexdigest())
"""
    native = {key: value for key, value in os.environ.items() if key != "OPENBLAS_CORETYPE"}
    digests = {
        subprocess.check_output([sys.executable, "-c", script], env=native | choice)
        for choice in ({}, {"OPENBLAS_CORETYPE": "Nehalem"})
    }
    assert len(digests) == 1


@pytest.mark.parametrize("label", ["mahalanobis", "weighted:3"])
def test_a_stored_metric_keeps_its_coefficients_and_checks_them(label):
    rows = awkward("normal", 6, 3, seed=0)
    name, params = samples.settings(label, 3)
    metric = resolve_metric(name, 2, params, rows)
    state = metric.to_state()
    doubled = metric_from_state(state | {"coefficients": 2 * state["coefficients"]}, rows)
    assert_array_equal(doubled.pairwise(rows, rows), 2 * metric.pairwise(rows, rows))
    with pytest.raises(ValueError, match="shape"):
        metric_from_state(state | {"coefficients": state["coefficients"][1:]}, rows)
