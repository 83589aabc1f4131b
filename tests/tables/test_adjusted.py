"""Adjusted neighbours: their accuracy, their explanations, and their independence of threads."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_limits

import vicinal
from vicinal import TableClassifier, TableRegressor
from vicinal._state import KEY
from vicinal._tables.adjusted.links import Identity, Log, Logit

TASKS = ["sum", "product", "two classes", "four classes", "balanced"]


def houses(n_rows=2_400, seed=0):
    """Return a table of every kind of column, and a score that most of them add to."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 5)), columns=["a", "b", "c", "d", "noise"])
    X["town"] = random.choice([f"town {number}" for number in range(30)], n_rows)
    X["sold"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=n_rows), "D")
    score = X["a"] + np.sin(2 * X["b"]) + (X["c"] > 0) * X["d"]
    score += X["town"].str[5:].astype(int) % 3 + (X["sold"].dt.day_of_week > 4)
    X.loc[random.random(n_rows) < 0.03, "b"] = np.nan
    return X, score + random.normal(size=n_rows) / 4


def model_and_targets(task, score, **options):
    if task in ("sum", "product"):
        return TableRegressor(**options), score if task == "sum" else np.exp(score / 2)
    edges = [0, 1, 3] if task == "four classes" else [3] if task == "balanced" else [1]
    class_weight = "balanced" if task == "balanced" else None
    labels = np.array(list("wxyz"))[np.digitize(score, edges)]
    return TableClassifier(class_weight=class_weight, **options), labels


def estimates(model, X):
    return model.predict_proba(X) if isinstance(model, TableClassifier) else model.predict(X)


def squared_error(model, X, y):
    truth = y[:, None] == model.classes_ if isinstance(model, TableClassifier) else y
    return ((estimates(model, X) - truth) ** 2).sum()


@pytest.fixture(scope="module", params=TASKS)
def task(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(task):
    X, score = houses()
    model, y = model_and_targets(task, score)
    return model.fit(X, y)


@pytest.fixture(scope="module")
def odd_rows():
    X = houses(60, seed=1)[0]
    X.loc[0, "a"], X.loc[1, "a"], X.loc[2, "town"], X.loc[3, "town"] = 1e9, np.nan, "Mars", None
    X.loc[4, ["a", "c", "d"]] = 3.0
    return X


def test_adjusting_beats_the_plain_vote(task, fitted):
    (X, score), (new, new_score) = houses(), houses(seed=2)
    plain, y = model_and_targets(task, score, adjust=False)
    truth = model_and_targets(task, new_score)[1]
    assert squared_error(fitted, new, truth) < 0.75 * squared_error(plain.fit(X, y), new, truth)
    assert "adjusted" not in plain.explain(new.head(1))


def test_the_explanation_adds_up_to_the_prediction(fitted, odd_rows):
    found = fitted.explain(odd_rows)
    adjustments = found[[f"adjustment_{name}" for name in fitted.columns_]].sum(axis=1)
    assert_allclose(
        found["target"] + adjustments + found["correction"], found["adjusted"], atol=1e-9
    )
    first = found.groupby("query").first()
    total = (found["vote"] * found["adjusted"]).groupby(found["query"]).sum()
    expected = estimates(fitted, odd_rows).reshape(len(odd_rows), -1).max(axis=1)
    assert_allclose(total + first["trend_share"] * first["trend"], expected, atol=1e-12)
    assert_allclose(found.groupby("query")["vote"].sum() + first["trend_share"], 1)
    assert_array_equal(first["prediction"], expected)
    assert (first["trend_share"] <= 0.5).all()


def test_a_correction_is_needed_only_at_the_limits_or_for_class_weights(task, fitted, odd_rows):
    corrections = fitted.explain(odd_rows).groupby("query")["correction"].first()
    if task == "balanced":
        assert (corrections != 0).all()
    elif task == "four classes":
        assert corrections.abs().median() < 0.01
    else:
        limits = (0.03, 0.9) if task == "two classes" else (-1, 5)
        answers = estimates(fitted, odd_rows).reshape(len(odd_rows), -1).max(axis=1)
        inside = (limits[0] < answers) & (answers < limits[1])
        assert inside.sum() > 5
        assert (corrections[inside] == 0).all()


def test_a_neighbour_is_adjusted_by_the_known_effect_of_each_difference():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(size=(2_100, 4)), columns=list("abcd"))
    y = X @ [10, -5, 3, 0] + random.normal(size=len(X)) / 100
    query = pd.DataFrame([[0.5] * 4], columns=list("abcd"))
    found = TableRegressor().fit(X, y).explain(query)
    assert_array_equal(found["target"], y[found["row"]])
    for name, slope in zip("abcd", [10, -5, 3, 0], strict=True):
        assert_allclose(found[f"adjustment_{name}"], slope * (0.5 - found[name]), atol=0.02)
    assert_allclose(found["adjusted"], 4, atol=0.05)


