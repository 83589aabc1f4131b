"""Codes about one origin lose no neighbour, and give up on few queries."""

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from internals import always_compile, global_codes, pausing_often, watching
from numpy.testing import assert_array_equal
from samples import SHAPES, assert_within_equal, awkward, falling, index_of, settings

from vicinal._search import Selector


@pytest.fixture(autouse=True, scope="module")
def _with_global_codes():
    with always_compile(), global_codes():
        yield


def assert_is_the_full_scan(rows, queries, metric="euclidean", ks=(1, 10, 17), **params):
    """Also returns the paths that the searches took."""
    index = index_of(rows, metric, "brute", **params)
    table = index.metric.pairwise(rows, queries)
    with watching() as seen:
        for k in ks:
            assert_array_equal(index.nearest(queries, k, 2), reference.nearest_in(table, k))
    assert "global codes" in seen
    return seen


@given(
    shape=st.sampled_from(SHAPES),
    n_rows=st.integers(41, 700),
    n_columns=st.integers(2, 140),
    scale=st.sampled_from([1e-140, 1e-30, 1.0, 1e30, 1e130]),
    seed=st.integers(0, 1000),
)
def test_any_rows_give_the_full_scan(shape, n_rows, n_columns, scale, seed):
    data = awkward(shape, n_rows + 5, n_columns, seed) * scale
    assert_is_the_full_scan(data[:-5], data[-7:], ks=(1 + seed % 40,))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_many_cells_and_any_k(metric, shape):
    data = awkward(shape, 9000, 40, seed=1)
    assert_is_the_full_scan(data[:-20], data[-24:], metric, ks=(1, 16, 17, 128, 129))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_reduced_rows_in_batches_and_one_by_one(metric):
    rows, queries = falling(9000, 200, 1) - 1, falling(20, 200, 1, seed=1) - 1
    seen = assert_is_the_full_scan(rows, queries, metric)
    assert "dimension reduction" in seen and "given up" not in seen
    index, expected = index_of(rows, metric, "brute"), reference.nearest(rows, queries, 5, metric)
    singles = [index.nearest(query[None], 5, 1) for query in queries]
    assert_array_equal(np.concatenate(singles, axis=1), expected)


@pytest.mark.parametrize("label", ["sqeuclidean", "seuclidean", "correlation", "weighted:2"])
def test_the_caps_hold_under_a_transform(label):
    (metric, params), data = settings(label, 30), awkward("normal", 3020, 30, seed=0)
    assert "given up" not in assert_is_the_full_scan(data[:-20], data[-24:], metric, **params)


@pytest.mark.parametrize("reduced", [False, True])
@pytest.mark.parametrize("factor", [3, 30, 1e9, 1e100])
def test_far_queries_are_given_up_only_where_float32_blurs_the_rows(factor, reduced):
    data = falling(9020, 64, float(reduced)) - 1
    seen = assert_is_the_full_scan(data[:-20], data[-20:] * factor)
    assert ("dimension reduction" in seen) == reduced
    if factor != 30 or not reduced:  # The axes that were left out then decide.
        assert ("given up" in seen) == (factor > 30)


def test_wild_rows_coarsen_no_other_codes():
    data = awkward("normal", 6020, 64, seed=0)
    data[:6000:100, 3] = 1e9
    assert "given up" not in assert_is_the_full_scan(data[:-20], data[-20:])


def test_zero_rows_set_no_cap_under_cosine():
    data = awkward("normal", 3020, 200, seed=0)
    data[:3000:300] = 0
    assert "given up" not in assert_is_the_full_scan(data[:-20], data[-20:], "cosine")


@pytest.mark.parametrize("top", [2, 3, 10, 256])
def test_whole_numbers_whose_roundings_all_lean_one_way_keep_their_caps(top):
    data = np.random.default_rng(0).integers(top, size=(3020, 300)).astype(float)
    assert "given up" not in assert_is_the_full_scan(data[:-20], data[-20:])


@pytest.mark.parametrize("shape", ["normal", "ties", "duplicates"])
def test_radii_counts_and_restrictions(shape):
    data = awkward(shape, 5020, 40, seed=2)
    rows, queries, among = data[:-20], data[-24:], np.arange(5000) % 3 > 0
    index, table = index_of(rows, algorithm="brute"), reference.distances(rows, queries)
    radii = np.sort(table)[:, 400]
    assert_within_equal(index.within(queries, radii, 2), reference.within_in(table, radii))
    assert_array_equal(index.count(queries, radii, 2), (table <= radii[:, None]).sum(axis=1))
    radii = np.sort(table[:, among])[:, 7]
    allowed = np.where(among & (table <= radii[:, None]), table, np.nan)
    found = index.nearest(queries, 8, 2, Selector.of(among=among), radii)
    assert_array_equal(found, reference.nearest_in(allowed, 8))


def test_a_scan_goes_on_from_where_it_paused():
    data = awkward("ties", 9020, 8, seed=0)
    with pausing_often():
        assert "pause" in assert_is_the_full_scan(data[:-20], data[-24:], ks=(200,))
