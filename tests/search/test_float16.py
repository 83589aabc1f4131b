"""Rows of float16 stay float16, and give the answers of the same values in float64."""

import numpy as np
import pytest
import reference
from internals import always_compile, never_compile, watching, without_compiler
from numpy.testing import assert_array_equal
from samples import assert_within_equal, awkward, index_of

import vicinal


@pytest.mark.parametrize(
    ("metric", "algorithm", "context", "engine"),
    [
        ("euclidean", "kd_tree", always_compile, "kd_tree"),
        ("cosine", "brute", always_compile, "quantised scan"),
        ("canberra", "auto", always_compile, "compiled scan"),
        ("hamming", "auto", always_compile, "bit scan"),
        *(
            (metric, "auto", lambda engine=engine: without_compiler(engine), engine)
            for metric in ("euclidean", "cosine", "correlation", "sqeuclidean", "manhattan")
            for engine in ("scipy_tree", "bounded_scan")
        ),
        *(
            (metric, "auto", never_compile, "no compiler")
            for metric in ("inner_product", "nan_euclidean")
        ),
    ],
)
def test_every_engine_reads_them(metric, algorithm, context, engine):
    with context(), watching() as seen:
        for scale in (1, 1e-5, 1e4):
            rows = (awkward("normal", 400, 13, seed=0) * scale).astype(np.float16)
            rows[:3], rows[100:190] = 0, rows[3]
            index = index_of(rows, metric, algorithm)
            assert index.rows.dtype == np.float16
            table = index.metric.pairwise(rows.astype(float), rows.astype(float))
            assert_array_equal(index.nearest(rows[:30], 5, 2), reference.nearest_in(table[:30], 5))
            np.fill_diagonal(table, np.nan)
            assert_array_equal(index.nearest(None, 3, 2), reference.nearest_in(table, 3))
            if context is not always_compile:
                assert_within_equal(index.within(None, scale, 1), reference.within_in(table, scale))
    assert engine in seen


def test_a_kernel_reads_every_finite_value():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    rows = values[np.isfinite(values)][:, None]
    with always_compile():
        found = index_of(rows, "euclidean", "kd_tree").nearest(np.array([[7e4]]), len(rows), 1)
    assert_array_equal(found.distances[0], np.sort(7e4 - rows[:, 0].astype(float)))


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite_are_refused(value, cause):
    rows = np.ones((100, 3), np.float16)
    rows[50, 1] = value
    with pytest.raises(ValueError, match=cause):
        index_of(rows)


def test_they_stay_float16_through_updates_and_in_a_file(tmp_path):
    rows = awkward("normal", 2000, 50, seed=0).astype(np.float16)
    model = vicinal.NearestNeighbors().fit(rows[:1500]).partial_fit(rows[1500:])
    vicinal.save(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.05 * rows.nbytes
    found = vicinal.load(tmp_path / "model").kneighbors(rows[:9])
    assert_array_equal(found, reference.nearest(rows, rows[:9], 5))
