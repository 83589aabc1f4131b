"""Ctrl-C, and calls that fail half way."""

import gc
import signal
import threading
import time

import numpy as np
import pytest
from scipy import sparse

from vicinal import KNeighborsClassifier, NearestNeighbors

THREADS = 2


def delay_in_stopping(work, after):
    """Press Ctrl-C once `work` has used `after` seconds, and return the seconds that it ran on.

    These are seconds of processor time for each thread, which a busy machine does not stretch.
    """
    due = time.process_time() + after * THREADS
    finished = threading.Event()

    def press():
        while not finished.wait(0.005):
            if time.process_time() >= due:
                return signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    user = threading.Thread(target=press)
    # A process started in the background inherits a SIGINT that is ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    # Python ignores an interrupt that lands in a collector's callback, and Hypothesis has one.
    gc.disable()
    try:
        with pytest.raises(KeyboardInterrupt):
            user.start()
            work()
        return (time.process_time() - due) / THREADS
    finally:
        gc.enable()
        finished.set()
        user.join()
        signal.signal(signal.SIGINT, handler)


posix_only = pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")


@posix_only
@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree", "brute"])
@pytest.mark.parametrize("method", ["kneighbors", "radius_neighbors"])
def test_ctrl_c_stops_a_long_search_and_the_model_stays_usable(algorithm, method, rng):
    rows = rng.random((200_000, 48))
    model = NearestNeighbors(radius=1.5, algorithm=algorithm, n_jobs=THREADS).fit(rows)
    search = getattr(model, method)
    expected = [list(part) for part in search(rows[:64])]
    assert delay_in_stopping(lambda: search(rows), after=0.2) < 1
    np.testing.assert_equal([list(part) for part in search(rows[:64])], expected)


def a_few_queries_that_tie_with_every_row(rng):
    rows, queries = rng.random((400_000, 3)), rng.random((300_000, 3))
    queries[::50] = 1e20
    return rows, queries


def queries_that_no_bound_serves(rng):
    rows, queries = rng.normal(size=(100_000, 64)), rng.normal(size=(2000, 64))
    queries[:, 0] = 1e20
    return rows, queries


def long_sparse_queries_that_tie(rng):
    rows = sparse.eye(200_000, format="csr") * 1e-20
    return rows, sparse.random(1000, 200_000, 5e-4, "csr", random_state=rng)


def bits_that_tie(rng):
    return np.zeros((1_000_000, 8), np.uint8), np.ones((5000, 8), np.uint8)


@posix_only
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (a_few_queries_that_tie_with_every_row, {"algorithm": "kd_tree"}),
        (a_few_queries_that_tie_with_every_row, {"algorithm": "ball_tree"}),
        (a_few_queries_that_tie_with_every_row, {"algorithm": "kd_tree", "p": 1.5}),
        (queries_that_no_bound_serves, {"algorithm": "brute"}),
        (queries_that_no_bound_serves, {"algorithm": "brute", "p": 1.5}),
        (long_sparse_queries_that_tie, {}),
        (bits_that_tie, {"metric": "hamming"}),
    ],
)
def test_ctrl_c_stops_a_search_that_can_rule_nothing_out(make, options, rng):
    rows, queries = make(rng)
    model = NearestNeighbors(n_jobs=THREADS, **options).fit(rows)
    model.kneighbors(queries[:17])
    assert delay_in_stopping(lambda: model.kneighbors(queries), after=0.2) < 1


@posix_only
@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree", "brute"])
def test_ctrl_c_stops_a_long_fit_and_leaves_the_old_model_or_the_new(algorithm, rng):
    rows = rng.random((4_000_000, 8))
    model = NearestNeighbors(n_neighbors=1, algorithm=algorithm, n_jobs=THREADS)
    model.fit(rows[:50_000]).kneighbors(rows[:64])

    def refit():
        for _ in range(100):
            model.fit(rows).kneighbors(rows[:64])

    assert delay_in_stopping(refit, after=0.15) < 1
    assert model.n_samples_fit_ in (50_000, len(rows))
    last = model.n_samples_fit_ - 1
    np.testing.assert_equal(model.kneighbors(rows[[last]]), ([[0.0]], [[last]]))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        pytest.param([[1.0, np.nan]], ["c"], id="a gap in the rows"),
        pytest.param([[1.0, 2.0], [3.0, 4.0]], ["c"], id="too few labels"),
        pytest.param([[1.0, 2.0, 3.0]], [np.nan], id="new columns and a gap in the labels"),
        pytest.param([[1.0, 2.0]], [0.5], id="a label that is not a class"),
    ],
)
def test_a_failed_update_changes_nothing(method, X, y, rng):
    rows = rng.normal(size=(30, 2))
    model = KNeighborsClassifier().fit(rows, rng.choice(["a", "b"], 30))
    before, expected = dict(vars(model)), model.predict_proba(rows)
    with pytest.raises(ValueError):
        getattr(model, method)(X, y)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
    np.testing.assert_equal(model.predict_proba(rows), expected)
