"""Inputs on which nearest-neighbour libraries are known to go wrong, under every engine."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from vicinal import KNeighborsClassifier, NearestNeighbors, RadiusNeighborsRegressor
from vicinal._search import planner


@pytest.fixture(params=["numpy", "auto", "kd_tree", "ball_tree", "brute"])
def algorithm(request, monkeypatch):
    """Each algorithm compiled, and the NumPy scan that small jobs take."""
    compiled = request.param != "numpy"
    monkeypatch.setattr(planner.compiling, "LOAD_SECONDS", 0 if compiled else float("inf"))
    return request.param if compiled else "auto"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def scanned_rows(rows, queries, k, *metric, **params):
    return cdist(queries, rows, *metric, **params).argsort(axis=1, kind="stable")[:, :k]


def test_a_timestamp_column_does_not_drown_the_others(algorithm, rng):
    points = rng.normal(size=(700, 16))
    points[:, 3] += 1.7e9
    rows, queries = points[:500], points[500:]
    found = NearestNeighbors(algorithm=algorithm).fit(rows).kneighbors(queries)[1]
    assert_array_equal(found, scanned_rows(rows, queries, 5))


def test_offset_float32_rows_get_one_answer_alone_or_in_a_batch(algorithm, rng):
    rows, queries = np.split((rng.normal(size=(5500, 32)) + 1000).astype(np.float32), [500])
    model = NearestNeighbors(algorithm=algorithm).fit(rows)
    distances, found = model.kneighbors(queries)
    assert_array_equal(found, scanned_rows(rows, queries, 5))
    for i in range(50):
        assert_array_equal(model.kneighbors(queries[i : i + 1]), [[distances[i]], [found[i]]])


def test_a_copy_of_a_row_is_at_distance_zero(algorithm, rng):
    rows = rng.normal(50, 10, size=(300, 20))
    model = NearestNeighbors(algorithm=algorithm).fit(rows)
    assert not model.kneighbors(rows.copy(), 1)[0].any()
    within = model.radius_neighbors(rows.copy(), 0, return_distance=False)
    assert [found.tolist() for found in within] == [[i] for i in range(300)]


@pytest.mark.parametrize("leaf_size", [1, 7, 30, 1000])
def test_labels_on_a_grid_of_ties_do_not_depend_on_the_engine(algorithm, leaf_size, rng):
    rows, labels = rng.integers(4, size=(600, 3)), rng.integers(3, size=600)
    model = KNeighborsClassifier(algorithm=algorithm, leaf_size=leaf_size).fit(rows, labels)
    expected = [np.bincount(labels[voters]).argmax() for voters in scanned_rows(rows, rows, 5)]
    assert_array_equal(model.predict(rows), expected)


def test_the_distance_just_returned_is_a_radius_that_holds_that_neighbour(algorithm, rng):
    rows, queries = rng.normal(size=(2, 300, 5))
    model = NearestNeighbors(algorithm=algorithm).fit(rows)
    distances, nearest = model.kneighbors(queries, 1)
    within = model.radius_neighbors(queries, distances[:, 0], return_distance=False)
    assert_array_equal(np.stack(within), nearest)


def test_a_large_power_does_not_overflow(algorithm):
    rows = np.array([[9, 9], [5, 1], [2, 1], [7, 3]]) * 1e4
    model = NearestNeighbors(n_neighbors=1, p=100, algorithm=algorithm).fit(rows)
    assert_allclose(model.kneighbors([[0, 0]]), [[[20000]], [[2]]], rtol=1e-15)


def test_more_neighbours_than_rows_gives_no_probabilities(algorithm):
    model = KNeighborsClassifier(9, metric="manhattan", algorithm=algorithm)
    with pytest.raises(ValueError, match="n_neighbors = 9, n_samples_fit = 3"):
        model.fit([[0], [1], [2]], [0, 1, 1]).predict_proba([[1]])


def test_a_few_rows_of_nan_are_refused_by_name(algorithm, rng):
    rows = rng.normal(size=(500, 3))
    rows[::50] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        NearestNeighbors(algorithm=algorithm).fit(rows)


def test_an_empty_radius_predicts_nan_from_integer_targets(algorithm):
    model = RadiusNeighborsRegressor(radius=2, algorithm=algorithm).fit([[10], [11]], [30, 41])
    with pytest.warns(UserWarning, match="no neighbors"):
        assert_array_equal(model.predict([[10.5], [-70]]), [35.5, np.nan])


def test_haversine_refuses_degrees(algorithm):
    model = NearestNeighbors(n_neighbors=1, metric="haversine", algorithm=algorithm)
    with pytest.raises(ValueError, match=r"latitude.*radians"):
        model.fit([[41, 20], [46.3, 20]])
    with pytest.raises(ValueError, match=r"latitude.*radians"):
        model.fit(np.radians([[41, 20], [46.3, 20]])).kneighbors([[40, 20]])


def test_mahalanobis_takes_a_covariance_matrix(algorithm, rng):
    rows, queries = rng.normal(size=(2, 200, 3)) @ rng.normal(size=(3, 3))
    V = np.cov(rows.T)
    model = NearestNeighbors(metric="mahalanobis", metric_params={"V": V}, algorithm=algorithm)
    expected = scanned_rows(rows, queries, 5, "mahalanobis", VI=np.linalg.inv(V))
    assert_array_equal(model.fit(rows).kneighbors(queries)[1], expected)


def test_among_copies_of_four_points_the_lowest_rows_win(algorithm, rng):
    points = rng.normal(size=(4, 3))
    rows = points[rng.integers(4, size=20_000)]
    queries = np.vstack([points, rng.normal(size=(20, 3))])
    found = NearestNeighbors(algorithm=algorithm).fit(rows).kneighbors(queries)[1]
    assert_array_equal(found, scanned_rows(rows, queries, 5))


def test_predict_builds_no_table_of_queries_by_classes(algorithm, rng):
    rows, queries = rng.random((2000, 2)), rng.random((10_000, 2))
    labels = np.arange(2000) % 1000
    model = KNeighborsClassifier(weights="distance", algorithm=algorithm).fit(rows, labels)
    expected = model.predict_proba(queries).argmax(axis=1)
    tracemalloc.start()
    try:
        predictions = model.predict(queries)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(predictions, expected)
    assert peak < 10_000 * 1000 * 8 / 4
