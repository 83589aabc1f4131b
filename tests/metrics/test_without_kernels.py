"""NumPy gives each formula's own bits, and bounds that hold, without importing Numba."""

import subprocess
import sys

import numpy as np
import pytest
import samples
from numpy.testing import assert_array_equal
from samples import SHAPES, awkward
from scipy import sparse

from vicinal._metrics import resolve_metric

pytestmark = pytest.mark.filterwarnings("ignore:Data was converted to boolean")

WEIGHABLE = ["braycurtis", "canberra", "correlation", "hamming", "sqeuclidean"]
LABELS = [
    *(f"minkowski:{p}" for p in (0.1, 0.5, 1, 1.5, 2, 3, 7, 20, "inf")),
    *(f"weighted:{p}" for p in (0.5, 1, 2, 3.5, "inf")),
    *WEIGHABLE,
    *(f"{name}:w" for name in WEIGHABLE),
    *["seuclidean", "mahalanobis", "cosine", "haversine", "nan_euclidean", "inner_product"],
    *["jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"],
]


def case(label, shape, n_rows, n_columns, dtype=np.float64):
    rows = awkward(shape, n_rows, n_columns, seed=n_columns, dtype=dtype)
    rows[1], rows[2] = 0, rows[3]
    if label == "haversine":
        rows = samples.on_the_globe(rows)
    if label == "nan_euclidean" and rows.dtype.kind == "f":
        rows[np.random.default_rng(0).random(rows.shape) < 0.3] = np.nan
    name, params = samples.settings(label, rows.shape[1])
    return resolve_metric(name, 2, params, rows), rows


@np.errstate(all="ignore")
def one_by_one(metric, rows, queries):
    """The loop that kernels compile, run by Python."""
    return [[metric.formula.distance(row, query) for row in rows] for query in queries]


@pytest.mark.parametrize("label", LABELS)
def test_numpy_gives_the_bits_of_the_formulas_loop(label):
    for shape, n_columns, dtype in [
        ("normal", 1, np.float64),
        ("normal", 19, np.float64),
        ("ties", 11, np.uint8),
        ("outliers", 3, np.float32),
    ]:
        metric, rows = case(label, shape, 9, n_columns, dtype)
        expected = np.array(one_by_one(metric, rows, rows[:4]))
        assert_array_equal(metric.pairwise(rows, rows[:4]), expected)
        assert_array_equal(metric.pairwise(rows[5:6], rows[:1]), expected[:1, 5:6])
        query, row = np.indices(expected.shape).reshape(2, -1)
        assert_array_equal(metric.paired(rows[row], rows[query]), expected.ravel())
        assert_array_equal(metric.paired(rows[5:6], rows[:1]), expected[0, 5:6])
        assert metric.paired(rows[:0], rows[:0]).shape == (0,)


@pytest.mark.parametrize("label", ["minkowski:2", "cosine", "correlation", "canberra:w"])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(4, 40_000), (30, 3000), (20_000, 2)])
def test_blocks_change_no_bits(label, n_rows, n_columns):
    name, params = label.removesuffix(":w").removesuffix(":2"), {}
    rows = awkward("normal", n_rows, n_columns, seed=0)
    if label.endswith(":w"):
        params = {"w": np.linspace(1, 2, n_columns)}
    metric = resolve_metric(name, 2, params, rows)
    table = metric.pairwise(rows, rows[:3])
    assert_array_equal(table[1:2, -1:], one_by_one(metric, rows[-1:], rows[1:2]))
    assert_array_equal(metric.paired(rows, rows[[1] * n_rows]), table[1])


@pytest.mark.parametrize("scale", [1, 2.0**-1040, 2.0**-520, 2.0**498])
@pytest.mark.parametrize("label", ["minkowski:1", "minkowski:2", "minkowski:3", "cosine"])
def test_sparse_and_extreme_rows_have_the_same_bits(label, scale):
    metric, rows = case(label, "normal", 9, 20)
    rows = rows * (abs(rows) > 0.8) * scale
    expected = np.ravel(one_by_one(metric, rows, rows))
    assert_array_equal(metric.pairwise(rows, rows).ravel(), expected)
    if metric.takes_sparse:
        (query, row), stored = np.indices((9, 9)).reshape(2, -1), sparse.csr_matrix(rows)
        assert_array_equal(metric.paired(stored[row], stored[query]), expected)
        assert metric.paired(stored[[1]], stored[[1]]).tolist() == [0]


@pytest.mark.parametrize("label", LABELS)
def test_bounds_hold_and_are_close(label):
    for shape in SHAPES:
        for n_columns, dtype in [(1, np.float64), (4, np.float32), (30, np.float64), (9, np.int8)]:
            metric, rows = case(label, shape, 30, n_columns, dtype)
            distances = metric.pairwise(rows[:-3], rows[::3])
            lower, upper = metric.bounds(rows[:-3])(rows[::3])
            assert (lower <= distances).all() and (distances <= upper).all(), (shape, n_columns)
            if shape == "normal":
                np.testing.assert_allclose(lower, upper, 1e-3, 1e-3)


def test_no_metric_needs_numba():
    script = """
import sys, numpy as np
from vicinal._metrics import resolve_metric
rows = np.eye(2)
for name in ["cosine", "correlation", "jaccard", "haversine", "braycurtis"]:
    metric = resolve_metric(name, 2, None, rows)
    metric.paired(rows, rows), metric.bounds(rows)(rows)
    metric.norm is None or metric.transform(rows).apply(rows)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
