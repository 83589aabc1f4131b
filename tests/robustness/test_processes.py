"""Models in forked, spawned and joblib processes."""

import multiprocessing

import numpy as np
import pytest
from joblib import cpu_count
from sklearn.model_selection import GridSearchCV

from vicinal import KNeighborsClassifier, NearestNeighbors
from vicinal._search import thread_count

PATIENCE_SECONDS = 600  # only so that a deadlock fails the test instead of hanging it


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_searches_after_its_parent_has_used_threads(rng):
    rows, queries = rng.normal(size=(50_000, 3)), rng.normal(size=(20_000, 3))
    model = NearestNeighbors(n_jobs=2).fit(rows)
    expected = model.kneighbors(queries)

    def search():
        np.testing.assert_equal(model.kneighbors(queries), expected)
        np.testing.assert_equal(model.fit(rows).kneighbors(queries), expected)

    child = multiprocessing.get_context("fork").Process(target=search, daemon=True)
    child.start()
    child.join(PATIENCE_SECONDS)
    assert child.exitcode == 0


def test_a_spawned_child_answers_alike(rng):
    rows, queries = rng.normal(size=(50_000, 3)), rng.normal(size=(20_000, 3))
    model = NearestNeighbors(n_jobs=2).fit(rows)
    expected = model.kneighbors(queries)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        found = pool.apply_async(model.kneighbors, [queries]).get(PATIENCE_SECONDS)
    np.testing.assert_equal(found, expected)


def test_grid_search_workers_share_the_cores_and_score_alike(rng, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    rows, labels = rng.normal(size=(600, 3)), rng.integers(3, size=600)
    scoring = {"score": "accuracy", "threads": lambda model, X, y: thread_count(model.n_jobs)}

    def search(n_jobs):
        grid = {"n_neighbors": [1, 5]}
        tuner = GridSearchCV(KNeighborsClassifier(), grid, scoring=scoring, refit=False)
        return tuner.set_params(n_jobs=n_jobs).fit(rows, labels).cv_results_

    serial, parallel = search(1), search(2)
    np.testing.assert_equal(parallel["mean_test_score"], serial["mean_test_score"])
    assert parallel["mean_test_threads"].max() <= max(1, cpu_count() // 2)
