"""A table model's own figures come true: over time, across groups, and for rare classes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from vicinal import TableClassifier, TableRegressor
from vicinal._tables.evaluation import Evaluation


def figures(model, table, **options):
    evaluation = Evaluation(model, **options)
    evaluation.add(table, table["y"])
    return evaluation.figures()


@pytest.fixture(scope="module")
def sales():
    """Earlier and later rows. Each week has a level of its own, which no other week foretells."""
    random = np.random.default_rng(0)
    days = np.sort(random.integers(700, size=1200))
    table = pd.DataFrame({"day": np.datetime64("2022-01-03") + days, "x": random.normal(size=1200)})
    table["serial_day"] = days + 0.5
    table["y"] = table["x"] + 2 * random.normal(size=100)[days // 7]
    return table[days < 490], table[days >= 490]


@pytest.fixture(scope="module")
def visits():
    """Rows of some patients and of others. Each has a level, and a height that tells them apart."""
    random = np.random.default_rng(0)
    who = np.arange(120).repeat(8)
    table = pd.DataFrame({"patient": [f"P{n}" for n in who], "x": random.normal(size=960)})
    table["height"] = random.normal(size=120)[who]
    table["y"] = table["x"] + 2 * random.normal(size=120)[who]
    return table[who < 60], table[who >= 60]


@pytest.mark.parametrize(("data", "option"), [("sales", "time"), ("visits", "group")])
def test_the_option_makes_the_score_and_the_intervals_hold(request, data, option):
    known, new = request.getfixturevalue(data)
    model = TableRegressor(**{option: known.columns[0].upper()}).fit(known, "y")
    summary, found = model.summary(), figures(model, new)
    assert abs(found["mean_absolute_error"] - summary.score) < 1.5 * summary.margin
    assert found["mean_absolute_error"] < 1.9
    assert found["coverage"] > 0.8
    assert summary.shifts.empty
    assert (model.flags(new) != "").mean() < 0.02


@pytest.mark.parametrize(("data", "option"), [("sales", "time"), ("visits", "group")])
def test_without_it_both_scores_are_given_and_such_rows_are_flagged(request, data, option):
    known, new = request.getfixturevalue(data)
    known, column = known.drop(columns="serial_day", errors="ignore"), known.columns[0]
    model = pickle.loads(pickle.dumps(TableRegressor().fit(known, "y")))
    summary = model.summary()
    assert summary.shifts.loc[column, "score"] > 1.5 * summary.score
    assert f'`{option}="{column}"`' in str(summary)
    assert all(flag.startswith(column) for flag in model.flags(new))
    assert not any(model.flags(known))
    assert figures(model, new)["coverage"] > 0.75
    widths = (np.ptp(model.predict_interval(rows), axis=1).mean() for rows in (known, new))
    assert 1.5 * next(widths) < next(widths)


def test_an_identifier_that_is_left_out_still_shows_the_groups():
    random, who = np.random.default_rng(0), np.arange(600) * 5 // 9
    people = pd.DataFrame(random.normal(size=(400, 4)), columns=list("abcy"))
    table = people.iloc[who] + random.normal(0, 0.001, (600, 4))
    model = TableRegressor().fit(table.assign(patient=[f"P{n}" for n in who]), "y")
    assert model.summary().identifier == "patient"
    assert model.summary().shifts.index.tolist() == ["patient"]
    new = table[:2].assign(patient=["P0", "P999"])
    assert model.flags(new).tolist() == ["", "patient: unseen group"]
    assert model.explain(table[:1])["patient"][0] == "P0"


def test_a_date_or_an_identifier_that_does_no_harm_is_not_mentioned(sales):
    known, new = (t.assign(y=t["x"] + np.sin(t.index**2), shop=t.index % 30) for t in sales)
    model = TableRegressor(ignore="serial_day").fit(known, "y")
    assert model.summary().shifts.empty
    assert not any(model.flags(new[:50]))


def test_under_time_a_steady_drift_and_a_weekly_cycle_are_both_used():
    days = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=400)})
    drift, weekend = np.arange(400.0), days["day"].dt.day_of_week >= 5
    assert TableRegressor(time="day").fit(days[:350], drift[:350]).predict(days[350:]).min() > 320
    model = TableClassifier(time="day").fit(days[:350], weekend[:350])
    assert model.score(days[350:], weekend[350:]) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "patient"}, "needs dates, numbers or ordered categories.*'P0'"),
        ({"time": "site"}, "two different times"),
        ({"group": "site"}, "at least two groups"),
        ({"group": "patent"}, "Did you mean 'patient'"),
    ],
)
def test_a_column_that_cannot_split_the_rows_is_refused(visits, options, message):
    with pytest.raises(ValueError, match=message):
        TableRegressor(**options).fit(visits[0].assign(site=1), "y")


def loans(n_rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["noise", "rate", "age"])
    risk = 1 / (1 + np.exp(3.2 - 0.8 * table["rate"]))
    return table.assign(y=np.where(random.random(n_rows) < risk, "bad", "good"))


@pytest.fixture(scope="module")
def lender():
    return TableClassifier().fit(loans(2500, 0), "y")


def test_the_summary_says_that_a_rare_class_is_missed_and_what_to_try(lender):
    summary = lender.summary()
    assert summary.classes["recall"].to_dict() == {"bad": 0, "good": 1}
    assert 0.55 < summary.auc < 0.85
    for words in ("no better than", "never predicts bad", '`class_weight="balanced"`', "AUC"):
        assert words in str(summary)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_confidence_is_calibrated_and_sets_cover_each_class(class_weight):
    found = figures(
        TableClassifier(class_weight=class_weight).fit(loans(2500, 0), "y"), loans(4000, 1)
    )
    assert found["calibration_error"] < 0.03
    assert min(each["coverage"] for each in found["classes"].values()) > 0.84
    assert min(each["coverage"] for each in found["classes"].values()) < 0.97 or not class_weight


def test_a_threshold_applies_to_the_rarer_class_or_the_one_named(lender):
    new = loans(300, 1)
    found = lender.assess(new, proba=True, threshold=0.07, confidence=0.8)
    is_bad = found["prediction"] == "bad"
    assert lender.positive_class_ == "bad"
    assert is_bad.any()
    assert is_bad.equals(found["probability_bad"] >= 0.07)
    assert found["confidence"][is_bad].max() < 0.5
    assert set(found["set"]) <= {"bad", "good", "bad|good"}
    assert found["set"][is_bad].str.contains("bad").all()
    named = lender.assess(new, threshold={"GOOD": 0.95})["prediction"]
    assert (named == "good").equals(found["probability_good"] >= 0.95)
    for wrong, message in [(7, "from 0 to 1"), ({"fair": 0.5}, "names 'fair'")]:
        with pytest.raises(ValueError, match=message):
            lender.assess(new, threshold=wrong)


def test_an_evaluation_in_batches_gives_scikit_learns_figures(lender):
    new = loans(600, 1)
    evaluation = Evaluation(lender)
    for batch in (new[:100], new[100:], new[:5].assign(y=None)):
        evaluation.add(batch, batch["y"])
    found, risk = evaluation.figures(), lender.predict_proba(new)[:, 0]
    assert (found["rows"], found["skipped"]) == (600, 5)
    assert found["auc"] == pytest.approx(roc_auc_score(new["y"] == "bad", risk))
    assert found["brier_score"] == pytest.approx(2 * brier_score_loss(new["y"] == "bad", risk))
    held = lender.predict_set(new)[np.arange(600), 1 * (new["y"] == "good")]
    assert found["coverage"] == held.mean()


def test_the_margin_holds_the_true_score():
    errors = []
    for seed in range(8):
        table = loans(1120, seed).assign(y=lambda t: t["rate"] + t.pop("age"))
        model = TableRegressor().fit(table[:120].drop(columns="age", errors="ignore"), "y")
        summary = model.summary()
        assert summary.n_scored == 120
        assert summary.margin < 0.2
        errors.append(
            abs(figures(model, table[120:])["mean_absolute_error"] - summary.score) / summary.margin
        )
    assert sorted(errors)[-2] < 1.2


def test_importance_is_the_rise_in_error_and_noise_has_none():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(600, 8))).add_prefix("c")
    summary = TableRegressor().fit(table, 3 * table["c6"] + table["c2"]).summary()
    importance = summary.columns["importance"]
    assert importance[importance > 0].index.tolist() == ["c2", "c6"]
    # Two draws of 3 * c6 differ by 3.39 on average.
    assert importance["c6"] + summary.score == pytest.approx(3.39, rel=0.15)
    assert str(summary).index("c6 ") < str(summary).index("c2 ") < str(summary).index("c0 ")


@pytest.mark.parametrize("kind", [TableClassifier, TableRegressor])
def test_a_column_that_gives_the_target_away_is_named(kind):
    table = loans(400, 0).assign(y=lambda t: (t["rate"] + t["age"]).round().clip(-2, 2))
    assert kind().fit(table, "y").summary().giveaways == ()
    summary = (
        kind().fit(table.assign(outcome="code " + (table["y"] ** 3).astype(str)), "y").summary()
    )
    assert summary.giveaways == ("outcome",)
    assert "outcome alone all but gives y away" in str(summary)


def test_a_far_value_in_an_unused_column_is_flagged_but_voids_nothing():
    table = loans(300, 0).assign(y=lambda t: t["rate"])
    model = TableRegressor().fit(table, "y")
    assert model.column_weights_["noise"] == 0
    usual, far = model.assess(table[:1]), model.assess(table[:1].assign(noise=1e6))
    assert far["flags"].tolist() == ["noise: far out of range"]
    pd.testing.assert_frame_equal(far[["low", "high"]], usual[["low", "high"]])


@pytest.mark.parametrize(("step", "voided"), [(4, False), (300, True)])
def test_only_a_rare_pattern_of_missing_values_voids_an_answer(step, voided):
    table = loans(300, 0).assign(y=lambda t: t["rate"])
    table.loc[::step, ["rate", "y"]] = np.nan, 0
    answer = TableRegressor().fit(table, "y").assess(table[:1])
    assert np.isinf(answer["high"]).tolist() == [voided]
