"""Packed bits give the full scan's Hamming and Jaccard neighbours."""

import numpy as np
import pytest
import reference
from internals import always_compile, watching
from numpy.testing import assert_array_equal
from samples import index_of


@pytest.mark.parametrize("n_values", [1, 2, 5, 300])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(1, 1), (33, 63), (256, 64), (530, 130)])
@pytest.mark.parametrize("name", ["hamming", "jaccard"])
def test_any_alphabet_and_ragged_size(name, n_rows, n_columns, n_values):
    rng = np.random.default_rng(0)
    rows = rng.integers(n_values, size=(n_rows, n_columns)) / 3
    # The queries hold values that no row has, on both sides of the alphabet.
    queries = rng.integers(-1, n_values + 1, size=(21, n_columns)) / 3
    queries[0], queries[1] = -0.0, rows[0]
    index = index_of(rows, name)
    table = reference.distances(rows, queries, name)
    for k in {1, min(40, n_rows), n_rows}:
        expected = reference.nearest_in(table, k)
        radii = expected[0][:, -1]
        with always_compile(), watching() as seen:
            assert_array_equal(index.nearest(queries, k, 2), expected)
            assert_array_equal(index.count(queries, radii, 2), (radii >= table.T).sum(axis=0))
        assert seen == {"bit scan"}
