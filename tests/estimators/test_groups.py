"""A model that was fitted with groups judges each of its rows without that row's whole group."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from vicinal import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    RadiusNeighborsRegressor,
)

RNG = np.random.default_rng(0)
X, Y = RNG.integers(5, size=(120, 2)), RNG.integers(3, size=120)
GROUPS = RNG.choice(list("abcdef"), 120, p=[0.5, 0.3, 0.1, 0.05, 0.03, 0.02])


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(weights="distance"),
        KNeighborsRegressor(include_ties=True),
        KNeighborsRegressor(40, include_ties=True),
        RadiusNeighborsRegressor(2),
    ],
    ids=repr,
)
def test_own_rows_are_answered_as_by_a_refit_without_their_group(model):
    expected = cross_val_predict(model, X, Y, groups=GROUPS, cv=LeaveOneGroupOut())
    assert_allclose(clone(model).fit(X, Y, GROUPS).predict(None), expected)
    updated = clone(model).partial_fit(X[:1], Y[:1], groups=["z"]).partial_fit(X, Y, groups=GROUPS)
    assert_allclose(updated.remove(0).predict(None), expected)
    assert_array_equal(updated.predict(X), clone(model).fit(X, Y).predict(X))


def test_copies_flatter_neither_the_score_nor_the_calibration():
    rng = np.random.default_rng(1)
    rows, flips, new = rng.random((250, 3)), rng.integers(2, size=250), rng.random((2000, 3))
    copies, truth = np.arange(250).repeat(4), rng.integers(2, size=2000)
    tuner = KNeighborsClassifierCV([1, 3]).fit(rows[copies], flips[copies], copies)
    assert tuner.best_score_ < 0.62
    assert tuner.predict_set(new)[range(2000), truth].mean() > 0.86
    assert np.mean(tuner.unusualness(new) > 0.9) < 0.2
    ends = KNeighborsRegressor(3).fit(rows[copies], flips[copies], copies).predict_interval(new)
    assert np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])) > 0.86


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit(X, Y, GROUPS[1:]), "each of the 120 rows"),
        (lambda model: model.fit(X, Y, [None, *GROUPS[1:]]), "none missing"),
        (lambda model: model.fit(X, Y, GROUPS).partial_fit(X, Y), "for all of a model's rows"),
        (lambda model: model.fit(X, Y).partial_fit(X, Y, groups=GROUPS), "or for none"),
        (lambda model: model.fit(X, Y, np.arange(120) < 3).predict(None), "largest group"),
        (lambda _: KNeighborsClassifierCV().fit(X, Y, np.zeros(120)), "at least 2 groups"),
    ],
)
def test_unusable_groups_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(KNeighborsClassifier())


def test_any_number_may_name_a_group():
    codes = np.unique(GROUPS, return_inverse=True)[1]
    model = KNeighborsRegressor().fit(X[:50], Y[:50], codes[:50] / 4)
    model.partial_fit(X[50:], Y[50:], groups=codes[50:] / 4)
    assert_array_equal(model.predict(None), clone(model).fit(X, Y, GROUPS).predict(None))
