"""Each named metric has a compiled engine, which gives the bits of NumPy's full scan."""

from itertools import product

import numba
import numpy as np
import pytest
import reference
import samples
from internals import COMPILED_ENGINES, always_compile, never_compile, watching, without_compiler
from numpy.testing import assert_array_equal
from samples import assert_within_equal, awkward, index_of

from vicinal._jit import user_functions


def assert_full_scan(index, queries, ks=(1, 4, 40)):
    table = index.metric.pairwise(index.rows, queries)
    for k in {min(k, len(index)) for k in ks}:
        assert_array_equal(index.nearest(queries, k, 2), reference.nearest_in(table, k))
    return table


@pytest.mark.parametrize(
    "label", ["braycurtis", "canberra:w", "hamming:w", "weighted:0.5", "nan_euclidean"]
)
def test_a_metric_with_no_bound_is_scanned_in_a_kernel(label):
    with always_compile(), watching() as seen:
        for shape in samples.SHAPES:
            for n_rows, n_columns in [(1, 1), (17, 3), (200, 9)]:
                data = awkward(shape, n_rows + 70, n_columns, seed=n_rows)
                if label == "nan_euclidean":
                    data[np.random.default_rng(0).random(data.shape) < 0.5] = np.nan
                name, params = samples.settings(label, n_columns)
                index, queries = index_of(data[:n_rows], name, **params), data[-75:]
                table = assert_full_scan(index, queries)
                if label == "nan_euclidean":
                    radii = np.sort(table)[:, n_rows // 2]
                    expected = reference.within_in(table, radii)
                    assert_within_equal(index.within(queries, radii, 2), expected)
    assert seen == {"compiled scan"}


@pytest.mark.parametrize("p", [0.01, 0.7, 1.5, 2.5, 40, 1e5])
def test_rough_powers_never_rule_out_a_near_row(p):
    with always_compile(), watching() as seen:
        for shape, scale in [
            ("normal", 1),
            ("ties", 1e-308),
            ("clusters", 1e140),
            ("offset", 1e-9),
        ]:
            # These nearly tie, so a bound that is a little too high loses one.
            rows = awkward(shape, 300, 9, seed=0) * scale
            rows[100:] = rows[99] * (1 + 1e-7 * awkward("normal", 200, 9, seed=1))
            assert_full_scan(index_of(rows, "minkowski", "brute", p=p), rows[:40])
    assert seen == {"compiled scan"}


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
@pytest.mark.parametrize("name", ["dice", "russellrao", "yule"])
def test_every_distance_between_sets_takes_the_bit_scan(name):
    with always_compile(), watching() as seen:
        for n_rows, n_columns in [(1, 1), (300, 4), (100, 70)]:
            data = awkward("ties", n_rows + 9, n_columns, seed=0)
            assert_full_scan(index_of(data[:n_rows], name, "ball_tree"), data[-12:])
    assert seen == {"bit scan"}


@pytest.mark.parametrize(
    ("name", "algorithm", "engine"),
    [
        ("braycurtis", "auto", "kd_tree"),
        ("canberra", "brute", "quantised scan"),
        *product(["braycurtis", "canberra"], ["auto"], ["scipy_tree", "bounded_scan"]),
    ],
)
def test_relative_distances_on_few_columns_are_pruned(name, algorithm, engine):
    for shape in ["normal", "outliers", "offset", "duplicates", "ties"]:
        data = awkward(shape, 1530, 2, seed=0) + (shape == "ties")
        data[-3:] = [[0, 0], [0, 1], [-1e-300, 1e100]]
        index, queries = index_of(data[:1500], name, algorithm), data[-40:]
        context = always_compile() if engine in COMPILED_ENGINES else without_compiler(engine)
        with context, watching() as seen:
            table = assert_full_scan(index, queries)
            radii = np.sort(table)[:, 20]
            assert_within_equal(index.within(queries, radii, 2), reference.within_in(table, radii))
        assert index.metric.norm is not None and engine in seen, shape


@pytest.mark.parametrize("name", ["braycurtis", "canberra"])
def test_a_bound_that_rules_little_out_is_not_used(name):
    assert index_of(awkward("normal", 1000, 16, seed=0), name).metric.norm is None


@numba.njit
def scaled_sum(a, b, first=1.0, second=1.0):
    return first * abs(a[0] - b[0]) + second * abs(a[1] - b[1])


def test_a_numba_function_is_called_from_a_compiled_loop(monkeypatch):
    monkeypatch.setattr(user_functions, "_CALLS_BEFORE_COMPILING", 0)
    fill, filled = user_functions.fill, []
    monkeypatch.setattr(user_functions, "fill", lambda *a: filled.append(fill(*a)) or filled[-1])
    rows = awkward("ties", 60, 2, seed=0)
    with never_compile():
        found = index_of(rows, scaled_sum, second=3.0).nearest(None, 5, 2)
    assert_array_equal(found, reference.nearest(rows * [1, 3], None, 5, "manhattan"))
    assert filled and all(filled)


def test_an_error_in_a_numba_function_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(user_functions, "_CALLS_BEFORE_COMPILING", 0)
    ratio = numba.njit(lambda a, b: a[0] / b[0])
    with pytest.raises(ZeroDivisionError):
        index_of(np.eye(2), ratio).nearest(None, 1, 1)
