"""An index with a recall misses at most that share of the neighbours, and changes nothing else."""

import pickle

import internals
import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal
from samples import index_of

from vicinal._search import Index, Selector
from vicinal._search.approximate import routing
from vicinal._search.approximate.compiled_routing import CompiledRouter

N_ROWS, N_QUERIES, N_COLUMNS = 12_000, 1500, 32


@pytest.fixture(scope="module")
def data():
    """Overlapping clusters, which spread along ten directions."""
    rng, n = np.random.default_rng(0), N_ROWS + N_QUERIES
    points = rng.normal(size=(40, 10))[rng.integers(40, size=n)] + rng.normal(size=(n, 10))
    points = points @ rng.normal(size=(10, N_COLUMNS)) + 0.1 * rng.normal(size=(n, N_COLUMNS))
    return np.split(points.astype(np.float32), [N_ROWS])


@pytest.fixture(scope="module")
def index(data):
    return index_of(data[0]).with_recall(0.9, 2)


def recall_of(index, queries, k):
    exact = index.with_recall(None, 2).nearest(queries, k, 2)
    return (index.nearest(queries, k, 2).distances <= exact.distances[:, -1:]).mean()


@pytest.mark.parametrize(
    ("metric", "recall"), [("euclidean", 0.9), ("cosine", 0.99), ("manhattan", 0.95)]
)
def test_new_queries_get_the_recall_from_some_of_the_cells(data, metric, recall):
    index = index_of(data[0], metric).with_recall(recall, 2)
    for k in (1, 4, 10, 100):
        with internals.watching() as seen:
            assert recall - 0.005 <= recall_of(index, data[1], k) < 1
        assert "probed scan" in seen


def test_distances_are_true_and_in_order(data, index):
    rows, queries = data[0], data[1][:60]
    found, table = index.nearest(queries, 12, 2), reference.distances(rows, queries)
    is_found = np.zeros(table.shape, bool)
    np.put_along_axis(is_found, found.rows, True, axis=1)
    assert_array_equal(found, reference.nearest_in(np.where(is_found, table, np.nan), 12))


def test_threads_batches_and_the_compiler_change_nothing(data, index):
    rows, queries = data
    whole = index.nearest(queries, 10, 2)
    batches = [index.nearest(batch, 10, 1) for batch in np.split(queries, [1, 2, 90])]
    assert_array_equal(np.concatenate(batches, axis=1), whole)
    with internals.never_compile(), internals.watching() as seen:
        assert_array_equal(index_of(rows).with_recall(0.9, 1).nearest(queries, 10, 1), whole)
    assert "probed scan" not in seen


@pytest.mark.parametrize(
    "kind", ["noise", "shifted", "stretched", "far", "between", "masked", "spliced"]
)
def test_queries_unlike_the_rows_are_searched_further(data, index, kind):
    queries, rng = data[1][:300], np.random.default_rng(1)
    unlike = {
        "noise": rng.normal(size=queries.shape) * queries.std(),
        "shifted": queries + 2 * queries.std(),
        "stretched": queries * 3,
        "far": queries * 1e9,
        "between": (queries + queries[::-1]) / 2,
        "masked": queries * (np.arange(N_COLUMNS) < N_COLUMNS // 2),
        "spliced": np.where(np.arange(N_COLUMNS) % 2, queries, queries[::-1]),
    }[kind]
    assert recall_of(index, unlike, 10) >= 0.895


def test_rows_that_need_only_their_own_cell_do_not_hold_back_other_queries():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1000, N_COLUMNS)).repeat(12, axis=0)
    index = index_of(rows).with_recall(0.9, 2)
    assert recall_of(index, rows[:50], 10) == 1
    assert recall_of(index, rng.normal(size=(200, N_COLUMNS)), 10) >= 0.895


@pytest.mark.parametrize("n_columns", [24, 131, 5000])
def test_kernels_route_as_numpy_does(n_columns):
    rng, top = np.random.default_rng(0), routing.top_code(n_columns)
    points, origin = rng.normal(size=(70, n_columns)).astype("f4"), rng.normal(size=n_columns)
    points[:2] = [[1e30], [-1e30]]
    codes = np.empty((2, *points.shape), np.int8)
    routing.Router.encode(points, origin, top / 3, codes[0])
    CompiledRouter.encode(points, origin, top / 3, codes[1])
    assert_array_equal(*codes)
    centres = np.vstack([codes[0, 1:], codes[0, 5]])
    plain, compiled = (kind(centres).route(codes[0]) for kind in (routing.Router, CompiledRouter))
    totals = np.square(codes[0, :, None].astype(int) - centres).sum(axis=2)
    for cells, least, excesses in (plain, compiled):
        assert_array_equal(cells, totals.argmin(axis=1))
        assert_array_equal(least[:, None] + excesses[:, : len(centres)], totals)


