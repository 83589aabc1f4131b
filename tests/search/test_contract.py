"""One exact answer, whatever the algorithm, leaf size, threads, batch or history.

The engines are held to the metric's own full scan bit for bit, and `tests/metrics` holds that
scan to independent formulas.
"""

import numpy as np
import pytest
import reference
import samples
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import COMPILED_ENGINES, always_compile, watching
from numpy.testing import assert_array_equal
from samples import assert_within_equal, awkward, index_of

ALGORITHMS = ["kd_tree", "ball_tree", "brute", "auto"]
CORE = ["euclidean", "manhattan", "chebyshev", "minkowski:3", "cosine"]

# Each entry compiles kernels of its own, so the rarer metrics and types take fewer engines.
CASES = [
    *((metric, "float64", algorithm) for metric in CORE for algorithm in ALGORITHMS),
    *(("euclidean", "float32", algorithm) for algorithm in ALGORITHMS),
    ("cosine", "float32", "brute"),
    ("manhattan", "uint8", "brute"),
    ("euclidean", "int16", "kd_tree"),
    ("minkowski:1.5", "float64", "brute"),
    ("minkowski:100", "float64", "kd_tree"),
    ("weighted:2.5", "float64", "ball_tree"),
    ("seuclidean", "float64", "kd_tree"),
    ("mahalanobis", "float64", "brute"),
    ("sqeuclidean", "float64", "kd_tree"),
    ("correlation", "float64", "brute"),
    ("haversine", "float64", "kd_tree"),
    ("hamming", "uint8", "ball_tree"),
    ("hamming", "uint8", "brute"),
    ("jaccard", "int8", "brute"),
]


@pytest.fixture(autouse=True)
def _always_compile():
    with always_compile():
        yield


@pytest.mark.parametrize(("label", "dtype", "algorithm"), CASES)
@settings(max_examples=25)
@given(
    shape=st.sampled_from(samples.SHAPES),
    n_rows=st.sampled_from([1, 2, 31, 33, 150, 1100]),
    n_columns=st.sampled_from([1, 2, 3, 7, 18]),
    k=st.sampled_from([1, 2, 5, 17, 70, 1100]),
    leaf_size=st.sampled_from([1, 5, 30, 200]),
    threads=st.integers(1, 3),
    seed=st.integers(0, 999),
)
def test_engines_give_the_full_scan(
    label, dtype, algorithm, shape, n_rows, n_columns, k, leaf_size, threads, seed
):
    data = awkward(shape, n_rows + 6, n_columns, seed, np.dtype(dtype))
    if label == "haversine":
        data = samples.on_the_globe(data)
    rows, queries, k = data[:n_rows], data[-9:], min(k, n_rows)
    name, params = samples.settings(label, data.shape[1])
    index = index_of(rows, name, algorithm, leaf_size, **params)
    with watching() as seen:
        found = index.nearest(queries, k, threads)
    assert seen & (COMPILED_ENGINES if algorithm in ("brute", "auto") else {algorithm})

    table = index.metric.pairwise(rows, queries)
    assert_array_equal(found, reference.nearest_in(table, k))
    assert_array_equal(index.nearest(queries[:1], k, 1).rows, found.rows[:1])

    for radii in (found.distances[:, -1], np.zeros(len(queries))):
        expected = reference.within_in(table, radii)
        assert_within_equal(index.within(queries, radii, threads), expected)
        assert_array_equal(index.count(queries, radii, threads), list(map(len, expected[1])))


@pytest.mark.parametrize("shape", samples.SHAPES)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_threads_and_batches_change_nothing(algorithm, shape):
    rows = awkward(shape, 1500, 4, seed=0)
    index = index_of(rows, algorithm=algorithm)
    whole = index.nearest(rows, 7, 3)
    assert_array_equal(np.array(whole)[:, ::10], reference.nearest(rows, rows[::10], 7))
    batches = [index.nearest(batch, 7, 1) for batch in np.split(rows, [1, 40, 700])]
    assert_array_equal(np.concatenate(batches, axis=1), whole)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_history_changes_nothing(algorithm, metric):
    rows, queries = awkward("ties", 4200, 9, seed=0), awkward("ties", 20, 9, seed=1)
    index = index_of(rows[:3000], metric, algorithm)
    for added in np.split(rows[3000:], [1100, 1101, 1197]):
        index = index.extended(added)
    index, rows = index.without([0, 3500, 4199]), np.delete(rows, [0, 3500, 4199], axis=0)
    table = reference.distances(rows, queries, metric)
    for k in (1, 12, 3100):
        expected = reference.nearest_in(table, k)
        assert_array_equal(index.nearest(queries, k, 2), expected)
        radii = expected[0][:, -1]
        assert_within_equal(index.within(queries, radii, 2), reference.within_in(table, radii))


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-520, 2.0**490])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_squares_that_overflow_or_vanish_keep_their_order(algorithm, metric, scale):
    rows = awkward("normal", 120, 3, seed=0)
    index = index_of(rows * scale, metric, algorithm)
    found = index.nearest(rows[:8] * scale, 4, 1)
    table = index.metric.pairwise(index.rows, index.rows[:8])
    assert_array_equal(found, reference.nearest_in(table, 4))
    assert_array_equal(found.rows, reference.nearest(rows, rows[:8], 4, metric)[1])
