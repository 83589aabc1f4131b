"""`partial_fit` and `remove` leave a model that a fresh fit would equal, bit for bit."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import clone

from vicinal import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from vicinal._search import planner

QUERIES = np.random.default_rng(0).integers(8, size=(25, 3)) / 3


def answers(model, queries=QUERIES):
    methods = ["predict", "predict_proba", "kneighbors"]
    attributes = {name: value for name, value in vars(model).items() if name.endswith("_")}
    return attributes | {m: getattr(model, m)(queries) for m in methods if hasattr(model, m)}


@pytest.mark.parametrize("patience", [0, float("inf")], ids=["compiled", "numpy"])
@pytest.mark.parametrize(
    "model",
    [
        NearestNeighbors(algorithm="kd_tree"),
        KNeighborsClassifier(weights="distance", class_weight="balanced"),
        KNeighborsClassifier(include_ties=True, tie_break="nearest", algorithm="brute"),
        KNeighborsRegressor(weights="gaussian", algorithm="ball_tree"),
        RadiusNeighborsClassifier(0.5, outlier_label="most_frequent"),
        RadiusNeighborsRegressor(2, weights="distance"),
    ],
    ids=repr,
)
def test_any_history_of_updates_equals_a_fresh_fit(model, patience, monkeypatch):
    monkeypatch.setattr(planner, "PATIENCE", patience)
    rng = np.random.default_rng(1)
    model, rows, y = clone(model), np.empty((0, 3)), np.empty(0, int)
    for step, size in enumerate([4000, 1, 1, -300, 700, 1, -1, 30, -2000, 1, 3000]):
        if size > 0:
            new_rows, new_y = (
                rng.integers(8, size=(size, 3)) / 3,
                -rng.integers(step + 2, size=size),
            )
            assert model.partial_fit(new_rows, new_y) is model
            rows, y = np.vstack([rows, new_rows]), np.append(y, new_y)
        else:
            gone = rng.integers(len(rows), size=-size)
            assert model.remove(gone) is model
            rows, y = np.delete(rows, gone, axis=0), np.delete(y, gone)
        assert_equal(answers(model), answers(clone(model).fit(rows, y)))


def test_sparse_rows_and_several_outputs_can_be_updated():
    rows, y = sparse.csr_array(QUERIES), np.arange(50).reshape(25, 2) % 7
    model = KNeighborsClassifier().fit(rows[:3], y[:3]).partial_fit(rows[3:], y[3:]).remove(0)
    assert_equal(answers(model), answers(KNeighborsClassifier().fit(rows[1:], y[1:])))


def test_later_rows_are_not_rounded_to_the_first_rows_dtype():
    model = KNeighborsRegressor(1).fit(np.uint8([[0]]), [1]).partial_fit([[300.5]], [2.5])
    assert_equal(model.kneighbors([[300]]), ([[0.5]], [[1]]))
    assert model.predict([[300]]) == 2.5


@pytest.mark.parametrize(
    "rows", [2, -1, [], [3, 0, 3], range(2), slice(1, None, 2), np.arange(6) > 3, np.uint8([1])]
)
def test_remove_renumbers_as_numpy_delete_does(rows):
    points = np.arange(6.0)
    model = KNeighborsRegressor(1).fit(points[:, None], points).remove(rows)
    left = np.delete(points, rows)
    assert_array_equal(model.kneighbors(left[:, None])[1].ravel(), range(len(left)))
    assert_array_equal(model.predict(left[:, None]), left)


def test_classes_come_and_go_with_their_rows():
    model = KNeighborsClassifier(1).partial_fit([[0]], ["m"]).partial_fit([[5]], ["aardvark"])
    assert model.predict([[0], [5]]).tolist() == ["m", "aardvark"]
    assert model.remove(1).classes_.tolist() == ["m"]


def test_announced_classes_have_a_column_before_they_have_rows():
    model = KNeighborsClassifier(1, class_weight="balanced")
    model.partial_fit([[0], [1]], [5, 5], classes=[3, 5]).remove(0)
    assert_array_equal(model.predict_proba([[0]]), [[0, 1]])
    assert model.partial_fit([[9]], [4], classes=[8]).classes_.tolist() == [3, 4, 5, 8]
    assert model.partial_fit([[9]], [4], classes=[]).classes_.tolist() == [3, 4, 5, 8]


def test_two_heirs_of_one_model_do_not_share_their_additions():
    first = KNeighborsRegressor(1).fit(np.zeros((20, 1)), np.zeros(20)).partial_fit([[1]], [1])
    second = copy.copy(first)
    first.partial_fit([[9]], [10])
    second.partial_fit([[9]], [20])
    assert (first.predict([[9]]), second.predict([[9]])) == (10, 20)


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (lambda model: model.fit([[np.nan]], [1]), "NaN"),
        (lambda model: model.fit([[0], [1]], [1, None]), "missing labels"),
        (lambda model: model.partial_fit([[0, 0, np.inf]], [9]), "inf"),
        (lambda model: model.partial_fit([[0, 0]], [9]), "expecting 3 features"),
        (lambda model: model.partial_fit([[0, 0, 0]], ["text"]), "another type"),
        (lambda model: model.partial_fit([[0, 0, 0]], [[1, 2]]), "y has 2 columns"),
        (lambda model: model.partial_fit([[0, 0, 0]]), "requires y"),
        (lambda model: model.remove(25), "row numbers below 25"),
        (lambda model: model.remove([0.5]), "row numbers below 25"),
        (lambda model: model.remove([True]), "a mask of that length"),
        (lambda model: model.remove(range(25)), "every row"),
    ],
)
def test_a_refused_update_changes_nothing(update, message):
    model = KNeighborsClassifier().fit(QUERIES, np.arange(25) % 3)
    before = answers(model)
    with pytest.raises(ValueError, match=message):
        update(model)
    assert_equal(answers(model), before)


def test_cached_work_is_done_once_and_is_dropped_by_updates_and_pickling():
    model = NearestNeighbors().fit(QUERIES)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model._fitted().cached, ["key"] * 20, [object] * 20))
    assert len(set(results)) == 1
    for later in pickle.loads(pickle.dumps(model)), model.remove(0):
        assert later._fitted().cached("key", object) is not results[0]
