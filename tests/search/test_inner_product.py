"""Under `inner_product`, the nearest rows are those with the largest products."""

import numpy as np
import pytest
import reference
from internals import always_compile, never_compile, watching
from numpy.testing import assert_array_equal
from samples import SHAPES, assert_within_equal, awkward, index_of

from vicinal import NearestNeighbors
from vicinal._search import Selector


def negative_products(rows, queries):
    rows, queries = rows.astype(float), queries.astype(float)
    return -sum(query[:, None] * row for row, query in zip(rows.T, queries.T, strict=True))


@pytest.mark.parametrize(
    ("context", "algorithm", "engine"),
    [
        (never_compile, "auto", "no compiler"),
        (always_compile, "kd_tree", "kd_tree"),
        (always_compile, "brute", "quantised scan"),
    ],
)
def test_every_engine_gives_the_full_scan(context, algorithm, engine):
    with context(), watching() as seen:
        for shape in SHAPES:
            for n_rows, n_columns, dtype in [
                (2, 1, "f8"),
                (900, 3, "f8"),
                (700, 20, "f4"),
                (600, 9, "i1"),
            ]:
                data = awkward(shape, n_rows + 30, n_columns, seed=0, dtype=np.dtype(dtype))
                data[-1] = 0
                rows, queries = data[:n_rows], data[-32:]
                index, table = (
                    index_of(rows, "inner_product", algorithm),
                    negative_products(rows, queries),
                )
                for k in {1, min(9, n_rows), n_rows}:
                    assert_array_equal(index.nearest(queries, k, 2), reference.nearest_in(table, k))
    assert engine in seen


def test_updates_restrictions_and_radii_give_the_full_scan():
    rows = awkward("normal", 3000, 12, seed=0) * np.linspace(3, 0.1, 3000)[:, None]
    index = index_of(rows[:2200], "inner_product").extended(rows[2200:])
    table, among = negative_products(rows, rows[::50]), np.arange(3000) % 3 == 1
    found = index.nearest(rows[::50], 6, 1, Selector.of(among=among))
    assert_array_equal(found, reference.nearest_in(np.where(among, table, np.nan), 6))
    assert_within_equal(index.within(rows[::50], 0.5, 1), reference.within_in(table, 0.5))
    table[np.arange(60), np.arange(0, 3000, 50)] = np.nan
    assert_array_equal(index.nearest(np.arange(0, 3000, 50), 4, 1), reference.nearest_in(table, 4))


def test_a_long_row_is_nearer_than_the_query_itself():
    model = NearestNeighbors(n_neighbors=3, metric="inner_product").fit([[1, 0], [5, 5], [-2, 0]])
    distances, rows = model.kneighbors([[1, 0]])
    assert (distances.tolist(), rows.tolist()) == ([[-5, -1, 2]], [[1, 0, 2]])
