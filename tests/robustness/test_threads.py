"""One model, used from many threads at once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from vicinal import KNeighborsClassifier, KNeighborsRegressor
from vicinal._search import threads
from vicinal._search.blas import one_blas_thread
from vicinal._search.survey import Survey

THREADS = 8


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "ball_tree", "brute"])
def test_eight_threads_get_the_single_threaded_answers(algorithm, rng):
    rows, labels = rng.normal(size=(20_000, 8)), rng.integers(5, size=20_000)
    batches = [rng.normal(size=(size, 8)) for size in (1, 1, 3, 50, 50, 700, 700, 2_000)]

    def answers(model, queries):
        return *model.kneighbors(queries), model.predict_proba(queries)

    alone = KNeighborsClassifier(algorithm=algorithm, n_jobs=1).fit(rows, labels)
    expected = [answers(alone, queries) for queries in batches]
    # Never yet queried, so the threads also race to build its index.
    shared = KNeighborsClassifier(algorithm=algorithm, n_jobs=2).fit(rows, labels)
    start = threading.Barrier(THREADS)

    def work(queries):
        start.wait()
        return [answers(shared, queries) for _ in range(3)]

    with ThreadPoolExecutor(THREADS) as pool:
        np.testing.assert_equal(list(pool.map(work, batches)), [[one] * 3 for one in expected])


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_a_query_beside_an_update_sees_the_old_rows_or_the_new(kind, rng):
    rows, labels = rng.normal(size=(3_000, 3)), rng.integers(1, 4, size=3_000)
    # The added rows lie on the queries, and their class sorts first, which renumbers the others.
    queries, added_labels = rng.normal(size=(40, 3)), np.zeros(40, int)
    model = kind(n_neighbors=3, weights="distance").fit(rows, labels)

    def answers():
        return model.predict(queries).tobytes(), np.array(model.kneighbors(queries)).tobytes()

    old = answers()
    model.partial_fit(queries, added_labels)
    new = answers()
    finished = threading.Event()

    def watch():
        seen = set(answers())
        while not finished.is_set():
            seen.update(answers())
        return seen

    with ThreadPoolExecutor(3) as pool:
        watchers = [pool.submit(watch) for _ in range(3)]
        try:
            for _ in range(30):
                model.remove(slice(len(rows), None))
                assert answers() == old
                model.partial_fit(queries, added_labels)
                assert answers() == new
        finally:
            finished.set()
    assert set().union(*(watcher.result() for watcher in watchers)) <= {*old, *new}


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_one_job_means_one_thread(rng, monkeypatch):
    seen, survey = [], Survey.of
    monkeypatch.setattr(Survey, "of", lambda points: seen.append(blas_threads()) or survey(points))
    monkeypatch.setattr(threads, "_pool", lambda: pytest.fail("work went to another thread"))
    rows = rng.normal(size=(20_000, 32))
    with threadpool_limits(2):
        allowed = blas_threads()
        KNeighborsRegressor(n_jobs=1).fit(rows, rows[:, 0]).predict(rows)
        assert (seen, blas_threads()) == ([{1}], allowed)


def test_blas_gets_its_threads_back_when_the_last_search_ends():
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2):
        allowed = blas_threads()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == allowed
