"""Sizes and shapes that reach what small property tests cannot: regions, cells, compact charts."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal
from samples import SHAPES, awkward, corpus_of

from vicinal._search import compact, planner
from vicinal._search.partition.building import partition
from vicinal._search.partition.nodes import AXIS, FLAT, LEAF, START, STOP
from vicinal._search.survey import Survey


@pytest.fixture(autouse=True)
def _always_compile(monkeypatch):
    monkeypatch.setattr(planner, "PATIENCE", 0)


def frozen(rows):
    rows.flags.writeable = False
    return rows


def smooth(n_rows, n_columns=96, seed=0):
    """Wide rows of low rank, whose neighbouring columns move together; a few are far out."""
    rng = np.random.default_rng(seed)
    rows = np.repeat(rng.normal(size=(n_rows, 6)), n_columns // 6, axis=1)
    rows += rng.normal(1e6, 0.02, rows.shape)
    rows[::1000] *= 1e30
    return frozen(rows)


def assert_is_the_full_scan(rows, queries, metric, algorithm, ks=(1, 10, 100), threads=2):
    corpus = corpus_of(rows, metric, algorithm)
    distances, order = reference.nearest(rows, queries, max(ks), metric)
    for k in ks:
        assert_array_equal(corpus.nearest(queries, k, threads), (distances[:, :k], order[:, :k]))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("metric", "algorithm", "n_columns"),
    [
        ("euclidean", "kd_tree", 3),
        ("euclidean", "auto", 9),
        ("manhattan", "brute", 9),
        ("cosine", "brute", 2),
    ],
)
def test_many_regions_and_cells(metric, algorithm, n_columns, shape):
    data = awkward(shape, 35_000, n_columns, seed=1)
    assert_is_the_full_scan(data[:-20], data[-24:], metric, algorithm)


@pytest.mark.parametrize("n_columns", [96, 264])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_wide_rows_of_low_rank(metric, n_columns):
    rows = smooth(9000, n_columns)
    queries = np.vstack([smooth(20, n_columns, seed=1), rows[:3]])
    assert_is_the_full_scan(rows, queries, metric, "auto")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_drafts_of_wide_rows_lose_no_neighbour(metric, shape):
    data = awkward(shape, 2120, 259, seed=2)
    assert_is_the_full_scan(data[:-20], data[-24:], metric, "brute")


@pytest.mark.parametrize(
    ("spread", "gap", "dtype"),
    [
        (1, 0, np.float32),
        (1e-3, 100, np.float32),
        (1e-6, 100, np.float64),
        (1e-30, 0, np.float64),
        (1e30, 0, np.float64),
    ],
)
def test_a_tree_prunes_in_float32_unless_that_blurs_its_leaves(spread, gap, dtype):
    rng = np.random.default_rng(0)
    data = (rng.normal(size=(6000, 3)) + 1e6) * spread + gap * rng.integers(2, size=(6000, 1))
    queries = np.vstack([data[-100:], data[:3] * 1e45, data[:3] * 1e-45])
    assert_is_the_full_scan(data[:-90], queries, "euclidean", "kd_tree")
    engine = corpus_of(data, "euclidean", "kd_tree")._segments[0].engine(queries, 1)
    assert engine._layout.values.dtype == dtype


def test_rows_that_float32_cannot_tell_apart_are_ordered_by_their_true_distances():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 3000)
    ring = np.c_[np.cos(angles), np.sin(angles)] * rng.normal(1, 1e-10, (3000, 1))
    assert_is_the_full_scan(ring, rng.normal(0, 1e-11, (70, 2)), "euclidean", "kd_tree")


@pytest.mark.parametrize(
    ("make", "order", "most_axes"), [(compact.projected, 2, 16), (compact.pooled, 1, 24)]
)
def test_compact_charts_keep_their_promise(make, order, most_axes):
    rows = smooth(3000)
    chart = make(rows, Survey.of(rows), drafted=False)
    # Pairs a rounding apart are where a chart's own rounding could lengthen a distance.
    rows = np.vstack([rows[:60], rows[:60] * (1 + 1e-13)])
    points, slack = chart.place(rows)
    assert points.shape[1] <= most_axes
    charted = np.linalg.norm(points[:, None].astype(float) - points, order, axis=2)
    true = np.linalg.norm(rows[:, None] - rows, order, axis=2)
    assert (charted <= chart.stretch * true + slack[:, None]).all()


@pytest.mark.parametrize("n_columns", [128, 131, 700])
def test_codes_at_their_largest_do_not_overflow(n_columns):
    rng = np.random.default_rng(0)
    signs = rng.choice([-1.0, 1.0], (300, 1)) * rng.choice([1, 1, 1, 0.9], (300, n_columns))
    assert_is_the_full_scan(signs, signs[:9] * 1.01, "euclidean", "brute")


def test_one_query_is_shared_among_threads():
    rows = awkward("ties", 40_000, 110, seed=0)
    assert_is_the_full_scan(rows, rows[:1] + 0.5, "euclidean", "brute", threads=3)


def test_a_guess_from_a_dense_region_does_not_lose_a_sparse_one():
    rows = np.random.default_rng(0).standard_cauchy((4000, 2)) ** 3
    assert_is_the_full_scan(rows, rows[:300], "euclidean", "kd_tree")


@pytest.mark.parametrize("shape", SHAPES)
def test_a_partition_is_shallow_and_holds_every_row_once(shape):
    rows = frozen(awkward(shape, 40_000, 3, seed=0))
    part = partition(rows, rows, 30, threads=2)
    assert_array_equal(np.sort(part.order), np.arange(len(rows)))
    assert part.depth() < 40
    sizes = part.nodes[:, STOP] - part.nodes[:, START]
    assert sizes[part.nodes[:, AXIS] == LEAF].max(initial=0) <= 30
    for start, stop, _, _ in part.nodes[part.nodes[:, AXIS] == FLAT]:
        members = part.order[start:stop]
        assert (rows[members] == rows[members[0]]).all()
        assert_array_equal(members, np.sort(members))


def test_copies_become_one_leaf_each():
    rows = frozen(np.random.default_rng(0).normal(size=(4, 5))[np.arange(50_000) % 4])
    assert len(partition(rows, rows, 30, threads=1).leaves()) == 4


@pytest.mark.parametrize("copies", [3, 14, 45])
@pytest.mark.parametrize(
    ("metric", "algorithm"),
    [("euclidean", "kd_tree"), ("manhattan", "brute"), ("cosine", "brute")],
)
def test_small_groups_of_copies_among_other_rows(metric, algorithm, copies):
    rng = np.random.default_rng(copies)
    distinct = rng.normal(size=(200, 9))
    # Under cosine, a doubled row shares its point but is no copy.
    rows = rng.permutation(np.vstack([distinct.repeat(copies, axis=0), 2 * distinct, -distinct]))
    assert_is_the_full_scan(rows, np.vstack([rows[:20], rows[:20] + 0.1]), metric, algorithm)


def test_copies_that_would_fit_in_a_leaf_are_mostly_flat_too():
    rows = frozen(np.random.default_rng(0).normal(size=(100, 3)).repeat(20, axis=0))
    assert np.count_nonzero(partition(rows, rows, 62, threads=1).nodes[:, AXIS] == FLAT) > 90
