"""The inner product ranks rows, and is refused wherever a true distance is needed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import vicinal
import vicinal.dask
from vicinal import KNeighborsClassifier, KNeighborsRegressor

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(60, 4)), RNG.integers(3, size=60)
METRIC = {"metric": "inner_product"}


def test_uniform_votes_and_weights_functions_work():
    products = X @ X.T
    best = (-products).argsort(axis=1)[:, :5]
    model = KNeighborsRegressor(**METRIC).fit(X, Y)
    assert_allclose(model.predict(X), Y[best].mean(axis=1))
    assert_allclose(model.predict_interval(X).mean(axis=1), model.predict(X))
    softmax = np.average(Y[best], 1, np.exp(np.take_along_axis(products, best, 1)))
    assert_allclose(model.set_params(weights=lambda d: np.exp(-d)).predict(X), softmax)
    tuner = vicinal.KNeighborsClassifierCV([3], tie_break="nearest", **METRIC).fit(X, Y)
    assert tuner.best_score_ == tuner.score(None, Y)


@pytest.mark.parametrize(
    "call",
    [
        lambda: KNeighborsClassifier(weights="distance", **METRIC).fit(X, Y),
        lambda: KNeighborsRegressor(**METRIC).fit(X, Y).set_params(weights="gaussian").predict(X),
        lambda: KNeighborsClassifier(include_ties=True, **METRIC).fit(X, Y).predict(X),
        lambda: KNeighborsClassifier(**METRIC).fit(X, Y).predict_set(X),
        lambda: KNeighborsClassifier(**METRIC).fit(X, Y).unusualness(X),
        lambda: vicinal.KNeighborsRegressorCV(weights=["uniform", "distance"], **METRIC).fit(X, Y),
        lambda: vicinal.RadiusNeighborsRegressor(**METRIC).fit(X, Y).predict(X),
        lambda: vicinal.LocalOutlierFactor(**METRIC).fit(X),
        lambda: vicinal.kneighbors_graph(X, 3, include_self=True, **METRIC),
        lambda: vicinal.condense(X, Y, **METRIC),
        lambda: vicinal.typical(X, Y, **METRIC),
        lambda: vicinal.dask.KNeighborsRegressor(weights="distance", **METRIC).fit(X, Y),
    ],
)
def test_what_needs_a_true_distance_refuses_it(call):
    with pytest.raises(ValueError, match="needs a true distance"):
        call()
