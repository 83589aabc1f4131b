import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from vicinal import BallTree, KDTree, KNeighborsClassifier

pytestmark = pytest.mark.parametrize("Tree", [KDTree, BallTree])

rng = np.random.default_rng(0)
ROWS, QUERIES = rng.integers(4, size=(300, 3)) * 1.0, rng.integers(8, size=(40, 3)) / 2
DISTANCES = cdist(QUERIES, ROWS)
ORDER = np.argsort(DISTANCES, axis=1, kind="stable")


@pytest.mark.parametrize("leaf_size", [1, 40])
def test_query_orders_ties_by_row_number(Tree, leaf_size):
    tree = Tree(ROWS, leaf_size)
    distances, rows = tree.query(QUERIES, k=9)
    assert_array_equal(rows, ORDER[:, :9])
    assert_array_equal(distances, np.sort(DISTANCES)[:, :9])
    assert_array_equal(tree.query(QUERIES[:1], 9, return_distance=False), rows[:1])


def test_each_query_may_have_its_own_radius(Tree):
    tree, radii = Tree(ROWS), np.arange(len(QUERIES)) % 5 / 2
    inside = np.less_equal(DISTANCES, radii[:, None])
    rows, distances = tree.query_radius(QUERIES, radii, return_distance=True)
    for i, count in enumerate(inside.sum(axis=1)):
        assert_array_equal(rows[i], ORDER[i, :count])
        assert_array_equal(distances[i], DISTANCES[i, rows[i]])
    assert_array_equal(tree.query_radius(QUERIES, radii, count_only=True), inside.sum(axis=1))


def test_a_radius_of_the_distance_just_returned_holds_that_neighbour(Tree):
    rows, queries = np.random.default_rng(1).normal(size=(2, 400, 5))
    tree = Tree(rows)
    distances, nearest = tree.query(queries)
    assert_array_equal(np.stack(tree.query_radius(queries, distances[:, 0])), nearest)


@pytest.mark.parametrize(
    "radii", [[2, 0, np.inf, 0.5, 2], [1, 0, 0.5, 0.75, 1]], ids=["far", "near"]
)
def test_two_point_correlation_counts_pairs_for_radii_in_any_order(Tree, radii):
    expected = [np.count_nonzero(np.less_equal(DISTANCES, radius)) for radius in radii]
    assert_array_equal(Tree(ROWS).two_point_correlation(QUERIES, radii), expected)


@pytest.mark.parametrize(
    ("metric", "params"),
    [("minkowski", {"p": 1}), ("seuclidean", {"V": [1, 2, 3]}), ("braycurtis", {})],
)
def test_keywords_are_the_parameters_of_the_metric(Tree, metric, params):
    distances, _ = Tree(ROWS + 1, metric=metric, **params).query(QUERIES, k=4)
    assert_allclose(distances, np.sort(cdist(QUERIES, ROWS + 1, metric, **params))[:, :4])


def test_a_function_that_breaks_the_triangle_inequality_is_still_exact(Tree):
    tree = Tree(ROWS, leaf_size=1, metric=lambda a, b, p: np.sum((a - b) ** p), p=2)
    assert_array_equal(tree.query(QUERIES[:5], k=7, return_distance=False), ORDER[:5, :7])


def test_a_tree_owns_its_rows(Tree):
    rows = ROWS.copy()
    tree = Tree(rows)
    rows[:] = 0
    assert_array_equal(tree.data, ROWS)
    assert not tree.data.flags.writeable


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda tree: pickle.loads(pickle.dumps(tree))])
def test_a_copy_answers_alike(Tree, clone):
    assert_array_equal(clone(Tree(ROWS)).query(QUERIES, k=3)[1], ORDER[:, :3])


def test_an_estimator_can_be_fitted_on_a_tree(Tree):
    labels = np.arange(len(ROWS)) % 7
    model = KNeighborsClassifier(1).fit(Tree(ROWS), labels)
    assert_array_equal(model.predict(QUERIES), labels[ORDER[:, 0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: type(tree)(ROWS, leaf_size=0), "leaf_size"),
        (lambda tree: type(tree)([[np.nan]]), "NaN"),
        (lambda tree: type(tree)(ROWS, leafsize=3), "leafsize"),
        (lambda tree: tree.query(QUERIES, k=301), "301"),
        (lambda tree: tree.query(QUERIES, k=0), "> 0"),
        (lambda tree: tree.query(QUERIES[:, :2]), "3 columns"),
        (lambda tree: tree.query([[0, np.inf, 0]]), "inf"),
        (lambda tree: tree.query(None), "2D array"),
        (lambda tree: tree.query_radius(QUERIES, [1, 2]), "one for each"),
        (lambda tree: tree.query_radius(QUERIES, np.nan), "radius"),
        (lambda tree: tree.query_radius(QUERIES, 1, True, count_only=True), "cannot both"),
        (lambda tree: tree.query_radius(QUERIES, 1, sort_results=True), "return_distance"),
        (lambda tree: tree.two_point_correlation(QUERIES, [[1]]), "1-D"),
        (lambda tree: tree.two_point_correlation(QUERIES, [0.1, -1, 0.2]), "radius"),
        (lambda tree: type(tree)(ROWS, n_jobs=0), "n_jobs"),
    ],
)
def test_bad_input_is_named(Tree, call, message):
    with pytest.raises(ValueError, match=message):
        call(Tree(ROWS))
