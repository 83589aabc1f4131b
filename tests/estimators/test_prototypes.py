"""A condensed set classifies alike, and typical rows are the greedy medoids."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from vicinal import KNeighborsClassifier, condense, typical
from vicinal._estimators import prototypes

RNG = np.random.default_rng(0)
X, NEW = RNG.random((2, 800, 2))
LABELS, NEW_LABELS = (np.array(["a", "b", "c"])[(3 * rows[:, 0]).astype(int)] for rows in (X, NEW))


@pytest.mark.parametrize(
    "params", [{"n_neighbors": 1}, {"n_neighbors": 5}, {"n_neighbors": 1, "p": 1}]
)
def test_a_small_subset_classifies_alike(params):
    kept = condense(X, LABELS, **params)
    model = KNeighborsClassifier(**params).fit(X[kept], LABELS[kept])
    assert np.delete(model.predict(X) == LABELS, kept).all()
    assert model.score(NEW, NEW_LABELS) > 0.95
    assert len(kept) < len(X) / 5
    assert (np.diff(kept) > 0).all()


def test_copies_with_different_labels_are_decided_as_with_all_the_rows():
    rows, labels = np.floor(X * 4), RNG.permutation(LABELS)
    kept = condense(rows, labels)
    before = KNeighborsClassifier(1).fit(rows, labels).predict(rows)
    after = KNeighborsClassifier(1).fit(rows[kept], labels[kept]).predict(rows)
    np.testing.assert_array_equal(after, before)
    assert len(kept) < len(X) / 5


def test_labels_that_alternate_are_all_kept_in_few_rounds(monkeypatch):
    rounds, merge = [], prototypes.merge
    monkeypatch.setattr(prototypes, "merge", lambda *args: rounds.append(1) or merge(*args))
    assert len(condense(np.arange(500)[:, None], np.arange(500) % 2)) == 500
    assert len(rounds) < 40


def test_one_class_needs_one_row():
    assert len(condense(X, np.zeros(len(X)))) == 1


def test_typical_rows_each_lower_the_total_distance_most():
    for label, rows in typical(X, LABELS, 6).items():
        members = np.flatnonzero(label == LABELS)
        distances, nearest = cdist(X[members], X[members]), np.inf
        assert len(rows) == 6
        for row in rows:
            best = np.minimum(distances, nearest).sum(axis=1).argmin()
            assert row == members[best]
            nearest = np.minimum(distances[best], nearest)


def test_a_large_class_is_sampled_evenly(monkeypatch):
    monkeypatch.setattr(prototypes, "MOST_COMPARED", 100)
    rows = np.sort(X[:, :1], axis=0)
    assert rows[typical(rows, np.zeros(len(X), int))[0]] == pytest.approx(0.5, abs=0.15)


def test_a_small_class_gives_each_row_once():
    chosen = typical([[0], [0], [0], [5]], [1, 1, 1, 2], n=9)
    assert {label: sorted(rows) for label, rows in chosen.items()} == {1: [0, 1, 2], 2: [3]}


@pytest.mark.parametrize("function", [condense, typical])
def test_every_form_of_the_rows_gives_the_same_positions(function):
    rows, labels = X[:100], LABELS[:100]
    expected, index = function(rows, labels, 3), np.arange(100)[::-1]
    frame, series = pd.DataFrame(rows, index), pd.Series(labels, index)
    np.testing.assert_equal(function(frame, series, 3), expected)
    np.testing.assert_equal(function(sparse.csr_array(rows), labels, 3), expected)
    np.testing.assert_equal(function(cdist(rows, rows), labels, 3, metric="precomputed"), expected)


@pytest.mark.parametrize("function", [condense, typical])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X * np.nan, LABELS), "NaN"),
        ((X, LABELS[1:]), "inconsistent"),
        ((X, X[:, 0]), "continuous"),
        ((X, np.c_[LABELS, LABELS]), "one label a row"),
        ((X, LABELS, 0), "0"),
        ((X, LABELS, 5000), "5000"),
    ],
)
def test_bad_input_is_named(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
