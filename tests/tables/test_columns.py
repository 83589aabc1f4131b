"""How a table model reads each kind of column."""

import datetime
import decimal
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from vicinal._io.names import Names
from vicinal._tables.cells import raw_column
from vicinal._tables.columns import CODE_WIDTH
from vicinal._tables.encoder import TableEncoder
from vicinal._tables.flags import InputFlags
from vicinal._tables.inference import LeftOut, infer

N = 60
RANDOM = np.random.default_rng(0)
NUMBERS = RANDOM.normal(50, 10, N).round(2)
ROW_NAMES = ["", "Unnamed: 0", "rownames", "X", "...1", "V1", "column 1", "Row", "level_0"]
DATES = pd.Series(pd.date_range("2020-01-01", periods=N, freq="D"))


def verdict(cells, name="c"):
    cells = pd.Series(cells, name=name)
    return infer(name, raw_column(cells), cells.dtype == "category")


def encode(cells, new=None):
    encoder = TableEncoder.unweighted([verdict(cells).column])
    parsed_table = encoder.read(pd.DataFrame({"c": cells if new is None else new}))
    return encoder.points(parsed_table), InputFlags(encoder, parsed_table).texts().tolist()


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (NUMBERS, "number"),
        (NUMBERS.astype(str), "number"),
        ([" ?", "NA", "", *NUMBERS.astype(str)], "number"),
        ([f"${value * 100:,.2f}" for value in NUMBERS], "number"),
        ([decimal.Decimal(str(value)) for value in NUMBERS], "number"),
        (pd.array([1, None, 3, 1], dtype="Int64"), "number"),
        (pd.to_timedelta(NUMBERS, unit="h"), "number"),
        (np.arange(1950, 2020), "number"),
        (np.arange(float(N)), "number"),
        ([True, False] * 5, "boolean"),
        ([True, None, False], "boolean"),
        (["Yes", " no", "NA"], "boolean"),
        (DATES, "date"),
        (DATES.dt.tz_localize("UTC"), "date"),
        (DATES.astype(str), "date"),
        ([datetime.date(2020, 1, day) for day in (1, 5, 9)], "date"),
        (pd.Categorical(["low", "high"], ["low", "high"], ordered=True), "ordered"),
        (["a", "b"] * 5, "category"),
        (["007", "12", "12", "007"], "category"),
        (pd.Categorical([1, 2, 3] * 5), "category"),
        (pd.Categorical([f"A{number}" for number in range(N)]), "category"),
        (["NA", "EU", "NA"], "category"),
    ],
)
def test_a_column_is_read_as_what_it_holds(cells, kind):
    column, _, _, warn = verdict(cells)
    assert (column.kind, warn) == (kind, False)
    points, flags = encode(cells)
    assert np.isfinite(points).all()
    assert all(flag in ("", "mostly gaps: c") for flag in flags)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("c", [f"A{number}" for number in range(N)], "identifier"),
        ("c", RANDOM.permutation(N), "identifier"),
        *((name, RANDOM.choice(10**6, N, replace=False), "identifier") for name in ROW_NAMES),
        ("c", RANDOM.choice(3000, 400, replace=False), "identifier"),
        ("c", RANDOM.choice(3000, 400, replace=False).astype(str), "identifier"),
        ("customerId", RANDOM.integers(10**9, size=N), "identifier"),
        ("order id", [np.nan, *RANDOM.integers(10**9, size=N)], "identifier"),
        ("c", [3.5] * N, "constant"),
        ("c", ["Same", " same"], "constant"),
        ("c", [None] * N, "empty"),
        ("c", [np.nan] * N, "empty"),
    ],
)
def test_a_column_that_cannot_help_is_left_out_with_the_reason(name, cells, reason):
    assert verdict(cells, name) == LeftOut(reason)


@pytest.mark.parametrize("name", ["paid", "grid", "casino"])
def test_a_name_that_only_ends_like_an_identifier_is_kept(name):
    assert verdict(RANDOM.integers(10**6, size=N), name).column.kind == "number"


@pytest.mark.parametrize(
    "text", ["a remark about row {} here", "steel bolt M{}", "这是第{}行的一条备注"]
)
def test_sentences_and_phrases_that_rarely_repeat_are_text(text):
    assert verdict(list(map(text.format, range(9)))).column.kind == "text"


