"""An index owns its rows, keeps their type, and admits only values that it can measure."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal
from samples import awkward, index_of

from vicinal._search import index as index_module


def test_editing_the_array_afterwards_changes_nothing():
    rows = np.eye(3)
    index = index_of(rows)
    rows[:] = 9
    assert_array_equal(index.rows, np.eye(3))
    assert not index.rows.flags.writeable


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("f4", "f4"),
        ("u1", "u1"),
        ("i2", "i2"),
        ("?", "u1"),
        ("f2", "f2"),
        ("i8", "f8"),
        (">f8", "f8"),
    ],
)
def test_small_types_stay_small(given, kept):
    rows = np.asfortranarray(np.tri(600, 500).astype(given))
    stored = index_of(rows).rows
    assert stored.dtype == kept
    assert stored.flags.c_contiguous
    assert_array_equal(stored, rows)


def test_a_read_only_map_is_searched_in_place_a_segment_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(index_module, "_MAPPED_VALUES", 100)
    rows = awkward("ties", 130, 4, seed=0)
    np.save(tmp_path / "rows.npy", rows)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    index = index_of(np.asarray(mapped))
    assert np.shares_memory(index.rows, mapped)
    assert_array_equal(index.nearest(mapped, 40, 2), reference.nearest(rows, rows, 40))
    assert_array_equal(index.extended(rows[:2]).take([131, 5]), rows[[1, 5]])


def test_a_writable_map_is_copied(tmp_path):
    np.save(tmp_path / "rows.npy", np.eye(3))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r+")
    assert not np.shares_memory(index_of(mapped).rows, mapped)


@pytest.mark.parametrize("n_rows", [1, 4, 100_000])
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity"), (2e150, "too large")]
)
def test_unmeasurable_values_are_refused_in_rows_and_queries(value, cause, n_rows):
    rows = np.zeros((n_rows, 3))
    rows[-1, 1] = value
    with pytest.raises(ValueError, match=cause):
        index_of(rows)
    with pytest.raises(ValueError, match=cause):
        index_of(np.eye(3)).nearest(rows, 1, 1)


def test_weights_narrow_the_safe_range():
    with pytest.raises(ValueError, match="too large"):
        index_of(np.eye(2) * 1e100, "seuclidean", V=[1e-200, 1])


def test_tiny_rows_are_refused_where_the_formula_would_lose_them():
    with pytest.raises(ValueError, match="underflow"):
        index_of(np.eye(2) * 1e-200, "correlation")
    assert len(index_of(np.eye(2) + 1e-200, "correlation")) == 2
