"""TableClassifier and TableRegressor, as users meet them."""

import pickle
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from vicinal import TableClassifier, TableRegressor

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


@pytest.fixture(scope="module")
def penguins():
    return pd.read_csv(PENGUINS)


@pytest.fixture(scope="module")
def classifier(penguins):
    return TableClassifier().fit(penguins, "species")


@pytest.fixture(scope="module")
def regressor(penguins):
    return TableRegressor().fit(penguins, "body_mass_g")


@pytest.fixture(params=["classifier", "regressor"])
def model(request):
    return request.getfixturevalue(request.param)


def noise(n_rows, n_columns):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, n_columns))).add_prefix("n")


def test_columns_of_noise_stop_hurting(penguins):
    table = penguins.join(noise(len(penguins), 20))
    held_out = table.index % 5 == 0
    model = TableClassifier().fit(table[~held_out], "species")
    assert model.score(table[held_out], "species") >= 0.97
    assert model.summary().columns["weight"].filter(regex=r"^n\d").median() < 0.05


def test_the_score_is_honest_where_there_is_nothing_to_learn():
    summary = TableClassifier().fit(noise(400, 30), np.arange(400) % 2).summary()
    assert summary.n_scored == 400
    assert summary.score < 0.65


def test_the_summary_sets_the_score_beside_the_baseline(classifier, regressor):
    assert classifier.summary().score > 0.95 > 0.6 > classifier.summary().baseline
    assert regressor.summary().score < regressor.summary().baseline / 2
    assert "majority class" in str(classifier.summary())
    assert "(2 more had no target)" in str(regressor.summary())


def test_the_summary_says_what_was_left_out(penguins):
    table = penguins.assign(tag=[f"P{row}" for row in penguins.index], site="Palmer")
    model = TableClassifier(ignore=" YEAR").fit(table, table["species"])
    columns = model.summary().columns
    assert columns.loc[columns["read_as"] == "left out", "note"].to_dict() == {
        "species": "the target",
        "year": "ignored",
        "tag": "identifier",
        "site": "constant",
    }
    assert model.score(table[model.columns_], table["species"]) > 0.95
    assert "year" not in model.explain(table[:1])


def test_the_summary_holds_nothing_that_a_terminal_would_act_on():
    table = pd.DataFrame({"a\x1b[2J\n": [1.5, 2, 3], "b\x07": [0, 1, 1]})
    report = str(TableClassifier().fit(table, "b\x07").summary())
    assert all(line.isprintable() for line in report.split("\n"))
    assert "Too few rows" in report


def test_answers_are_those_of_a_full_scan(penguins, regressor):
    queries = penguins[4:44].assign(bill_length_mm=lambda t: t["bill_length_mm"] + 0.03)
    train = penguins.dropna(subset="body_mass_g")
    encoder = regressor._state.predictor.encoder
    asked, known = (encoder.points(encoder.read(table)) for table in (queries, train))
    distances = np.linalg.norm(asked[:, None] - known, axis=2)
    found = regressor.explain(queries).groupby("query")["distance"]
    k = regressor.summary().n_neighbors
    np.testing.assert_allclose(found.max(), np.sort(distances)[:, k - 1])


def test_equal_input_gives_an_equal_model_on_any_number_of_threads(penguins, classifier):
    again = TableClassifier(n_jobs=1).fit(penguins.copy(), "species")
    assert again.column_weights_ == classifier.column_weights_
    np.testing.assert_array_equal(again.predict_proba(penguins), classifier.predict_proba(penguins))


def test_polars_gives_the_same_model(penguins, classifier):
    table = pl.read_csv(PENGUINS, null_values="NA")
    again = TableClassifier().fit(table.drop("species"), table["species"])
    np.testing.assert_array_equal(again.predict_proba(table), classifier.predict_proba(penguins))


