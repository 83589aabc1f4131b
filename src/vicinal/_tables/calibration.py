"""Turning predictions into confidences, sets and intervals that come true.

All are fitted to predictions for held-out rows. Sets and intervals are conformal: a query's score
is compared with a quantile of the held-out rows' scores.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from vicinal._neighborhoods.conformal import LEAST_SPREAD, quantile
from vicinal._tables.parsing import Floats
from vicinal._tables.predictor import Prediction, TrainingSet

_LEAST_PROBABILITY = 0.002  # Keeps the logarithms of a unanimous vote finite.
_AS_VOTED = np.array([1.0, 1.0, 0.0])  # The coefficients that leave a probability as it is.
_PULL_TO_AS_VOTED = 0.25  # A ridge penalty, which matters only where there are few rows.


@dataclass(frozen=True, eq=False)
class Calibration:
    """What held-out rows showed about a predictor's errors.

    Attributes
    ----------
    distances : ndarray
        Their mean distances to their neighbours, ascending.
    scores, ends : ndarray
        Their nonconformity scores, in ascending runs that stop at `ends`. A regression has one
        run: each error over its spread. A classifier has one for each class: 1 less the
        probability that its rows gave to it.
    coefficients : ndarray
        For a regression, the least spread to expect. For a classifier, those of the beta
        calibration (Kull, Silva Filho and Flach 2017) of the winning probability.
    """

    distances: Floats
    scores: Floats
    ends: NDArray[np.intp]
    coefficients: Floats

    @classmethod
    def of(cls, data: TrainingSet, y: np.ndarray, held_out: Prediction) -> Calibration:
        """Calibrate on the predictions `held_out`, whose true targets are `y`."""
        distances = np.sort(held_out.distance)
        if held_out.probabilities is None:
            errors = np.abs(held_out.values - y)
            floor = LEAST_SPREAD * errors.mean() + np.finfo(float).tiny
            scores = np.sort(errors / (held_out.spread + floor))
            return cls(distances, scores, np.array([len(y)]), np.array([floor]))
        scores = _class_scores(held_out.probabilities[np.arange(len(y)), y])
        ends = np.bincount(y, minlength=data.n_classes).cumsum()
        features = _beta_features(held_out, data.class_weights)
        coefficients = _fit_logistic(features, held_out.values == y)
        return cls(distances, scores[np.lexsort([scores, y])], ends, coefficients)

    def unusualness(self, prediction: Prediction) -> Floats:
        """Return the share of held-out rows that lay closer to their neighbours."""
        return self.distances.searchsorted(prediction.distance) / len(self.distances)

    def confidence(self, prediction: Prediction, class_weights: Floats | None) -> Floats:
        """Return the chance that each predicted class is right."""
        return expit((_beta_features(prediction, class_weights) * self.coefficients).sum(axis=1))

    def sets(self, prediction: Prediction, confidence: float) -> NDArray[np.bool_]:
        """Mark the predicted class, and each class that is as likely as its own rows found it."""
        limits = [quantile(run, confidence) for run in np.split(self.scores, self.ends[:-1])]
        sets = _class_scores(prediction.probabilities) <= limits
        sets[np.arange(len(sets)), prediction.values] = True
        return sets

    def margins(self, prediction: Prediction, confidence: float) -> Floats:
        """Return half the width of each row's interval."""
        return (prediction.spread + self.coefficients[0]) * quantile(self.scores, confidence)

    def to_state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, state: dict[str, Any], n_classes: int) -> Calibration:
        found = cls(**state)
        if any(array.dtype.kind not in "if" for array in state.values()):
            raise ValueError("its calibration is not numbers")
        shapes = [array.shape for array in found.to_state().values()]
        n_distances, n_rows = len(found.distances), len(found.scores)
        expected = [(n_distances,), (n_rows,), (n_classes or 1,), (3 if n_classes else 1,)]
        if not (n_distances and n_rows) or shapes != expected or found.ends.dtype.kind != "i":
            raise ValueError("its calibration does not suit its targets")
        return found


def _class_scores(probabilities: Any) -> Floats:
    return (1 - probabilities).round(12)  # So that equal shares of the vote tie.


def _beta_features(prediction: Prediction, class_weights: Floats | None) -> Floats:
    """Return log p, -log(1 - p) and 1, for the winner's probability p without class weights."""
    shares: Any = prediction.probabilities
    if class_weights is not None:
        shares = shares / class_weights
    won = shares[np.arange(len(shares)), prediction.values] / shares.sum(axis=1)
    won = won.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.column_stack([np.log(won), -np.log1p(-won), np.ones(len(won))])


def _fit_logistic(features: Floats, right: NDArray[np.bool_]) -> Floats:
    """Fit a logistic regression whose slopes are not negative: more votes never mean less."""

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        logits, change = np.einsum("rf,f->r", features, coefficients), coefficients - _AS_VOTED
        value = (np.logaddexp(0, logits) - right * logits).sum()
        gradient = np.einsum("rf,r->f", features, expit(logits) - right)
        penalty = _PULL_TO_AS_VOTED * change
        return value + (penalty * change).sum(), gradient + 2 * penalty

    bounds = [(0, None), (0, None), (None, None)]
    return minimize(loss, _AS_VOTED, jac=True, method="L-BFGS-B", bounds=bounds).x
