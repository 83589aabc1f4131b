import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from vicinal import (
    KDTree,
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
    sort_graph_by_row_values,
)

# Each point comes about eight times, so duplicates crowd a row out of its own nearest five.
ROWS = np.random.default_rng(0).integers(4, size=(130, 2)) * 1.0
DISTANCES = cdist(ROWS, ROWS)


def ranked(row, include_self):
    others = [i for i in np.argsort(DISTANCES[row], kind="stable") if i != row]
    return [row, *others] if include_self else others


def assert_edges(graph, expected, mode):
    assert graph.format == "csr"
    assert graph.shape == DISTANCES.shape
    for row, columns in enumerate(expected):
        edges = slice(*graph.indptr[row : row + 2])
        assert_array_equal(graph.indices[edges], columns)
        assert_array_equal(graph.data[edges], DISTANCES[row, columns] if mode == "distance" else 1)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("k", [1, 5, 129])
def test_a_row_is_its_own_first_neighbour_or_none_at_all(mode, include_self, k):
    graph = kneighbors_graph(ROWS, k, mode=mode, include_self=include_self)
    assert_edges(graph, [ranked(row, include_self)[:k] for row in range(len(ROWS))], mode)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("radius", [0, 1])
def test_a_radius_graph_holds_its_boundary_and_its_duplicates(mode, include_self, radius):
    graph = radius_neighbors_graph(ROWS, radius, mode=mode, include_self=include_self)
    expected = [
        [i for i in ranked(row, include_self) if DISTANCES[row, i] <= radius]
        for row in range(len(ROWS))
    ]
    assert_edges(graph, expected, mode)


def test_lonely_rows_get_their_loops():
    graph = radius_neighbors_graph([[0], [5], [9]], 1, include_self="auto")
    assert_array_equal(graph.toarray(), np.eye(3))
    assert radius_neighbors_graph([[0], [5], [9]], 1, mode="distance", include_self="auto").nnz == 0


@pytest.mark.parametrize(
    ("X", "metric"),
    [
        (KDTree(ROWS), "minkowski"),
        (NearestNeighbors().fit(ROWS), "minkowski"),
        (sparse.csr_array(ROWS), "minkowski"),
        (DISTANCES, "precomputed"),
    ],
)
def test_any_form_of_the_rows_gives_one_graph(X, metric):
    graph = kneighbors_graph(X, 12, mode="distance", metric=metric, include_self=True)
    assert_edges(graph, [ranked(row, True)[:12] for row in range(len(ROWS))], "distance")


def test_the_transformers_give_the_graphs_of_the_methods():
    order = np.argsort(DISTANCES, axis=1, kind="stable")
    assert_edges(KNeighborsTransformer(n_neighbors=3).fit_transform(ROWS), order[:, :4], "distance")
    inside = [row[distances[row] <= 1] for row, distances in zip(order, DISTANCES, strict=True)]
    assert_edges(RadiusNeighborsTransformer().fit_transform(ROWS), inside, "distance")


def test_the_sparse_interface_follows_the_setting_of_scikit_learn():
    assert isinstance(kneighbors_graph(ROWS, 1), sparse.csr_matrix)
    if "sparse_interface" in sklearn.get_config():
        with sklearn.config_context(sparse_interface="sparray"):
            assert isinstance(kneighbors_graph(ROWS, 1), sparse.csr_array)


def test_sorting_by_value_undoes_sorting_by_column():
    graph = kneighbors_graph(ROWS, 20, mode="distance")
    restored = sort_graph_by_row_values(graph.sorted_indices(), warn_when_not_sorted=False)
    assert_array_equal(restored.indices, graph.indices)
    assert_array_equal(restored.sorted_indices().indices, graph.sorted_indices().indices)
    with pytest.raises(TypeError, match="sparse matrix"):
        sort_graph_by_row_values(graph.toarray())


def test_an_estimator_may_lend_a_metric_whose_parameters_are_arrays():
    model = NearestNeighbors(metric_params={"w": np.array([1, 9])}).fit(ROWS)
    graph = kneighbors_graph(model, 20, metric_params={"w": np.array([1, 9])})
    assert_array_equal(graph.indices, model.kneighbors_graph(n_neighbors=20).indices)


@pytest.mark.parametrize("graph_of", [kneighbors_graph, radius_neighbors_graph])
@pytest.mark.parametrize(
    ("X", "size", "options", "message"),
    [
        (ROWS, 1, {"mode": "length"}, "Unsupported mode"),
        (ROWS, 1, {"include_self": "yes"}, "include_self"),
        (ROWS, -1, {}, "0"),
        (NearestNeighbors(p=1).fit(ROWS), 1, {}, "the estimator has p=1"),
    ],
)
def test_bad_input_is_named(graph_of, X, size, options, message):
    with pytest.raises(ValueError, match=message):
        graph_of(X, size, **options)
