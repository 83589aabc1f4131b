"""An index's own work, on the NumPy scan: order, self-exclusion, edits and refusals."""

import pickle
import tracemalloc

import numpy as np
import pytest
import reference
from internals import never_compile
from numpy.testing import assert_array_equal
from samples import SHAPES, assert_within_equal, awkward, index_of
from scipy import sparse

from vicinal._search import Nearest, merge


@pytest.fixture(autouse=True)
def _never_compile():
    with never_compile():
        yield


@pytest.mark.parametrize("n_rows", [8, 400])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_row_is_searched_without_itself(shape, n_rows):
    rows = awkward(shape, n_rows, 3, seed=0)
    index = index_of(rows)
    found = index.nearest(None, 5, 2)
    assert_array_equal(found, reference.nearest(rows, None, 5))
    radii = found.distances[:, -1]
    near = index.within(None, radii, 2)
    assert_within_equal(near, reference.within(rows, None, radii))
    assert_array_equal(index.count(None, radii, 2), np.diff(near.offsets))


def test_merge_breaks_ties_by_row_and_puts_unfilled_places_last():
    late = Nearest(np.array([[1.0, np.inf]]), np.array([[7, -1]]))
    early = Nearest(np.array([[1.0, np.inf]]), np.array([[2, 3]]))
    assert merge([late, early], 3).rows.tolist() == [[2, 7, 3]]


def test_no_queries_give_empty_results():
    index, nothing = index_of(np.eye(3)), np.empty((0, 3))
    assert index.nearest(nothing, 2, 1).rows.shape == (0, 2)
    assert index.within(nothing, 1, 1).offsets.tolist() == [0]
    assert index.count(nothing, 1, 1).shape == (0,)


def test_edits_leave_the_old_index_alone_and_match_a_fresh_one():
    rng = np.random.default_rng(0)
    first = rows = awkward("ties", 300, 100, seed=0)
    original = index = index_of(rows)
    for step in range(30):
        added = awkward("ties", int(rng.integers(0, 60)), 100, seed=step)
        index, rows = index.extended(added), np.vstack([rows, added])
        gone = rng.integers(0, len(rows), step % 3)
        index, rows = index.without(gone), np.delete(rows, gone, axis=0)
        assert_array_equal(index.nearest(first[:3], 9, 1), reference.nearest(rows, first[:3], 9))
        picked = rng.integers(0, len(rows), (2, 5))
        assert_array_equal(index.take(picked), rows[picked])
    assert_array_equal(index.rows, rows)
    assert_array_equal(original.rows, first)


def test_adding_a_row_does_not_copy_the_others():
    rows = awkward("normal", 100_000, 3, seed=0)
    index = index_of(rows)
    tracemalloc.start()
    for row in rows[:200]:
        index = index.extended(row[None])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 10


def test_removing_a_row_does_not_copy_the_others():
    rows = awkward("normal", 50_000, 32, seed=0)
    index = index_of(rows)
    index.nearest(rows[:300], 1, 1)
    tracemalloc.start()
    index = index.without([7]).without([0, 40_000])
    found = index.nearest(rows[8:9], 1, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 10
    assert found.rows.tolist() == [[6]]
    assert_array_equal(index.take(np.array([5, 6, 39_999])), rows[[6, 8, 40_002]])
    assert_array_equal(index.to_state()["rows"], np.delete(rows, [0, 7, 40_001], axis=0))


def test_rows_of_another_type_are_added_without_loss():
    index = index_of(np.array([[65535]], np.uint16)).extended(np.array([[-3]], np.int8))
    assert index.extended(np.array([[0.1]])).rows.tolist() == [[65535], [-3], [0.1]]


def test_a_pickle_answers_alike():
    rows = awkward("ties", 50, 3, seed=0)
    index = index_of(rows[:40], "seuclidean", V=[1, 2, 3]).extended(rows[40:])
    copy = pickle.loads(pickle.dumps(index))
    assert_array_equal(copy.nearest(None, 4, 1), index.nearest(None, 4, 1))


def test_a_scan_never_holds_every_distance():
    rows = awkward("normal", 2000, 2, seed=0)
    tracemalloc.start()
    index_of(rows).nearest(rows, 3, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(rows) ** 2 * 8 / 5


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix])
def test_precomputed_distances_are_read_off(store):
    rows, queries = awkward("ties", 30, 3, seed=0), awkward("ties", 6, 3, seed=1)
    index = index_of(store(reference.distances(rows, rows) + 1), "precomputed")
    table = reference.distances(rows, queries) + 1
    assert_array_equal(index.nearest(store(table), 4, 1), reference.nearest_in(table, 4))
    assert_within_equal(index.within(store(table), 2, 1), reference.within_in(table, 2))
    assert_array_equal(index.nearest(None, 4, 1).rows, reference.nearest(rows, None, 4)[1])


def test_only_stored_entries_of_a_graph_are_neighbours():
    graph = sparse.csr_matrix(([0.0, 5.0, 2.0, 1.0], [1, 2, 0, 0], [0, 2, 3, 4]))
    index = index_of(graph, "precomputed")
    assert index.nearest(graph, 1, 1).rows.tolist() == [[1], [0], [0]]
    assert index.count(None, 9, 1).tolist() == [2, 1, 1]
    with pytest.raises(ValueError, match="some samples have only 1"):
        index.nearest(graph, 2, 1)


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda index: index.nearest(np.eye(3), 0, 1), "n_neighbors > 0"),
        (lambda index: index.nearest(np.eye(3), 4, 1), "n_neighbors <= n_samples_fit"),
        (lambda index: index.nearest(None, 3, 1), "n_neighbors < n_samples_fit"),
        (lambda index: index.nearest(np.eye(2), 1, 1), "3 columns"),
        (lambda index: index.within(None, -1, 1), "0 or more"),
        (lambda index: index.within(None, np.nan, 1), "0 or more"),
        (lambda index: index.count(None, [1, 2], 1), "one for each of the 3"),
        (lambda index: index.extended(np.eye(2)), "3 columns"),
        (lambda index: index.without([0, 1, 2]), "every row"),
        (lambda _: index_of(np.empty((0, 3))), "at least one row"),
        (lambda _: index_of(np.ones((2, 3)), "precomputed"), "square"),
        (lambda _: index_of(-np.eye(3), "precomputed"), "Negative"),
        (lambda _: index_of(np.eye(3), "precomputed").without([0]), "fit again"),
    ],
)
def test_misuse_is_refused_with_its_cause(misuse, cause):
    with pytest.raises(ValueError, match=cause):
        misuse(index_of(np.eye(3)))
