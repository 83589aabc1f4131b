"""Radius results of any size come back whole, or are refused before they fill memory."""

import numpy as np
import pytest
import reference
from samples import assert_within_equal, awkward, corpus_of

from vicinal._search import radius


@pytest.mark.parametrize("n_queries", [20, 900])
def test_very_uneven_counts_come_back_whole(n_queries, monkeypatch):
    monkeypatch.setattr(radius, "_PLACES_PER_BLOCK", 2000)
    rows, queries = awkward("normal", 600, 2, seed=0), awkward("normal", n_queries, 2, seed=1)
    radii = np.full(n_queries, 0.1)
    radii[[3, 4, 9, 17]] = np.inf, 1, 0, 2
    found = corpus_of(rows).within(queries, radii, 2)
    assert_within_equal(found, reference.within(rows, queries, radii))


@pytest.mark.parametrize("n_queries", [100, 5000])
def test_a_result_beyond_memory_is_refused_with_its_size(n_queries, monkeypatch):
    monkeypatch.setattr(radius, "memory_limit", lambda: 1e6)
    corpus, queries = corpus_of(awkward("normal", 1000, 2, seed=0)), np.zeros((n_queries, 2))
    with pytest.raises(MemoryError, match=f"{n_queries * 1000:,} neighbours.*smaller radius"):
        corpus.within(queries, 99, 1)
    assert corpus.count(queries, 99, 1).sum() == n_queries * 1000
