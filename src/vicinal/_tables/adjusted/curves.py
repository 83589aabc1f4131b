"""Fitting one curve for each feature, by backfitting with automatic smoothness.

A curve is a value at each point of its feature's grid, joined by straight lines. Its prior is
Gaussian, with a covariance that sums a few shapes: straight, smooth, rough and so on. Each sweep
takes a Newton step on every curve in turn, and moves the variance of each shape towards the value
of greatest marginal likelihood (the Fellner-Schall update). So a straight relation gets a straight
line, a step gets a step, and noise gets nothing, with no search over settings.

No matrix here is large enough for BLAS to share among threads, so their number changes no bit.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from vicinal._tables.adjusted.features import Feature
from vicinal._tables.adjusted.links import Identity, Link, Logit
from vicinal._tables.parsing import Floats

_MIN_SWEEPS, _MAX_SWEEPS = 10, 24
_CONVERGED = 0.003  # A sweep that lowers the deviance by a smaller share is the last.
# The first sweeps take part of each step, so that correlated columns share an effect, and it does
# not all go to the first of them.
_FIRST_STEP_SIZES = (0.15, 0.3, 0.5, 0.7)
_MOMENTUM = 0.8  # Backfitting alone is slow where columns are correlated.
_MAX_STEP = 2.0  # On a log scale, beyond which the quadratic model of the loss is far off.
_TOLERATED_RISE = 1.02  # Smoothing may raise the deviance a little. More is an overshoot.
_MAX_HALVINGS = 6
_START_VARIANCE, _START_VARIANCE_OF_LOGITS, _MAX_VARIANCE = 0.02, 0.1, 50.0
_VARIANCE_CHANGE = (0.3, 3.0)  # The least and the greatest factor in one update.
_MIN_EVIDENCE = 1.0  # A curve that explains less than the noise in one row is dropped.
_MIN_SHARE_EXPLAINED = 1e-5  # So is one this small beside the others, where there is no noise.
_MAX_STANDARDIZED_RANGE = 30


class Curves(NamedTuple):
    """An additive model, and its scores for the rows that it was fitted on."""

    intercept: Floats
    values: list[Floats]  # For each feature, grid points x outputs.
    scores: Floats

    def towards(self, other: Curves, share: float) -> Curves:
        """Return the model that lies `share` of the way to another."""

        def mix(mine: Floats, theirs: Floats) -> Floats:
            return mine + share * (theirs - mine)

        values = list(map(mix, self.values, other.values))
        return Curves(mix(self.intercept, other.intercept), values, mix(self.scores, other.scores))


def interpolation_matrix(positions: Floats, size: int) -> sparse.csr_array:
    """Return the rows x grid points matrix that turns a curve into its value for each row."""
    lower = positions.astype(np.int32)
    fractions, starts = positions - lower, np.arange(len(positions) + 1, dtype=np.int32)
    if not fractions.any():
        return sparse.csr_array((np.ones(len(lower)), lower, starts), (len(lower), size))
    points = np.column_stack([lower, np.minimum(lower + 1, size - 1)]).ravel()
    shares = np.column_stack([1 - fractions, fractions]).ravel()
    return sparse.csr_array((shares, points, 2 * starts), (len(lower), size))


class _Smoother(ABC):
    """Estimates one feature's curve from the residuals, and learns its prior on the way."""

    variances: Floats
    masses: Floats  # The sum of the curvatures at each grid point.

    def __init__(self, positions: Floats, size: int) -> None:
        self.to_rows = interpolation_matrix(positions, size)
        self.to_grid = self.to_rows.T
        self.n_parameters = 0.0

    def set_curvatures(self, curvatures: Floats) -> None:
        """Take the loss's second derivative for each row and output."""
        self.masses = self.to_grid @ curvatures

    def centered(self, curve: Floats) -> Floats:
        """Return a curve less its mean, which belongs to the intercept."""
        return curve - (curve * self.masses).sum(axis=0) / self.masses.sum(axis=0)

    @abstractmethod
    def estimate(self, curve: Floats, residuals: Floats, dispersion: float) -> Floats:
        """Return the posterior mean of the curve, given the residuals that `curve` leaves."""

    def _update_variances(self, observed: Floats, expected: Floats) -> None:
        """Scale each variance by how much of its shape the data show, over what it predicts."""
        self.n_parameters = float((expected * self.variances).sum())
        factors = np.clip((observed + 1e-12) / (expected + 1e-12), *_VARIANCE_CHANGE)
        self.variances = np.minimum(self.variances * factors, _MAX_VARIANCE)


