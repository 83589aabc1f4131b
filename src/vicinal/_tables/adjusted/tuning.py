"""Choosing the column weights, k, the votes and the amounts of adjustment.

A held-out row is predicted just as a new row will be: with a trend that never saw it, and from
neighbours that are adjusted by that same trend.
"""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np

from vicinal._search import Nearest
from vicinal._tables.adjusted.trend_fitting import CrossValidated
from vicinal._tables.columns import NumericEncoder
from vicinal._tables.encoder import TableEncoder
from vicinal._tables.parsing import Floats
from vicinal._tables.predictor import TrainingSet
from vicinal._tables.validation import Rows
from vicinal._tables.weighting import QUICK, THOROUGH, Schedule, choose_weights

MIN_SHARE_FOR_CLASSES = 0.01  # The trend gives every class some probability, however little.
_STRENGTHS = (1.0, 0.9, 0.75, 0.5, 0.0)
_SHARES = (0.1, 0.2, 0.35, 0.5)  # The neighbours always have at least half of the say.
# The strength in each round of learning the column weights; the last is kept for the rest. It
# starts low because a column may matter at a finer scale than its curve, which is found only by way
# of the coarse effect. It stays below 1 so that the neighbours resemble the query where it matters.
_STRENGTHS_BY_ROUND = (0.0, 0.25, 0.5, 0.75)
_MIN_TRUST = 0.3  # Even useless neighbours count this much, so that the weights have a gradient.
_MIN_MISSING = 5
_MAX_PARTS_TO_BE_THOROUGH = 150  # The time grows with the parts.
# With fewer held-out rows, the weights fit those rows well enough to flatter the neighbours.
ENOUGH_FOR_ONE_SET_OF_WEIGHTS = 3_000


class Adjustment(NamedTuple):
    """How much of the trend's difference is added to a neighbour, and the trend's own say."""

    strength: float
    share: float


def targets_of(data: TrainingSet, rows: Rows | slice = slice(None)) -> Floats:
    """Return some rows' targets as one column of numbers, or an indicator for each class."""
    y = data.y[rows, None]
    return (y == np.arange(data.n_classes)).astype(np.float64) if data.n_classes else y


class _AdjustedLoss:
    """The loss of adjusted neighbours, for `choose_weights`."""

    def __init__(self, data: TrainingSet, validated: CrossValidated) -> None:
        outputs = slice(1, None) if data.n_classes == 2 else slice(None)  # One says it all.
        targets = targets_of(data)[:, outputs]
        low, span = targets.min(), np.ptp(targets) or 1.0
        self._targets = ((targets - low) / span).astype(np.float32)
        self._trends = ((validated.predictions[:, :, outputs] - low) / span).astype(np.float32)
        self._folds, self._is_squared = validated.folds, bool(data.n_classes)
        self._neighbors: Rows | None = None
        self._strengths = iter(_STRENGTHS_BY_ROUND)

    def __call__(self, rows: Rows, neighbors: Rows, votes: Floats) -> tuple[float, Floats]:
        if neighbors is not self._neighbors:  # A new round.
            strength = next(self._strengths, _STRENGTHS_BY_ROUND[-1])
            folds, self._neighbors = self._folds[rows], neighbors
            own, theirs = self._trends[folds, rows], self._trends[folds[:, None], neighbors]
            # Both are measured from the row's own trend.
            self._wanted = self._targets[rows] - own
            self._offered = self._targets[neighbors] - own[:, None]
            self._offered += strength * (own[:, None] - theirs)
        means = np.einsum("rk,rkc->rc", votes, self._offered)
        # The neighbours get the share that suits them best, so it needs no gradient.
        trust = np.clip((means * self._wanted).sum() / ((means**2).sum() + 1e-30), _MIN_TRUST, 1)
        errors = trust * means - self._wanted
        if self._is_squared:
            sizes, slopes, power = errors**2, 2 * errors, 0.5
        else:
            # Squared for small errors and absolute for large ones, so that outliers cannot steer.
            sizes = np.hypot(errors, np.abs(self._wanted).mean() + 1e-15)
            slopes, power = errors / sizes, 1.5
        total = float(sizes.sum(dtype=np.float64)) + 1e-15
        slopes = slopes * (trust * power * len(rows) / total)
        return power * len(rows) * np.log(total), np.einsum("rc,rkc->rk", slopes, self._offered)


