"""Choosing a weight for each part of the coordinates, by leave-one-out.

A k-NN's error is a step function of the weights, so it is smoothed: each sampled row is predicted
from its nearest other rows, with votes that fade with distance. That loss has a gradient (the idea
of neighbourhood components analysis, held to a diagonal). It is only valid while those rows stay
the nearest, so each round moves the weights a bounded way and then searches again.

Votes fade relative to each row's own neighbourhood, as a k-NN's do. So only the ratios of the
weights matter, and a penalty on how finely each part divides the rows drives useless ones to 0.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from vicinal._metrics import resolve_metric
from vicinal._search import Corpus
from vicinal._tables.parsing import Floats

Rows = NDArray[np.intp]
Loss = Callable[[Rows, Rows, Floats], tuple[float, Floats]]
"""(rows, their neighbours, the neighbours' votes) -> minus log-likelihood, and its gradient."""

_ROUNDS = 10
_STEPS = 8
_STRIDE = 1.5  # The most that a round changes the logarithm of a squared weight.
_NEIGHBOURS = 64
_SAMPLE = 4000
_CELLS = 8_000_000  # Rows x neighbours x parts held at once.
_FADE = (np.log(2.0), np.log(8.0))  # Faster, and too few votes count to tell signal from luck.
_PENALTY = 1.5
_LEAST_SUPPORT = 0.05  # So that a few hopeless rows cannot steer the weights.
_LEAST_REACH = 1e-5
_NEGLIGIBLE = 0.15  # In neighbourhood radii.
_MANY_PARTS = 100  # With more, each round leaves out those that have become hopeless.
_HOPELESS = 0.15  # Of the largest weight.


def class_loss(classes: Rows, importance: Floats) -> Loss:
    """Return the log loss of the vote for each row's own class, weighted by class."""

    def loss(rows: Rows, neighbours: Rows, votes: Floats) -> tuple[float, Floats]:
        agrees = classes[neighbours] == classes[rows, None]
        support = (votes * agrees).sum(axis=1) + _LEAST_SUPPORT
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
    """Return a weight for each part, scaled so that a usual neighbourhood has a radius of 1.

    The parts lie side by side in `points`, and are `widths` coordinates wide.
    """
    if len(widths) == 1 or len(points) < 10:
        return np.ones(len(widths))
    k, random = min(_NEIGHBOURS, len(points) // 2), np.random.default_rng(0)
    weights, parts, sizes = np.zeros(len(widths)), np.arange(len(widths)), np.array(widths)

    # The logarithms of the squared weights of `parts`, then of how fast votes fade.
    settings = np.append(np.zeros(len(parts)), np.log(5.0))
    for stride in np.linspace(_STRIDE, _STRIDE / 3, _ROUNDS):
        if len(parts) > _MANY_PARTS:
            kept = settings[:-1] > 2 * np.log(_HOPELESS)
            points, parts, sizes = points[:, kept.repeat(sizes)], parts[kept], sizes[kept]
            settings = settings[np.append(kept, True)]
        n_sampled = min(len(points), _SAMPLE, max(200, _CELLS // (k * len(parts))))
        rows = np.sort(random.choice(len(points), n_sampled, replace=False))
        scaled = points * np.repeat(np.exp(settings[:-1] / 2), sizes)
        neighbours = _nearest_others(scaled, rows, k, threads)
        gaps = _squared_gaps(points, sizes, rows, neighbours)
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
    squares = np.exp(settings[:-1])
    sharpness = _sharpness(squares, _distances(squares, gaps)[1])
    weights[parts] = np.where(sharpness < _NEGLIGIBLE * min(1, sharpness.max()), 0.0, sharpness)
    return weights


def _nearest_others(points: Floats, rows: Rows, k: int, threads: int) -> Rows:
    corpus = Corpus.of(points, resolve_metric("euclidean", 2, None, points))
    found = corpus.nearest(points[rows], k + 1, threads).rows
    others_first = np.argsort(found == rows[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, others_first[:, :k], axis=1)


def _squared_gaps(points: Floats, widths: Rows, rows: Rows, neighbours: Rows) -> Floats:
    """Return each part's squared distance from each row to each neighbour: (parts, rows, k)."""
    gaps = np.empty((len(widths), *neighbours.shape))
    for gap, part in zip(gaps, np.split(points, np.cumsum(widths)[:-1], axis=1), strict=True):
        part = np.ascontiguousarray(part)
        differences = part.take(neighbours, axis=0) - part[rows, None]
        np.einsum("rkc,rkc->rk", differences, differences, out=gap)
    return gaps


def _distances(squares: Floats, gaps: Floats) -> tuple[Floats, Floats]:
    """Return the squared distances, and each row's reach: their mean, kept above 0."""
    distances = np.einsum("p,prk->rk", squares, gaps)  # Unlike BLAS, it sums in one order.
    return distances, distances.mean(axis=1, keepdims=True) + _LEAST_REACH * squares.sum()


def _sharpness(squares: Floats, reach: Floats) -> Floats:
    """Return how many usual neighbourhoods fit into a typical difference in each part."""
    return np.sqrt(squares / np.exp(np.log(reach).mean()))


def _objective(
    settings: Floats, gaps: Floats, rows: Rows, neighbours: Rows, loss: Loss
) -> tuple[float, Floats]:
    """Return the penalised loss, and its gradient by the chain rule (``by_x`` is d/dx)."""
    squares, fade = np.exp(settings[:-1]), np.exp(settings[-1])
    distances, reach = _distances(squares, gaps)
    relative = distances / reach
    votes = np.exp(-fade * relative)
    votes /= votes.sum(axis=1, keepdims=True)
    value, by_vote = loss(rows, neighbours, votes)
    sharpness = _sharpness(squares, reach)
    penalty = _PENALTY * np.log1p(sharpness).sum()

    by_relative = -fade * votes * (by_vote - (by_vote * votes).sum(axis=1, keepdims=True))
    by_log_fade = (by_relative * relative).sum(axis=1, keepdims=True)
    by_own_log_square = _PENALTY * sharpness / (1 + sharpness) / 2
    by_reach = -(by_log_fade + by_own_log_square.sum() / len(rows)) / reach
    by_distance = by_relative / reach + by_reach / gaps.shape[2]
    by_square = np.einsum("rk,prk->p", by_distance, gaps) + _LEAST_REACH * by_reach.sum()
    return value + penalty, np.append(by_square * squares + by_own_log_square, by_log_fade.sum())
