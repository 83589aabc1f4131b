"""One model, used from many threads at once."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from vicinal import KNeighborsClassifier, KNeighborsRegressor
from vicinal._blas import matmul
from vicinal._search import threads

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


def seconds_on_other_threads(work):
    """The processor time that `work` causes outside this thread, with BLAS's spinning after it."""

    def elsewhere():
        time.sleep(0.2)
        return time.process_time() - time.thread_time()

    before = elsewhere()
    work()
    return elsewhere() - before


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_one_job_means_one_thread(metric, rng, monkeypatch):
    monkeypatch.setattr(threads, "_pool", lambda: pytest.fail("work went to another thread"))
    rows = rng.normal(size=(10_000, 4)) @ rng.normal(size=(4, 200))  # enough to choose axes for
    model = KNeighborsRegressor(metric=metric, n_jobs=1)
    with threadpool_limits(2):
        allowed = blas_threads()
        assert seconds_on_other_threads(lambda: model.fit(rows, rows[:, 0]).predict(rows)) < 0.01
        assert blas_threads() == allowed


def test_searches_never_change_the_users_limit_on_blas(rng, monkeypatch):
    rows = rng.normal(size=(3_000, 64))
    model = KNeighborsRegressor(metric="cosine", n_jobs=1)
    for library in ThreadpoolController().lib_controllers:
        monkeypatch.setattr(type(library), "set_num_threads", lambda *_: pytest.fail("it was set"))
    model.fit(rows, rows[:, 0])
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(model.predict, [rows[:500]] * 8)
    np.testing.assert_equal(others, [first] * 7)


@pytest.mark.parametrize("shape", [(3, 5, 2), (700, 900, 130), (1, 700, 3000), (2500, 3, 999)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_product_in_tiles_is_the_whole_product(shape, dtype, rng):
    height, depth, width = shape
    a, b = (rng.integers(-9, 9, (size, depth)).astype(dtype) for size in (height, width))
    np.testing.assert_array_equal(matmul(a, b.T), a @ b.T, strict=True)
    np.testing.assert_array_equal(matmul(a.T, a), a.T @ a, strict=True)


def test_threadpool_limits_applies_where_n_jobs_is_not_given():
    allowed = threads.thread_count(None)
    with threadpool_limits(1):
        assert (threads.thread_count(None), threads.thread_count(2)) == (1, 2)
    with threadpool_limits(1, user_api="blas"):
        assert threads.thread_count(None) == allowed


def test_an_error_on_another_thread_reaches_the_caller_and_stops_its_task():
    caller, both = threading.current_thread(), threading.Barrier(2)

    def task(_):
        both.wait(600)
        if threading.current_thread() is not caller:
            raise KeyError
        while not threads.stopping():
            time.sleep(0.001)

    with pytest.raises(KeyError):
        threads.run(task, range(100), 2)


AFTER_MAIN = """
import threading
import numpy as np
from vicinal import NearestNeighbors

def search():
    threading.main_thread().join()
    rows = np.random.default_rng(0).random((100_000, 3))
    print(NearestNeighbors(n_jobs=2).fit(rows).kneighbors(rows, 1)[0].max())

threading.Thread(target=search).start()
"""


def test_a_thread_may_search_after_the_main_thread_has_returned():
    assert subprocess.check_output([sys.executable, "-c", AFTER_MAIN], text=True) == "0.0\n"
