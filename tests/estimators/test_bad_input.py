"""Bad input gets an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from vicinal import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)

X, Y = np.array([[0.0, 0.0], [1.0, 0.0], [5.0, 5.0]]), np.array([0, 0, 1])

BAD_ROWS = [
    (np.empty((0, 2)), r"0 sample\(s\)"),
    (np.zeros(2), "Reshape your data"),
    (np.zeros((3, 2, 1)), "dim 3"),
    ([[0, np.nan]] * 3, "NaN"),
    ([[0, None]] * 3, "NaN"),
    (np.full((3, 2), np.inf), "inf"),
    (np.ones((3, 2)) * 1j, "Complex"),
    ([["a", "b"]] * 3, "holds text.*TableClassifier"),
    (pd.DataFrame([[1, "b"]] * 3), "holds text.*TableClassifier"),
    (pd.DataFrame([[1, "b"]] * 3).astype({1: "category"}), "holds text.*TableClassifier"),
    (pd.DataFrame([[1, pd.Timestamp(0)]] * 3), "holds dates.*TableClassifier"),
    (np.ma.masked_equal(X, 5), "NaN"),
    (pd.DataFrame([[1, None]] * 3, dtype="Int64"), "NaN"),
]


@pytest.mark.parametrize(("rows", "message"), BAD_ROWS)
def test_bad_rows_are_refused_by_fit_and_by_predict(rows, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(1).fit(rows, Y)
    for model in KNeighborsClassifier(1), RadiusNeighborsRegressor():
        with pytest.raises(ValueError, match=message):
            model.fit(X, Y).predict(rows)


def test_queries_must_have_the_fitted_columns():
    with pytest.raises(ValueError, match="X has 3 features, but NearestNeighbors is expecting 2"):
        NearestNeighbors().fit(X).kneighbors(np.zeros((1, 3)))
    model = KNeighborsClassifier(1).fit(pd.DataFrame(X, columns=["a", "b"]), Y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(pd.DataFrame(X, columns=["b", "a"]))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (KNeighborsClassifier(), [0, 1], "one target in y for each row"),
        (KNeighborsClassifier(), 1, "one target in y for each row"),
        (KNeighborsClassifier(), [0.5, 1.5, 2], "continuous"),
        (KNeighborsClassifier(), [0, 1, np.nan], "NaN"),
        (KNeighborsClassifier(), ["a", "b", np.nan], "missing labels"),
        (KNeighborsClassifier(), ["a", "b", None], "missing labels"),
        (KNeighborsClassifier(), pd.Series(["a", "b", None]), "missing labels"),
        (KNeighborsClassifier(), pd.Series(["a", "b", None], dtype="string"), "missing labels"),
        (KNeighborsClassifier(), ["a", 1, 2], "cannot be sorted"),
        (KNeighborsRegressor(), ["a", "b", "c"], "use a classifier"),
        (KNeighborsRegressor(), [0, 1, None], "NaN"),
        (KNeighborsRegressor(), np.array([0, 1, "NaT"], "timedelta64[s]"), "no target"),
        (KNeighborsRegressor(), np.ma.masked_equal(Y, 1), "masked"),
        (KNeighborsRegressor(), [0, 1, np.inf], "infinity"),
        (KNeighborsRegressor(), [0, 1e308, 1e308], "overflow"),
        (KNeighborsRegressor(), [0, 1, 1j], "Complex"),
    ],
)
def test_bad_targets_are_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"n_neighbors": 2.5}, "n_neighbors"),
        ({"metric": "euclidian"}, "euclidian"),
        ({"algorithm": "hnsw"}, "kd_tree"),
        ({"weights": "cubic"}, "gaussian"),
        ({"tie_break": "random"}, "nearest"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"class_weight": {"0": 2}}, "not among the classes"),
        ({"class_weight": {0: 0}}, "positive"),
        ({"class_weight": {0: np.nan}}, "positive"),
        ({"class_weight": {0: "high"}}, "positive"),
        ({"class_weight": [{}, {}]}, "a dict per output"),
        ({"class_weight": [1]}, "or a dict"),
    ],
)
def test_bad_parameters_are_refused_by_fit(params, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(**params).fit(X, Y)


@pytest.mark.parametrize(
    ("search", "error", "message"),
    [
        (lambda model: model.kneighbors(X, 0), ValueError, "n_neighbors > 0"),
        (lambda model: model.kneighbors(X, 4), ValueError, "fewer neighbours"),
        (lambda model: model.kneighbors(None, 3), ValueError, "n_neighbors < n_samples_fit"),
        (lambda model: model.kneighbors(X, 1.5), TypeError, "integer"),
        (lambda model: model.radius_neighbors(X, -1), ValueError, "radius"),
        (lambda model: model.radius_neighbors(X, np.nan), ValueError, "radius"),
        (lambda model: model.set_params(radius=None).radius_neighbors(), ValueError, "Give one"),
    ],
)
def test_a_search_out_of_range_is_refused(search, error, message):
    with pytest.raises(error, match=message):
        search(NearestNeighbors().fit(X))


@pytest.mark.parametrize("method", ["predict", "predict_proba", "kneighbors", "remove"])
def test_an_unfitted_model_says_to_call_fit(method):
    with pytest.raises(NotFittedError, match="Call 'fit'"):
        getattr(KNeighborsClassifier(), method)(X)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.zeros_like, "zero weights"),
        (lambda distances: distances * np.nan, "not NaN"),
        (lambda distances: distances[:, 0], "for each distance"),
    ],
)
def test_a_weights_function_that_gives_no_usable_votes_is_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressor(2, weights=weights).fit(X, Y).predict(X)


def test_an_outlier_needs_a_label_of_the_classes_type():
    with pytest.raises(ValueError, match=r"array\(\[1\]\).*outlier_label"):
        RadiusNeighborsClassifier().fit(X, Y).predict([[0, 0], [90, 90]])
    with pytest.raises(TypeError, match="same type"):
        RadiusNeighborsClassifier(outlier_label="none").fit(X, Y)
    with pytest.raises(ValueError, match="number of outputs"):
        RadiusNeighborsClassifier(outlier_label=[0, 1]).fit(X, Y)