class _CategorySmoother(_Smoother):
    """Each label has an effect of its own, which shrinks towards 0 if its rows are few."""

    def __init__(self, positions: Floats, size: int, variance: float) -> None:
        super().__init__(positions, size)
        self.variances = np.array([variance])

    def estimate(self, curve: Floats, residuals: Floats, dispersion: float) -> Floats:
        totals = (self.to_grid @ residuals + self.masses * self.centered(curve)) / dispersion
        precisions = self.masses / dispersion
        shrinkage = 1 / (1 + precisions * self.variances)
        duals = shrinkage * totals
        estimate = self.variances * duals
        expected = shrinkage * precisions * (1 - self.masses / self.masses.sum(axis=0))
        self._update_variances((duals**2).sum(), expected.sum())
        return estimate


class _NumberSmoother(_Smoother):
    """Values at nearby knots are alike, to a degree that is learned."""

    def __init__(self, positions: Floats, knots: Floats, variance: float) -> None:
        super().__init__(positions, len(knots) + 1)
        lower = positions.astype(np.int32)
        fractions, starts = positions - lower, np.arange(len(lower) + 1, dtype=np.int32)
        overlaps = fractions * (1 - fractions)
        self._to_overlaps = sparse.csc_array((overlaps, lower, starts), self.to_grid.shape)
        self._shapes = _prior_shapes(knots, self.to_grid @ np.ones(len(lower)))
        self.variances = np.full(len(self._shapes), variance)

    def set_curvatures(self, curvatures: Floats) -> None:
        super().set_curvatures(curvatures)
        # The Hessian, for each output, is tridiagonal until the intercept is projected out.
        masses, overlaps = self.masses.T, (self._to_overlaps @ curvatures).T
        points = np.arange(masses.shape[1])
        hessian = masses[:, :, None] * (masses / -masses.sum(axis=1, keepdims=True))[:, None]
        hessian[:, points, points] += masses - overlaps - overlaps[:, points - 1]
        hessian[:, points[1:], points[:-1]] += overlaps[:, :-1]
        hessian[:, points[:-1], points[1:]] += overlaps[:, :-1]
        self._hessian = hessian

    def estimate(self, curve: Floats, residuals: Floats, dispersion: float) -> Floats:
        totals = (self.to_grid @ residuals).T[:, :, None] + self._hessian @ curve.T[:, :, None]
        covariance = np.einsum("s,sab->ab", self.variances, self._shapes)
        system = self._hessian @ covariance + dispersion * np.eye(len(covariance))
        solved = np.linalg.solve(system, np.concatenate([totals, self._hessian], axis=2))
        duals = solved[:, :, 0]
        observed = np.einsum("ab,sab->s", duals.T @ duals, self._shapes)
        expected = np.einsum("ab,sab->s", solved[:, :, 1:].sum(axis=0), self._shapes)
        self._update_variances(observed, expected)
        return covariance @ duals.T


def _prior_shapes(knots: Floats, counts: Floats) -> Floats:
    """Return covariances over the grid, given the number of rows at each of its points."""
    counts = counts[:-1] + 1e-9

    def standardized(line: Floats) -> Floats:
        line = (line - line[0]) / (np.ptp(line) or 1.0)
        line -= np.average(line, weights=counts)
        deviation = np.sqrt(np.average(line**2, weights=counts))
        return line / max(deviation, 1 / _MAX_STANDARDIZED_RANGE)

    values, ranks = standardized(knots), standardized(counts.cumsum() - counts / 2)
    middle = (values + ranks) / 2
    distances = np.abs(middle[:, None] - middle)
    # The factors make the rougher shapes start out as the less likely.
    shapes = np.zeros((6, len(knots) + 1, len(knots) + 1))
    shapes[0, :-1, :-1] = np.outer(values, values)  # Straight in the value.
    shapes[1, :-1, :-1] = np.outer(ranks, ranks) * 0.5  # Straight in the rank.
    shapes[2, :-1, :-1] = (1 + distances) * np.exp(-distances)  # Smooth (Matern 3/2).
    shapes[3, :-1, :-1] = np.exp(-distances / 2) * 0.3  # Rough, with steps (Matern 1/2).
    shapes[4, :-1, :-1] = np.eye(len(knots)) * 0.03  # Each knot on its own.
    shapes[5, -1, -1] = 1  # A missing value.
    return shapes


