"""After any sequence of fits, updates, new parameters and storage, a model equals a fresh fit."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from numpy.testing import assert_equal
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, clone

import vicinal

QUERIES = np.random.default_rng(0).integers(1, 9, size=(6, 3)) / 3
FEWEST_ROWS = 14
CHOICES = {
    "p": [1, 2],
    "metric": ["minkowski", "cosine", "chebyshev"],
    "algorithm": ["auto", "kd_tree", "ball_tree", "brute"],
    "leaf_size": [2, 30],
    "n_neighbors": [1, 3, 5],
    "radius": [2.0, 9.0],
    "weights": ["uniform", "distance", "gaussian"],
    "class_weight": [None, "balanced"],
    "tie_break": ["first", "nearest"],
    "include_ties": [False, True],
    "outlier_label": ["most_frequent", 0],
    "contamination": ["auto", 0.1, 0.4],
    "novelty": [False, True],
    "verbose": [False, True],
    "mode": ["distance", "connectivity"],
}
IMPUTER_CHOICES = {"metric": ["nan_euclidean"], "weights": ["uniform", "distance"]}
SEARCH_PARAMETERS = ["p", "metric", "algorithm", "leaf_size"]
METHODS = [
    "kneighbors",
    "radius_neighbors_graph",
    "predict",
    "predict_proba",
    "predict_set",
    "predict_interval",
    "unusualness",
    "decision_function",
    "transform",
]
ATTRIBUTES = ["classes_", "n_samples_fit_", "effective_metric_", "offset_", "n_neighbors_"]
STARTING_PARAMETERS = {
    "KNeighborsClassifierCV": {"n_neighbors": [1, 3], "p": [2, 1]},
    "KNeighborsRegressorCV": {"n_neighbors": [1, 3], "p": [2, 1]},
    "LocalOutlierFactor": {"n_neighbors": 4, "novelty": True},
    "RadiusNeighborsClassifier": {"outlier_label": "most_frequent"},
}
ESTIMATORS = [
    name
    for name in vicinal.__all__
    if name[0].isupper()
    and isinstance(getattr(vicinal, name), type)
    and issubclass(getattr(vicinal, name), BaseEstimator)
]


def answers(model):
    is_imputer = isinstance(model, vicinal.KNNImputer)
    queries = np.where(QUERIES > 2, np.nan, QUERIES) if is_imputer else QUERIES
    found = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    for name in METHODS:
        if hasattr(model, name):
            answer = getattr(model, name)(queries)
            found[name] = answer.toarray() if issparse(answer) else answer
    return found


def sample(seed, size):
    """Return rows with many ties, targets of up to four classes, and small groups."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(1, 9, size=(size, 3)) / 3
    return rows, rng.integers(4, size=size) * (1 + seed % 3), np.arange(size) // 2 + 100 * seed


class History(RuleBasedStateMachine):
    """`fresh` is fitted anew whenever the rows change, and is never updated or stored."""

    def __init__(self, name):
        super().__init__()
        self.model = getattr(vicinal, name)(**STARTING_PARAMETERS.get(name, {}))
        self.is_tuner = name.endswith("CV")
        self.is_imputer = name == "KNNImputer"
        self.takes_groups = hasattr(self.model, "partial_fit") and hasattr(self.model, "predict")

    def refit(self):
        params = self.model.get_params()
        cls = type(self.model)
        if self.is_tuner:
            del params["cv"], params["scoring"]
            cls, params = getattr(vicinal, cls.__name__[:-2]), params | self.best
        self.fresh = cls(**params).fit(*self.data)

    @initialize(seed=st.integers(0, 99), grouped=st.booleans())
    def first_fit(self, seed, grouped):
        self.fit(seed, grouped)

    @rule(seed=st.integers(0, 99), grouped=st.booleans())
    def fit(self, seed, grouped):
        self.data = sample(seed, 24)[: 3 if grouped and self.takes_groups else 2]
        self.model.fit(*self.data)
        self.fitted_with = self.model.get_params()
        if self.is_tuner:
            self.best = clone(self.model).fit(*self.data).best_params_
        self.refit()

    @rule(data=st.data())
    def set_params(self, data):
        name = data.draw(st.sampled_from(sorted(CHOICES.keys() & self.model.get_params().keys())))
        choices = (IMPUTER_CHOICES if self.is_imputer else {}).get(name, CHOICES[name])
        change = {name: data.draw(st.sampled_from(choices))}
        self.model.set_params(**change)
        if not (self.is_tuner and name in self.best):
            self.fresh.set_params(**change)

    def update(self, call, data):
        params = self.model.get_params()
        if self.is_tuner and any(params[n] != self.fitted_with[n] for n in SEARCH_PARAMETERS):
            with pytest.raises(ValueError, match="Call fit"):
                call()
            return
        call()
        self.data = data
        self.refit()

    @precondition(lambda self: hasattr(self.model, "partial_fit"))
    @rule(seed=st.integers(100, 199), size=st.sampled_from([1, 2, 30]))
    def partial_fit(self, seed, size):
        new = sample(seed, size)[: len(self.data)]
        joined = [np.concatenate(pair) for pair in zip(self.data, new, strict=True)]
        groups = new[2] if len(new) == 3 else None
        self.update(lambda: self.model.partial_fit(*new[:2], groups=groups), joined)

    @precondition(lambda self: hasattr(self.model, "remove") and len(self.data[0]) > FEWEST_ROWS)
    @rule(rows=st.lists(st.integers(-FEWEST_ROWS, FEWEST_ROWS), max_size=4))
    def remove(self, rows):
        self.update(lambda: self.model.remove(rows), [np.delete(x, rows, 0) for x in self.data])

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            vicinal.save(self.model, Path(folder, "model.vicinal"))
            self.model = vicinal.load(Path(folder, "model.vicinal"))

    @rule()
    def pickle_and_unpickle(self):
        self.model = pickle.loads(pickle.dumps(self.model))

    @invariant()
    def answers_as_a_fresh_fit(self):
        assert_equal(answers(self.model), answers(self.fresh))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_any_history_equals_a_fresh_fit(name):
    examples = 4 if name.startswith("Table") else 25
    run_state_machine_as_test(
        lambda: History(name), settings=settings(max_examples=examples, stateful_step_count=10)
    )
