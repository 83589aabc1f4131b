"""Every method gives a full scan's answer, whatever the box, the ties or the size of the job."""

import pickle
from contextlib import nullcontext

import numpy as np
import pytest
import reference
import scipy.spatial
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import always_compile, never_compile, no_job_is_small
from numpy.testing import assert_allclose, assert_array_equal

from vicinal.spatial import KDTree, cKDTree

METRICS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def full_scan(rows, queries, p, sizes):
    sizes = np.where(sizes > 0, sizes, np.inf)
    queries = np.where(sizes < np.inf, queries % sizes, queries)
    differences = abs(rows - queries[:, None])
    differences = np.minimum(differences, sizes - differences).reshape(-1, rows.shape[1])
    origin = np.zeros((1, rows.shape[1]))
    return reference.distances(differences, origin, METRICS[p]).reshape(len(queries), -1)


def draw(rng, kind, n_points, n_axes):
    points = rng.random((n_points, n_axes))
    if kind == "lattice":
        return np.floor(points * 10) / 10
    return points * 0.05 if kind == "corner" else points


@pytest.mark.parametrize("engines", [never_compile, always_compile])
@pytest.mark.parametrize("box", [None, "cube", "slab"])
@settings(max_examples=30)
@given(
    kind=st.sampled_from(["uniform", "lattice", "corner"]),
    n_rows=st.sampled_from([1, 7, 200]),
    n_axes=st.sampled_from([1, 2, 3, 10]),
    p=st.sampled_from(list(METRICS)),
    k=st.sampled_from([1, 4, 30]),
    small=st.sampled_from([nullcontext, no_job_is_small]),
    seed=st.integers(0, 999),
)
def test_every_method_gives_the_full_scan(engines, box, kind, n_rows, n_axes, p, k, small, seed):
    rng = np.random.default_rng(seed)
    rows, others = draw(rng, kind, n_rows, n_axes), draw(rng, kind, 25, n_axes)
    queries = np.vstack([others, others[:5] + 0.9, others[:5] - 2])
    sizes = {None: 0.0, "cube": 1.0, "slab": np.arange(n_axes) % 2 * 1.3}[box] + np.zeros(n_axes)
    table, own = full_scan(rows, queries, p, sizes), full_scan(rows, rows, p, sizes)
    distances, order = reference.nearest_in(table, k)
    padding = (0, 0), (0, k - order.shape[1])
    with engines(), small():
        tree, other = (KDTree(each, boxsize=box and sizes) for each in (rows, others))
        for bound in (np.inf, np.median(distances)):
            found = tree.query(queries, range(1, k + 1), p=p, distance_upper_bound=bound)
            near = distances < bound
            expected = np.where(near, distances, np.inf), np.where(near, order, n_rows)
            assert_array_equal(found[0], np.pad(expected[0], padding, constant_values=np.inf))
            assert_array_equal(found[1], np.pad(expected[1], padding, constant_values=n_rows))
        assert tree.query(queries[0], p=p) == (distances[0, 0], order[0, 0])

        radii = np.array([-1, 0, distances[0, -1], 0.1, 0.123, 0.5, 0.7, np.inf])
        for r in radii:
            lists = [np.flatnonzero(line <= r).tolist() for line in table]
            assert tree.query_ball_point(queries, r, p).tolist() == lists
            assert tree.query_ball_point(queries[0], r, p) == lists[0]
            lengths = tree.query_ball_point(queries, r, p, return_length=True)
            assert_array_equal(lengths, list(map(len, lists)))
            assert other.query_ball_tree(tree, r, p) == lists[:25]
            pairs = np.argwhere(np.triu(own <= r, 1))
            assert_array_equal(tree.query_pairs(r, p, output_type="ndarray"), pairs)
            entries = {(i, j): table[i, j] for i, j in np.argwhere(table[:25] <= r)}
            assert other.sparse_distance_matrix(tree, r, p, "dict") == entries
            assert tree.count_neighbors(other, r, p) == len(entries)
        inside = table[:25] <= radii[:, None, None]
        assert_array_equal(tree.count_neighbors(other, radii, p), inside.sum(axis=(1, 2)))
        ours, theirs = rng.random(n_rows), rng.random(25)
        for weights in [(ours, theirs), (None, theirs), (ours, None)]:
            products = np.outer(
                *(
                    np.ones(n) if w is None else w
                    for w, n in zip(weights, (n_rows, 25), strict=True)
                )
            )
            expected = (inside * products.T).sum(axis=(1, 2))
            assert_allclose(tree.count_neighbors(other, radii, p, weights), expected)


