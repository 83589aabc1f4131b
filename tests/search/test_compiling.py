"""A search waits for kernels only where that pays, and answers the same before and after."""

import os
import subprocess
import sys
from unittest import mock

import internals
import numpy as np
import pytest
import reference
from numpy.testing import assert_array_equal
from samples import awkward, index_of

from vicinal._search.planner import compiling

FIRST_RUN = """
import sys, numpy as np, vicinal
from scipy import sparse
rng = np.random.default_rng(0)
for columns, options in [
    (3, {}), (2, {"metric": "haversine"}), (4, {"p": 3}), (40, {"metric": "cosine"}),
    (40, {"p": 1}), (8, {"metric": "canberra"}), (40, {"metric": "hamming"}),
]:
    rows = rng.random((1000, columns))
    model = vicinal.NearestNeighbors(**options).fit(rows)
    model.kneighbors(), model.radius_neighbors(rows, 0.01)
vicinal.NearestNeighbors().fit(sparse.random(500, 900, 0.02, "csr")).kneighbors()
assert "numba" not in sys.modules
"""


def test_ordinary_first_runs_do_not_import_the_compiler(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", FIRST_RUN], env=environment, check=True)


@pytest.mark.parametrize(
    ("is_cached", "spent", "ahead", "earlier", "expected"),
    [
        (False, 0, 5, (), False),  # compiling would take longer than the search
        (False, 0, 30, (), True),
        (False, 5, 0.01, (), False),
        (False, 30, 0.01, (), True),  # a long-lived process
        (False, 0, 0.2, (0.4, 0.5), False),
        (False, 0, 0.2, (3.0,), True),  # the same program searched for long before
        (True, 0, 0.05, (), False),
        (True, 0, 1, (), True),
        (True, 3, 0.001, (), True),
    ],
)
def test_kernels_are_waited_for_only_where_that_pays(is_cached, spent, ahead, earlier, expected):
    with (
        mock.patch.object(compiling, "LOAD_SECONDS", 0.5),
        mock.patch.dict(compiling._spent, kind=spent),
        mock.patch.object(compiling.readiness, "is_cached", lambda _: is_cached),
        mock.patch.object(compiling.ledger, "earlier_runs", lambda _: earlier),
    ):
        assert compiling.pays("key", "kind", ahead) == expected


@pytest.mark.parametrize(("threads", "starts"), [(1, False), (2, True)])
def test_only_a_spare_thread_compiles_in_the_background(threads, starts):
    with (
        mock.patch.object(compiling.readiness, "compile_in_background") as start,
        mock.patch.object(compiling, "LOAD_SECONDS", 0.5),
    ):
        compiling.prepare("key", "kind", 2.0, threads, lambda: print)
    assert start.called == starts


@pytest.mark.parametrize("n_columns", [3, 40])
def test_a_search_that_switches_to_kernels_midway_gives_the_full_scan(n_columns):
    rows, queries = np.split(awkward("ties", 16_000, n_columns, seed=0), [10_000])
    answers = iter([False])
    with (
        mock.patch.multiple(
            compiling, may_pay=lambda *_: next(answers, True), pays=lambda *_: True
        ),
        internals.watching() as seen,
    ):
        found = index_of(rows).nearest(queries, 4, 1)
    assert "no compiler" in seen and seen & internals.COMPILED_ENGINES
    assert_array_equal(np.array(found)[:, ::97], reference.nearest(rows, queries[::97], 4))


def test_a_background_compile_serves_the_next_process(tmp_path):
    script = """
import sys, numpy as np, vicinal
from vicinal._jit import background
from vicinal._search.planner import compiling
rows = np.random.default_rng(0).random((30_000, 200)) < 0.5
model = vicinal.NearestNeighbors(metric="hamming", n_jobs=2).fit(rows)
compiling._WORTH_A_CHILD, compiling._COMPILING, compiling._RELOADING = 0, 1e9, 0
compiling._REPAID, compiling._RUNS_AGAIN = 1e-6, 1e9
model.kneighbors(rows[:40])
for child in list(background._running.values()):
    child.wait()
print("numba" in sys.modules)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    run = [sys.executable, "-c", script]
    outputs = [subprocess.check_output(run, env=environment, text=True).strip() for _ in range(2)]
    assert outputs == ["False", "True"]
