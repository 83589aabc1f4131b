"""Tables that could flatter or break a model: copies, row names, codes, and other libraries'."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import vicinal
from vicinal import TableClassifier, TableRegressor


def coin_flips(n_rows, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=list("abc"))
    return table.assign(y=random.integers(2, size=n_rows))


@pytest.mark.parametrize("ids", [None, "copied", "new"])
def test_copies_flatter_neither_the_score_nor_the_calibration(ids):
    table, new = pd.concat([coin_flips(150)] * 4), coin_flips(1000, seed=1)
    if ids:
        table["n"] = new["n"] = 0
        table["n"] = table.index if ids == "copied" else np.arange(600)
    model = TableClassifier().fit(table, "y")
    summary, answers = model.summary(), model.assess(new)
    assert summary.score < 0.62
    assert summary.n_copies == 450
    assert "450 rows are copies" in str(summary)
    assert answers["confidence"].mean() < 0.62
    assert 0.4 < answers["unusualness"].mean() < 0.6
    assert model.predict_set(new)[np.arange(1000), new["y"]].mean() > 0.83


def test_copies_are_found_though_each_has_a_time_of_its_own():
    table = pd.concat([coin_flips(150)] * 4).assign(
        sent=pd.date_range("2024", periods=600, freq="h")
    )
    summary = TableClassifier().fit(table, "y").summary()
    assert summary.n_copies == 450
    assert summary.score < 0.62


def test_copies_do_not_narrow_the_intervals():
    table, new = pd.concat([coin_flips(150)] * 4), coin_flips(1000, seed=1)
    low, high = TableRegressor().fit(table, "c").predict_interval(new).T
    assert ((low <= new["c"]) & (new["c"] <= high)).mean() > 0.83


@pytest.mark.parametrize("read", [vicinal.read_table, pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("n_rows", [400, 20_000])
def test_row_names_under_an_empty_header_are_left_out(read, n_rows, tmp_path):
    table = coin_flips(n_rows).sort_values("y", ignore_index=True).sample(200, random_state=0)
    table.to_csv(tmp_path / "r.csv")
    summary = TableClassifier().fit(read(tmp_path / "r.csv"), "y").summary()
    assert summary.columns["note"].iloc[0] == "identifier"
    assert summary.score < 0.62


def test_the_order_of_the_rows_does_not_matter():
    table = coin_flips(120).assign(y=lambda t: t["a"] + t["y"])
    first, second = (TableRegressor().fit(t, "y") for t in (table, table[::-1]))
    assert str(first.summary()) == str(second.summary())
    np.testing.assert_allclose(first.predict_interval(table), second.predict_interval(table))


@pytest.fixture(scope="module")
def sensors():
    """A table with -200 for missing values, and the same table with NaN."""
    clean = coin_flips(120).assign(y=lambda t: t["a"] + 5)
    clean.loc[::10, "y"] = clean.loc[::7, "a"] = np.nan
    return clean.fillna(-200), clean


@pytest.mark.parametrize("missing", [-200, "-200.0", ["n.d.", -200]])
def test_a_declared_code_is_missing_everywhere_and_is_remembered(sensors, missing, tmp_path):
    coded, clean = sensors
    expected = TableRegressor().fit(clean, "y")
    vicinal.save(TableRegressor(missing=missing).fit(coded, "y"), tmp_path / "model")
    model = vicinal.load(tmp_path / "model").set_params(missing=None)
    assert model.summary().n_dropped == 12
    for new in (coded, coded.astype(str)):
        pd.testing.assert_frame_equal(model.assess(new), expected.assess(clean))
        assert model.score(new, "y") == pytest.approx(expected.score(clean, "y"))


def test_a_code_among_labels_is_no_class():
    table = pd.DataFrame({"x": [0.5, 1, 2, 3], "kind": ["a", "N.D.", "b", "a"], "y": [1, 2, -9, 2]})
    model = TableClassifier(missing=[-9, "n.d."]).fit(table, "y")
    assert model.classes_.tolist() == [1, 2]
    assert model.classes_.dtype.kind == "i"
    assert model.summary().columns.loc["kind", "read_as"] == "category"
    assert "1 gap" in model.summary().columns.loc["kind", "note"]


def test_an_undeclared_code_is_named(sensors):
    coded, _ = sensors
    with pytest.raises(ValueError, match=r"'y' is -200 in 12 rows.*`missing=-200`"):
        TableRegressor().fit(coded, "y")
    with pytest.warns(UserWarning, match=r"column 'a' and 1 more.*`missing=-200`"):
        TableRegressor().fit(coded, "b")
    assert TableRegressor(missing="").fit(coded, "y").summary().n_dropped == 0


def test_subnormal_numbers_predict():
    table = pd.DataFrame({"x": np.arange(60) * 5e-324})
    assert TableClassifier().fit(table, np.arange(60) > 30).summary().score > 0.9


def test_a_lazy_frame_is_collected():
    table = pl.from_pandas(coin_flips(40))
    lazy = TableClassifier().fit(table.lazy().drop("y"), table.lazy().select("y"))
    eager = TableClassifier().fit(table, "y")
    pd.testing.assert_frame_equal(lazy.assess(table.lazy()), eager.assess(table))
    assert lazy.score(table.lazy(), "y") == eager.score(table, "y")


def test_an_explainer_may_clear_the_feature_names_and_pass_arrays():
    """shap.KernelExplainer does this to a copy of the model."""
    table = coin_flips(40).assign(c=["p", "q"] * 20)
    model = TableClassifier().fit(table, "y")
    copy, X = pickle.loads(pickle.dumps(model)), table.drop(columns="y")
    copy.feature_names_in_ = None
    np.testing.assert_array_equal(copy.predict_proba(X.to_numpy()), model.predict_proba(X))


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match=r"60,000 columns.*at most 25,000"):
        TableRegressor().fit(np.zeros((3, 60_000)), [1, 2, 3])
