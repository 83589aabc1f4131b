"""Long-lived processes stay the size that they were."""

import gc
import sys

import numpy as np
import psutil
import pytest

from vicinal import KNeighborsClassifier


def footprint():
    gc.collect()
    # Python's cache of attribute look-ups keeps a few thousand names alive, and fills slowly.
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    process = psutil.Process()
    return np.array([process.memory_info().rss, sys.getallocatedblocks(), process.num_threads()])


def assert_no_leak(work, calls):
    for _ in range(50):
        work()
    before = footprint()
    for _ in range(calls):
        work()
    memory, objects, threads = footprint() - before
    assert memory < 8e6
    assert objects < calls / 2
    assert threads <= max(8, 2 * psutil.cpu_count())  # the pool may still be growing to its limit


def test_single_row_calls_leak_nothing(rng):
    model = KNeighborsClassifier().fit(rng.random((5_000, 3)), rng.integers(3, size=5_000))
    assert_no_leak(lambda: model.predict(rng.random((1, 3))), 100_000)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_refits_leak_nothing(algorithm, rng):
    rows, labels = rng.random((1_000, 8)), rng.integers(3, size=1_000)
    model = KNeighborsClassifier(algorithm=algorithm, n_jobs=2)
    assert_no_leak(lambda: model.fit(rows, labels).predict(rows[:100]), 1_000)
