"""Which engine `algorithm="auto"` picks."""

import numpy as np
import pytest
from internals import COMPILED_ENGINES, always_compile, never_compile, watching
from samples import index_of
from scipy import sparse


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize(
    ("make", "metric", "engine"),
    [
        pytest.param(lambda: normal(5000, 3), "euclidean", "kd_tree", id="few columns"),
        pytest.param(lambda: normal(5000, 3), "cosine", "kd_tree", id="few directions"),
        pytest.param(
            lambda: normal(5000, 2) @ normal(2, 20), "euclidean", "kd_tree", id="a tilted plane"
        ),
        pytest.param(lambda: normal(5000, 20), "euclidean", "quantised scan", id="noise"),
        pytest.param(
            lambda: normal(5000, 2) @ normal(2, 40), "manhattan", "quantised scan", id="wide"
        ),
        pytest.param(lambda: (normal(5000, 70) > 0).astype("u1"), "hamming", "bit scan", id="bits"),
        pytest.param(
            lambda: sparse.csr_matrix(normal(5000, 50).clip(2) - 2),
            "euclidean",
            "inverted index",
            id="sparse",
        ),
    ],
)
def test_auto_picks_the_engine_that_suits_the_rows(make, metric, engine):
    rows = make()
    with always_compile(), watching() as seen:
        index_of(rows, metric).nearest(rows[:500], 5, 1)
    assert seen & COMPILED_ENGINES == {engine}


def test_a_search_that_is_not_worth_compiling_takes_no_compiled_engine():
    with never_compile(), watching() as seen:
        index_of(normal(50, 3)).nearest(normal(5, 3), 5, 1)
    assert seen == {"no compiler"}