def fit_curves(
    features: list[Feature], positions: Floats, targets: Floats, link: Link, design_effect: float
) -> Curves:
    """Fit an additive model to targets of about unit size. A useless curve is all zeros.

    So many rows as `design_effect` count as one observation.
    """
    variance = _START_VARIANCE_OF_LOGITS if isinstance(link, Logit) else _START_VARIANCE
    smoothers: list[_Smoother] = [
        _CategorySmoother(where, feature.size, variance)
        if feature.knots is None
        else _NumberSmoother(where, feature.knots, variance)
        for feature, where in zip(features, positions, strict=True)
    ]
    intercept = link.intercept(targets)
    flat = [np.zeros((feature.size, len(intercept))) for feature in features]
    model = start = Curves(intercept, flat, np.tile(intercept, (len(targets), 1)))
    if not features:
        return model
    deviance = start_deviance = link.deviance(model.scores, targets)

    for sweep in range(_MAX_SWEEPS):
        previous, previous_deviance = model, deviance
        model, dispersion = _sweep(start, smoothers, targets, link, design_effect, sweep)
        for _ in range(_MAX_HALVINGS):
            deviance = link.deviance(model.scores, targets)
            if deviance <= _TOLERATED_RISE * start_deviance:
                break
            model = model.towards(start, 0.5)
        if sweep + 1 >= _MIN_SWEEPS and deviance >= (1 - _CONVERGED) * previous_deviance:
            break
        start, start_deviance = model, deviance
        if sweep >= len(_FIRST_STEP_SIZES):
            ahead = model.towards(previous, -_MOMENTUM)
            if (ahead_deviance := link.deviance(ahead.scores, targets)) < deviance:
                start, start_deviance = ahead, ahead_deviance

    return _pruned(model, smoothers, dispersion)


def _pruned(model: Curves, smoothers: list[_Smoother], dispersion: float) -> Curves:
    """Flatten the curves that explain next to nothing, so that their columns need not be read."""
    intercept, values, scores = model.intercept, list(model.values), model.scores
    centered = [each.centered(curve) for each, curve in zip(smoothers, values, strict=True)]
    explained = [(c**2 * each.masses).sum() for each, c in zip(smoothers, centered, strict=True)]
    least = max(_MIN_EVIDENCE * dispersion, _MIN_SHARE_EXPLAINED * sum(explained))
    for place in np.flatnonzero(np.less(explained, least)):
        intercept = intercept + (values[place] - centered[place])[0]
        scores = scores - smoothers[place].to_rows @ centered[place]
        values[place] = np.zeros_like(values[place])
    return Curves(intercept, values, scores)


def _sweep(
    model: Curves,
    smoothers: list[_Smoother],
    targets: Floats,
    link: Link,
    design_effect: float,
    number: int,
) -> tuple[Curves, float]:
    """Improve each curve once, under one quadratic model of the loss. Return the dispersion too."""
    means, is_linear = link.mean(model.scores), isinstance(link, Identity)
    first_residuals, curvatures = targets - means, link.curvature(means, targets)
    n_parameters = sum(smoother.n_parameters for smoother in smoothers)
    dispersion = design_effect * link.dispersion(first_residuals, curvatures, n_parameters)
    step_size = _FIRST_STEP_SIZES[number] if number < len(_FIRST_STEP_SIZES) else 1.0

    shift = first_residuals.sum(axis=0) / curvatures.sum(axis=0)
    residuals, values = first_residuals - curvatures * shift, []
    for smoother, curve in zip(smoothers, model.values, strict=True):
        if number == 0 or not is_linear:
            smoother.set_curvatures(curvatures)
        step = step_size * smoother.centered(
            smoother.estimate(curve, residuals, dispersion) - curve
        )
        if not is_linear:
            step *= _MAX_STEP / max(np.abs(step).max(), _MAX_STEP)
        values.append(curve + step)
        residuals -= curvatures * (smoother.to_rows @ step)
    scores = model.scores + (first_residuals - residuals) / curvatures
    return Curves(model.intercept + shift, values, scores), dispersion
