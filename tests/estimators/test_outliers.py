import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from vicinal import KNeighborsTransformer, LocalOutlierFactor

PILE = np.r_[np.full(8, 5.0), 5 + np.arange(1, 25) / 100, 400][:, None]


def plain_scores(distances, k):
    """Minus the outlier factors, straight from the definition."""
    distances = distances + np.diag(np.full(len(distances), np.inf))
    neighbours = np.argsort(distances, axis=1, kind="stable")[:, :k]
    near = np.take_along_axis(distances, neighbours, axis=1)
    radii = np.where(near[:, -1] > 0, near[:, -1], np.where(distances, distances, np.inf).min(1))
    densities = 1 / (np.maximum(near, radii[neighbours]).mean(axis=1) + 1e-10)
    return -densities[neighbours].mean(axis=1) / densities


@pytest.mark.parametrize("copies", [1, 6])
@pytest.mark.parametrize("contamination", ["auto", 0.1])
def test_scores_are_those_of_scikit_learn_up_to_k_copies(copies, contamination):
    rows, queries = np.random.default_rng(0).standard_t(3, size=(2, 200, 3))
    rows[:copies] = rows[0]
    options = {"n_neighbors": 6, "contamination": contamination, "novelty": True}
    ours = LocalOutlierFactor(**options).fit(rows)
    theirs = sklearn.neighbors.LocalOutlierFactor(**options).fit(rows)
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries))
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_array_equal(ours.predict(), theirs.predict())


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "ball_tree", "brute"])
def test_a_pile_of_copies_does_not_make_its_neighbours_outliers(algorithm):
    model = LocalOutlierFactor(4, algorithm=algorithm).fit(PILE)
    *inliers, outlier = -model.negative_outlier_factor_
    assert max(inliers) < 2
    assert outlier > 1000


def test_a_new_row_beside_a_pile_is_no_outlier():
    model = LocalOutlierFactor(4, novelty=True).fit(PILE)
    assert_array_equal(model.predict([[5.0], [5.001], [4.995], [3.0]]), [1, 1, 1, -1])


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_many_piles_score_as_the_definition_says(form):
    rows = np.random.default_rng(1).geometric(0.4, size=(400, 2)) ** 2.0
    distances = cdist(rows, rows)
    X = {"dense": rows, "sparse": sparse.csr_array(rows), "precomputed": distances}[form]
    model = LocalOutlierFactor(5, metric=form if form == "precomputed" else "euclidean").fit(X)
    assert_allclose(model.negative_outlier_factor_, plain_scores(distances, 5))


def test_a_graph_that_holds_only_zeros_for_a_pile_scores_as_the_rows_do():
    graph = KNeighborsTransformer(n_neighbors=4).fit_transform(PILE)
    model = LocalOutlierFactor(4, metric="precomputed").fit(graph)
    assert_allclose(model.negative_outlier_factor_, plain_scores(cdist(PILE, PILE), 4))


def test_identical_rows_are_all_inliers():
    model = LocalOutlierFactor(3, novelty=True).fit(np.ones((10, 2)))
    assert_allclose(model.negative_outlier_factor_, -1)
    assert_array_equal(model.predict([[1, 1], [1, 2]]), [1, -1])


def test_a_failed_fit_keeps_the_old_scores():
    model = LocalOutlierFactor(1, novelty=True).fit(PILE)
    before = model.score_samples([[6.0]])
    with pytest.raises(ValueError, match="n_samples_fit = 1"):
        model.fit([[0.0]])
    assert_array_equal(model.score_samples([[6.0]]), before)