@pytest.mark.parametrize(
    ("link", "n_outputs"), [(Identity(), 1), (Log(2.0), 1), (Logit(), 1), (Logit(), 5)]
)
def test_slopes_share_out_a_change_exactly(link, n_outputs):
    random = np.random.default_rng(0)
    start, end = random.normal(size=(2, 500, n_outputs)) * random.choice([1e-9, 1, 30], (2, 500, 1))
    end[:20] = start[:20]
    changes = link.predictions(end) - link.predictions(start)
    chosen = random.integers(changes.shape[1], size=500)
    shared = (link.slopes(start, end, chosen) * (end - start)).sum(axis=1)
    assert_allclose(shared, changes[np.arange(500), chosen], atol=1e-12)


def test_answers_stay_possible(task, fitted, odd_rows):
    answers = estimates(fitted, odd_rows)
    if isinstance(fitted, TableClassifier):
        assert (answers > 0).all()
        assert_allclose(answers.sum(axis=1), 1)
        assert_array_equal(fitted.predict(odd_rows), fitted.classes_[answers.argmax(axis=1)])
    else:
        y = model_and_targets(task, houses()[1])[1]
        assert y.min() <= answers.min() <= answers.max() <= y.max()


@pytest.mark.parametrize(("n_rows", "n_classes"), [(8, 2), (300, 30)])
def test_no_class_is_impossible_where_there_is_no_trend(n_rows, n_classes):
    y = np.arange(n_rows) % n_classes
    X = pd.DataFrame({"x": y + np.random.default_rng(0).uniform(size=n_rows) / 10})
    model = TableClassifier().fit(X, y)
    assert (model.predict_proba(X) > 0).all()
    assert model.score(X, y) == 1


def test_sets_and_intervals_hold_the_truth(task, fitted):
    X, score = houses(seed=3)
    y = model_and_targets(task, score)[1]
    if isinstance(fitted, TableClassifier):
        covered = fitted.predict_set(X)[y[:, None] == fitted.classes_]
    else:
        low, high = fitted.predict_interval(X).T
        covered = (low <= y) & (y <= high)
    assert 0.87 < covered.mean() < 0.97


def test_an_answer_does_not_depend_on_the_other_rows_asked(fitted, odd_rows):
    one_by_one = [estimates(fitted, odd_rows[row : row + 1]) for row in range(20)]
    assert_array_equal(np.concatenate(one_by_one), estimates(fitted, odd_rows)[:20])


def test_threads_and_the_order_of_the_rows_change_nothing(task, fitted, odd_rows):
    X, score = houses()
    model, y = model_and_targets(task, score, n_jobs=3)
    with threadpool_limits(2):
        model.fit(X[::-1], y[::-1])
    assert_allclose(estimates(model, odd_rows), estimates(fitted, odd_rows), rtol=1e-12)
    for ours, theirs in zip(
        *(each._state.predictor.trend.curves for each in (model, fitted)), strict=True
    ):
        assert_array_equal(ours, theirs)


def test_a_stored_model_answers_the_same(fitted, odd_rows, tmp_path):
    vicinal.save(fitted, tmp_path / "model")
    for stored in (vicinal.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert_frame_equal(stored.assess(odd_rows), fitted.assess(odd_rows), check_exact=True)
        assert_frame_equal(stored.explain(odd_rows), fitted.explain(odd_rows), check_exact=True)
        assert repr(stored.summary()) == repr(fitted.summary())


@pytest.mark.parametrize("part", ["curve", "bins", "knots"])
def test_a_damaged_trend_is_refused(fitted, part):
    state = pickle.loads(pickle.dumps(fitted.__getstate__()))
    feature = state[KEY]["fitted"]["predictor"]["trend"]["features"][0]
    feature[part] = feature[part][:-1]
    with pytest.raises(ValueError, match="trend does not suit"):
        type(fitted)().__setstate__(state)


def test_the_targets_units_do_not_matter():
    (X, y), (new, truth) = houses(200), houses(200, seed=1)
    for scale in (1e-140, 1e140):
        errors = TableRegressor().fit(X, y * scale).predict(new) / scale - truth
        assert errors.std() < 0.6 * truth.std()


@pytest.mark.parametrize("repeats", ["copies", "group"])
def test_a_trend_cannot_learn_noise_from_repeated_rows(repeats):
    random = np.random.default_rng(0)
    shops = pd.DataFrame(random.normal(size=(300, 7)), columns=[*"abcdef", "y"])
    table, options = shops[:150].loc[np.arange(1_500) % 150], {}
    if repeats == "group":
        table = (table + random.normal(size=table.shape) / 100).assign(shop=table.index)
        options = {"group": "shop"}
    model = TableRegressor(**options).fit(table, "y")
    assert not model.summary().beats_baseline
    assert model.score(shops[150:], "y") > -0.25
