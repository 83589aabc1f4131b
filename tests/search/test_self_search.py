"""A search around all the rows, which scores each pair once, gives what separate searches would."""

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from internals import always_compile, caps_too_low, global_codes, watching
from numpy.testing import assert_array_equal
from samples import SHAPES, awkward, falling, index_of

import vicinal
from vicinal._neighborhoods import batches
from vicinal._search import Selector


@pytest.fixture(autouse=True, scope="module")
def _always_compile():
    with always_compile():
        yield


def assert_is_the_full_scan(rows, k, metric="euclidean", groups=None, threads=2):
    """Checks some rows against the reference, and all against searches for half at a time."""
    index, numbers = index_of(rows, metric, "brute"), np.arange(len(rows))

    def search(own):
        selector = None if groups is None else Selector.of(different=(groups, groups[own]))
        return index.nearest(own, k, threads, selector)

    with global_codes(), watching() as seen:
        found = search(numbers)
        halves = [search(half) for half in np.array_split(numbers, 2)]
    assert "self-search" in seen
    assert_array_equal(found, np.concatenate(halves, axis=1))
    some, keys = numbers[:: 1 + len(rows) // 30], numbers if groups is None else groups
    table = reference.distances(rows, rows[some], metric)
    expected = reference.nearest_in(np.where(keys[some, None] == keys, np.nan, table), k)
    assert_array_equal([part[some] for part in found], expected)
    return seen


@given(
    shape=st.sampled_from(SHAPES),
    n_rows=st.integers(41, 1200),
    n_columns=st.integers(2, 70),
    k=st.integers(1, 32),
)
def test_any_rows_give_the_full_scan(shape, n_rows, n_columns, k):
    assert_is_the_full_scan(awkward(shape, n_rows, n_columns, seed=n_rows), k)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_cells_meet_on_any_number_of_threads(metric, threads):
    assert_is_the_full_scan(awkward("normal", 21_000, 40, seed=0), 10, metric, threads=threads)


def test_reduced_rows():
    assert "dimension reduction" in assert_is_the_full_scan(falling(9000, 200, 1), 20)


def test_copies_in_flat_cells_and_in_lists_that_overflow():
    rows = awkward("normal", 9000, 24, seed=0)
    rows[:3000], rows[3000:3200], rows[3200:3204] = 0.01, rows[3000], rows[3200]
    assert_is_the_full_scan(np.random.default_rng(0).permutation(rows), 5)


def test_whole_groups_are_left_out():
    assert_is_the_full_scan(awkward("normal", 5000, 40, seed=0), 5, groups=np.arange(5000) % 7)


def test_a_cap_that_is_too_low_loses_no_neighbour():
    with caps_too_low():
        assert_is_the_full_scan(awkward("normal", 5000, 100, seed=0), 3)


def test_other_queries_of_the_same_shape_are_searched_as_usual():
    rows = awkward("normal", 20_000, 40, seed=0)
    queries = np.vstack([rows[:-1], -rows[-1:]])
    with watching() as seen:
        found = index_of(rows).nearest(queries, 3, 2)
    assert "self-search" not in seen
    assert_array_equal([part[-9:] for part in found], reference.nearest(rows, queries[-9:], 3))


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: vicinal.NearestNeighbors().fit(X).kneighbors(),
        lambda X, y: vicinal.kneighbors_graph(X, 5, include_self=True),
        lambda X, y: vicinal.KNeighborsTransformer().fit_transform(X),
        lambda X, y: vicinal.LocalOutlierFactor().fit(X),
        lambda X, y: vicinal.KNeighborsClassifier().fit(X, y).predict(None),
        lambda X, y: vicinal.KNeighborsClassifierCV(n_neighbors=[3, 9]).fit(X, y),
    ],
)
def test_the_estimators_take_it_for_more_rows_than_one_search_usually_holds(call, monkeypatch):
    monkeypatch.setattr(batches, "NEIGHBORS_PER_SEARCH", 1000)
    with watching() as seen:
        call(awkward("normal", 20_000, 64, seed=0), np.arange(20_000) % 2)
    assert "self-search" in seen
