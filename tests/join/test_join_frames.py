import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist

import vicinal
from vicinal._join import joiner

FIRMS = pd.DataFrame(
    {"name": ["ACME Limited", "Zenith Works", "Müller GmbH", "北京大学", "John Smith", "Works"]}
)


def matched(pairs):
    return pairs["right_row"].fillna(-1).tolist()


@pytest.mark.parametrize("is_self_join", [False, True])
@pytest.mark.parametrize("same", [None, ["g", "h"]])
@pytest.mark.parametrize(("k", "limit"), [(3, None), (3, 2), (None, 2), (500, 0)])
def test_matches_are_those_of_a_full_scan(monkeypatch, is_self_join, same, k, limit):
    monkeypatch.setattr(joiner, "_MATCHES_AT_ONCE", 40)
    random = np.random.default_rng(0)
    left, right = (
        pd.DataFrame(random.integers(0, [9, 9, n // 25, 2], (n, 4)), columns=list("abgh"))
        for n in (100, 75)
    )
    right = left if is_self_join else right
    other = None if is_self_join else right
    pairs = vicinal.join(left, other, on=["a", "b"], same=same, k=k, max_distance=limit, raw=True)

    distances = cdist(left[["a", "b"]], right[["a", "b"]])
    allowed = distances <= (np.inf if limit is None else limit)
    if same:
        allowed &= cdist(left[same], right[same]) == 0
    if is_self_join:
        np.fill_diagonal(allowed, False)
    expected = []
    for row in range(len(left)):
        order = [j for j in distances[row].argsort(kind="stable") if allowed[row, j]][:k]
        found = [[row, j, rank + 1, distances[row, j]] for rank, j in enumerate(order)]
        expected += found or [[row, -1, -1, -1]]
    assert pairs.iloc[:, :4].fillna(-1).to_numpy().tolist() == expected


@pytest.mark.parametrize("k", [2, None])
def test_a_place_on_the_boundary_is_within_it(k):
    random = np.random.default_rng(0)
    places = pd.DataFrame(random.uniform(-60, 60, (12, 2)), columns=["lat", "lon"])
    nearest = vicinal.join(places, latlon=["lat", "lon"])
    for row, km in enumerate(nearest["distance_km"]):
        for limit, count in ((km, 1), (np.nextafter(km, 0), 0)):
            pairs = vicinal.join(places, latlon=["lat", "lon"], k=k, max_distance=limit)
            assert pairs[pairs["left_row"] == row]["right_row"].count() == count


def test_names_find_their_other_spellings_and_nothing_else():
    alike = ["Acme Ltd.", "works, zenith", "MULLER", "北京大学院", "Jon Smith", "works"]
    unrelated = ["Bolt Limited", "Mary Jones", "John Doe", "上海", "???", "Northern Gas Works"]
    with pytest.warns(UserWarning, match="text unlike any in right were not matched: 6"):
        pairs = vicinal.join(pd.DataFrame({"who": alike + unrelated}), FIRMS, on={"who": "name"})
    assert matched(pairs) == [0, 1, 2, 3, 4, 5] + [-1] * 6
    assert pairs["distance"][0] == 0


def test_further_matches_are_not_filled_with_unrelated_names():
    left = pd.DataFrame({"name": ["Acme", "John Doe", "qq"]})
    assert matched(vicinal.join(left[:1], FIRMS, on="name", k=9)) == [0]
    assert matched(vicinal.join(left[1:], FIRMS, on="name", max_distance=5)) == [4, -1]


@pytest.mark.filterwarnings("ignore:.*not matched")
def test_each_name_must_be_alike_and_other_columns_decide_among_those():
    right = pd.DataFrame(
        {
            "first": ["Maria", "Mariah", "Maria ", "Peter", "Olga", "Ivan"],
            "last": ["Gonzalez", "Gonzales", "Andersson", "Gonzalez.", "Wu", "Li"],
            "age": [70, 30, 31, 31, 20, 50],
        }
    ).replace("Maria ", "Maria.")
    left = pd.DataFrame({"first": ["Maria", "Zoe"], "last": "Gonzalez", "age": 31})
    pairs = vicinal.join(left, right, on=["first", "last", "age"], k=3)
    assert matched(pairs) == [1, 0, -1]
    assert pairs["distance"][1] == pytest.approx(39 / right["age"].std(ddof=0))
    assert matched(vicinal.join(left, right, on=["first", "last", "age"])) == [1, -1]


def test_a_category_that_the_right_table_lacks_has_no_match():
    right = pd.DataFrame({"shop": ["north", "north", "south"], "size": [1, 2, 3]})
    left = pd.DataFrame({"shop": ["SOUTH ", "east"], "size": 3})
    with pytest.warns(UserWarning, match="not matched: 1"):
        assert matched(vicinal.join(left, right, on=["shop", "size"])) == [2, -1]


def test_keys_match_across_types_and_a_missing_key_matches_nothing():
    days = ["2024-01-02", "2024-01-03", "2024-01-03"]
    right = pd.DataFrame({"x": 0, "n": [1.0, 1.0, np.nan], "day": pd.to_datetime(days)})
    left = pd.DataFrame({"x": 0, "n": ["1", "1", None], "day": days})
    with pytest.warns(UserWarning, match="missing value were not matched: 1"):
        assert matched(vicinal.join(left, right, on="x", same=["n", "day"])) == [0, 1, -1]


@pytest.mark.parametrize("left_kind", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
@pytest.mark.parametrize("right_kind", [pd.DataFrame, pl.DataFrame])
def test_cells_come_back_unchanged_in_the_left_tables_kind(left_kind, right_kind):
    left = left_kind({"x": [1.0, 9.0], "rank": ["a", "b"]})
    right = right_kind({"X": [1.5], "id": [2**60 + 1], "open": [True]})
    pairs = vicinal.join(left, right, on="x", max_distance=1, raw=True)
    assert type(pairs) is (pd.DataFrame if left_kind is pd.DataFrame else pl.DataFrame)
    names = ["left_row", "right_row", "rank", "distance", "x", "rank_left", "X_right", "id", "open"]
    assert list(pairs.columns) == names
    assert pl.DataFrame(pairs).rows() == [
        (0, 0, 1, 0.5, 1.0, "a", 1.5, 2**60 + 1, True),
        (1, None, None, None, 9.0, "b", None, None, None),
    ]


def test_rows_are_positions_whatever_the_index_and_there_may_be_none():
    table = pd.DataFrame({0: [5, 1, 4]}, index=["a", "a", "b"])
    assert vicinal.join(table, on=0)["0_right"].tolist() == [4, 4, 5]
    assert vicinal.join(table[:0], table, on=0).shape == (0, 6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "either `on=` or `latlon=`"),
        ({"on": "y"}, "right: The table has no column 'y'"),
        ({"on": {"word": "x"}}, "left: column 'word', row 0: 'a' is not a number"),
        ({"latlon": ["x", "word"]}, "right: column 'x', row 1: 120 is beyond 90"),
        ({"on": "x", "k": 0}, "whole number"),
        ({"on": "x", "k": 3}, "only 2 rows"),
        ({"on": "x", "k": None}, "max_distance"),
        ({"on": "x", "max_distance": np.nan}, "from 0 up"),
    ],
)
def test_a_mistake_is_named(options, cause):
    table = pd.DataFrame({"x": [1, 120], "word": ["a", "b"]})
    with pytest.raises(ValueError, match=cause):
        vicinal.join(table, table, **options)
