"""Which rows may predict which: groups, time, and the copies that become groups."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vicinal._tables.copies import find_copies
from vicinal._tables.validation import N_PERIODS, Validation, periods_of


def draw(seed, n_groups, timed):
    random = np.random.default_rng(seed)
    groups = np.unique(random.integers(n_groups, size=80), return_inverse=True)[1]
    times = random.integers(12, size=80).astype(float) if timed else None
    # Rows of one group lie close together, and many distances tie.
    points = groups[:, None] + random.integers(3, size=(80, 2)) / 4
    return points, Validation(groups, times)


SCHEMES = st.builds(draw, st.integers(0, 999), st.integers(2, 200), st.booleans())


@given(SCHEMES, st.integers(1, 20))
@settings(max_examples=40, deadline=None, derandomize=True)
def test_the_neighbours_are_the_nearest_that_may_answer(scheme, k):
    points, validation = scheme
    rows = validation.sample(30)
    distances = np.linalg.norm(points[rows, None] - points, axis=2)
    distances[validation.groups[rows, None] == validation.groups] = np.inf
    if validation.times is not None:
        periods = periods_of(validation.times, N_PERIODS)
        distances[periods[rows, None] <= periods] = np.inf
    found = validation.nearest(points, rows, k, 1)
    k = min(k, validation.max_neighbors)
    np.testing.assert_allclose(found.distances, np.sort(distances)[:, :k])
    np.testing.assert_allclose(np.take_along_axis(distances, found.rows, 1), found.distances)


@given(SCHEMES)
@settings(max_examples=40, deadline=None, derandomize=True)
def test_folds_keep_groups_whole_and_look_forward(scheme):
    _, validation = scheme
    folds = validation.folds(5)
    assert folds
    for train, test in folds:
        assert not set(validation.groups[train]) & set(validation.groups[test])
        if validation.times is not None:
            assert validation.times[train].max() < validation.times[test].min()
    tested = np.concatenate([test for _, test in validation.group_folds(5)])
    assert sorted(tested) == list(range(80))


def n_copies(rows, y):
    return np.count_nonzero(find_copies(list(np.transpose(rows)), y) != np.arange(len(y)))


@pytest.mark.parametrize("n_values", [5, 10**6])
def test_repeated_rows_are_copies(n_values):
    random = np.random.default_rng(0)
    rows = random.integers(n_values, size=(200, 5)).astype(float)
    rows[::7, 0] = np.nan
    y = random.integers(2, size=200)
    assert n_copies(np.tile(rows, (3, 1)), np.tile(y, 3)) >= 400


def test_rows_that_match_by_chance_are_not_copies():
    grid = np.array(list(itertools.product(range(3), repeat=3)) * 20, dtype=float)
    assert n_copies(grid, grid.sum(axis=1)) == 0


def test_equal_rows_with_unrelated_targets_are_not_copies():
    random = np.random.default_rng(0)
    shops = random.normal(size=(50, 4))
    assert n_copies(shops.repeat(10, axis=0), random.normal(size=500)) == 0
