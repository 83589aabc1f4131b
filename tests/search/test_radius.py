"""Radius results of any size come back whole, or are refused before they fill memory."""

import numpy as np
import pytest
import reference
from internals import always_compile, memory_limit_of, never_compile, radius_blocks_of
from samples import assert_within_equal, awkward, index_of


@pytest.fixture(autouse=True, params=[always_compile, never_compile])
def _each_kind_of_engine(request):
    with request.param():
        yield


@pytest.mark.parametrize("n_queries", [20, 900])
def test_very_uneven_counts_come_back_whole(n_queries):
    rows, queries = awkward("normal", 600, 2, seed=0), awkward("normal", n_queries, 2, seed=1)
    radii = np.full(n_queries, 0.1)
    radii[[3, 4, 9, 17]] = np.inf, 1, 0, 2
    with radius_blocks_of(2000):
        found = index_of(rows).within(queries, radii, 2)
    assert_within_equal(found, reference.within(rows, queries, radii))


@pytest.mark.parametrize("n_queries", [100, 5000])
def test_a_result_beyond_memory_is_refused_with_its_size(n_queries):
    index, queries = index_of(awkward("normal", 1000, 2, seed=0)), np.zeros((n_queries, 2))
    message = f"{n_queries * 1000:,} neighbours.*smaller radius"
    with memory_limit_of(1e6), pytest.raises(MemoryError, match=message):
        index.within(queries, 99, 1)
    assert index.count(queries, 99, 1).sum() == n_queries * 1000
