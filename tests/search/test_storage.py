"""A corpus owns its rows, keeps their type, and admits only values that it can measure."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal
from samples import awkward, corpus_of

from vicinal._search import corpus as corpus_module


def test_editing_the_array_afterwards_changes_nothing():
    rows = np.eye(3)
    corpus = corpus_of(rows)
    rows[:] = 9
    assert_array_equal(corpus.rows, np.eye(3))
    assert not corpus.rows.flags.writeable


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("f4", "f4"),
        ("u1", "u1"),
        ("i2", "i2"),
        ("?", "u1"),
        ("f2", "f4"),
        ("i8", "f8"),
        (">f8", "f8"),
    ],
)
def test_small_types_stay_small(given, kept):
    rows = np.asfortranarray(np.tri(600, 500).astype(given))
    stored = corpus_of(rows).rows
    assert stored.dtype == kept
    assert stored.flags.c_contiguous
    assert_array_equal(stored, rows)


def test_a_read_only_map_is_searched_in_place_a_segment_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_module, "_MAPPED_VALUES", 100)
    rows = awkward("ties", 130, 4, seed=0)
    np.save(tmp_path / "rows.npy", rows)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    corpus = corpus_of(np.asarray(mapped))
    assert np.shares_memory(corpus.rows, mapped)
    assert_array_equal(corpus.nearest(mapped, 40, 2), reference.nearest(rows, rows, 40))
    assert_array_equal(corpus.extended(rows[:2]).take([131, 5]), rows[[1, 5]])


def test_a_writable_map_is_copied(tmp_path):
    np.save(tmp_path / "rows.npy", np.eye(3))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r+")
    assert not np.shares_memory(corpus_of(mapped).rows, mapped)


@pytest.mark.parametrize("n_rows", [1, 4, 100_000])
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity"), (2e150, "too large")]
)
def test_unmeasurable_values_are_refused_in_rows_and_queries(value, cause, n_rows):
    rows = np.zeros((n_rows, 3))
    rows[-1, 1] = value
    with pytest.raises(ValueError, match=cause):
        corpus_of(rows)
    with pytest.raises(ValueError, match=cause):
        corpus_of(np.eye(3)).nearest(rows, 1, 1)


def test_weights_narrow_the_safe_range():
    with pytest.raises(ValueError, match="too large"):
        corpus_of(np.eye(2) * 1e100, "seuclidean", V=[1e-200, 1])


def test_tiny_rows_are_refused_where_the_formula_would_lose_them():
    with pytest.raises(ValueError, match="underflow"):
        corpus_of(np.eye(2) * 1e-200, "correlation")
    assert len(corpus_of(np.eye(2) + 1e-200, "correlation")) == 2
