"""Sorting lanes and storing some of them, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vicinal._jit.arranging import sort_lanes, store_chosen
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import load, store


@kernel
def sort_each(rows):
    for at in range(0, rows.size, 32):
        store(rows, at, sort_lanes(load(rows, at, 32)))


@kernel
def keep(values, chosen, into):
    store_chosen(into, 1, load(values, 0, 16), chosen)


@pytest.mark.parametrize("distinct", [2, 5, 2**31])
def test_lanes_are_sorted(distinct):
    rows = np.random.default_rng(0).integers(distinct, size=(2000, 32), dtype=np.int32)
    expected = np.sort(rows)
    sort_each(rows)
    assert_array_equal(rows, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_chosen_lanes_are_stored_in_order(dtype):
    values = np.arange(1, 17, dtype=dtype)
    for chosen in range(0, 1 << 16, 37):
        into, expected = np.zeros(18, dtype), values[chosen >> np.arange(16) & 1 == 1]
        keep(values, chosen, into)
        assert_array_equal(into[1 : 1 + len(expected)], expected)
        assert into[0] == into[-1] == 0