@pytest.mark.parametrize("output_type", ["dok_matrix", "coo_matrix", "dok_array", "coo_array"])
def test_a_distance_matrix_stores_its_zeros(output_type):
    tree = KDTree([[0, 0], [0, 0], [3, 4], [9, 9]])
    matrix = tree.sparse_distance_matrix(tree, 5, output_type=output_type)
    assert type(matrix).__name__ == output_type
    assert (matrix.nnz, matrix.sum()) == (10, 20)


def test_the_other_tree_may_be_scipys():
    tree = KDTree([[0.05], [0.5]], boxsize=1)
    assert tree.query_ball_tree(scipy.spatial.KDTree([[0.4], [0.95]]), 0.2) == [[1], [0]]


@pytest.mark.parametrize("n_points", [10, 5000])
def test_editing_the_data_changes_no_answer(n_points):
    points = np.arange(n_points, dtype=float)[:, None]
    tree = KDTree(points)
    points[:] = 0
    assert tree.query([7.25]) == (0.25, 7)


def test_many_single_queries_of_a_large_tree_match_one_batch():
    points = np.random.default_rng(0).random((3000, 2)).round(2)
    tree, queries = KDTree(points), np.vstack([points[:50], points[:50] + 0.00123 * np.e])
    assert_array_equal([tree.query(x, 3)[1] for x in queries], tree.query(queries, 3)[1])
    balls = [tree.query_ball_point(x, 0.03) for x in queries]
    assert balls == tree.query_ball_point(queries, 0.03).tolist()


@pytest.mark.parametrize("kind", [KDTree, cKDTree])
def test_a_pickle_names_no_private_module(kind):
    tree = kind([[0.1, 5], [0.9, 5]], leafsize=3, boxsize=(1, 0))
    stored = pickle.dumps(tree)
    assert b"vicinal.spatial._" not in stored
    copy = pickle.loads(stored)
    assert (type(copy), copy.leafsize, copy.query_pairs(0.3)) == (kind, 3, {(0, 1)})


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda tree: tree.query([1, 2, 3]), "length 2"),
        (lambda tree: tree.query([1, 2], k=0), "from 1 up"),
        (lambda tree: tree.query([1, 2], k=[1.5]), "integers"),
        (lambda tree: tree.query([1, 2], p=0.5), "p must be at least 1"),
        (lambda tree: tree.query(np.ones((5000, 2)), workers=0), "workers"),
        (lambda tree: tree.query_ball_point([1, 2], np.nan), "radius"),
        (lambda tree: tree.query_pairs(1, output_type="list"), "set, ndarray"),
        (lambda tree: tree.query_ball_tree(KDTree([[1]]), 1), "differ in length"),
        (lambda tree: tree.count_neighbors(tree, 1, weights=[1]), "each of the 2 points"),
        (lambda _: KDTree([1, 2]), "shape"),
        (lambda _: KDTree([[1, 2]], boxsize=2), r"\[0, 2\) on axis 1"),
        (lambda _: KDTree([[1, 2]], boxsize=[9, 9, 9]), "each of the 2 axes"),
    ],
)
def test_misuse_is_refused_with_its_cause(misuse, cause):
    with pytest.raises(ValueError, match=cause):
        misuse(KDTree(np.eye(2)))
