"""The engines that need no compiler give the full scan's answer, bit for bit."""

import internals
import numpy as np
import pytest
import reference
import samples
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from samples import assert_within_equal, awkward, index_of

BOUNDED = [
    *("euclidean", "manhattan", "chebyshev", "minkowski:3", "minkowski:1.5", "minkowski:100"),
    *("cosine", "correlation", "sqeuclidean", "seuclidean", "mahalanobis", "weighted:1"),
    "haversine",
]
CASES = [
    *((label, "scipy_tree") for label in BOUNDED),
    *((label, "bounded_scan") for label in [*BOUNDED, "hamming"]),
]


def assert_as_full_scan(index, queries, k):
    table = index.metric.pairwise(index.rows, queries)
    found = index.nearest(queries, k, 2)
    assert_array_equal(found, reference.nearest_in(table, k))
    for radii in (found.distances[:, -1], 0.0, np.inf):
        expected = reference.within_in(table, radii)
        assert_within_equal(index.within(queries, radii, 2), expected)
        assert_array_equal(index.count(queries, radii, 2), list(map(len, expected[1])))


@pytest.mark.parametrize(("label", "engine"), CASES)
@settings(max_examples=20)
@given(
    shape=st.sampled_from(samples.SHAPES),
    dtype=st.sampled_from(["float64", "float32", "int16"]),
    n_rows=st.sampled_from([1, 2, 33, 700]),
    n_columns=st.sampled_from([1, 3, 7, 40]),
    k=st.sampled_from([1, 5, 70]),
    seed=st.integers(0, 999),
)
def test_engines_give_the_full_scan(label, engine, shape, dtype, n_rows, n_columns, k, seed):
    data = awkward(shape, n_rows + 6, n_columns, seed, np.dtype(dtype))
    if label == "haversine":
        data = samples.on_the_globe(data)
    name, params = samples.settings(label, data.shape[1])
    with internals.without_compiler(engine), internals.watching() as seen:
        assert_as_full_scan(index_of(data[:n_rows], name, **params), data[-9:], min(k, n_rows))
    assert engine in seen


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-520, 2.0**-70, 2.0**70, 2.0**490])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("engine", ["scipy_tree", "bounded_scan"])
def test_squares_that_overflow_or_vanish_keep_their_order(engine, metric, scale):
    rows = awkward("normal", 300, 3, seed=0)
    with internals.without_compiler(engine):
        assert_as_full_scan(index_of(rows * scale, metric), rows[:8] * scale, 4)
        assert_as_full_scan(index_of(rows, metric), rows[:8] * scale, 4)
        assert_as_full_scan(index_of(rows * scale, metric), rows[:8], 4)


@pytest.mark.parametrize("shift", [0, 0.5, 3000])
@pytest.mark.parametrize("shape", ["ties", "duplicates", "normal"])
@pytest.mark.parametrize("engine", ["scipy_tree", "bounded_scan"])
def test_many_rows_with_queries_on_and_off_their_grid(engine, shape, shift):
    rows = awkward(shape, 20_000, 4, seed=0)
    with internals.without_compiler(engine):
        index = index_of(rows)
        assert_as_full_scan(index, rows[:5] + shift, 7)
        own = np.arange(0, 20_000, 999)
        table = reference.distances(rows, rows[own])
        table[np.arange(len(own)), own] = np.nan
        assert_array_equal(index.nearest(own, 7, 1), reference.nearest_in(table, 7))


@pytest.mark.parametrize(
    ("spacing", "scores"),
    [(1, "float32 product"), (1e5, "float64 product"), (1e11, "MetricBounds")],
)
def test_scores_that_rule_too_little_out_give_way_to_finer_ones(spacing, scores):
    rows = awkward("normal", 3000, 8, seed=0)
    rows[:, 0] += spacing * (np.arange(3000) % 3)
    with internals.without_compiler("bounded_scan"), internals.watching() as seen:
        found = index_of(rows).nearest(rows[:60], 3, 1)
    assert seen & {"float32 product", "float64 product", "MetricBounds"} == {scores}
    assert_array_equal(found, reference.nearest(rows, rows[:60], 3))
