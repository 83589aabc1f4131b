"""On Dask's local scheduler, the estimators answer as the single-machine ones do."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import vicinal
from vicinal.dask import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, _base

rng = np.random.default_rng(0)
X = rng.integers(0, 4, (300, 3)).astype(float)  # few distinct rows, so ties are everywhere
QUERIES = rng.integers(0, 8, (40, 3)) / 2
LABELS = np.sort(rng.choice(["ant", "bee", "wasp"], 300, p=[0.6, 0.3, 0.1]))
VALUES = rng.normal(size=(300, 2))
# Uneven, with empty partitions, some shorter than k, and enough for two levels of merging.
CHUNKS = (0, 2, 90, 0, 1, 3, 50, 40, 30, 20, 4, 60)


@pytest.fixture(autouse=True, params=[0, "64 MiB"], ids=["sharded", "broadcast"])
def broadcast_limit(request):
    with dask.config.set({"vicinal.broadcast-limit": request.param}):
        yield


def chunked(array, chunks=CHUNKS):
    return da.from_array(array, chunks={0: chunks, 1: 2} if array.ndim == 2 else (chunks,))


def assert_same(lazy, expected):
    computed = lazy.compute()
    assert lazy.dtype == computed.dtype == expected.dtype
    assert_array_equal(computed, expected, strict=True)


@pytest.mark.parametrize("k", [1, 7, 300])
def test_neighbours_are_a_full_scans_ties_included(k):
    distances = np.sqrt(((QUERIES[:, None] - X) ** 2).sum(axis=2))
    rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
    found = NearestNeighbors().fit(chunked(X)).kneighbors(chunked(QUERIES, (0, 39, 1)), k)
    assert_same(found[0], np.take_along_axis(distances, rows, axis=1))
    assert_same(found[1], rows)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"weights": "distance", "p": 1},
        {"n_neighbors": 4, "tie_break": "nearest", "metric": "cosine"},
        {"class_weight": "balanced", "weights": "gaussian"},
        {"class_weight": {"wasp": 3}},
    ],
)
def test_classifier_votes_alike(params):
    single = vicinal.KNeighborsClassifier(**params).fit(X, LABELS)
    model = KNeighborsClassifier(**params).fit(chunked(X), chunked(LABELS, (100, 0, 200)))
    queries = chunked(QUERIES, (25, 0, 15))
    assert_array_equal(model.classes_, single.classes_)
    assert_same(model.predict(queries), single.predict(QUERIES))
    assert_same(model.predict_proba(queries), single.predict_proba(QUERIES))


def test_classifier_takes_several_outputs():
    y = (VALUES > [0, 1]).astype(int) + np.array([0, 5])
    single = vicinal.KNeighborsClassifier().fit(X, y)
    model = KNeighborsClassifier().fit(chunked(X), chunked(y))
    assert_same(model.predict(QUERIES), single.predict(QUERIES))
    assert_same(model.predict_proba(QUERIES)[1], single.predict_proba(QUERIES)[1])


@pytest.mark.parametrize("y", [VALUES[:, 0], VALUES[:, :1], VALUES], ids=["flat", "one", "two"])
def test_regressor_averages_alike(y):
    single = vicinal.KNeighborsRegressor(weights="distance").fit(X, y)
    model = KNeighborsRegressor(weights="distance").fit(chunked(X), y)
    assert_same(model.predict(chunked(QUERIES, 15)), single.predict(QUERIES))
    assert model.score(chunked(X, 150), chunked(y)) == single.score(X, y)


def test_dataframes_of_unknown_size_with_empty_partitions():
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind=LABELS, keep=np.arange(300) > 130)
    lazy = dd.from_pandas(table, npartitions=5)
    table, lazy, columns = table[table.keep], lazy[lazy.keep], ["a", "b", "c"]
    single = vicinal.KNeighborsClassifier().fit(table[columns], table.kind)
    model = KNeighborsClassifier().fit(lazy[columns], lazy.kind)
    assert_same(model.predict(lazy[columns]), single.predict(table[columns]))
    assert_same(model.predict(table[columns]), single.predict(table[columns]))
    assert model.score(lazy[columns], lazy.kind) == single.score(table[columns], table.kind)
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy[columns[::-1]])


def test_arrays_of_unknown_size():
    rows, kept = da.from_array(X, chunks=(70, 3)), X[:, 0] > 0
    mask = rows[:, 0] > 0
    model = KNeighborsRegressor().fit(rows[mask], da.from_array(VALUES, chunks=(70, 2))[mask])
    single = vicinal.KNeighborsRegressor().fit(X[kept], VALUES[kept])
    assert_same(model.predict(rows[mask]), single.predict(X[kept]))


def test_sparse_partitions():
    rows, queries = chunked(X, 100).map_blocks(sparse.csr_matrix), sparse.coo_matrix(QUERIES)
    expected = vicinal.NearestNeighbors().fit(X).kneighbors(QUERIES)
    assert_array_equal(dask.compute(*NearestNeighbors().fit(rows).kneighbors(queries)), expected)


def test_a_source_that_x_and_y_share_is_read_once_and_queries_stay_lazy():
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    source = da.from_array(X, chunks=(100, 3)).map_blocks(read, meta=X[:0])
    predicted = KNeighborsRegressor().fit(source, source[:, 0]).predict(source)
    assert reads == [100] * 3
    assert predicted.chunks == ((100, 100, 100),)


def test_the_graph_gains_no_layer_for_each_partition():
    model = KNeighborsClassifier().fit(chunked(X, 5), chunked(LABELS, 5))
    assert len(model.predict(chunked(QUERIES, 1)).dask.layers) < 12


def test_long_partitions_of_queries_are_cut_into_blocks(monkeypatch):
    monkeypatch.setattr(_base, "_BLOCK_NEIGHBORS", 50)
    rows = NearestNeighbors().fit(chunked(X)).kneighbors(QUERIES, return_distance=False)
    assert rows.chunks == ((10, 10, 10, 10), (5,))
    assert_same(rows, vicinal.NearestNeighbors().fit(X).kneighbors(QUERIES)[1])


@pytest.mark.parametrize(
    ("params", "rows", "y", "cause"),
    [
        ({}, np.where(X == 3, np.nan, X), LABELS, "NaN"),
        ({}, X[:0], LABELS[:0], "no rows"),
        ({}, X[:, 0], LABELS, "2-D"),
        ({}, X, LABELS[1:], "each of the 300 rows"),
        ({}, X, None, "needs a target"),
        ({}, X, VALUES[:, 0], "continuous"),
        ({"n_neighbors": 0}, X, LABELS, "n_neighbors"),
        ({"metric": "precomputed"}, X, LABELS, "precomputed"),
        ({"class_weight": {"moth": 2}}, X, LABELS, "moth"),
    ],
)
def test_a_bad_fit_is_refused_and_changes_nothing(params, rows, y, cause):
    model = KNeighborsClassifier(**params)
    with pytest.raises(ValueError, match=cause):
        model.fit(da.from_array(rows, chunks=100), y)
    with pytest.raises(NotFittedError):
        model.predict(QUERIES)


def test_a_bad_query_is_refused_before_any_work():
    model = NearestNeighbors().fit(chunked(X))
    with pytest.raises(ValueError, match="has 300 rows"):
        model.kneighbors(QUERIES, 301)
    with pytest.raises(ValueError, match="2 features"):
        model.kneighbors(QUERIES[:, :2])
    with pytest.raises(ValueError, match="2-D"):
        model.kneighbors(None)


def test_estimators_clone():
    model = clone(KNeighborsClassifier(3, weights="distance"))
    assert is_classifier(model)
    assert model.n_neighbors == 3


def test_a_weights_function_sees_all_the_partitions_of_the_queries_at_once():
    def relative(distances):
        return np.exp(-distances / distances.mean())

    rows = np.random.default_rng(0).random((60, 2)) ** 4
    ours = KNeighborsRegressor(weights=relative).fit(rows, rows[:, 0])
    single = vicinal.KNeighborsRegressor(weights=relative).fit(rows, rows[:, 0])
    queries = da.from_array(rows, ((7, 0, 53), 2))
    assert_array_equal(ours.predict(queries).compute(), single.predict(rows))


def test_a_query_that_shares_no_column_with_any_row_is_refused():
    model = KNeighborsRegressor(1, metric="nan_euclidean").fit([[0.0], [1.0]], [10, 90])
    with pytest.raises(ValueError, match="infinitely far"):
        model.predict([[np.nan]]).compute()