def test_queries_that_the_codes_give_up_get_the_same_answer_by_another_way(data):
    queries = np.vstack([data[1][:5], data[1][:5] * 1e9])
    with internals.global_codes(), internals.watching() as seen:
        found = index_of(data[0]).with_recall(0.9, 2).nearest(queries, 10, 2)
    assert "probed scan" in seen and seen & {"no compiler", "product scan", "quantised scan"}
    with internals.never_compile():
        assert_array_equal(found, index_of(data[0]).with_recall(0.9, 2).nearest(queries, 10, 2))


def test_working_space_that_is_used_again_carries_nothing_over(data, index):
    edited = index.without(np.arange(0, N_ROWS, 50))
    for searched in (index, edited, index):
        for queries in (data[1][:400], np.arange(400)):
            whole = searched.nearest(queries, 5, 1)
            parts = np.split(queries, [1, 2, 3, 4, 10, 20, 25, 125, 225, 300])
            found = [searched.nearest(part, 5, 1) for part in parts]
            assert_array_equal(np.concatenate(found, axis=1), whole)


def test_own_rows_are_searched_without_themselves(index):
    own = np.arange(0, N_ROWS, 5)
    assert not (index.nearest(own, 5, 2).rows == own[:, None]).any()
    assert recall_of(index, own, 5) >= 0.895


def test_other_searches_stay_exact(data, index):
    rows, queries = data[0], data[1][:50]
    table, among = reference.distances(rows, queries), np.arange(N_ROWS) % 2 == 0
    found = index.nearest(queries, 5, 2, Selector.of(among=among))
    assert_array_equal(found, reference.nearest_in(np.where(among, table, np.nan), 5))
    assert_array_equal(index.nearest(queries, 101, 2), reference.nearest_in(table, 101))
    assert_array_equal(index.count(queries, 15, 2), (table <= 15).sum(axis=1))


@pytest.mark.parametrize(("n_rows", "n_columns"), [(2000, 32), (N_ROWS, 4), (N_ROWS, 200)])
def test_few_rows_few_columns_and_noise_stay_exact(n_rows, n_columns):
    rows, queries = np.split(
        np.random.default_rng(0).normal(size=(n_rows + 20, n_columns)), [n_rows]
    )
    found = index_of(rows).with_recall(0.95, 2).nearest(queries, 10, 2)
    assert_array_equal(found, reference.nearest(rows, queries, 10))


def test_an_edited_index_keeps_its_recall_and_is_stored_whole(data, index):
    queries = data[1]
    edited = index.extended(queries[:700]).without(np.arange(0, 900, 3)).extended(queries[700:701])
    assert 0.895 <= recall_of(edited, queries[701:], 10) < 1
    assert_array_equal(
        edited.nearest(queries[:701], 1, 2).rows[:, 0], N_ROWS - 300 + np.arange(701)
    )
    for copy in (pickle.loads(pickle.dumps(edited)), Index.from_state(edited.to_state())):
        assert_array_equal(copy.nearest(queries, 10, 2), edited.nearest(queries, 10, 2))


def test_an_index_that_grows_gets_its_cells(data, index):
    grown = index_of(data[0][:5000]).with_recall(0.9, 2).extended(data[0][5000:])
    assert_array_equal(grown.nearest(data[1], 10, 2), index.nearest(data[1], 10, 2))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("origin", lambda origin: origin[:3], "cells do not fit"),
        ("centres", lambda centres: centres[:3], "cells are invalid"),
        ("centres", lambda centres: centres | 127, "cells are invalid"),
        ("calibrations", lambda table: table * np.nan, "calibration is invalid"),
    ],
)
def test_stored_cells_must_fit_the_rows(index, name, damage, message):
    state = index.to_state()
    cells = state["cells"] | {name: damage(state["cells"][name])}
    with pytest.raises(ValueError, match=message):
        Index.from_state(state | {"cells": cells})
