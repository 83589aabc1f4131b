"""The partition under the trees and the quantised scan."""

import numpy as np
import pytest
from internals import partition_of
from numpy.testing import assert_array_equal
from samples import SHAPES, awkward


@pytest.mark.parametrize("shape", SHAPES)
def test_a_partition_is_shallow_and_holds_every_row_once(shape):
    rows = awkward(shape, 40_000, 3, seed=0)
    depth, leaves, flat_leaves = partition_of(rows, 30, threads=2)
    assert_array_equal(np.sort(np.concatenate(leaves + flat_leaves)), np.arange(len(rows)))
    assert depth < 40
    assert max(map(len, leaves), default=0) <= 30
    for members in flat_leaves:
        assert (rows[members] == rows[members[0]]).all()
        assert_array_equal(members, np.sort(members))


def test_copies_become_one_leaf_each():
    rows = np.random.default_rng(0).normal(size=(4, 5))[np.arange(50_000) % 4]
    _, leaves, flat_leaves = partition_of(rows, 30)
    assert (len(leaves), len(flat_leaves)) == (0, 4)


def test_copies_that_would_fit_in_a_leaf_are_mostly_flat_too():
    rows = np.random.default_rng(0).normal(size=(100, 3)).repeat(20, axis=0)
    assert len(partition_of(rows, 62)[2]) > 90
