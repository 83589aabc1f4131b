"""`KNNImputer` fills each missing value as a plain full scan would."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.impute
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import SHAPES, awkward
from sklearn.utils.estimator_checks import parametrize_with_checks

import vicinal
from vicinal import KNNImputer
from vicinal._search import donors


def with_holes(rows, rate, seed=0):
    return np.where(np.random.default_rng(seed).random(rows.shape) < rate, np.nan, rows)


def full_scan(rows, queries, k):
    rows, filled = rows.astype(float), queries.astype(float)
    for i, query in enumerate(queries):
        squares = (rows - query) ** 2
        shared = (~np.isnan(squares)).sum(axis=1)
        total = sum(np.nan_to_num(column) for column in squares.T)
        order = np.sqrt(total * (len(query) / np.maximum(shared, 1))).argsort(kind="stable")
        for column in np.flatnonzero(np.isnan(query)):
            values = rows[:, column]
            near = values[order][(~np.isnan(values) & (shared > 0))[order]][:k]
            if not np.isnan(values).all():
                filled[i, column] = near.mean() if len(near) else np.nanmean(values)
    return filled


@settings(max_examples=60)
@given(
    shape=st.sampled_from(SHAPES),
    n_rows=st.sampled_from([1, 3, 40, 700]),
    n_columns=st.sampled_from([1, 2, 6, 30]),
    rate=st.sampled_from([0.05, 0.4, 0.9]),
    k=st.sampled_from([1, 5, 60]),
    scale=st.sampled_from([1, 1, 1e-25, 1e40]),
    seed=st.integers(0, 999),
)
def test_values_are_those_of_a_full_scan(shape, n_rows, n_columns, rate, k, scale, seed):
    data = with_holes(awkward(shape, n_rows + 10, n_columns, seed) * scale, rate, seed)
    rows, queries = data[:n_rows], data[-20:]
    filled = KNNImputer(n_neighbors=k, keep_empty_features=True).fit(rows).transform(queries)
    expected = full_scan(rows, queries, k)
    expected[:, np.isnan(rows).all(axis=0)] = 0
    assert_allclose(filled, expected, 1e-12, 1e-14 * np.nanmax(abs(data), initial=0))


def test_values_that_none_of_the_nearest_rows_have_are_found_farther_away():
    rows = with_holes(awkward("normal", 900, 8, seed=0), 0.05)
    rows[:600] += 50
    rows[:600, :3] = np.nan
    assert_allclose(KNNImputer().fit_transform(rows)[::30], full_scan(rows, rows[::30], 5))


@pytest.mark.parametrize("shape", SHAPES)
def test_many_rows_that_lack_the_same_columns(shape):
    rows = with_holes(awkward(shape, 900, 4, seed=0), 0.03)
    rows[:300, 0], rows[200:500, 1:] = np.nan, np.nan
    filled = KNNImputer().fit_transform(rows)
    assert_allclose(filled[::9], full_scan(rows, rows[::9], 5), 1e-12, 1e-14)


def test_threads_and_blocks_change_nothing(monkeypatch):
    rows = with_holes(awkward("clusters", 600, 4, seed=0), 0.2)
    whole = KNNImputer(weights="distance", n_jobs=1).fit_transform(rows)
    monkeypatch.setattr(donors, "_TABLE_SIZE", 1000)
    assert_array_equal(KNNImputer(weights="distance", n_jobs=3).fit_transform(rows), whole)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"weights": "distance", "add_indicator": True},
        {"weights": lambda distances: np.exp(-distances), "n_neighbors": 3},
        {"missing_values": -9, "add_indicator": True},
    ],
)
def test_it_gives_scikit_learns_columns_and_values(parameters, dtype):
    rows = with_holes(awkward("normal", 120, 7, seed=0), 0.15).astype(dtype)
    rows[:, 2], rows[:, 4] = np.nan, np.arange(120) / 50
    frame = pd.DataFrame(rows, columns=list("abcdefg"))
    if "missing_values" in parameters:
        frame = frame.fillna(-9)
    ours, theirs = (
        kind(**parameters).set_output(transform="pandas").fit(frame[:90]).transform(frame)
        for kind in (KNNImputer, sklearn.impute.KNNImputer)
    )
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-4 if dtype == np.float32 else 1e-9)


def test_pandas_missing_values_are_filled_and_empty_columns_keep_their_names():
    frame = pd.DataFrame({"a": [1, 2, 9], "b": [10, None, 90], "c": [None] * 3}, dtype="Int64")
    imputer = KNNImputer(missing_values=pd.NA, n_neighbors=1, keep_empty_features=True)
    filled = imputer.set_output(transform="pandas").fit_transform(frame)
    assert filled.to_dict("list") == {"a": [1, 2, 9], "b": [10, 10, 90], "c": [0, 0, 0]}


def test_the_model_owns_its_rows_and_copy_false_fills_in_place():
    rows = np.array([[1, 10], [9, 90], [2, np.nan]])
    imputer = KNNImputer(n_neighbors=1, copy=False)
    assert imputer.fit_transform(rows) is rows and rows[2, 1] == 10
    rows[:] = 0
    assert imputer.transform([[2.1, np.nan]]).tolist() == [[2.1, 10]]


def test_masked_values_are_missing():
    rows = np.ma.masked_equal([[1, 10], [9, 90], [2, 777]], 777)
    assert KNNImputer(n_neighbors=1).fit_transform(rows)[2].tolist() == [2, 10]


def test_it_is_saved_and_pickled(tmp_path):
    frame = pd.DataFrame(with_holes(awkward("normal", 30, 3, seed=0), 0.2), columns=list("abc"))
    imputer = KNNImputer(add_indicator=True).fit(frame)
    vicinal.save(imputer, tmp_path / "model")
    for copy in (vicinal.load(tmp_path / "model"), pickle.loads(pickle.dumps(imputer))):
        assert_array_equal(copy.transform(frame), imputer.transform(frame))
        assert_array_equal(copy.get_feature_names_out(), imputer.get_feature_names_out())


@parametrize_with_checks([KNNImputer()])
def test_scikit_learns_conventions(estimator, check):
    check(estimator)
