"""Sparse rows give the answers of their dense twins, bit for bit."""

import tracemalloc

import numpy as np
import pytest
import reference
from internals import always_compile, never_compile, watching
from numpy.testing import assert_array_equal
from samples import assert_within_equal, index_of
from scipy import sparse
from sklearn.preprocessing import normalize

from vicinal._search import Selector

METRICS = ["euclidean", "manhattan", "cosine"]


@pytest.fixture(autouse=True, params=["inverted index", "sparse_product"])
def engine(request):
    with always_compile() if request.param == "inverted index" else never_compile():
        yield request.param


def documents(kind, n_rows, seed):
    """Rows with a few common columns, many rare ones, duplicates and empty rows."""
    rng = np.random.default_rng(seed)
    present = rng.random((n_rows, 60)) < 0.6 / np.arange(1, 61)
    values = {
        "counts": rng.integers(1, 3, present.shape).astype(float),
        "signed": rng.normal(size=present.shape),
        "cancelling": rng.choice([-1.0, 1.0], present.shape),
        "offset": rng.random(present.shape) + 1e9,
        "float32": rng.random(present.shape, dtype=np.float32),
    }[kind]
    rows = values * present
    rows[::7] = rows[0]
    rows[3::11] = 0
    return sparse.csr_matrix(rows)


@pytest.mark.parametrize("kind", ["counts", "signed", "cancelling", "offset", "float32"])
@pytest.mark.parametrize("metric", METRICS)
def test_sparse_search_is_the_dense_full_scan(metric, kind, engine):
    for n_rows in (1, 31, 33, 700):
        rows, queries = documents(kind, n_rows, 0), documents(kind, 40, 1)
        index = index_of(rows, metric)
        table = reference.distances(rows, queries, metric)
        for k in {1, min(5, n_rows), min(40, n_rows), n_rows}:
            expected = reference.nearest_in(table, k)
            with watching() as seen:
                assert_array_equal(index.nearest(queries, k, 2), expected)
            assert seen - {"by column", "no compiler"} == {engine}
            radii = expected[0][:, -1]
            assert_within_equal(index.within(queries, radii, 2), reference.within_in(table, radii))
        assert_array_equal(index.count(queries, np.inf, 1), n_rows)


@pytest.mark.parametrize("metric", METRICS)
def test_rows_that_only_rounding_tells_apart_are_summed_by_column(metric):
    rows = sparse.random(1400, 900, 0.006, "csr", random_state=0)
    if metric == "cosine":
        rows = sparse.hstack([rows[:, :9], np.full((1400, 1), 1e7), rows[:, 9:]], "csr")
    else:
        rows = normalize(rows, "l2" if metric == "euclidean" else "l1")
    rows, queries = rows[:1380], sparse.vstack([rows[1365:], rows[:1] * 0], "csr")
    index, table = index_of(rows, metric), reference.distances(rows, queries, metric)
    among = np.arange(1380) % 5 > 0
    with watching() as seen:
        for k in (3, 100):
            expected = reference.nearest_in(table, k)
            assert_array_equal(index.nearest(queries, k, 2), expected)
            found = index.nearest(queries, k, 1, Selector.of(among=among))
            assert_array_equal(found, reference.nearest_in(np.where(among, table, np.nan), k))
        radii = expected[0][:, -1]
        assert_within_equal(index.within(queries, radii, 2), reference.within_in(table, radii))
    assert "by column" in seen


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_a_timestamp_does_not_blunt_the_bound(metric):
    times = 1.7e9 + np.random.default_rng(0).random((900, 1))
    rows = sparse.hstack([sparse.random(900, 50, 0.1, random_state=0), times], "csr")
    with watching() as seen:
        found = index_of(rows, metric).nearest(rows[:20], 3, 1)
    assert_array_equal(found, reference.nearest(rows, rows[:20], 3, metric))
    assert "by column" not in seen


@pytest.mark.parametrize("metric", METRICS)
def test_either_side_may_be_dense(metric):
    rows, queries = documents("signed", 90, 0), documents("signed", 9, 1)
    expected = reference.nearest(rows, queries, 4, metric)
    assert_array_equal(index_of(rows, metric).nearest(queries.toarray(), 4, 1), expected)
    assert_array_equal(index_of(rows.toarray(), metric).nearest(queries, 4, 1), expected)


@pytest.mark.parametrize("metric", METRICS)
def test_edits_give_a_fresh_fit(metric):
    rows = documents("counts", 600, 0)
    index = index_of(rows[:500], metric).extended(rows[500:]).without([3, 550])
    kept = np.delete(rows.toarray(), [3, 550], axis=0)
    assert_array_equal(index.nearest(None, 6, 1), reference.nearest(kept, None, 6, metric))


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**480])
@pytest.mark.parametrize("metric", METRICS)
def test_extreme_magnitudes_match_dense_rows(metric, scale):
    rows = documents("signed", 70, 0) * scale
    expected = index_of(rows.toarray(), metric).nearest(None, 3, 1)
    assert_array_equal(index_of(rows, metric).nearest(None, 3, 1), expected)


def test_repeated_and_unsorted_entries_are_summed_in_a_copy():
    rows = sparse.csr_matrix(([1.0, 2.0, 3.0, 0.0], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    found = index_of(rows, "manhattan").nearest(None, 1, 1)
    assert_array_equal(found.distances, 6)
    assert rows.indices.tolist() == [2, 0, 2, 1]


def test_rows_with_no_entries_at_all_are_searched():
    found = index_of(sparse.csr_matrix((3, 4)), "cosine").nearest(np.eye(2, 4) * [[1], [0]], 2, 1)
    assert found.distances.tolist() == [[1, 1], [0, 0]]
    assert found.rows.tolist() == [[0, 1], [0, 1]]


def test_a_vast_width_costs_no_memory():
    narrow = documents("signed", 50, 0)
    columns = narrow.indices.astype(np.int64) * 2**27
    wide = sparse.csr_matrix((narrow.data, columns, narrow.indptr), shape=(50, 2**33))
    expected = index_of(narrow, "cosine").nearest(None, 3, 1)
    tracemalloc.start()
    found = index_of(wide, "cosine").nearest(None, 3, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found, expected)
    assert peak < 2**20


def test_other_metrics_refuse_sparse_rows():
    with pytest.raises(ValueError, match=r"not valid for sparse input.*toarray"):
        index_of(documents("counts", 5, 0), "chebyshev")


def test_nan_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        index_of(sparse.csr_matrix([[np.nan, 1.0]]))
