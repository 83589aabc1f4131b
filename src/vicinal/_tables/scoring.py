"""A model's score on held-out rows, with its uncertainty, beside that of a constant answer."""

from __future__ import annotations

from typing import Any

import numpy as np

from vicinal._tables.parsing import Floats
from vicinal._tables.predictor import Prediction, TrainingSet
from vicinal._tables.scores import Estimate, area_under_curve, prediction_losses
from vicinal._tables.training import Trial
from vicinal._tables.validation import Rows, periods_of

_TIME_BLOCKS = 20  # Rows close in time err alike, so each such block is one observation.


class HeldOut:
    """The test rows of some trials, taken together."""

    def __init__(self, data: TrainingSet, trials: list[Trial], balanced: bool) -> None:
        self._data, self._trials, self._balanced = data, trials, balanced
        self.rows: Rows = np.concatenate([trial.test for trial in trials])
        self.y = data.y[self.rows]
        self.prediction = Prediction.joined([trial.prediction for trial in trials])
        self.groups = data.validation.groups[self.rows]

    def loss(self) -> Estimate:
        """Return the mean absolute error or Brier score, weighted by class as in the tuning."""
        losses = prediction_losses(self.prediction, self.y)
        return Estimate.of(losses, self._data.row_weights[self.rows], self.groups)

    def figures(self) -> dict[str, Any]:
        """Return the score and what goes with it, under the names of `Summary`'s fields."""
        data, groups = self._data, self.groups
        weights = 1 / np.bincount(self.y)[self.y] if self._balanced else np.ones(len(self.y))
        if data.validation.times is not None:
            blocks = periods_of(data.validation.times[self.rows], _TIME_BLOCKS)
            groups = blocks if blocks.max() + 1 >= _TIME_BLOCKS / 2 else groups
        scores, constant = self._scores(self.prediction.values), self._scores(self._constants())
        score, margin = Estimate.of(scores, weights, groups)
        gains = scores - constant if data.n_classes else constant - scores
        gain = Estimate.of(gains, weights, groups)
        figures: dict[str, Any] = {
            "score": score,
            "margin": margin if np.isfinite(margin) else None,  # One group shows no spread.
            "baseline": float(np.average(constant, weights=weights)),
            "beats_baseline": gain.mean > gain.margin,
            "n_scored": len(self.y),
            "n_folds": len(self._trials),
        }
        if data.n_classes and np.isfinite(margin):
            # With no mistake the rows show no spread, yet the true rate may be 3 in n lower.
            figures["margin"] = min(1.0, max(margin, 3 / len(np.unique(self.groups))))
        return figures

    def class_figures(self) -> dict[str, Any]:
        """Return the counts behind each class's recall, the Brier score, and the AUC of two."""
        y, n_classes = self.y, self._data.n_classes
        predicted, probabilities, auc = self.prediction.values, self.prediction.probabilities, None
        if probabilities is not None and n_classes == 2:
            auc = area_under_curve(probabilities[:, 1], y == 1)
        counted = {"scored": y, "found": y[predicted == y], "predicted": predicted}
        counts = {name: np.bincount(codes, minlength=n_classes) for name, codes in counted.items()}
        return {"class_counts": counts, "auc": auc, "brier_score": self.loss().mean}

    def _scores(self, predicted: np.ndarray) -> Floats:
        """Return 1 for each right class and 0 for a wrong one, or each absolute error."""
        return 1.0 * (predicted == self.y) if self._data.n_classes else np.abs(predicted - self.y)

    def _constants(self) -> np.ndarray:
        """Return, for each row, the majority class or the mean of its trial's training rows."""
        answers = []
        for trial in self._trials:
            y = self._data.y[trial.train]
            best = np.bincount(y).argmax() if self._data.n_classes else y.mean()
            answers.append(np.full(len(trial.test), best))
        return np.concatenate(answers)
