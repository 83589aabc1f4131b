"""Choosing column weights, k and the votes for a task, and scoring that choice honestly."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vicinal._estimators.classification import KNeighborsClassifier
from vicinal._estimators.regression import KNeighborsRegressor
from vicinal._estimators.targets import Labels
from vicinal._estimators.tuning import KNeighborsClassifierCV, KNeighborsRegressorCV
from vicinal._search import thread_count
from vicinal._tables.encoder import Encoder, Readings
from vicinal._tables.parsing import Floats
from vicinal._tables.repeats import affordable, ask_once
from vicinal._tables.weighting import Loss, Rows, choose_weights, class_loss, value_loss

_KS = (3, 5, 7, 10, 15, 20, 30, 50)  # With fewer, every answer would be given as certain.
_VOTES = ("uniform", "distance", "triangular")
_TUNING = ("param_n_neighbors", "param_weights", "mean_test_score")
_MOST_TUNED = 30_000
_MOST_SHARES = 1_000_000  # Rows x classes, for each k that is tried.
_MOST_SCORED = 5_000
_FEWEST_FOR_A_SCORE = 25
_MOST_RETUNED = 2_000  # So small a table is tuned again on all its rows, once it is scored.


class Choice(NamedTuple):
    """What leave-one-out chose."""

    encoder: Encoder
    n_neighbors: int
    weights: str
    tuning: dict[str, list[Any]]  # Each k and kind of vote that was tried, with its score.


class Score(NamedTuple):
    """The result on held-out rows, beside that of a constant answer."""

    metric: str
    score: float | None
    baseline: float | None
    n_scored: int


@dataclass(frozen=True)
class Task(ABC):
    """What differs between classifying and regressing."""

    n_neighbors: int | None
    n_jobs: int | None

    @property
    @abstractmethod
    def metric(self) -> str:
        """The name of what `measure` returns."""

    @abstractmethod
    def estimator(self, n_neighbors: int, weights: str) -> Any:
        """Return an unfitted estimator."""

    @abstractmethod
    def tune(self, ks: list[int], points: Floats, y: np.ndarray) -> Any:
        """Return a fitted tuner that chose among `ks` and the kinds of vote."""

    @abstractmethod
    def loss(self, y: np.ndarray) -> Loss:
        """Return the loss that the column weights minimise."""

    @abstractmethod
    def constant(self, y: np.ndarray) -> Any:
        """Return the best answer that ignores the columns."""

    @abstractmethod
    def measure(self, y: np.ndarray, predicted: Any) -> float:
        """Return how well `predicted` matches `y`."""

    def learn(self, encoder: Encoder, readings: Readings, y: np.ndarray) -> tuple[Choice, Score]:
        """Choose on four fifths of the rows, and score the choice on the rest."""
        shuffled = np.random.default_rng(0).permutation(len(y))
        n_scored = min(len(y) // 5, _MOST_SCORED)
        if len(y) < _FEWEST_FOR_A_SCORE or len(y) - n_scored < (self.n_neighbors or 0):
            return self._choose(encoder, readings, y, shuffled), Score(self.metric, None, None, 0)

        scored, rest = shuffled[:n_scored], shuffled[n_scored:]
        choice = self._choose(encoder, readings, y, rest)
        model = self.estimator(choice.n_neighbors, choice.weights)
        model.fit(choice.encoder.points(readings, rest), y[rest])
        predicted = ask_once(model.predict, choice.encoder.points(readings, scored))
        answers = predicted, self.constant(y[rest])
        score, baseline = (self.measure(y[scored], answer) for answer in answers)
        if len(y) <= _MOST_RETUNED:
            choice = self._choose(encoder, readings, y, shuffled)
        return choice, Score(self.metric, score, baseline, n_scored)

    def _choose(self, encoder: Encoder, readings: Readings, y: np.ndarray, rows: Rows) -> Choice:
        rows = rows[:_MOST_TUNED]
        y = y[rows]
        points, threads = encoder.points(readings, rows), thread_count(self.n_jobs)
        encoder = encoder.weighted(choose_weights(points, encoder.widths, self.loss(y), threads))

        points = encoder.points(readings, rows)
        y = y[: affordable(points)]
        ks = [k for k in ([self.n_neighbors] if self.n_neighbors else _KS) if k < len(y)]
        if not ks or (y == y[0]).all():
            return Choice(encoder, self.n_neighbors or 1, "uniform", {name: [] for name in _TUNING})
        tuner = self.tune(ks, points[: len(y)], y)
        tuning = {name: np.asarray(tuner.cv_results_[name]).tolist() for name in _TUNING}
        best = tuner.best_params_
        return Choice(encoder, int(best["n_neighbors"]), best["weights"], tuning)


@dataclass(frozen=True)
class Classification(Task):
    class_weight: Any

    @property
    def metric(self) -> str:
        return "balanced accuracy" if self.class_weight == "balanced" else "accuracy"

    @property
    def _options(self) -> dict[str, Any]:
        return {
            "include_ties": True,
            "tie_break": "nearest",
            "class_weight": self.class_weight,
            "n_jobs": self.n_jobs,
        }

    def estimator(self, n_neighbors: int, weights: str) -> KNeighborsClassifier:
        return KNeighborsClassifier(n_neighbors, weights=weights, **self._options)

    def tune(self, ks: list[int], points: Floats, y: np.ndarray) -> KNeighborsClassifierCV:
        labels = Labels.of(y)
        codes, importance = labels.codes, labels.weights(self.class_weight or {})

        # Accuracy ties over many k on an easy table; the Brier score also judges the confidence.
        def minus_brier(trial: Any, rows: Floats, _: Any) -> float:
            shares = trial.predict_proba(rows)
            errors = (shares**2).sum(axis=1) - 2 * shares[np.arange(len(codes)), codes] + 1
            return -float(np.average(errors, weights=importance[codes]))

        def accuracy(trial: Any, rows: Floats, _: Any) -> float:
            return float(np.average(trial.predict(rows) == codes, weights=importance[codes]))

        scoring = minus_brier if len(codes) * len(importance) <= _MOST_SHARES else accuracy
        by_code = dict(enumerate(importance)) if self.class_weight else None
        options: dict[str, Any] = self._options | {"class_weight": by_code}
        tuner = KNeighborsClassifierCV(ks, weights=list(_VOTES), scoring=scoring, **options)
        return tuner.fit(points, codes)

    def loss(self, y: np.ndarray) -> Loss:
        labels = Labels.of(y)
        return class_loss(labels.codes, labels.weights(self.class_weight or {}))

    def constant(self, y: np.ndarray) -> Any:
        labels = Labels.of(y)
        return labels.classes[labels.counts.argmax()]

    def measure(self, y: np.ndarray, predicted: Any) -> float:
        labels = Labels.of(y)
        importance = labels.weights("balanced" if self.class_weight == "balanced" else {})
        return float(np.average(y == predicted, weights=importance[labels.codes]))


@dataclass(frozen=True)
class Regression(Task):
    @property
    def metric(self) -> str:
        return "mean absolute error"

    def estimator(self, n_neighbors: int, weights: str) -> KNeighborsRegressor:
        return KNeighborsRegressor(
            n_neighbors, weights=weights, include_ties=True, n_jobs=self.n_jobs
        )

    def tune(self, ks: list[int], points: Floats, y: np.ndarray) -> KNeighborsRegressorCV:
        return KNeighborsRegressorCV(
            ks,
            weights=list(_VOTES),
            scoring="neg_mean_absolute_error",
            include_ties=True,
            n_jobs=self.n_jobs,
        ).fit(points, y)

    def loss(self, y: np.ndarray) -> Loss:
        return value_loss(y)

    def constant(self, y: np.ndarray) -> Any:
        return y.mean()

    def measure(self, y: np.ndarray, predicted: Any) -> float:
        return float(np.abs(y - predicted).mean())
