"""Choosing a weight for each part of the coordinates, by leave-one-out.

A k-NN's error is a step function of the weights, so it is smoothed: each sampled row is predicted
from its nearest other rows, with votes that fade with distance. That loss has a gradient (the idea
of neighbourhood components analysis, held to a diagonal). It is only valid while those rows stay
the nearest, so each round moves the weights a bounded way and then searches again.

Votes fade relative to each row's own neighbourhood, as a k-NN's do. So only the ratios of the
weights matter, and a penalty on how many parts are in use can drive useless ones to nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from vicinal._metrics import resolve_metric
from vicinal._search import Corpus
from vicinal._tables.columns import Floats

Rows = NDArray[np.intp]
Loss = Callable[[Rows, Rows, Floats], tuple[float, Floats]]
"""(rows, their neighbours, the neighbours' votes) -> minus log-likelihood, and its gradient."""

_ROUNDS = 10
_STEPS = 8
_STRIDE = 1.5  # The most that a round changes the logarithm of a squared weight.
_NEIGHBOURS = 64
_SAMPLE = 4000
_CELLS = 8_000_000  # Rows x neighbours x parts held at once.
_FADE = (np.log(2.0), np.log(40.0))
_PENALTY = 3.0
_NEGLIGIBLE = 0.02


def class_loss(classes: Rows, importance: Floats) -> Loss:
    """Return the log loss of the vote for each row's own class, weighted by class."""
    floor = 0.02

    def loss(rows: Rows, neighbours: Rows, votes: Floats) -> tuple[float, Floats]:
        agrees = classes[neighbours] == classes[rows, None]
        support = (votes * agrees).sum(axis=1) + floor
        weight = importance[classes[rows]]
        weight = weight / (weight.mean() or 1.0)
        return -float((weight * np.log(support)).sum()), agrees * (-weight / support)[:, None]

    return loss


def value_loss(values: Floats) -> Loss:
    """Return the loss of the voted mean under Laplace errors: n log(mean absolute error)."""
    values = (values - values.mean()) / (values.std() or 1.0)

    def loss(rows: Rows, neighbours: Rows, votes: Floats) -> tuple[float, Floats]:
        offsets = values[neighbours] - values[rows, None]
        errors = (votes * offsets).sum(axis=1)
        sizes = np.hypot(errors, 1e-3)  # The absolute error, with its corner rounded.
        slopes = errors / sizes / sizes.mean()
        return len(rows) * float(np.log(sizes.mean())), offsets * slopes[:, None]

    return loss


def choose_weights(points: Floats, widths: list[int], loss: Loss, threads: int) -> Floats:
    """Return a weight from 0 to 1 for each part; the parts are `widths` coordinates wide."""
    if len(widths) == 1 or len(points) < 10:
        return np.ones(len(widths))
    k = min(_NEIGHBOURS, len(points) // 2)
    n_sampled = min(len(points), _SAMPLE, max(200, _CELLS // (k * len(widths))))
    random = np.random.default_rng(0)

    # The logarithms of the squared weights, then of how fast votes fade.
    settings = np.append(np.zeros(len(widths)), np.log(5.0))
    for stride in np.linspace(_STRIDE, _STRIDE / 3, _ROUNDS):
        rows = np.sort(random.choice(len(points), n_sampled, replace=False))
        scaled = points * np.repeat(np.exp(settings[:-1] / 2), widths)
        neighbours = _nearest_others(scaled, rows, k, threads)
        gaps = _squared_gaps(points, widths, rows, neighbours)
        settings = minimize(
            _objective,
            settings,
            args=(gaps, rows, neighbours, loss),
            jac=True,
            method="L-BFGS-B",
            bounds=[*((s - stride, s + stride) for s in settings[:-1]), _FADE],
            options={"maxfun": _STEPS, "maxiter": _STEPS},
        ).x
        settings[:-1] -= settings[:-1].max()
    weights = np.exp(settings[:-1] / 2)
    return np.where(weights < _NEGLIGIBLE, 0.0, weights)


def _nearest_others(points: Floats, rows: Rows, k: int, threads: int) -> Rows:
    corpus = Corpus.of(points, resolve_metric("euclidean", 2, None, points))
    found = corpus.nearest(points[rows], k + 1, threads).rows
    others_first = np.argsort(found == rows[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, others_first[:, :k], axis=1)


def _squared_gaps(points: Floats, widths: list[int], rows: Rows, neighbours: Rows) -> Floats:
    """Return each part's squared distance from each row to each neighbour: (parts, rows, k)."""
    gaps = np.empty((len(widths), *neighbours.shape))
    for gap, part in zip(gaps, np.split(points, np.cumsum(widths)[:-1], axis=1), strict=True):
        part = np.ascontiguousarray(part)
        differences = part.take(neighbours, axis=0) - part[rows, None]
        np.einsum("rkc,rkc->rk", differences, differences, out=gap)
    return gaps


def _objective(
    settings: Floats, gaps: Floats, rows: Rows, neighbours: Rows, loss: Loss
) -> tuple[float, Any]:
    """Return the penalised loss and its gradient. einsum, unlike BLAS, sums in one order."""
    squares, fade = np.exp(settings[:-1]), np.exp(settings[-1])
    distances = np.einsum("p,prk->rk", squares, gaps)
    reach = distances.mean(axis=1, keepdims=True) + 1e-12
    relative = distances / reach
    votes = np.exp(-fade * relative)
    votes /= votes.sum(axis=1, keepdims=True)
    value, by_vote = loss(rows, neighbours, votes)

    by_relative = -fade * votes * (by_vote - (by_vote * votes).sum(axis=1, keepdims=True))
    stretch = (by_relative * relative).mean(axis=1, keepdims=True)
    by_square = np.einsum("rk,prk->p", (by_relative - stretch) / reach, gaps)

    # (sum of w)^2 / (sum of w^2) counts the parts in use; its root is the penalty.
    shares = np.sqrt(squares / squares.sum())
    by_penalty = (shares - shares.sum() * shares**2) / 2
    gradient = np.append(by_square * squares + _PENALTY * by_penalty, stretch.sum() * gaps.shape[2])
    return value + _PENALTY * shares.sum(), gradient