def test_a_polars_enum_is_ordered():
    table = pl.DataFrame({"size": pl.Series(["S", "L", "M"], dtype=pl.Enum(["S", "M", "L"]))})
    model = TableRegressor().fit(table, [1, 3, 2])
    assert model.summary().columns.loc["size", "read_as"] == "ordered"


def test_order_case_spaces_and_dtypes_of_new_columns_do_not_matter(penguins, model):
    untidy = penguins.astype(object).fillna("?").map(lambda cell: f" {cell} ".upper())
    untidy = untidy.iloc[:, ::-1].rename(columns=lambda name: f" {name.title()}").assign(extra=1)
    pd.testing.assert_frame_equal(model.assess(untidy), model.assess(penguins))


def test_a_row_gets_the_same_answer_alone(penguins, model):
    alone = pd.concat([model.assess(penguins[row : row + 1]) for row in range(10)])
    pd.testing.assert_frame_equal(alone, model.assess(penguins[:10]))


def test_assess_agrees_with_the_single_methods(penguins, classifier, regressor):
    found = classifier.assess(penguins, proba=True)
    np.testing.assert_array_equal(found["prediction"], classifier.predict(penguins))
    np.testing.assert_array_equal(found["unusualness"], classifier.unusualness(penguins))
    np.testing.assert_array_equal(found.filter(like="prob"), classifier.predict_proba(penguins))
    assert classifier.predict_set(penguins).any(axis=1).all()
    penguins = penguins.dropna(subset="body_mass_g")
    found = regressor.assess(penguins, 0.8)
    np.testing.assert_array_equal(found["prediction"], regressor.predict(penguins))
    np.testing.assert_array_equal(found[["low", "high"]], regressor.predict_interval(penguins, 0.8))


def test_a_tied_vote_goes_to_the_nearest_class():
    model = TableClassifier(2).fit(pd.DataFrame({"x": [0.0, 1.0, 50.0]}), ["b", "a", "c"])
    new = pd.DataFrame({"x": [0.1, 0.9]})
    assert model.assess(new)["prediction"].tolist() == model.predict(new).tolist() == ["b", "a"]


def test_doubtful_rows_are_flagged_by_column(penguins, classifier):
    new = penguins.iloc[[0, 0, 0, 3]].assign(
        body_mass_g=[3750, 120_000, 120_000, None], island=["Dream", "Dream", "Mars", "Dream"]
    )
    assert classifier.unusualness(new)[1] == classifier.assess(new)["unusualness"].iloc[1] == 1
    assert classifier.flags(new).tolist() == [
        "",
        "body_mass_g: far out of range",
        "island: unseen category; body_mass_g: far out of range",
        "mostly gaps: bill_length_mm, bill_depth_mm, flipper_length_mm, body_mass_g, sex",
    ]


