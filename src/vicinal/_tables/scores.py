"""The figures that describe predictions beside the truth."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata
from scipy.stats import t as student

from vicinal._tables.parsing import Floats
from vicinal._tables.predictor import Prediction


class Estimate(NamedTuple):
    """A mean, and half the width of its 95% confidence interval."""

    mean: float
    margin: float

    @classmethod
    def of(cls, values: Floats, weights: Floats, groups: np.ndarray) -> Estimate:
        """Average some rows' values. A group counts as one observation, since its rows agree."""
        mean = float(np.average(values, weights=weights))
        totals = np.bincount(np.unique(groups, return_inverse=True)[1], weights * (values - mean))
        if len(totals) < 2:
            return cls(mean, np.inf)
        error = np.hypot.reduce(totals) / weights.sum() * np.sqrt(len(totals) / (len(totals) - 1))
        return cls(mean, float(student.ppf(0.975, len(totals) - 1) * error))


def row_losses(estimates: Floats, y: np.ndarray) -> Floats:
    """Return each number's absolute error, or the Brier score of each row of probabilities."""
    if estimates.ndim == 1:
        return np.abs(estimates - y)
    return np.einsum("rc,rc->r", estimates, estimates) - 2 * estimates[np.arange(len(y)), y] + 1


def prediction_losses(prediction: Prediction, y: np.ndarray) -> Floats:
    """Return `row_losses` of a prediction of either kind."""
    probabilities = prediction.probabilities
    return row_losses(prediction.values if probabilities is None else probabilities, y)


def area_under_curve(probabilities: Floats, positive: np.ndarray) -> float | None:
    """Return the area under the ROC curve, or None if the rows are all of one class."""
    n_positive, n_negative = positive.sum(), (~positive).sum()
    if not n_positive or not n_negative:
        return None
    mean_rank = rankdata(probabilities)[positive].mean()
    return float((mean_rank - (n_positive + 1) / 2) / n_negative)
