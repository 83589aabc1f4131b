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
    KDTree,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from vicinal._neighborhoods import targets
from vicinal._search import planner

QUERIES = np.random.default_rng(0).integers(8, size=(25, 3)) / 3


def answers(model, queries=QUERIES):
    methods = ["predict", "predict_proba", "kneighbors"]
    fitted = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    attributes = {name: getattr(model, name) for name in fitted}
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
    monkeypatch.setattr(planner.compiling, "LOAD_SECONDS", patience)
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


def test_two_copies_of_one_model_do_not_share_their_additions():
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


@pytest.mark.parametrize(
    "params",
    [{"p": 1}, {"metric": "cosine"}, {"metric_params": {"w": [1, 9, 0]}}],
    ids=repr,
)
def test_an_update_takes_up_a_changed_metric(params):
    y = np.arange(25) % 3
    fresh = KNeighborsClassifier(**params).fit(QUERIES, y)
    grown = KNeighborsClassifier().fit(QUERIES[:9], y[:9]).set_params(**params)
    assert_equal(answers(grown.partial_fit(QUERIES[9:], y[9:])), answers(fresh))
    shrunk = KNeighborsClassifier().fit(QUERIES[[*range(25), 0]], [*y, 0]).set_params(**params)
    assert_equal(answers(shrunk.remove(25)), answers(fresh))


def test_an_update_takes_up_metric_params_that_were_edited_in_place():
    weights = np.ones(3)
    model = NearestNeighbors(metric_params={"w": weights}).fit(QUERIES[:9])
    weights[0] = 50
    assert_equal(answers(model.partial_fit(QUERIES[9:])), answers(clone(model).fit(QUERIES)))


def test_an_update_keeps_the_metric_of_the_tree_that_was_fitted_on():
    model = NearestNeighbors().fit(KDTree(QUERIES, metric="manhattan")).partial_fit(QUERIES)
    assert model.effective_metric_ == "manhattan"


@pytest.mark.parametrize("params", [{"p": [1]}, {"metric": "cosine"}], ids=repr)
def test_a_tuner_refuses_an_update_under_a_metric_that_it_did_not_score(params):
    tuner = KNeighborsClassifierCV([1, 2]).fit(QUERIES, np.arange(25) % 3).set_params(**params)
    with pytest.raises(ValueError, match="Call fit"):
        tuner.partial_fit(QUERIES[:1], [0])


@pytest.mark.parametrize(
    ("first", "last"),
    [
        (np.int64([2**60 + 1, 2**60 + 2]), np.uint64([2**60 + 3])),
        (np.int64([1, 2]), np.uint64([2**64 - 1])),
        (np.int64([-1, 2**60 + 1]), np.uint64([2**63 + 1])),
        (np.int64([2**60 + 1, 2**60 + 2]), np.float64([2.0**61])),
        (np.float32([1, 2]), np.int64([2**60 + 1])),
    ],
)
def test_large_integer_labels_stay_distinct(first, last):
    rows, expected = [[0], [1], [2]], [*map(int, first), *map(int, last)]
    for model in (
        KNeighborsClassifier(1).fit(rows[:2], first).partial_fit(rows[2:], last),
        KNeighborsClassifier(1).partial_fit(rows[:2], first, last).partial_fit(rows[2:], last),
        KNeighborsClassifier(1).fit(rows, [*first, *last]),
        KNeighborsClassifier(1).fit(rows, expected),
    ):
        assert model.predict(rows).tolist() == model.classes_.tolist() == expected


def test_large_labels_survive_beside_an_outlier_label_or_another_output():
    huge = 2**63 + 1
    model = RadiusNeighborsClassifier(outlier_label=-1).fit([[0]], np.uint64([huge]))
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict([[0], [9]]).tolist() == [huge, -1]
    assert KNeighborsClassifier(1).fit([[0]], [[huge, -1]]).predict([[0]]).tolist() == [[huge, -1]]


def test_new_classes_recode_the_old_rows_only_now_and_then(monkeypatch):
    recoded, with_classes = [], targets._adding_classes

    def counting(encoded, arriving):
        recoded.append(len(encoded.storage.array))
        return with_classes(encoded, arriving)

    monkeypatch.setattr(targets, "_adding_classes", counting)
    model = KNeighborsClassifier(1)
    for label in range(1500):
        model.partial_fit([[label]], [-label])
    assert model.predict([[7], [1499]]).tolist() == [-7, -1499]
    assert sum(recoded) < 20 * 1500
