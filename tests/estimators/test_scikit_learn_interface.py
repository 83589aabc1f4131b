"""The estimators mean what scikit-learn's do, for every kind of input and target."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.ensemble import BaggingClassifier

import vicinal
from vicinal import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

PREDICTORS = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
]
RNG = np.random.default_rng(0)
ROWS, QUERIES = RNG.random((120, 3)), RNG.random((30, 3))
LABELS = RNG.integers(4, size=(120, 3))


def make(module, name, **params):
    return getattr(module, name)(0.5 if name.startswith("Radius") else 6, **params)


@pytest.mark.parametrize("queries", [QUERIES, ROWS, None], ids=["new", "seen", "leave-one-out"])
@pytest.mark.parametrize("y", [LABELS[:, 0], LABELS, LABELS % 2], ids=["one", "many", "multilabel"])
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("name", PREDICTORS)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # in scikit-learn
def test_predictions_are_scikit_learns(name, weights, y, queries):
    ours = make(vicinal, name, weights=weights).fit(ROWS, y)
    theirs = make(neighbors, name, weights=weights, algorithm="kd_tree").fit(ROWS, y)
    assert_allclose(ours.predict(queries), theirs.predict(queries), rtol=1e-12)
    if name.endswith("Classifier"):
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), rtol=1e-12)


@pytest.mark.parametrize("name", PREDICTORS)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_score_without_queries_is_leave_one_out(name):
    ours, theirs = (make(module, name).fit(ROWS, LABELS[:, 0]) for module in (vicinal, neighbors))
    assert ours.score(None, LABELS[:, 0]) == pytest.approx(theirs.score(None, LABELS[:, 0]))


def test_a_regressor_keeps_the_shape_of_a_column_of_targets():
    assert KNeighborsRegressor().fit(ROWS, LABELS[:, :1]).predict(QUERIES).shape == (30, 1)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("queries", [QUERIES, None])
@pytest.mark.parametrize("method", ["kneighbors_graph", "radius_neighbors_graph"])
def test_graphs_are_scikit_learns(method, queries, mode):
    ours, theirs = (
        getattr(module.NearestNeighbors(radius=0.3).fit(ROWS), method)(queries, mode=mode)
        for module in (vicinal, neighbors)
    )
    assert type(ours) is type(theirs)
    assert_allclose(ours.toarray(), theirs.toarray())


def test_radius_results_are_arrays_of_arrays_even_when_equally_long():
    distances, rows = NearestNeighbors(radius=9).fit(ROWS).radius_neighbors(QUERIES)
    assert distances.shape == rows.shape == (30,)
    assert distances.dtype == rows.dtype == object


def test_bagging_still_resamples_the_rows():
    ours, theirs = (
        BaggingClassifier(module.KNeighborsClassifier(1), random_state=0).fit(ROWS, LABELS[:, 0])
        for module in (vicinal, neighbors)
    )
    assert_allclose(ours.predict_proba(QUERIES), theirs.predict_proba(QUERIES))


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        sparse.csr_array,
        sparse.coo_matrix,
        lambda X: pd.DataFrame(X, columns=list("abc")).convert_dtypes(),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        *(lambda X, code=code: X.astype(code) for code in [*"bBhHiIlLefdgO", ">f8"]),
    ],
)
def test_any_container_and_dtype_gives_the_same_neighbours(convert):
    rows, queries = (100 * ROWS).round(), (100 * QUERIES).round()
    expected = NearestNeighbors().fit(rows).kneighbors(queries)
    assert_array_equal(NearestNeighbors().fit(convert(rows)).kneighbors(convert(queries)), expected)


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", "b"],
        [True, False, True],
        [2.0, -1.0, 2.0],
        [2**62 + 1, 2**62, 2**62 + 1],
        np.array([7, 3, 7], dtype=object),
        np.array(["2024-05-01", "2020-01-01", "2024-05-01"], dtype="datetime64[D]"),
        pd.Series(["b", "a", "b"]),
        pd.Series(["b", "a", "b"], dtype="category"),
        pd.Series([7, 3, 7], dtype="Int64"),
        pd.Series([True, False, True], dtype="boolean"),
    ],
)
def test_labels_of_any_kind_come_back_as_given(labels):
    model = KNeighborsClassifier(1).fit([[0], [1], [2]], labels)
    assert list(model.predict([[0], [1], [2]])) == list(labels)
    assert list(model.classes_) == [labels[1], labels[0]]


@pytest.mark.parametrize("name", PREDICTORS)
def test_editing_the_data_after_fit_changes_nothing(name):
    rows, y = ROWS.copy(), LABELS[:, 0].astype(float)
    model = make(vicinal, name).fit(rows, y)
    expected = model.predict(QUERIES)
    rows[:], y[:] = 0, 0
    assert_array_equal(model.predict(QUERIES), expected)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
@pytest.mark.parametrize("name", PREDICTORS)
def test_a_copy_answers_alike(name, duplicate):
    model = make(vicinal, name).fit(ROWS[:99], LABELS[:99]).partial_fit(ROWS[99:], LABELS[99:])
    assert_array_equal(duplicate(model).predict(QUERIES), model.predict(QUERIES))


@pytest.mark.parametrize(
    "lender",
    [lambda: NearestNeighbors(p=1).fit(ROWS), lambda: vicinal.BallTree(ROWS, metric="manhattan")],
)
def test_a_tree_or_fitted_estimator_lends_its_rows_and_metric(lender):
    model = KNeighborsRegressor().fit(lender(), LABELS[:, 0])
    expected = KNeighborsRegressor(p=1).fit(ROWS, LABELS[:, 0]).predict(QUERIES)
    assert_array_equal(model.predict(QUERIES), expected)
    assert (model.n_samples_fit_, model.n_features_in_) == ROWS.shape
    assert model.effective_metric_ == "manhattan"
