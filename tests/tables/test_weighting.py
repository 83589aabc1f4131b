"""The choice of column weights."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from vicinal._tables import weighting
from vicinal._tables.validation import Validation


@pytest.fixture
def points():
    return np.random.default_rng(0).normal(size=(300, 6))


def losses(signal):
    return [
        weighting.class_loss((signal > 0).astype(np.intp), np.array([1.0, 2.0])),
        weighting.value_loss(signal),
    ]


@pytest.mark.parametrize("task", [0, 1])
def test_the_gradient_is_the_slope_of_the_objective(points, task):
    rows = np.arange(50)
    neighbours = Validation.leave_one_out(300).nearest(points, rows, 20, 1).rows
    parts = map(weighting._Part, np.split(points, [1, 3], axis=1))
    by_part = np.array([part.squared_distances(rows, neighbours) for part in parts], dtype=float)
    given = by_part, rows, neighbours, losses(points[:, 0])[task]
    settings = np.array([0.3, -0.5, -1.0, 1.5])
    slope = approx_fprime(settings, lambda s: weighting._objective(s, *given)[0], 1e-6)
    np.testing.assert_allclose(weighting._objective(settings, *given)[1], slope, atol=1e-3)


@pytest.mark.parametrize("task", [0, 1])
def test_columns_that_matter_only_together_are_found(points, task):
    loss = losses(points[:, 0] * points[:, 1])[task]
    weights = weighting.choose_weights(points, [1] * 6, loss, Validation.leave_one_out(300), 1)
    assert weights[:2].min() > 5 * weights[2:].max()


def test_a_wide_table_keeps_each_weight_with_its_own_part():
    points, widths = np.random.default_rng(0).normal(size=(200, 180)), [1, 2] * 60
    weights = weighting.choose_weights(
        points, widths, weighting.value_loss(points[:, 175]), Validation.leave_one_out(200), 1
    )
    assert np.flatnonzero(weights).tolist() == [117]


def test_a_row_is_never_its_own_neighbour_among_copies():
    rows = np.arange(30)
    neighbours = Validation.leave_one_out(30).nearest(np.zeros((30, 2)), rows, 5, 1).rows
    assert (neighbours != rows[:, None]).all()
