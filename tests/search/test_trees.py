"""Data that forces each rare path of the kd-tree and the ball tree, under every norm."""

import numpy as np
import pytest
import reference
import samples
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import always_compile, pausing_often, watching, without_rare_kernels
from numpy.testing import assert_array_equal
from samples import assert_within_equal, awkward, index_of, on_the_globe

TREES = ["kd_tree", "ball_tree"]
NORMS = {
    "euclidean": {},
    "manhattan": {},
    "chebyshev": {},
    "minkowski": {"p": 3},
    "hamming": {},
}


@pytest.fixture(autouse=True)
def _always_compile():
    with always_compile():
        yield


def times_beside_small_columns(rng):
    rows = np.c_[1.7e9 + 86400 * rng.integers(20, size=4000), rng.random((4000, 2))]
    return rows, rows[:30]


def tiny_values(rng):
    rows = rng.random((2000, 3)) * 10.0 ** rng.choice([-110, -160, -300])
    return rows, np.vstack([rows[:20], rows[:10] * 1.01])


def huge_values(rng):
    rows = rng.random((2000, 3)) * 10.0 ** rng.choice([40, 110, 149])
    return rows, np.vstack([rows[:20], rows[:10] * 1.01])


def copies(rng):
    distinct = rng.normal(size=(40, 3))
    rows = rng.permutation(np.vstack([distinct.repeat(30, axis=0), rng.normal(size=(300, 3))]))
    return rows, np.vstack([distinct[:20], distinct[:10] + 0.01])


def copies_of_times(rng):
    rows, queries = times_beside_small_columns(rng)
    return np.vstack([rows, queries[:8].repeat(70, axis=0)]), queries


def uneven_density(rng):
    """A query's k-th distance is then a poor guess at the next one's."""
    rows = rng.standard_cauchy((2000, 3)) ** 3
    return np.vstack([rows, rows[:20].repeat(5, axis=0)]), rows[:60]


def fill_values(rng):
    rows, queries = rng.random((3000, 3)), rng.random((30, 3))
    queries[:10], queries[10:20, 1] = 999_999, rng.choice([-9999, 1e9, 1e13, 1e16, 1e40], 10)
    return rows, queries


def fill_values_beside_times(rng):
    rows, queries = times_beside_small_columns(rng)
    return rows, np.where(rng.random(queries.shape) < 0.3, -1e15, queries)


def below_float32(rng):
    """Two hundred rows whose totals vanish in a frame that suits all the others."""
    rows = rng.normal(size=(3000, 3))
    rows[:1600, 0], rows[:200] = 0, rng.normal(size=(200, 3)) * 1e-42
    return rows, rows[:30]


PATHS = {
    times_beside_small_columns: {"float64 tree"},
    tiny_values: {"float64 tree"},
    huge_values: {"float64 tree"},
    copies: {"float32 tree", "flat leaves"},
    copies_of_times: {"float64 tree", "flat leaves"},
    uneven_density: {"second try"},
    fill_values: {"float32 tree", "precise search"},
    fill_values_beside_times: {"float64 tree", "precise search"},
    below_float32: {"float32 tree"},
}


def full_scan(rows, queries, metric, **params):
    """Every distance. A search for all the rows can rule none out, so it has the kernels' bits."""
    index = index_of(rows, metric, "kd_tree", **params)
    everything = index.nearest(queries, len(rows), 1)
    table = np.take_along_axis(everything.distances, everything.rows.argsort(axis=1), axis=1)
    unit = 1 if metric == "hamming" else 2.0 ** np.frexp(np.abs(rows).max())[1]
    expected = reference.distances(rows / unit, queries / unit, metric, **params)
    np.testing.assert_allclose(table / unit, expected, 1e-12)
    return table


