"""Weights, class weights and ties, against votes counted one query at a time."""

import tracemalloc

import numpy as np
import pytest
from internals import always_compile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from vicinal import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from vicinal._neighborhoods import aggregation, batches

WEIGHTS = ["uniform", "distance", "triangular", "epanechnikov", "gaussian", "shepard"]
RNG = np.random.default_rng(0)
GRID, QUERIES = RNG.integers(6, size=(300, 3)), RNG.integers(6, size=(80, 3))
LABELS = RNG.choice(3, size=300, p=[0.6, 0.3, 0.1])


def plain_votes(distances, weights):
    u = distances / (distances.max() or 1) * len(distances) / (len(distances) + 1)
    return {
        "uniform": np.ones(len(distances)),
        "distance": 1 / distances if distances.all() else 1.0 * (distances == 0),
        "triangular": 1 - u,
        "epanechnikov": 1 - u**2,
        "shepard": (1 - u) / (1 + 20 * u**2),
        "gaussian": np.exp(-2 * u**2),
    }[weights]


def plain_neighborhoods(queries, voters, weights):
    """Yield each query's voters and their votes, from all its distances."""
    for i, distances in enumerate(cdist(GRID if queries is None else queries, GRID)):
        order = distances.argsort(kind="stable")
        order = order[order != i] if queries is None else order
        limit = 2 if voters == "radius" else distances[order[4]]
        rows = order[:5] if voters == "k" else order[distances[order] <= limit]
        yield rows, plain_votes(distances[rows], weights)


def make(voters, kind, **params):
    by_k, by_radius = {
        "classifier": (KNeighborsClassifier, RadiusNeighborsClassifier),
        "regressor": (KNeighborsRegressor, RadiusNeighborsRegressor),
    }[kind]
    if voters == "radius":
        return by_radius(2, **params)
    return by_k(5, include_ties=voters == "ties", **params)


@pytest.mark.parametrize("queries", [QUERIES, None], ids=["new", "leave-one-out"])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("voters", ["k", "ties", "radius"])
def test_votes_are_those_of_a_plain_count(voters, weights, queries, monkeypatch):
    monkeypatch.setattr(batches, "NEIGHBORS_PER_BATCH", 500)
    monkeypatch.setattr(batches, "NEIGHBORS_PER_SEARCH", 3 * 500)
    neighborhoods = list(plain_neighborhoods(queries, voters, weights))
    tally = np.array([np.bincount(LABELS[rows], votes, 3) for rows, votes in neighborhoods])
    model = make(voters, "classifier", weights=weights).fit(GRID, LABELS)
    if voters != "radius":
        model.set_params(class_weight={1: 2, 2: 4})
        tally *= [1, 2, 4]
    assert_allclose(model.predict_proba(queries), tally / tally.sum(axis=1, keepdims=True))
    assert_allclose(tally[range(len(tally)), model.predict(queries)], tally.max(axis=1))

    means = [np.average(LABELS[rows], weights=votes) for rows, votes in neighborhoods]
    model = make(voters, "regressor", weights=weights).fit(GRID, LABELS)
    assert_allclose(model.predict(queries), means)


@pytest.mark.parametrize("tie_break", ["first", "nearest"])
@pytest.mark.parametrize("n_classes", [3, 200])
def test_tied_votes_are_broken_as_asked(tie_break, n_classes):
    rng = np.random.default_rng(1)
    rows, labels = rng.random((900, 2)), rng.integers(n_classes, size=900)
    model = KNeighborsClassifier(4, tie_break=tie_break).fit(rows, labels)
    expected = []
    for voters in labels[model.kneighbors()[1]]:
        counts = np.bincount(voters)
        tied = voters[counts[voters] == counts.max()]
        expected.append(tied.min() if tie_break == "first" else tied[0])
    assert_array_equal(model.predict(None), expected)


def test_tied_classes_that_are_equally_near_fall_back_on_the_first():
    model = KNeighborsClassifier(2, tie_break="nearest").fit([[-1], [1]], ["b", "a"])
    assert model.predict([[0], [-0.1]]).tolist() == ["a", "b"]


@pytest.mark.parametrize("tie_break", ["first", "nearest"])
@pytest.mark.parametrize("scale", [1, 0.1])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_with_ties_included_shuffling_changes_no_prediction(weights, scale, tie_break):
    rng = np.random.default_rng(2)
    grid, queries = rng.integers(5, size=(2, 500, 5)) * scale
    labels, rows, columns = rng.integers(4, size=500), rng.permutation(500), [3, 0, 4, 2, 1]
    model = KNeighborsClassifier(3, weights=weights, tie_break=tie_break, include_ties=True)
    expected = model.fit(grid, labels).predict(queries)
    model.fit(grid[rows][:, columns], labels[rows])
    assert_array_equal(model.predict(queries[:, columns]), expected)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_a_tie_can_take_in_every_row(weights):
    rows, y = np.zeros((100, 1)), np.arange(100) >= 25
    options = {"n_neighbors": 1, "weights": weights, "include_ties": True}
    assert KNeighborsClassifier(**options).fit(rows, y).predict([[1]]) == 1
    assert_allclose(KNeighborsRegressor(**options).fit(rows, y).predict([[1]]), 0.75)


