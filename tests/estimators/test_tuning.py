"""The tuners score as a search by refitting would, and then act as the best estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut, ShuffleSplit
from sklearn.utils.estimator_checks import check_estimator

from vicinal import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
)
from vicinal._estimators import folds
from vicinal._neighborhoods import batches
from vicinal._search import Index

RNG = np.random.default_rng(0)
X = RNG.integers(0, 4, (90, 3)) / 10  # copies and decimal ties everywhere
LABELS = np.array(["a", "b", "c"])[(X[:, 0] * 5 + RNG.random(90) * 1.4).astype(int)]
VALUES = X.sum(axis=1) + RNG.normal(0, 0.1, 90)
GRID = {"n_neighbors": [7, 1, 2, 4], "weights": ["uniform", "distance", "gaussian"], "p": [2]}


def assert_scores_as_grid_search(y, X=X, grid=GRID, cv=3, scoring=None, groups=None, **params):
    numeric = y.dtype.kind == "f"
    plain = KNeighborsRegressor if numeric else KNeighborsClassifier
    tuner = KNeighborsRegressorCV if numeric else KNeighborsClassifierCV
    ours = tuner(**grid, cv=cv, scoring=scoring, **params).fit(X, y, groups)
    theirs = GridSearchCV(plain(**params), grid, cv=cv or LeaveOneOut(), scoring=scoring)
    theirs.fit(X, y, groups=groups)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in ["mean_test_score", *(["std_test_score", "split1_test_score"] if cv else [])]:
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-12)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    if cv:
        assert ours.best_params_ == theirs.best_params_
        np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.filterwarnings("ignore:Plain accuracy")
@pytest.mark.parametrize("n_classes", [3, 30])
@pytest.mark.parametrize("include_ties", [False, True])
@pytest.mark.parametrize("tie_break", ["first", "nearest"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_every_way_of_voting_scores_as_grid_search(
    n_classes, include_ties, tie_break, class_weight
):
    assert_scores_as_grid_search(
        LABELS if n_classes == 3 else np.lexsort(X.T).argsort() // 3,
        include_ties=include_ties,
        tie_break=tie_break,
        class_weight=class_weight,
    )


def test_class_weights_keep_to_their_labels():
    assert_scores_as_grid_search(LABELS, scoring="balanced_accuracy", class_weight={"c": 3})


def test_a_scorer_that_needs_the_labels_gets_them():
    with pytest.raises(ValueError, match="pos_label=1 is not a valid label"):
        KNeighborsClassifierCV(scoring="f1").fit(X, np.where(LABELS == "a", "yes", "no"))


def test_a_lent_metric_is_the_one_that_is_scored():
    lent = KNeighborsRegressorCV(cv=3).fit(KNeighborsRegressor(p=1).fit(X, VALUES), VALUES)
    assert lent.best_score_ == KNeighborsRegressorCV(cv=3, p=1).fit(X, VALUES).best_score_


@pytest.mark.parametrize("include_ties", [False, True])
def test_regression_scores_as_grid_search(include_ties):
    grid = GRID | {"p": [1, 2], "weights": ["uniform", "distance", lambda d: 1 / (1 + d)]}
    assert_scores_as_grid_search(VALUES, grid=grid, include_ties=include_ties)


@pytest.mark.parametrize("scoring", ["f1_macro", "neg_log_loss", "roc_auc_ovr"])
def test_any_scorer_works(scoring):
    assert_scores_as_grid_search(LABELS, scoring=scoring, grid=GRID | {"weights": ["distance"]})


def test_a_scorer_may_use_the_whole_estimator():
    def overfitting(model, rows, y):
        return model.score(rows, y) - model.score(X, LABELS) + model.kneighbors(rows)[0].mean()

    assert_scores_as_grid_search(LABELS, scoring=overfitting, grid=GRID | {"weights": [None]})


@pytest.mark.parametrize("y", [np.c_[LABELS == "a", LABELS == "b"], np.c_[VALUES, X[:, 0]]])
def test_several_outputs_score_as_grid_search(y):
    assert_scores_as_grid_search(y)


def test_any_splitter_works():
    assert_scores_as_grid_search(LABELS, cv=ShuffleSplit(2, random_state=0))
    assert_scores_as_grid_search(LABELS, cv=GroupKFold(2), groups=np.arange(90) % 7)
    assert_scores_as_grid_search(LABELS, cv=list(KFold(2).split(X)))


def test_a_class_may_be_missing_from_a_fold():
    order = LABELS.argsort()
    assert_scores_as_grid_search(LABELS[order], X[order], cv=KFold(2))


def test_precomputed_distances_are_split_both_ways():
    assert_scores_as_grid_search(LABELS, cdist(X, X), metric="precomputed")


def test_sparse_rows_score_as_dense():
    tuner = KNeighborsClassifierCV(**GRID, cv=3)
    scores = [
        tuner.fit(rows, LABELS).cv_results_["mean_test_score"] for rows in (X, sparse.csr_array(X))
    ]
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (LABELS, {}),
        (LABELS, {"class_weight": "balanced", "include_ties": True}),
        (np.arange(90) % 2, {"class_weight": "balanced"}),
        (VALUES, {"scoring": "neg_mean_squared_error"}),
    ],
)
def test_leave_one_out_scores_as_refitting_without_each_row(y, params):
    grid = GRID | {"n_neighbors": [1, 4], "weights": ["uniform", "distance"]}
    assert_scores_as_grid_search(y[:30], X[:30, :2], grid, cv=None, **params)


def test_leave_one_out_scores_all_the_predictions_together():
    regressor = KNeighborsRegressorCV().fit(X, VALUES)
    assert regressor.best_score_ == pytest.approx(r2_score(VALUES, regressor.predict(None)))
    classifier = KNeighborsClassifierCV(scoring="f1_macro").fit(X, LABELS)
    assert classifier.best_score_ == f1_score(LABELS, classifier.predict(None), average="macro")


@pytest.mark.parametrize(
    "scoring", [lambda m, X, y: m.score(X.copy(), y), lambda m, X, y: m.predict_set(X).mean()]
)
def test_leave_one_out_never_lets_a_row_see_itself(scoring):
    with pytest.raises(ValueError, match="its own neighbour"):
        KNeighborsClassifierCV(scoring=scoring).fit(X, LABELS)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
@pytest.mark.parametrize("cv", [None, 2])
def test_batches_change_no_score(monkeypatch, scoring, cv):
    tuner = KNeighborsClassifierCV(**GRID, cv=cv, scoring=scoring, include_ties=True)
    whole = tuner.fit(X[:, :1], LABELS).cv_results_["mean_test_score"]
    monkeypatch.setattr(batches, "NEIGHBORS_PER_BATCH", 200)
    monkeypatch.setattr(batches, "NEIGHBORS_PER_SEARCH", 3 * 200)
    monkeypatch.setattr(folds, "_MOST_KEPT_NEIGHBORS", 0)
    np.testing.assert_array_equal(tuner.fit(X[:, :1], LABELS).cv_results_["mean_test_score"], whole)


def test_one_search_serves_every_k_and_weighting(monkeypatch):
    searches, nearest = [], Index.nearest
    monkeypatch.setattr(Index, "nearest", lambda *args: searches.append(1) or nearest(*args))
    KNeighborsClassifierCV(weights=GRID["weights"], p=[1, 2], cv=3).fit(X, LABELS)
    assert len(searches) == 2 * 3


@pytest.mark.parametrize(("n_rows", "largest"), [(90, 50), (8, 7)])
def test_k_goes_up_to_fifty_or_as_far_as_the_rows_allow(n_rows, largest):
    tuner = KNeighborsClassifierCV().fit(X[:n_rows], LABELS[:n_rows])
    assert tuner.cv_results_["param_n_neighbors"].tolist() == list(range(1, largest + 1))


def test_a_fitted_tuner_is_the_best_estimator():
    frame = pd.DataFrame(X, columns=["u", "v", "w"])
    tuner = KNeighborsClassifierCV(weights=["triangular", "distance"], p=[2, 1]).fit(frame, LABELS)
    best = KNeighborsClassifier(**tuner.best_params_).fit(frame, LABELS)
    tuner = pickle.loads(pickle.dumps(tuner))
    for model in (tuner, best):
        model.partial_fit(frame[:2], ["d", "d"]).remove([5])
    for method in (
        "predict",
        "predict_proba",
        "predict_set",
        "unusualness",
        "kneighbors",
        "explain",
    ):
        np.testing.assert_array_equal(getattr(tuner, method)(frame), getattr(best, method)(frame))
    assert tuner.feature_names_in_.tolist() == ["u", "v", "w"]
    assert len(pd.DataFrame(tuner.cv_results_)) == 200
    with pytest.raises(NotFittedError):
        clone(tuner).predict(frame)


def test_partial_fit_tunes_an_unfitted_model():
    tuner = KNeighborsClassifierCV().partial_fit(X, LABELS, classes=["a", "z"])
    assert tuner.best_params_ == KNeighborsClassifierCV().fit(X, LABELS).best_params_
    assert tuner.classes_.tolist() == ["a", "b", "c", "z"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_neighbors": []}, "n_neighbors is empty"),
        ({"n_neighbors": [0, 1]}, "n_neighbors"),
        ({"n_neighbors": [1.5]}, "n_neighbors"),
        ({"n_neighbors": [90]}, "only 89 rows"),
        ({"n_neighbors": range(1, 10**9)}, "only 89 rows"),
        ({"weights": ["uniform", "flat"]}, "weights"),
        ({"p": [2, -1]}, "'p'"),
        ({"cv": []}, "at least one split"),
        ({"scoring": "best"}, "scoring"),
        ({"scoring": lambda *_: np.nan}, "Every score is NaN"),
    ],
)
def test_bad_parameters_are_named_and_leave_the_model_as_it_was(params, message):
    tuner = KNeighborsClassifierCV([3]).fit(X, LABELS)
    before = tuner.predict(X)
    with pytest.raises(ValueError, match=message):
        tuner.set_params(**params).fit(X[:, :2], LABELS)
    np.testing.assert_array_equal(tuner.predict(X), before)


@pytest.mark.filterwarnings("ignore:Plain accuracy")
@pytest.mark.parametrize("params", [{}, {"include_ties": True}, {"class_weight": "balanced"}])
def test_groups_without_a_splitter_are_left_out_in_turn(params):
    groups = np.arange(90) % 9
    ours = KNeighborsClassifierCV(**GRID, **params).fit(X, LABELS, groups)
    theirs = GridSearchCV(KNeighborsClassifier(**params), GRID, cv=GroupKFold(9))
    expected = theirs.fit(X, LABELS, groups=groups).cv_results_["mean_test_score"]
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], expected)


def test_accuracy_that_undoes_the_class_weights_is_pointed_out():
    rows, labels = make_blobs(centers=2, cluster_std=20, random_state=0)
    tuner = KNeighborsClassifierCV(class_weight={0: 1000})
    with pytest.warns(UserWarning, match="balanced_accuracy"):
        assert tuner.fit(rows, labels).best_params_["n_neighbors"] == 1


# One check wants a class of overwhelming weight to win nearly always, which accuracy does not.
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tuner", [KNeighborsClassifierCV((5, 6)), KNeighborsRegressorCV((1, 5))])
def test_scikit_learn_accepts_it(tuner):
    check_estimator(tuner)
