"""Sizes and shapes that reach what small property tests cannot: regions, cells, compact charts."""

import numpy as np
import pytest
import reference
from internals import always_compile, dimension_reduction, pausing_often, watching
from numpy.testing import assert_array_equal
from samples import SHAPES, awkward, falling, index_of


@pytest.fixture(autouse=True)
def _always_compile():
    with always_compile():
        yield


def smooth(n_rows, n_columns=96, seed=0):
    """Wide rows of low rank, whose neighbouring columns move together; a few are far out."""
    rng = np.random.default_rng(seed)
    rows = np.repeat(rng.normal(size=(n_rows, 6)), n_columns // 6, axis=1)
    rows += rng.normal(1e6, 0.02, rows.shape)
    rows[::1000] *= 1e30
    return rows


def assert_is_the_full_scan(rows, queries, metric, algorithm, ks=(1, 10, 100), threads=2):
    """Also returns the engines and the paths that the searches took."""
    index = index_of(rows, metric, algorithm)
    distances, order = reference.nearest(rows, queries, max(ks), metric)
    with watching() as seen:
        for k in ks:
            found = index.nearest(queries, k, threads)
            assert_array_equal(found, (distances[:, :k], order[:, :k]))
    assert "no compiler" not in seen
    return seen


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
    seen = assert_is_the_full_scan(rows, queries, metric, "auto")
    assert "dimension reduction" in seen
    assert ("refinement codes" in seen) == (n_columns == 264)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_refinement_codes_of_wide_rows_lose_no_neighbour(metric, shape):
    data = awkward(shape, 2120, 259, seed=2)
    assert "refinement codes" in assert_is_the_full_scan(data[:-20], data[-24:], metric, "brute")


@pytest.mark.parametrize(("order", "most_axes"), [(2, 16), (1, 24)])
def test_dimension_reduction_lengthens_no_distance(order, most_axes):
    rows = smooth(3000)
    chart = dimension_reduction(rows, order)
    # Pairs a rounding apart are where a chart's own rounding could lengthen a distance.
    rows = np.vstack([rows[:60], rows[:60] * (1 + 1e-13)])
    points, slack = chart.apply(rows)
    assert points.shape[1] <= most_axes
    charted = np.linalg.norm(points[:, None].astype(float) - points, order, axis=2)
    true = np.linalg.norm(rows[:, None] - rows, order, axis=2)
    assert (charted <= chart.stretch * true + slack[:, None]).all()


def test_a_falling_spectrum_is_reduced():
    rows, queries = falling(9000, 200, 1), falling(20, 200, 1, seed=1)
    seen = assert_is_the_full_scan(rows, queries, "euclidean", "auto")
    assert {"dimension reduction", "refinement codes"} <= seen


def test_rows_whose_neighbours_differ_along_most_axes_are_not_reduced():
    assert dimension_reduction(falling(9000, 200, 0.3), 2) is None


def test_the_length_of_the_rest_tightens_the_bound_and_lengthens_no_distance():
    rows = falling(9000, 200, 0.9)
    transform, centre = dimension_reduction(rows, 2), rows.mean(axis=0)
    # The bound is tightest for points on one ray, and rounding counts most for close points.
    rows = centre + np.vstack([(rows[:40] - centre) * factor for factor in (1, 1 + 1e-7, 50, 1e9)])
    points, slack = transform.apply(rows)
    reduced = np.linalg.norm(points[:, None].astype(float) - points, axis=2)
    allowed = transform.stretch * np.linalg.norm(rows[:, None] - rows, axis=2) + slack[:, None]
    assert (reduced <= allowed).all()
    assert (reduced.diagonal(120) > 0.995 * allowed.diagonal(120)).all()


@pytest.mark.parametrize("n_columns", [128, 131, 700])
def test_codes_at_their_largest_do_not_overflow(n_columns):
    rng = np.random.default_rng(0)
    signs = rng.choice([-1.0, 1.0], (300, 1)) * rng.choice([1, 1, 1, 0.9], (300, n_columns))
    assert_is_the_full_scan(signs, signs[:9] * 1.01, "euclidean", "brute")


def test_one_query_is_shared_among_threads():
    rows = awkward("ties", 40_000, 110, seed=0)
    seen = assert_is_the_full_scan(rows, rows[:1] + 0.5, "euclidean", "brute", threads=3)
    assert "shared threads" in seen


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_a_quantised_scan_goes_on_from_where_it_paused(metric, shape):
    data = np.vstack([awkward(shape, 9000, 24, seed=0), awkward("normal", 500, 24, seed=1)])
    with pausing_often():
        assert "pause" in assert_is_the_full_scan(data[:-20], data[-24:], metric, "brute")


def test_a_guess_from_a_dense_region_does_not_lose_a_sparse_one():
    rows = np.random.default_rng(0).standard_cauchy((4000, 2)) ** 3
    assert "second try" in assert_is_the_full_scan(rows, rows[:300], "euclidean", "kd_tree")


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
