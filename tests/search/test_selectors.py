"""Every engine answers only with the rows that a selector allows, as a full scan of those would."""

from contextlib import nullcontext

import internals
import numpy as np
import pytest
import reference
import samples
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from samples import assert_within_equal, awkward, index_of
from scipy import sparse

from vicinal._search import Selector

ENGINES = [
    ("kd_tree", "euclidean", "kd_tree", np.asarray),
    ("ball_tree", "manhattan", "ball_tree", np.asarray),
    ("quantised scan", "euclidean", "brute", np.asarray),
    ("bit scan", "hamming", "brute", np.uint8),
    ("inverted index", "euclidean", "brute", sparse.csr_matrix),
    ("no compiler", "euclidean", "auto", np.asarray),
    ("scipy_tree", "manhattan", "auto", np.asarray),
    ("bounded_scan", "euclidean", "brute", np.asarray),
]


def forcing(engine):
    if engine in internals.COMPILED_ENGINES:
        return internals.always_compile()
    return (
        internals.never_compile() if engine == "no compiler" else internals.without_compiler(engine)
    )


def draw_selector(rng, conditions, n_rows, n_queries, share):
    """A selector, and the table of the pairs that it allows."""
    n_keys = int(rng.choice([1, 2, 40]))
    allowed, given = np.ones((n_queries, n_rows), bool), {}
    if "among" in conditions:
        given["among"] = rng.random(n_rows) < share
        allowed &= given["among"]
    for name, holds in (("same", np.equal), ("different", np.not_equal)):
        if name in conditions:
            of_rows = rng.integers(n_keys, size=n_rows) * (rng.random(n_rows) < share)
            given[name] = of_rows, rng.integers(n_keys + 1, size=n_queries)
            allowed &= holds(given[name][1][:, None], of_rows)
    return Selector.of(**given), allowed


@pytest.mark.parametrize(("engine", "metric", "algorithm", "store"), ENGINES)
@settings(max_examples=60)
@given(
    shape=st.sampled_from(samples.SHAPES),
    n_rows=st.sampled_from([3, 90, 1500]),
    n_columns=st.sampled_from([2, 20]),
    k=st.sampled_from([1, 2, 6, 40]),
    conditions=st.sets(st.sampled_from(["among", "same", "different", "own rows", "radius"])),
    share=st.sampled_from([0, 0.02, 0.5, 0.98]),
    has_removed_rows=st.booleans(),
    copies=st.booleans(),
    in_two_segments=st.booleans(),
    seed=st.integers(0, 999),
)
def test_only_allowed_rows_answer(
    engine,
    metric,
    algorithm,
    store,
    shape,
    n_rows,
    n_columns,
    k,
    conditions,
    share,
    has_removed_rows,
    copies,
    in_two_segments,
    seed,
):
    rng, k, n_queries = np.random.default_rng(seed), min(k, n_rows - 1), 30
    data = awkward(
        shape, n_rows + n_queries, n_columns, seed, np.uint8 if store is np.uint8 else float
    )
    rows, queries = data[:n_rows], data[n_rows:]
    selector, allowed = draw_selector(rng, conditions, n_rows, n_queries, share)
    asked = store(queries)
    if "own rows" in conditions:
        asked = rng.integers(n_rows, size=n_queries)
        queries, allowed[np.arange(n_queries), asked] = rows[asked], False
    table = reference.distances(rows, queries, metric)
    radii = np.sort(table)[np.arange(n_queries), rng.integers(min(n_rows, 60), size=n_queries)]
    table[~allowed] = np.nan
    distances, nearest = reference.nearest_in(table, k)
    radius = radii if "radius" in conditions else None
    empty = ~(distances <= (np.inf if radius is None else radius[:, None]))
    distances[empty], nearest[empty] = np.inf, -1

    cut = n_rows - n_rows // 5 * in_two_segments
    places = np.sort(rng.integers(cut + 1, size=9 * has_removed_rows))
    index = index_of(
        store(np.insert(rows[:cut], places, queries[: len(places)], 0)), metric, algorithm
    )
    with internals.keeping_removed_rows():
        for place in places:
            index = index.without([place])
    index = index.extended(store(rows[cut:]))
    with (
        forcing(engine),
        internals.never_measuring_keys(),
        internals.copying_subsets() if copies else nullcontext(),
        internals.watching() as seen,
    ):
        assert_array_equal(index.nearest(asked, k, 2, selector, radius), (distances, nearest))
        expected = reference.within_in(table, radii)
        assert_within_equal(index.within(asked, radii, 2, selector), expected)
        assert_array_equal(index.count(asked, radii, 2, selector), list(map(len, expected[1])))
    assert engine in seen or not allowed.any()


@pytest.mark.parametrize(
    ("path", "n_columns", "condition", "share"),
    [
        ("among", 3, "among", 0.002),
        ("same", 64, "same", 1),
        ("key column", 2, "same", 1),
        ("different", 3, "different", 0.002),
    ],
)
def test_a_search_that_allows_few_rows_indexes_only_those(path, n_columns, condition, share):
    rng = np.random.default_rng(0)
    rows, queries = rng.normal(size=(6000, n_columns)), rng.normal(size=(2000, n_columns))
    keys = rng.integers(1, 8 if path == "same" else 300, 6000) * (rng.random(6000) < share) * 10**12
    given = keys > 0 if condition == "among" else (keys, keys[:2000])
    with internals.never_compile(), internals.watching() as seen:
        found = index_of(rows).nearest(queries, 3, 2, Selector.of(**{condition: given}))
    assert path in seen
    is_same = keys[:40, None] == keys
    allowed = {"among": keys > 0, "same": is_same, "different": ~is_same}[condition]
    table = np.where(allowed, reference.distances(rows, queries[:40]), np.nan)
    assert_array_equal(np.array(found)[:, :40], reference.nearest_in(table, 3))


@pytest.mark.parametrize(
    "given", [{"among": [True]}, {"same": ([0, 1, 2], [0])}, {"different": ([0], [0, 1])}]
)
def test_a_selector_of_the_wrong_length_is_refused(given):
    with pytest.raises(ValueError, match="3 rows"):
        index_of(np.eye(3)).nearest(np.eye(3)[:2], 1, 1, Selector.of(**given))