def weighted_neighbors(
    data: TrainingSet, validated: CrossValidated, rows: Rows, k: int
) -> tuple[TableEncoder, Nearest]:
    """Choose the column weights, and find the neighbours of the held-out `rows`.

    Where those are few, each half of them gets its neighbours under weights learned on the other,
    and the weights that are returned are the mean of the two sets.
    """
    encoder, validation, threads = data.encoder, data.validation, data.threads
    points = encoder.points(data.parsed_table)
    supported = _supported_parts(data)

    def learn(among: Rows, schedule: Schedule) -> Floats:
        loss = _AdjustedLoss(data, validated)
        weights = choose_weights(points, encoder.widths, loss, validation, threads, among, schedule)
        return weights * supported if (weights * supported).any() else weights

    def search(weights: Floats, asked: Rows) -> Nearest:
        factors = weights.repeat(encoder.widths)
        return validation.nearest(points[:, factors > 0] * factors[factors > 0], asked, k, threads)

    is_odd = np.unique(validation.groups[rows], return_inverse=True)[1] % 2 == 1
    if len(rows) >= ENOUGH_FOR_ONE_SET_OF_WEIGHTS or not is_odd.any():
        weights = learn(rows, QUICK)
        return encoder.weighted(weights), search(weights, rows)
    schedule = THOROUGH if len(encoder.widths) <= _MAX_PARTS_TO_BE_THOROUGH else QUICK
    first, second = learn(rows[~is_odd], schedule), learn(rows[is_odd], schedule)
    parts = zip(search(first, rows[is_odd]), search(second, rows[~is_odd]), strict=True)
    order = np.argsort(np.argsort(~is_odd, kind="stable"))
    found = Nearest(*(np.concatenate(halves)[order] for halves in parts))
    return encoder.weighted((first + second) / 2), found


def _supported_parts(data: TrainingSet) -> np.ndarray:
    """Mark every part but the marks for missing values that too few rows have to be judged."""
    supported = []
    for column in data.encoder.columns:
        supported += [True] * len(column.widths)
        if isinstance(column, NumericEncoder) and column.has_missing:
            supported[-1] = bool(
                np.isnan(data.parsed_table[column.name].values).sum() >= _MIN_MISSING
            )
    return np.array(supported)


def best_adjustment(
    own_trends: Floats, truth: Floats, mean_targets: Floats, mean_trends: Floats
) -> tuple[float, Adjustment]:
    """Return the least mean squared error over the amounts of adjustment, and those amounts.

    The arguments have a row for each query: its own trend and target, then its neighbours' means.
    """
    # The error is linear in these three, so their products give it for any amounts.
    terms = np.array([own_trends - truth, mean_targets - own_trends, own_trends - mean_trends])
    span = float(np.abs(terms).max()) or 1.0
    terms = terms.reshape(3, -1) / span
    products = np.einsum("ar,br->ab", terms, terms) / len(truth)
    least_share = MIN_SHARE_FOR_CLASSES if truth.shape[1] > 1 else 0.0
    tried = np.array(list(product(_STRENGTHS, (least_share, *_SHARES))))
    strengths, trusts = tried[:, 0], 1 - tried[:, 1]
    factors = np.array([np.ones(len(tried)), trusts, trusts * strengths])
    errors = np.einsum("at,ab,bt->t", factors, products, factors)
    return float(errors.min()) * span * span, Adjustment(*tried[errors.argmin()].tolist())
