"""A restricted search gives what a full scan of the allowed rows does."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import (
    COMPILED_ENGINES,
    always_compile,
    never_compile,
    never_measuring_keys,
    watching,
)
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from vicinal import KNeighborsClassifier, NearestNeighbors

# The parameters, the number of columns, and how the rows are given.
ENGINES = {
    "kd_tree": ({"algorithm": "kd_tree"}, 3, np.asarray),
    "ball_tree": ({"algorithm": "ball_tree"}, 3, np.asarray),
    "brute": ({"algorithm": "brute"}, 20, np.asarray),
    "hamming": ({"metric": "hamming"}, 16, np.asarray),
    "canberra": ({"metric": "canberra"}, 3, np.asarray),
    "sparse": ({}, 8, sparse.csr_array),
}


@pytest.mark.parametrize("engines", [always_compile, never_compile], ids=["compiled", "numpy"])
@pytest.mark.parametrize("name", ENGINES)
@settings(max_examples=20)
@given(
    seed=st.integers(0, 1000),
    keywords=st.sets(st.sampled_from(["among", "same", "different", "max_distance"])),
    allowed=st.sampled_from([0, 0.01, 0.5, 0.99]),
    own_rows=st.booleans(),
)
def test_a_restricted_search_is_a_scan_of_the_allowed_rows(
    name, engines, seed, keywords, allowed, own_rows
):
    params, n_columns, form = ENGINES[name]
    rng = np.random.default_rng(seed)
    rows = rng.integers(2 if name == "hamming" else 3, size=(400, n_columns)).astype(float)
    queries = rows if own_rows else rng.permuted(rows[:30], axis=1)
    distances = cdist(queries, rows, params.get("metric", "euclidean"))
    radius = np.quantile(distances, 0.1) + 1e-9
    mask = rng.random(400) < allowed
    keys = [rng.integers(rng.choice([2, 90]), size=n) for n in [400, len(queries)] * 2]
    conditions = {
        "among": (mask, mask),
        "same": (tuple(keys[:2]), keys[0] == keys[1][:, None]),
        "different": (tuple(keys[2:]), keys[2] != keys[3][:, None]),
        "max_distance": (radius, distances <= radius),
    }
    may = ~np.eye(400, dtype=bool) if own_rows else np.ones(distances.shape, bool)
    for keyword in keywords:
        may = may & conditions[keyword][1]
    asked = {keyword: conditions[keyword][0] for keyword in keywords}
    distances = np.where(may, distances, np.inf)
    order = distances.argsort(axis=1, kind="stable")
    distances = np.take_along_axis(distances, order, axis=1)

    X = None if own_rows else form(queries)
    with engines(), watching() as seen:
        model = NearestNeighbors(n_neighbors=7, **params).fit(form(rows))
        found = model.kneighbors(X, **asked)
        asked.pop("max_distance", None)
        listed = model.radius_neighbors(X, radius, False, **asked)
    if engines is always_compile and not keywords & {"among", "same", "different"}:
        assert seen & COMPILED_ENGINES  # a restricted search may be planned otherwise
    np.testing.assert_allclose(found[0], distances[:, :7], rtol=1e-12)
    assert_array_equal(found[1], np.where(np.isinf(distances), -1, order)[:, :7])
    for ours, theirs, ascending in zip(listed, order, distances, strict=True):
        assert_array_equal(ours, theirs[ascending <= radius])


def test_precomputed_distances_and_updated_models_can_be_restricted():
    rows = np.random.default_rng(0).random((9000, 2))
    keys = np.arange(9000) % 50
    asked = {"same": (keys, keys[:20]), "among": rows[:, 0] < 0.5}
    updated = NearestNeighbors().fit(rows[:8900]).partial_fit(rows[8900:])
    expected = NearestNeighbors().fit(rows).kneighbors(rows[:20], **asked)
    assert_array_equal(updated.kneighbors(rows[:20], **asked), expected)

    asked = {"different": (keys[:60] % 3, keys[:60] % 3), "return_distance": False}
    expected = NearestNeighbors().fit(rows[:60]).kneighbors(**asked)
    for form in np.asarray, sparse.csr_array:
        model = NearestNeighbors(metric="precomputed").fit(form(cdist(rows[:60], rows[:60])))
        assert_array_equal(model.kneighbors(**asked), expected)


DAYS = pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-01", "2020-01-03"]).as_unit("ns")


@pytest.mark.parametrize(
    ("row_keys", "query_keys"),
    [
        (["a", "bb", "a", "c"], ["a", "zzz"]),
        (pd.Series(["a", "b", "a", "c"], dtype="category"), np.array(["a", "z"])),
        (pl.Series(["a", "b", "a", "c"]), pd.Series(["a", "z"])),
        ([0.5, 1, 0.5, 2], [0.5, -1]),
        ([1, 2, 1, 3], [1.0, 2.5]),
        (np.int64([2**60, -1, 2**60, 2**60 + 1]), np.uint64([2**60, 2**64 - 1])),
        ([1, "1", 1, 2], [1, "2"]),
        ([("a", 1), ("a", 2), ("a", 1), ("b", 1)], [("a", 1), ("b", 2)]),
        (DAYS, np.array(["2020-01-01", "1999-01-01"], "M8[D]")),
        (DAYS, [pd.Timestamp("2020-01-01"), datetime.datetime(1999, 1, 1)]),
    ],
)
def test_keys_may_be_of_any_type(row_keys, query_keys):
    model = KNeighborsClassifier(2).fit([[0], [1], [2], [3]], [0, 1, 0, 1])
    pair = row_keys, query_keys
    assert model.kneighbors([[0], [0]], same=pair)[1].tolist() == [[0, 2], [-1, -1]]
    assert model.kneighbors([[0], [0]], different=pair)[1].tolist() == [[1, 3], [0, 1]]


def test_each_query_may_have_its_own_greatest_distance():
    model = NearestNeighbors(n_neighbors=2).fit([[0], [3]])
    assert model.kneighbors([[0], [0]], max_distance=[0, 3])[1].tolist() == [[0, -1], [0, 1]]


@pytest.mark.parametrize(
    ("asked", "error", "message"),
    [
        ({"among": [0, 2]}, TypeError, "mask of booleans"),
        ({"among": [True]}, ValueError, "each of the 3 training rows"),
        ({"same": [1, 2, 3]}, TypeError, "must be a pair"),
        ({"same": ([1, 2], [1])}, ValueError, "each of the 3 training rows"),
        ({"different": ([1, 2, 3], [1, 2])}, ValueError, "each of the 1 queries"),
        ({"same": ([1, 2, np.nan], [1])}, ValueError, "missing keys"),
        ({"same": (["a", None, "b"], ["a"])}, ValueError, "missing keys"),
        ({"same": (pd.array(["a", pd.NA, "b"]), ["a"])}, ValueError, "missing keys"),
        ({"same": ([1, 2, 3], ["1"])}, TypeError, "can never be equal"),
        ({"same": ([{}, {}, {}], [{}])}, TypeError, "unhashable"),
        ({"max_distance": -1}, ValueError, "0 or more"),
        ({"max_distance": np.nan}, ValueError, "0 or more"),
        ({"max_distance": [1, 2]}, ValueError, "each of the 1 queries"),
        ({"max_distance": "1"}, TypeError, "must be a number"),
    ],
)
def test_a_wrong_length_or_type_is_refused(asked, error, message):
    with pytest.raises(error, match=message):
        NearestNeighbors(n_neighbors=1).fit([[0], [1], [2]]).kneighbors([[0]], **asked)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_keys_with_few_rows_are_measured_directly_and_as_any_others(metric):
    rng = np.random.default_rng(0)
    rows = rng.integers(3, size=(6000, 24)).astype(np.float16)
    keys = np.where(np.arange(6000) % 2, 0, rng.integers(2000, size=6000))  # half have one key
    asked = {"same": (keys, keys[:300] + (np.arange(300) == 8) * 9999), "among": rows[:, 0] > 0}
    model = NearestNeighbors(metric=metric).fit(rows)

    def answers():
        found = model.kneighbors(rows[:300], **asked)
        return found, list(model.radius_neighbors(rows[:300], 5, False, **asked))

    with watching() as seen:
        direct = answers()
    assert "measured keys" in seen
    with never_measuring_keys():
        np.testing.assert_equal(direct, answers())