def test_the_order_of_a_repeating_identifier_is_not_used():
    assert verdict(np.arange(300) // 10, "shop_id").column.kind == "category"


@pytest.mark.parametrize("cells", [np.arange(N) * 5e-324, [0, 5e-324, 1e-310, 1, 2.5]])
def test_subnormal_numbers_keep_their_order(cells):
    assert (np.diff(encode(cells)[0][:, 0]) > 0).all()


@pytest.mark.parametrize("n_strays", [1, 25])
def test_stray_words_among_numbers_are_reported_and_read_as_gaps(n_strays):
    column, _, note, warn = verdict([*NUMBERS.astype(str), *["unknown"] * n_strays])
    assert column.kind == "number"
    assert warn
    assert "'unknown'" in note


def test_decimal_commas_are_not_taken_for_labels_in_silence():
    note, warn = verdict([f"{value:.1f}".replace(".", ",") for value in NUMBERS])
    assert warn
    assert "decimal comma" in note


def test_an_outlier_does_not_flatten_the_other_values():
    clean, spoiled = encode(NUMBERS)[0], encode([*NUMBERS, 1e12])[0][:-1]
    assert spoiled.std() > clean.std() / 2


def test_numbers_keep_their_order_even_beyond_the_training_range():
    new = np.array([-1e9, -5.0, *np.unique(NUMBERS), 500.0, 1e9])
    assert (np.diff(encode(NUMBERS, new)[0][:, 0]) > 0).all()


def test_units_do_not_matter():
    np.testing.assert_allclose(encode(NUMBERS * 1e-9 + 1e-6)[0], encode(NUMBERS)[0], atol=1e-9)


def test_a_gap_is_unlike_the_median_where_training_had_gaps():
    points, _ = encode([1.0, 2.0, 3.0, np.nan], [2.0, np.nan])
    assert np.linalg.norm(points[0] - points[1]) == 1


def test_a_tick_or_a_blank_is_told_apart():
    points, _ = encode(["yes", None, "yes"])
    assert (points[0] != points[1]).any()


def test_ordered_categories_lie_in_their_order():
    sizes = pd.Categorical(["L", "S", "M", "S"], ["S", "M", "L"], ordered=True)
    assert (np.diff(encode(sizes, ["s", "m ", "l"])[0][:, 0]) > 0).all()


def test_categories_are_equally_far_apart_and_an_unseen_one_from_all():
    points, flags = encode(["a", "b", "c", "a"], ["a", " B", "c", "z"])
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    np.testing.assert_allclose(distances[:3, :3], 1 - np.eye(3))
    assert len(set(distances[3, :3])) == 1
    assert flags == ["", "", "", "c: unseen category"]


def test_categories_match_however_unicode_spells_them():
    assert encode(["café noir", "thé"] * 2, ["CAFE\u0301\u00a0noir"])[1] == [""]


def test_whole_number_categories_match_after_turning_to_floats():
    assert encode(pd.Categorical([1, 2, 1]), [1.0, 2.0])[1] == ["", ""]


def test_memory_does_not_grow_with_the_number_of_categories():
    cells = pd.Series(np.arange(20_000) % 4000).map("shop {}".format)
    tracemalloc.start()
    points, _ = encode(cells)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(np.unique(points, axis=0)) == 4000
    assert peak < 6 * len(cells) * CODE_WIDTH * 8


def test_one_instant_is_one_date_in_any_zone_or_spelling():
    points, _ = encode(DATES, ["2020-01-05", "2020-01-05T02:00:00+02:00", "2020/01/05"])
    assert (points == points[0]).all()


@pytest.mark.parametrize(
    ("cells", "new", "flag"),
    [
        (NUMBERS, [5000.0], "c: far out of range"),
        (NUMBERS, [np.inf], "c: not a usable number"),
        (NUMBERS, ["heavy"], "c: not a usable number"),
        (NUMBERS, [NUMBERS.max() + 1], ""),
        (DATES, ["soon"], "c: not a date"),
        (DATES, ["1999-01-01"], "c: far out of range"),
        ([True, False], ["maybe"], "c: not true or false"),
        ([True, False], [1], ""),
    ],
)
def test_a_doubtful_cell_is_flagged_and_still_encoded(cells, new, flag):
    points, flags = encode(cells, new)
    assert flags == [flag]
    assert np.isfinite(points).all()


def test_a_misspelled_name_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'Species'"):
        Names(["island", "Species"]).find("speceis")
