"""The product scan, and handing queries on where a bound rules too little out."""

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import COMPILED_ENGINES, always_compile, watching
from numpy.testing import assert_array_equal
from samples import SHAPES, assert_within_equal, awkward, index_of


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def edited(array, where, value):
    array[where] = value
    return array


def hot(n_rows, n_columns, seed=0):
    """Rows of one or two ones, most pairs of which tie."""
    return np.eye(n_columns)[np.random.default_rng(seed).integers(n_columns, size=(2, n_rows))].max(
        0
    )


def engines_of_checked_search(rows, queries, k, metric="euclidean", threads=1, **params):
    index = index_of(rows, metric, "brute", **params)
    table = reference.distances(rows, queries, metric, **params)
    if metric == "cosine":  # at extreme scales the formula rescales, which moves the last bit
        plain, table = table, index.metric.pairwise(rows, queries)
        np.testing.assert_allclose(table, plain, rtol=0, atol=1e-14)
    expected = reference.nearest_in(table, k)
    with watching() as seen:
        assert_array_equal(index.nearest(queries, k, threads), expected)
    radii = expected[0][:, k // 2]
    assert_within_equal(index.within(queries, radii, threads), reference.within_in(table, radii))
    return seen & COMPILED_ENGINES


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@settings(max_examples=80)
@given(
    shape=st.sampled_from(SHAPES),
    n_rows=st.integers(1, 1300),
    n_columns=st.sampled_from([1, 3, 8, 21, 96, 97, 203]),
    n_queries=st.integers(1, 19),
    k=st.integers(1, 70),
    scale=st.sampled_from([1, 1, 1e-70, 1e-30, 1e30, 1e60]),
    offset=st.sampled_from([0, 0, 0.5, 2024, 1e9]),
    seed=st.integers(0, 999),
)
def test_it_gives_the_full_scan(
    metric, shape, n_rows, n_columns, n_queries, k, scale, offset, seed
):
    data = awkward(shape, n_rows + n_queries, n_columns, seed)
    data[n_rows:, 0] += offset
    rows, queries = np.split(data * scale, [n_rows])
    with always_compile(index=False):
        assert "product scan" in engines_of_checked_search(rows, queries, min(k, n_rows), metric)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("k", [1, 20, 100])
def test_ties_among_whole_numbers_are_ruled_out_by_their_row_numbers(k, threads):
    with always_compile(index=False):
        seen = engines_of_checked_search(
            1 - hot(6000, 200), 1 - hot(12, 200, 1), k, threads=threads
        )
    assert seen == {"product scan"}


def test_a_late_row_that_is_not_whole_may_be_nearer_by_less_than_one():
    rows, queries = edited(hot(3000, 200), -1, 0), hot(12, 200, 1)
    rows[-1, :2] = 0.99, 1
    with always_compile(index=False):
        assert "product scan" in engines_of_checked_search(1 - rows, 1 - queries, 100)


def test_whole_numbers_under_a_lower_power_are_not_taken_for_euclidean():
    rows = np.random.default_rng(0).integers(0, 4, (3000, 8)).astype(float)
    with always_compile(index=False):
        assert engines_of_checked_search(rows, rows[:40], 9, "minkowski", p=1.9)


def test_a_row_does_not_find_itself():
    rows = hot(700, 30)
    table = edited(reference.distances(rows, rows), np.diag_indices(len(rows)), np.inf)
    with always_compile(index=False):
        assert_array_equal(index_of(rows).nearest(None, 40, 1), reference.nearest_in(table, 40))


def flat_first_column():
    return edited(normal(6000, 40), np.s_[:, 0], 0)


def queries_with(value):
    return edited(normal(30, 40, seed=1), np.s_[::2, 0], value)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("rows", "value", "metric", "handed_to"),
    [
        pytest.param(flat_first_column(), 0, "euclidean", [], id="ordinary"),
        pytest.param(flat_first_column(), 2024, "euclidean", ["product scan"], id="a year"),
        pytest.param(
            flat_first_column(), 999_999, "euclidean", ["product scan"], id="a fill value"
        ),
        pytest.param(
            normal(6000, 40), 1e30, "euclidean", ["product scan", "compiled scan"], id="all tie"
        ),
        pytest.param(normal(6000, 40), 1e30, "manhattan", ["compiled scan"], id="no product"),
        pytest.param(
            edited(normal(6000, 40), np.s_[::100], 1e20 * normal(60, 40)),
            0,
            "euclidean",
            [],
            id="wild rows",
        ),
    ],
)
def test_only_queries_that_codes_cannot_serve_are_handed_on(
    rows, value, metric, handed_to, threads
):
    with always_compile():
        seen = engines_of_checked_search(rows, queries_with(value), 5, metric, threads)
    assert seen == {"quantised scan", *handed_to}


def test_codes_are_made_only_once_the_queries_have_added_up():
    rows = normal(5000, 64)
    index, taken = index_of(rows), []
    with always_compile(index=None):
        for _ in range(12):
            with watching() as seen:
                index.nearest(rows[:50], 5, 1)
            taken.append(seen & COMPILED_ENGINES)
    assert (taken[0], taken[-1]) == ({"product scan"}, {"quantised scan"})


@pytest.mark.parametrize(
    ("metric", "dtype"), [("euclidean", "f8"), ("cosine", "f2"), ("manhattan", "u1")]
)
def test_dense_rows_that_are_mostly_zeros_take_the_inverted_index(metric, dtype):
    rows = (hot(2000, 150) * 7.3).astype(dtype)
    queries = np.vstack([hot(9, 150, 1), np.zeros(150), normal(2, 150)])
    with always_compile():
        assert engines_of_checked_search(rows, queries, 60, metric) == {"inverted index"}


def test_a_few_very_wide_rows_get_no_codes():
    rows = normal(40, 20_000)
    with always_compile(index=None), watching() as seen:
        index_of(rows).nearest(np.tile(rows, (20, 1)), 1, 1)
    assert seen & COMPILED_ENGINES == {"product scan"}