def test_decimal_distances_tie():
    model = KNeighborsRegressor(1, include_ties=True).fit([[0.1], [0.3], [0.31]], [10, 20, 90])
    assert model.predict([[0.2]]) == 15


def test_ties_are_included_from_precomputed_distances():
    model = KNeighborsClassifier(include_ties=True)
    expected = model.fit(GRID, LABELS).predict_proba(QUERIES)
    model.set_params(metric="precomputed").fit(cdist(GRID, GRID), LABELS)
    assert_array_equal(model.predict_proba(cdist(QUERIES, GRID)), expected)


@always_compile()
def test_memory_stays_bounded_when_every_row_ties(monkeypatch):
    monkeypatch.setattr(batches, "NEIGHBORS_PER_BATCH", 20_000)
    monkeypatch.setattr(batches, "NEIGHBORS_PER_SEARCH", 3 * 20_000)
    rows, labels = np.zeros((2000, 2)), np.arange(2000) % 4 == 0
    model = KNeighborsClassifier(include_ties=True).fit(rows, labels)
    model.predict_proba(rows)  # so that compiling is not counted
    tracemalloc.start()
    try:
        shares = model.predict_proba(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(shares, [[0.75, 0.25]] * 2000)
    assert peak < 2000 * 2000 * 8 / 2


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("query", [0, 7], ids=["all zero", "all equal"])
def test_equal_distances_get_equal_votes(weights, query):
    model = KNeighborsClassifier(4, weights=weights).fit(np.zeros((4, 1)), [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[query]]), [[0.25, 0.75]])


def test_tiny_distances_do_not_overflow_the_votes():
    rows, query = [[-1e-308], [1e-308]], [[0.0]]
    model = KNeighborsRegressor(2, weights="distance", p=1).fit(rows, [1e10, 3e10])
    assert model.predict(query) == 2e10
    model = KNeighborsClassifier(2, weights="distance", p=1).fit(rows, [0, 1])
    assert_array_equal(model.predict_proba(query), [[0.5, 0.5]])


def test_balanced_weights_give_each_class_an_equal_total():
    labels = np.column_stack([LABELS, LABELS > 0])
    model = KNeighborsClassifier(300, class_weight="balanced").fit(GRID, labels)
    of_three, of_two = model.predict_proba(QUERIES)
    assert_allclose(of_three, 1 / 3)
    assert_allclose(of_two, 1 / 2)


def test_each_output_takes_its_own_class_weights():
    model = KNeighborsClassifier(3, class_weight=[{"b": 3}, {}])
    model.fit([[0], [1], [2]], [["a", "a"], ["a", "a"], ["b", "b"]])
    assert model.predict([[1]]).tolist() == [["b", "a"]]


@pytest.mark.parametrize("voters", ["k", "ties", "radius"])
def test_a_weights_function_gets_plain_2d_arrays(voters):
    def inverse(distances):
        assert distances.ndim == 2 and distances.dtype == np.float64
        with np.errstate(divide="ignore"):
            return 1 / distances

    custom, named = (make(voters, "regressor", weights=w) for w in (inverse, "distance"))
    assert_allclose(custom.fit(GRID, LABELS).predict(None), named.fit(GRID, LABELS).predict(None))


@pytest.mark.parametrize("tie_break", ["first", "nearest"])
@pytest.mark.parametrize("weights", [*WEIGHTS, np.exp])
def test_queries_with_no_voters_get_the_outlier_label(weights, tie_break):
    model = RadiusNeighborsClassifier(weights=weights, tie_break=tie_break)
    model.set_params(outlier_label="most_frequent").fit([[0], [5], [5]], ["a", "b", "b"])
    assert model.predict([[20], [0], [30]]).tolist() == ["b", "a", "b"]
    assert_array_equal(model.predict_proba([[20]]), [[0, 1]])
    assert model.predict([[20]]).tolist() == ["b"]


def test_an_outlier_label_outside_the_classes_is_not_cut_short():
    model = RadiusNeighborsClassifier(outlier_label="unknown").fit([[0], [5]], ["a", "b"])
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict([[20], [0]]).tolist() == ["unknown", "a"]
    with pytest.warns(UserWarning, match="not in training classes"):
        assert_array_equal(model.predict_proba([[20], [0]]), [[0, 0], [1, 0]])