def test_a_row_that_the_neighbours_say_nothing_about_gets_no_confidence(
    penguins, classifier, regressor
):
    usual = penguins.iloc[[200]]
    blank = usual.assign(**dict.fromkeys(penguins.columns[2:6], np.nan))
    new = pd.concat([usual, usual.assign(bill_depth_mm=1066), blank, usual.assign(sex="unknown")])
    sure = pytest.approx(1, abs=0.01)
    assert classifier.assess(new)["confidence"].tolist() == [sure, 1 / 3, 1 / 3, sure]
    assert np.isinf(regressor.assess(new[:2])[["low", "high"]]).sum(axis=1).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("cells", "new"),
    [(pd.date_range("2021-01-01", periods=40), "2030-01-01"), ([1.5] * 20 + [None] * 20, None)],
)
def test_a_later_date_or_a_telling_gap_is_flagged_but_keeps_its_confidence(cells, new):
    model = TableClassifier().fit(pd.DataFrame({"x": cells}), np.arange(40) // 20)
    answer = model.assess(pd.DataFrame({"x": [new]})).iloc[0]
    assert answer["flags"]
    assert (answer["prediction"], answer["confidence"]) == (1, pytest.approx(1, abs=0.01))


def test_a_wide_table_gets_a_short_summary_and_short_flags():
    table = noise(60, 80)
    model = TableRegressor().fit(table, table["n7"].to_numpy())
    idle = sum(weight == 0 for weight in model.column_weights_.values())
    assert str(model.summary()).endswith(f"... and {idle} more with a weight of 0")
    assert model.flags(table[:1] * np.nan)[0].endswith("n8, n9 and 70 more")


def test_a_gap_in_the_one_column_that_matters_is_flagged():
    table = noise(100, 4)
    model = TableRegressor().fit(table, table["n0"].to_numpy())
    assert model.flags(table[:1].assign(n0=np.nan)).tolist() == ["mostly gaps: n0"]


def test_explain_shows_the_training_rows_as_given(penguins):
    regressor = TableRegressor(adjust=False).fit(penguins, "body_mass_g")
    new = penguins[10:13].assign(bill_length_mm=40.01)
    found = regressor.explain(new)
    original = penguins.iloc[found["row"]]
    for name in ("species", "bill_depth_mm", "year"):
        assert found[name].tolist() == original[name].tolist()
    assert found["label"].tolist() == original["body_mass_g"].tolist()
    votes = (found["label"] * found["vote"]).groupby(found["query"]).sum()
    np.testing.assert_allclose(votes, regressor.predict(new))
    np.testing.assert_allclose(found[[f"share_{n}" for n in regressor.columns_]].sum(axis=1), 1)


def test_explain_keeps_columns_named_like_its_own():
    table = pd.DataFrame({"distance": [1.5, 2, 4], "distance_": [3.5, 1, 2]})
    found = TableRegressor().fit(table, [1, 2, 3]).explain(table)
    assert found.columns.is_unique


def test_a_table_of_few_distinct_rows_gives_each_group_its_share():
    table = pd.DataFrame({"group": ["a", "b"] * 3000})
    y = np.arange(6000) % 8 == 0
    model = TableClassifier(adjust=False).fit(table, y)
    np.testing.assert_allclose(model.predict_proba(table)[:, 1], [0.25, 0] * 3000)


def test_a_weekly_pattern_is_found_in_dates():
    days = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=300)})
    weekend = days["day"].dt.day_of_week >= 5
    assert TableClassifier().fit(days[:250], weekend[:250]).score(days[250:], weekend[250:]) == 1


def test_labels_keep_their_commonest_spelling_and_gaps_are_dropped():
    table = pd.DataFrame({"x": [0.0, 1, 2, 7, 8, 9, 4, 5]})
    with pytest.warns(UserWarning, match="one class"):
        model = TableClassifier().fit(table, ["NA", "NA", " na", "007", "007", "007", "?", None])
    assert model.classes_.tolist() == ["007", "NA"]
    assert model.summary().n_dropped == 2
    assert model.score(table[:3], ["na", None, "other"]) == 0.5


@pytest.mark.parametrize("labels", [[3, 5], [True, False], [0.0, 1.0]])
def test_labels_keep_their_type(labels):
    table = pd.DataFrame({"x": [0.0, 1.0]})
    predicted = TableClassifier().fit(table, labels).predict(table)
    assert predicted.tolist() == labels
    assert predicted.dtype == np.array(labels).dtype


@pytest.mark.parametrize("class_weight", ["balanced", {"RARE": 15}])
def test_class_weights_give_a_rare_class_a_say(class_weight):
    table = noise(600, 2)
    y = np.where(table.index % 15 == 0, "rare", "common")
    table["n0"] += 1.5 * (y == "rare")
    new = table[y == "rare"] + 0.05
    plain, weighted = (
        (TableClassifier(15, class_weight=weight).fit(table, y).predict(new) == "rare").mean()
        for weight in (None, class_weight)
    )
    assert weighted > plain + 0.2


