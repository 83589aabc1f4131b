"""Pickle, joblib and deepcopy, for every public estimator and tree."""

import copy
import inspect
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import issparse

import vicinal

KINDS = [name for name in vicinal.__all__ if inspect.isclass(getattr(vicinal, name))]


def through_joblib(model, folder, mmap_mode):
    joblib.dump(model, folder / "model")
    return joblib.load(folder / "model", mmap_mode=mmap_mode)


COPIERS = {
    "pickle": lambda model, folder: pickle.loads(pickle.dumps(model)),
    "deepcopy": lambda model, folder: copy.deepcopy(model),
    "joblib": lambda model, folder: through_joblib(model, folder, None),
    "joblib, memory-mapped": lambda model, folder: through_joblib(model, folder, "r"),
}


def answers(model, queries):
    """Return what each of the model's ways to answer says."""
    found = {}
    for method in ("query", "kneighbors", "predict", "predict_proba", "unusualness", "transform"):
        if hasattr(model, method):
            answer = getattr(model, method)(queries)
            found[method] = answer.toarray() if issparse(answer) else np.asarray(answer)
    assert found
    return found


@pytest.mark.parametrize("name", KINDS)
def test_a_copy_of_a_used_model_answers_alike(name, rng, tmp_path):
    rows = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "c"])
    kind = getattr(vicinal, name)
    model = kind().fit(rows, (rows["a"] > 0).astype(int)) if hasattr(kind, "fit") else kind(rows)
    expected = answers(model, rows[:20])
    for way, copier in COPIERS.items():
        np.testing.assert_equal(answers(copier(model, tmp_path), rows[:20]), expected, way)


@pytest.mark.parametrize("way", COPIERS)
def test_updating_a_copy_leaves_the_original_alone(way, rng, tmp_path):
    rows, labels = rng.normal(size=(300, 3)), rng.integers(3, size=300)
    original = vicinal.KNeighborsClassifier().fit(rows[:200], labels[:200])
    expected = answers(original, rows)
    updated = COPIERS[way](original, tmp_path).partial_fit(rows[200:], labels[200:]).remove([0])
    fresh = vicinal.KNeighborsClassifier().fit(rows[1:], labels[1:])
    np.testing.assert_equal(answers(updated, rows), answers(fresh, rows))
    np.testing.assert_equal(answers(original, rows), expected)