def assert_every_search_matches(index, queries, table):
    for k in (1, 3, 6, 40):
        expected = reference.nearest_in(table, k)
        assert_array_equal(index.nearest(queries, k, 2), expected)
        assert_array_equal(index.nearest(queries[:1], k, 1).rows, expected[1][:1])
    large = np.sort(table)[:, table.shape[1] * 2 // 3]
    for radii in (np.zeros(len(queries)), *expected[0][:, [0, 1, -1]].T, large, large + np.inf):
        within = reference.within_in(table, radii)
        assert_within_equal(index.within(queries, radii, 2), within)
        offsets, _, rows = index.within(queries, radii, 2, measures=False)
        unordered = np.split(rows, offsets[1:-1])
        np.testing.assert_equal(list(map(np.sort, unordered)), list(map(np.sort, within[1])))
        assert_array_equal(index.count(queries, radii, 1), [len(line) for line in within[1]])


@pytest.mark.parametrize("make", PATHS, ids=lambda make: make.__name__)
@pytest.mark.parametrize("metric", NORMS)
@pytest.mark.parametrize("algorithm", TREES)
@settings(max_examples=3)
@given(seed=st.integers(0, 999), leaf_size=st.sampled_from([8, 30]))
def test_each_rare_path_gives_the_full_scan(algorithm, metric, make, seed, leaf_size):
    rows, queries = make(np.random.default_rng(seed))
    table = full_scan(rows, queries, metric, **NORMS[metric])
    index = index_of(rows, metric, algorithm, leaf_size, **NORMS[metric])
    with watching() as seen:
        assert_every_search_matches(index, queries, table)
    assert seen >= {algorithm, *PATHS[make]}


@pytest.mark.parametrize("metric", NORMS)
@pytest.mark.parametrize("algorithm", TREES)
def test_a_search_goes_on_from_where_it_paused(algorithm, metric):
    rows, queries = fill_values(np.random.default_rng(0))
    table = full_scan(rows, queries, metric, **NORMS[metric])
    index = index_of(rows, metric, algorithm, **NORMS[metric])
    with pausing_often(), watching() as seen:
        assert_every_search_matches(index, queries, table)
    assert seen >= {algorithm, "pause", "pause in a radius", "precise search"}


@pytest.mark.parametrize("algorithm", TREES)
def test_far_queries_need_not_wait_for_the_precise_search_to_compile(algorithm):
    rows, queries = fill_values(np.random.default_rng(0))
    with without_rare_kernels(), pausing_often(), watching() as seen:
        index = index_of(rows, algorithm=algorithm)
        assert_every_search_matches(index, queries, reference.distances(rows, queries))
    assert "precise search" not in seen


@pytest.mark.parametrize("algorithm", TREES)
def test_a_norm_that_only_bounds_the_metric_may_take_three_tries(algorithm):
    rows, queries = uneven_density(np.random.default_rng(0))
    index = index_of(rows, "minkowski", algorithm, p=1.5)
    with watching() as seen:
        assert_every_search_matches(index, queries, full_scan(rows, queries, "minkowski", p=1.5))
    assert seen >= {algorithm, "third try"}


@pytest.mark.parametrize("label", ["euclidean", "haversine", "seuclidean"])
@pytest.mark.parametrize("shape", ["normal", "ties", "offset"])
@pytest.mark.parametrize("algorithm", TREES)
def test_a_count_takes_whole_nodes_and_keeps_its_boundary(algorithm, shape, label):
    rows = awkward(shape, 5000, 2, seed=0) + awkward("ties", 5000, 2, seed=1) / 8
    rows = on_the_globe(rows) if label == "haversine" else rows
    name, params = samples.settings(label, 2)
    index = index_of(rows, name, algorithm, **params)
    table, own = index.metric.pairwise(rows, rows[:40]), np.arange(40)
    with watching() as seen:
        for radii in np.sort(table)[:, [100, 2500, -1]].T:
            for reach in (radii, np.nextafter(radii, 0)):
                counts = (table <= reach[:, None]).sum(axis=1)
                assert_array_equal(index.count(rows[:40], reach, 1), counts)
                assert_array_equal(index.count(own, reach, 1), counts - 1)
    assert "inner limit" in seen


@pytest.mark.parametrize(
    ("spread", "gap", "dtype"),
    [
        (1, 0, "float32"),
        (1e-3, 100, "float32"),
        (1e-6, 100, "float64"),
        (1e-30, 0, "float64"),
        (1e30, 0, "float64"),
    ],
)
@pytest.mark.parametrize("algorithm", TREES)
def test_a_tree_prunes_in_float32_unless_that_blurs_its_leaves(algorithm, spread, gap, dtype):
    rng = np.random.default_rng(0)
    data = (rng.normal(size=(6000, 3)) + 1e6) * spread + gap * rng.integers(2, size=(6000, 1))
    rows, queries = data[:-90], np.vstack([data[-100:], data[:3] * 1e45, data[:3] * 1e-45])
    with watching() as seen:
        index = index_of(rows, algorithm=algorithm)
        assert_every_search_matches(index, queries, reference.distances(rows, queries))
    assert f"{dtype} tree" in seen


@pytest.mark.parametrize("algorithm", TREES)
def test_rows_that_float32_cannot_tell_apart_are_ordered_by_their_true_distances(algorithm):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 3000)
    ring = np.c_[np.cos(angles), np.sin(angles)] * rng.normal(1, 1e-10, (3000, 1))
    queries = rng.normal(0, 1e-11, (70, 2))
    index = index_of(ring, algorithm=algorithm)
    assert_every_search_matches(index, queries, reference.distances(ring, queries))
