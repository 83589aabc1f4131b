"""Sets and intervals hold the truth as often as promised, and unusualness is a rank."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError

from vicinal import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from vicinal._neighborhoods import batches, conformal

RNG = np.random.default_rng(0)
X, NEW = RNG.random((2, 1500, 2))
NOISE, NEW_NOISE = RNG.normal(size=(2, 1500))
LABELS, NEW_LABELS = (
    (10 * rows[:, 0] + 0.4 * noise).clip(0, 9).astype(int)
    for rows, noise in [(X, NOISE), (NEW, NEW_NOISE)]
)
VALUES, NEW_VALUES = X[:, 0] + X[:, 1] * NOISE, NEW[:, 0] + NEW[:, 1] * NEW_NOISE
WAYS_OF_VOTING = [
    {"n_neighbors": 1},
    {"n_neighbors": 5},
    {"n_neighbors": 15, "weights": "distance", "include_ties": True},
]


@pytest.mark.parametrize("params", [*WAYS_OF_VOTING, {"class_weight": {0: 4}}])
def test_sets_cover_and_grow_with_confidence_from_the_prediction(params):
    model = KNeighborsClassifier(**params).fit(X, LABELS)
    smaller = model.predict(NEW)[:, None] == model.classes_
    for confidence in (0.05, 0.8, 0.9, 0.99):
        sets = model.predict_set(NEW, confidence)
        assert sets.dtype == bool
        assert sets[np.arange(len(NEW)), NEW_LABELS].mean() >= confidence - 0.04
        assert (sets >= smaller).all()
        smaller = sets
    assert sets.sum(axis=1).mean() < 4


@pytest.mark.parametrize("params", WAYS_OF_VOTING)
@pytest.mark.parametrize("confidence", [0.5, 0.9])
def test_intervals_cover_and_widen_where_neighbours_disagree(params, confidence):
    model = KNeighborsRegressor(**params).fit(X, VALUES)
    low, high = model.predict_interval(NEW, confidence).T
    assert np.mean((low <= NEW_VALUES) & (high >= NEW_VALUES)) == pytest.approx(
        confidence, abs=0.04
    )
    np.testing.assert_allclose((low + high) / 2, model.predict(NEW), atol=1e-12)
    assert (high - low)[NEW[:, 1] > 0.8].mean() > 3 * (high - low)[NEW[:, 1] < 0.2].mean()


def test_constant_targets_give_intervals_of_no_width():
    model = KNeighborsRegressor().fit(X[:50], np.full(50, 7.0))
    np.testing.assert_array_equal(model.predict_interval(NEW[:2]), 7)


def test_too_few_rows_promise_nothing():
    assert KNeighborsClassifier(2).fit(X[:5], LABELS[:5]).predict_set(NEW).all()
    intervals = KNeighborsRegressor(2).fit(X[:5], np.ones(5)).predict_interval(NEW[:1])
    assert intervals.tolist() == [[-np.inf, np.inf]]


def test_each_output_is_calibrated_on_its_own():
    labels, values = np.c_[LABELS, LABELS > 4][:300], np.c_[VALUES, X[:, 0]][:300]
    sets = KNeighborsClassifier().fit(X[:300], labels).predict_set(NEW, 0.97)
    intervals = KNeighborsRegressor().fit(X[:300], values).predict_interval(NEW)
    for output in (0, 1):
        classifier = KNeighborsClassifier().fit(X[:300], labels[:, output])
        regressor = KNeighborsRegressor().fit(X[:300], values[:, output])
        np.testing.assert_array_equal(sets[output], classifier.predict_set(NEW, 0.97))
        np.testing.assert_allclose(intervals[:, output], regressor.predict_interval(NEW))


@pytest.mark.parametrize("estimator", [NearestNeighbors, KNeighborsClassifier, KNeighborsRegressor])
def test_unusualness_is_the_share_of_rows_closer_to_their_neighbours(estimator):
    rows, queries = np.floor(X[:200] * 8), np.floor(NEW[:100] * 12)
    usual = np.sort(cdist(rows, rows, "cityblock"))[:, 1:6].sum(axis=1)
    theirs = np.sort(cdist(queries, rows, "cityblock"))[:, :5].sum(axis=1)
    model = estimator(p=1).fit(rows, LABELS[:200])
    np.testing.assert_array_equal(
        model.unusualness(queries), (usual < theirs[:, None]).mean(axis=1)
    )
    np.testing.assert_array_equal(model.unusualness(None), (usual < usual[:, None]).mean(axis=1))


@pytest.mark.parametrize("sample", [20_000, 800])
def test_unusualness_is_near_uniform_on_ordinary_rows(monkeypatch, sample):
    monkeypatch.setattr(conformal, "CALIBRATION_ROWS", sample)
    model = NearestNeighbors().fit(X[np.argsort(X[:, 0])] ** 3)
    deciles = np.arange(1, 10) / 10
    np.testing.assert_allclose(np.quantile(model.unusualness(NEW**3), deciles), deciles, atol=0.06)
    assert model.unusualness([[5, 5]]) == 1


METHODS = pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (KNeighborsClassifier, "predict_set"),
        (KNeighborsRegressor, "predict_interval"),
        (KNeighborsClassifier, "unusualness"),
    ],
)


@METHODS
def test_calibration_follows_the_rows_and_the_parameters(estimator, method):
    model = estimator().fit(X[:200], LABELS[:200])
    size = len(pickle.dumps(model))
    getattr(model, method)(NEW[:9])
    assert len(pickle.dumps(model)) == size
    model.partial_fit(X[200:300], LABELS[200:300]).remove(range(50))
    for params in [{}, {"n_neighbors": 9}, {"n_neighbors": 9, "weights": "distance"}]:
        fresh = estimator(**params).fit(X[50:300], LABELS[50:300])
        answers = getattr(model.set_params(**params), method)(NEW)
        np.testing.assert_array_equal(answers, getattr(fresh, method)(NEW))


@METHODS
def test_batches_and_the_order_of_tied_rows_change_no_answer(monkeypatch, estimator, method):
    rows, queries, labels = np.floor(X[:200] * 3), NEW[:100] * 3, LABELS[:200]
    whole = getattr(estimator(include_ties=True).fit(rows, labels), method)(queries)
    monkeypatch.setattr(batches, "NEIGHBORS_PER_BATCH", 100)
    monkeypatch.setattr(batches, "NEIGHBORS_PER_SEARCH", 3 * 100)
    batched = getattr(estimator(include_ties=True).fit(rows[::-1], labels[::-1]), method)(queries)
    np.testing.assert_allclose(batched, whole, atol=1e-12)


@METHODS
def test_precomputed_distances_answer_as_the_rows_do(estimator, method):
    rows, queries, labels = X[:100], NEW[:50], LABELS[:100]
    given = estimator(metric="precomputed").fit(cdist(rows, rows), labels)
    expected = getattr(estimator().fit(rows, labels), method)(queries)
    np.testing.assert_allclose(getattr(given, method)(cdist(queries, rows)), expected)


@METHODS
def test_a_model_that_cannot_be_calibrated_says_why(estimator, method):
    with pytest.raises(NotFittedError):
        getattr(estimator(), method)(NEW)
    with pytest.raises(ValueError, match="at least 6 rows"):
        getattr(estimator().fit(X[:5], LABELS[:5]), method)(NEW)


@pytest.mark.parametrize("confidence", [0, 1, 90, np.nan, "high", None])
def test_confidence_must_be_a_share(confidence):
    with pytest.raises(ValueError, match="confidence"):
        KNeighborsClassifier().fit(X, LABELS).predict_set(NEW, confidence)
    with pytest.raises(ValueError, match="confidence"):
        KNeighborsRegressor().fit(X, VALUES).predict_interval(NEW, confidence)


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_per_class_sets_cover_a_rare_class_too(confidence, monkeypatch):
    monkeypatch.setattr(conformal, "CALIBRATION_ROWS", 1000)
    rng = np.random.default_rng(0)
    y = rng.choice(3, 12_000, p=[0.8, 0.15, 0.05])
    rows = rng.normal(size=(12_000, 2)) + 0.8 * y[:, None]
    model = KNeighborsClassifier(15).fit(rows[:6000], y[:6000])

    def coverage(**options):
        sets = model.predict_set(rows[6000:], confidence, **options)
        return np.array([sets[y[6000:] == label, label].mean() for label in range(3)])

    assert coverage()[2] < confidence - 0.1
    assert coverage(per_class=True).min() > confidence - 0.04
    assert model.predict_set(rows[6000:], confidence, per_class=True).mean() < 0.9


def test_a_class_too_small_to_calibrate_joins_every_per_class_set():
    rows, y = np.arange(62)[:, None], ["a"] * 30 + ["b"] * 30 + ["c"] * 2
    sets = KNeighborsClassifier().fit(rows, y).predict_set([[0]], per_class=True)
    assert sets.tolist() == [[True, False, True]]