def test_a_class_weight_wins_every_vote_in_which_the_class_has_a_voter():
    table, y = noise(90, 2), np.arange(90) % 3
    model = TableClassifier(3, adjust=False, class_weight={0: 1e6}).fit(table[:60], y[:60])
    voters = model.explain(table[60:])
    has_voter = (voters["label"] == 0).groupby(voters["query"]).any()
    assert 0 < has_voter.sum() < 30
    np.testing.assert_array_equal(model.predict(table[60:]) == 0, has_voter)


def test_classes_too_rare_to_be_in_every_sample_are_no_trouble():
    y = ["a", "b"] * 20 + list("cdefghijkl")
    model = TableClassifier(class_weight=dict.fromkeys("cdefghijkl", 2)).fit(noise(50, 2), y)
    assert len(model.classes_) == 12


@pytest.mark.parametrize("k", [1, 26, 30])
def test_a_given_k_is_used(k):
    assert TableRegressor(k).fit(noise(30, 3), "n0").summary().n_neighbors == k


def test_a_stray_word_is_warned_of():
    table = pd.DataFrame({"x": ["1.5", "2", "3", "oops", "5"]})
    with pytest.warns(UserWarning, match="'x'.*'oops'"):
        TableRegressor().fit(table, [1, 2, 3, 4, 5])


def test_the_model_owns_its_data():
    values, y = noise(20, 2).to_numpy(copy=True), np.arange(20.0)
    new = values.copy()
    model = TableRegressor().fit(values, y)
    before = model.explain(new)
    values[:], y[:] = 0, 0
    pd.testing.assert_frame_equal(model.explain(new), before)


def test_a_model_survives_pickling_and_its_plain_state(penguins, model):
    for copy in (pickle.loads(pickle.dumps(model)), deepcopy(model)):
        pd.testing.assert_frame_equal(copy.assess(penguins), model.assess(penguins))
        pd.testing.assert_frame_equal(copy.explain(penguins[:3]), model.explain(penguins[:3]))
        assert str(copy.summary()) == str(model.summary())


def test_a_failed_fit_leaves_the_model_as_it_was(penguins):
    model = TableClassifier().fit(penguins[::8], "species")
    before = model.assess(penguins)
    with pytest.raises(ValueError, match="No column is left"):
        model.fit(pd.DataFrame({"x": [1, 1]}), [0, 1])
    pd.testing.assert_frame_equal(model.assess(penguins), before)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda t: TableClassifier().fit(t, "specie"), "Did you mean 'species'"),
        (lambda t: TableClassifier(ignore=["yaer"]).fit(t, "species"), "Did you mean 'year'"),
        (lambda t: TableClassifier().fit(t.assign(Year=1), "species"), "the same name"),
        (lambda t: TableClassifier().fit(t, "bill_depth_mm"), "continuous"),
        (lambda t: TableClassifier().fit(t, [0, 1]), "inconsistent numbers"),
        (lambda t: TableClassifier(500).fit(t, "species"), "At least 500 rows"),
        (lambda t: TableClassifier(0).fit(t, "species"), "n_neighbors"),
        (lambda t: TableClassifier(class_weight={"emu": 2}).fit(t, "species"), "emu"),
        (lambda t: TableClassifier().fit(t[:0], "species"), "At least 2 rows"),
        (lambda t: TableRegressor().fit(t, "species"), "row 0 of the target holds 'Adelie'"),
    ],
)
def test_a_mistake_in_fit_is_named(penguins, attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt(penguins)


def test_a_missing_column_is_named(penguins, model):
    with pytest.raises(ValueError, match="no column 'island'"):
        model.predict(penguins.drop(columns="island"))


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        TableClassifier().summary()


def test_cross_validation_takes_a_raw_table(penguins):
    X, y = penguins.drop(columns="species")[::2], penguins["species"][::2]
    assert cross_val_score(TableClassifier(), X, y, cv=2).min() > 0.85


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [TableClassifier, TableRegressor])
def test_scikit_learn_accepts_it(kind):
    check_estimator(kind())
