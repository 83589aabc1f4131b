"""The links between a trend's scores, which add up by column, and its predictions.

Scores are rows x outputs. There is one output for a number or for two classes, and otherwise one
for each class. Targets and means have the same shape.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, exprel, log_softmax, softmax, xlogy

from vicinal._tables.parsing import Floats

_MIN_CURVATURE = 1e-3  # So that rows which the trend is sure of cannot cause a huge Newton step.
# Each class takes its Newton step as if the others stood still. Together they would overshoot.
_SOFTMAX_DAMPING = 1.5
_TINY = 1e-12


class Link(ABC):
    """A link function, with the loss that a trend minimises under it."""

    name: ClassVar[str]

    @abstractmethod
    def mean(self, scores: Floats) -> Floats:
        """Return the expected targets."""

    @abstractmethod
    def intercept(self, targets: Floats) -> Floats:
        """Return the scores of the best constant prediction."""

    @abstractmethod
    def curvature(self, means: Floats, targets: Floats) -> Floats:
        """Return the loss's second derivative by the scores. Its first is means - targets."""

    @abstractmethod
    def deviance(self, scores: Floats, targets: Floats) -> float:
        """Return the loss."""

    @abstractmethod
    def slopes(self, start: Floats, end: Floats, chosen: np.ndarray) -> Floats:
        """Return the mean rate at which a prediction changes with each score, between two rows.

        The sum of ``slopes * (end - start)`` over the outputs is exactly the change in column
        `chosen` of `predictions`. So a change in the scores can be shared out by column.
        """

    def predictions(self, scores: Floats) -> Floats:
        """Return one column of numbers, or the probability of every class."""
        return self.mean(scores)

    def dispersion(self, residuals: Floats, curvatures: Floats, n_parameters: float = 0) -> float:
        """Return the variance of the noise, in units of the curvature."""
        freedom = max(len(residuals) - n_parameters, len(residuals) / 4)
        return max(float((residuals**2 / curvatures).sum()) / freedom, 1e-8)


class Identity(Link):
    """The columns' effects add up."""

    name = "identity"

    def mean(self, scores: Floats) -> Floats:
        return scores

    def intercept(self, targets: Floats) -> Floats:
        return targets.mean(axis=0)

    def curvature(self, means: Floats, targets: Floats) -> Floats:
        return np.ones_like(means)

    def deviance(self, scores: Floats, targets: Floats) -> float:
        return float(((targets - scores) ** 2).sum())

    def slopes(self, start: Floats, end: Floats, chosen: np.ndarray) -> Floats:
        return np.ones_like(start)


@dataclass(frozen=True)
class Log(Link):
    """The columns' effects multiply, as they do on prices and counts. The loss is Poisson's."""

    name = "log"
    max_score: float  # Of the largest target. Several large factors could otherwise far pass it.

    def mean(self, scores: Floats) -> Floats:
        return np.exp(np.minimum(scores, self.max_score))

    def intercept(self, targets: Floats) -> Floats:
        return np.log(targets.mean(axis=0) + _TINY)

    def curvature(self, means: Floats, targets: Floats) -> Floats:
        # The true curvature is the mean, with which a step up to a far larger target overshoots.
        return np.maximum((means + np.maximum(targets, means)) / 2, _MIN_CURVATURE)

    def deviance(self, scores: Floats, targets: Floats) -> float:
        means = self.mean(scores) + _TINY
        return float((xlogy(targets, targets / means) - targets + means).sum())

    def slopes(self, start: Floats, end: Floats, chosen: np.ndarray) -> Floats:
        low, high = np.minimum(start, end), np.maximum(start, end)
        top = np.minimum(high, self.max_score)
        rise = np.maximum(top - low, 0)
        below_the_limit = np.divide(rise, high - low, out=np.zeros_like(rise), where=rise > 0)
        return np.exp(top) * exprel(-rise) * np.where(high == top, 1, below_the_limit)


class Logit(Link):
    """The scores are the log odds of the second of two classes, or the logits of more classes."""

    name = "logit"

    def mean(self, scores: Floats) -> Floats:
        return expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)

    def predictions(self, scores: Floats) -> Floats:
        return expit(scores * [-1, 1]) if scores.shape[1] == 1 else self.mean(scores)

    def intercept(self, targets: Floats) -> Floats:
        counts = targets.sum(axis=0)  # Half a row is added, for a class that these rows lack.
        others = len(targets) - counts + 0.5 if len(counts) == 1 else len(targets)
        return np.log((counts + 0.5) / others)

    def curvature(self, means: Floats, targets: Floats) -> Floats:
        damping = 1 if means.shape[1] == 1 else _SOFTMAX_DAMPING
        return np.maximum(means * (1 - means), _MIN_CURVATURE) * damping

    def deviance(self, scores: Floats, targets: Floats) -> float:
        if scores.shape[1] == 1:
            return -float(np.log(expit(scores * (2 * targets - 1)) + _TINY).sum())
        return -float((targets * log_softmax(scores, axis=1)).sum())

    def dispersion(self, residuals: Floats, curvatures: Floats, n_parameters: float = 0) -> float:
        return 1.0

    def slopes(self, start: Floats, end: Floats, chosen: np.ndarray) -> Floats:
        # For class c, 1 / p = sum over k of exp(u_k), where u_k = score_k - score_c. Each term
        # changes by its logarithmic mean times the change in u_k, and the change in p is that of
        # 1 / p times -p_start p_end.
        n_outputs, rows = start.shape[1], np.arange(len(start))
        if n_outputs == 1:
            start, end = (np.pad(scores, [(0, 0), (1, 0)]) for scores in (start, end))
        start, end = log_softmax(start, axis=1), log_softmax(end, axis=1)
        first, second = start + end[rows, chosen, None], end + start[rows, chosen, None]
        slopes = -np.exp(np.maximum(first, second)) * exprel(-np.abs(first - second))
        slopes[rows, chosen] -= slopes.sum(axis=1)
        return slopes[:, -n_outputs:]