@pytest.mark.parametrize("weights", WEIGHTS)
def test_voters_infinitely_far_away_get_equal_votes(weights):
    model = KNeighborsRegressor(2, weights=weights, metric="nan_euclidean")
    assert_allclose(model.fit([[1, np.nan], [2, np.nan]], [1, 2]).predict([[np.nan, 0]]), 1.5)


@pytest.mark.parametrize("voters", ["k", "ties", "radius"])
def test_the_size_of_a_batch_changes_no_bit_of_an_answer(voters, monkeypatch):
    rng = np.random.default_rng(3)
    # Most of these have no tie, so the few that do are not foreseen by the pilot's sample.
    rows = np.vstack([8 * rng.random((1000, 3)), np.ones((40, 3))])
    queries = np.vstack([8 * rng.random((1000, 3)), np.ones((2, 3))])
    model = make(voters, "regressor", weights="gaussian").fit(rows, rng.random(len(rows)))
    alone = np.concatenate([model.predict(part) for part in np.array_split(queries, 100)])
    assert_array_equal(model.predict(queries), alone)
    monkeypatch.setattr(batches, "NEIGHBORS_PER_BATCH", 200)
    monkeypatch.setattr(batches, "NEIGHBORS_PER_SEARCH", 900)
    assert_array_equal(model.predict(queries), alone)


def test_many_classes_are_counted_a_few_queries_at_a_time(monkeypatch):
    monkeypatch.setattr(aggregation, "_SCRATCH_CELLS", 1000)
    rows = np.random.default_rng(4).random((900, 1))
    model = KNeighborsClassifier(7, weights="distance").fit(rows, (300 * rows[:, 0]).astype(int))
    shares = model.predict_proba(None)
    assert_array_equal(model.predict(None), model.classes_[shares.argmax(axis=1)])


@pytest.mark.parametrize("voters", ["k", "ties"])
@pytest.mark.parametrize("kind", ["classifier", "regressor"])
@pytest.mark.parametrize("weights", ["uniform", "distance", "gaussian", np.exp])
def test_a_query_that_shares_no_column_with_any_row_is_refused(weights, kind, voters):
    model = make(voters, kind, weights=weights, metric="nan_euclidean").fit(GRID, LABELS)
    with pytest.raises(ValueError, match="infinitely far"):
        model.predict([[0, 0, 0], [np.nan] * 3])
    assert model.unusualness([[np.nan] * 3]) == 1


@pytest.mark.parametrize("weights", ["distance", "triangular", "epanechnikov", "gaussian"])
def test_an_infinitely_far_voter_has_no_weight_beside_a_near_one(weights):
    model = KNeighborsRegressor(2, weights=weights, metric="nan_euclidean")
    assert model.fit([[1, np.nan], [np.nan, 2]], [10, 90]).predict([[0, np.nan]]) == 10


def test_negative_distances_can_be_ranked_but_not_weighed():
    rows, y = [[1], [2], [-3], [-4]], [0, 7, 100, 100]
    model = KNeighborsClassifier(2, metric=lambda a, b: -a @ b, tie_break="nearest").fit(rows, y)
    assert model.predict([[1]]) == model.set_params(include_ties=True).predict([[1]]) == 7
    for weights in ("distance", "gaussian"):
        with pytest.raises(ValueError, match="negative distance"):
            model.set_params(weights=weights).predict([[1]])


@pytest.mark.parametrize("voters", ["k", "ties", "radius"])
def test_a_weights_function_sees_all_the_queries_at_once(voters, monkeypatch):
    def relative(distances):
        return np.exp(-distances / (1 + distances.mean()))

    model = make(voters, "regressor", weights=relative).fit(GRID, LABELS)
    expected = model.predict(QUERIES)
    if voters == "k":
        distances, rows = model.kneighbors(QUERIES)
        assert_allclose(expected, np.average(LABELS[rows], 1, relative(distances)))
    monkeypatch.setattr(batches, "NEIGHBORS_PER_BATCH", 50)
    monkeypatch.setattr(batches, "NEIGHBORS_PER_SEARCH", 150)
    assert_array_equal(model.predict(QUERIES), expected)


@pytest.mark.parametrize("shape", [(300,), (300, 1), (300, 3), (300, 40)])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_many_outputs_are_averaged_as_each_is_alone(shape, weights):
    y = np.random.default_rng(0).random(shape)
    model = RadiusNeighborsRegressor(2, weights=weights)
    alone = [model.fit(GRID, column).predict(QUERIES) for column in y.reshape(300, -1).T]
    assert_allclose(model.fit(GRID, y).predict(QUERIES).reshape(80, -1).T, alone, rtol=1e-14)
    with pytest.warns(UserWarning, match="no neighbors"):
        assert_array_equal(model.predict([[99, 99, 99]]), np.full((1, *shape[1:]), np.nan))
