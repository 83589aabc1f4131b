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
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from vicinal._tables.copies import row_hashes
from vicinal._tables.parsing import Floats
from vicinal._tables.validation import Rows, Validation

Loss = Callable[[Rows, Rows, Floats], tuple[float, Floats]]
"""(rows, their neighbours, the neighbours' votes) -> minus log-likelihood, and its gradient."""


class Schedule(NamedTuple):
    """How long to search for the weights."""

    rounds: int  # Each finds the neighbours again.
    steps: int  # Evaluations of the loss in a round.
    stride: float  # The most that a round changes the logarithm of a squared weight.
    n_neighbours: int


THOROUGH = Schedule(8, 8, 1.8, 64)
QUICK = Schedule(6, 5, 2.0, 48)  # Half the time; more useless columns keep some weight.

_MIN_NEIGHBOURS = 5
_SAMPLE = 2500
_CELLS = 8_000_000  # Rows x neighbours x parts held at once.
_FADE = (np.log(2.0), np.log(8.0))  # Faster, and too few votes count to tell signal from luck.
_PENALTY = 1.5
_LEAST_SUPPORT = 0.05  # So that a few hopeless rows cannot steer the weights.
_LEAST_REACH = 1e-5
_NEGLIGIBLE = 0.15  # In neighbourhood radii.
_MAX_LOOKED_UP = 512  # Distinct points in a part.
_DIFFERENCES_AT_ONCE = 1 << 17  # Few enough to stay in the processor's cache.
_MANY_PARTS = 100  # With more, each round leaves out those that have become hopeless.
_HOPELESS = 0.15  # Of the largest weight.


def class_loss(classes: Rows, importance: Floats) -> Loss:
    """Return the log loss of the vote for each row's own class, weighted by class."""

    def loss(rows: Rows, neighbours: Rows, votes: Floats) -> tuple[float, Floats]:
        agrees = classes[neighbours] == classes[rows, None]
        support = (votes * agrees).sum(axis=1).astype(float) + _LEAST_SUPPORT
        weight = importance[classes[rows]]
        weight = weight / (weight.mean() or 1.0)
        return -float((weight * np.log(support)).sum()), agrees * (-weight / support).astype(
            votes.dtype
        )[:, None]

    return loss


def value_loss(values: Floats) -> Loss:
    """Return the loss of the voted mean under Laplace errors: n log(mean absolute error)."""
    values = (values - values.mean()) / (values.std() or 1.0)

    def loss(rows: Rows, neighbours: Rows, votes: Floats) -> tuple[float, Floats]:
        own = values.astype(votes.dtype)
        offsets = own.take(neighbours) - own[rows, None]
        errors = np.einsum("rk,rk->r", votes, offsets).astype(float)
        sizes = np.hypot(errors, 1e-3)  # The absolute error, with its corner rounded.
        slopes = errors / sizes / sizes.mean()
        return len(rows) * float(np.log(sizes.mean())), offsets * slopes.astype(votes.dtype)[
            :, None
        ]

    return loss


def choose_weights(
    points: Floats,
    widths: list[int],
    loss: Loss,
    validation: Validation,
    threads: int,
    among: Rows | None = None,
    schedule: Schedule = QUICK,
) -> Floats:
    """Return a weight for each part, scaled so that a usual neighbourhood has a radius of 1.

    The parts lie side by side in `points`, and are `widths` coordinates wide. If `among` is
    given, only those rows are predicted; `validation` must be able to hold them out.
    """
    k = min(schedule.n_neighbours, len(points) // 2, validation.max_neighbors)
    if len(widths) == 1 or k < _MIN_NEIGHBOURS:
        return np.ones(len(widths))
    among = validation.sample(len(points)) if among is None else among
    random = np.random.default_rng(0)
    weights, parts, sizes = np.zeros(len(widths)), np.arange(len(widths)), np.array(widths)
    blocks = [_Part(block) for block in np.split(points, sizes.cumsum()[:-1], axis=1)]

    # The logarithms of the squared weights of `parts`, then of how fast votes fade.
    settings = np.append(np.zeros(len(parts)), np.log(5.0))
    for stride in np.linspace(schedule.stride, schedule.stride / 3, schedule.rounds):
        if len(parts) > _MANY_PARTS:
            kept = settings[:-1] > 2 * np.log(_HOPELESS)
            points, parts, sizes = points[:, kept.repeat(sizes)], parts[kept], sizes[kept]
            settings = settings[np.append(kept, True)]
        n_sampled = min(len(among), _SAMPLE, max(200, _CELLS // (k * len(parts))))
        rows = np.sort(random.choice(among, n_sampled, replace=False))
        scaled = points * np.repeat(np.exp(settings[:-1] / 2), sizes)
        neighbours = validation.nearest(scaled, rows, k, threads).rows
        by_part = np.empty((len(parts), *neighbours.shape), np.float32)
        for squared, part in zip(by_part, parts, strict=True):
            squared[:] = blocks[part].squared_distances(rows, neighbours)
        settings = minimize(
            _objective,
            settings,
            args=(by_part, rows, neighbours, loss),
            jac=True,
            method="L-BFGS-B",
            bounds=[*((s - stride, s + stride) for s in settings[:-1]), _FADE],
            options={"maxfun": schedule.steps, "maxiter": schedule.steps},
        ).x
        settings[:-1] -= settings[:-1].max()
    squares = np.exp(settings[:-1])
    sharpness = _sharpness(squares, _distances(squares, by_part)[1])
    weights[parts] = np.where(sharpness < _NEGLIGIBLE * min(1, sharpness.max()), 0.0, sharpness)
    return weights


class _Part:
    """Some coordinates that share a weight. Float32 is enough to steer by, and twice as fast."""

    def __init__(self, coordinates: Floats) -> None:
        self._coordinates = np.ascontiguousarray(coordinates, np.float32)
        self._table = None
        if coordinates.shape[1] > 1:
            # A category has few distinct points, so their distances can be looked up.
            self._codes, hashes = pd.factorize(row_hashes(coordinates.T))
            if len(hashes) <= _MAX_LOOKED_UP:
                points = np.empty((len(hashes), coordinates.shape[1]))
                points[self._codes] = coordinates
                self._table = cdist(points, points, "sqeuclidean").astype(np.float32)

    def squared_distances(self, rows: Rows, neighbours: Rows) -> np.ndarray:
        """Return the squared distance from each of `rows` to each of its `neighbours`."""
        if self._table is not None:
            starts = self._codes[rows, None] * len(self._table)
            return self._table.take(starts + self._codes.take(neighbours))
        points, squared = self._coordinates, np.empty(neighbours.shape, np.float32)
        step = max(1, _DIFFERENCES_AT_ONCE // (neighbours.shape[1] * points.shape[1]))
        for start in range(0, len(rows), step):
            some = slice(start, start + step)
            differences = points.take(neighbours[some], axis=0) - points[rows[some], None]
            np.einsum("rkc,rkc->rk", differences, differences, out=squared[some])
        return squared


def _distances(squares: Floats, by_part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared distances, and each row's reach: their mean, kept above 0."""
    squares = squares.astype(by_part.dtype)
    distances = np.einsum("p,prk->rk", squares, by_part)  # Unlike BLAS, it sums in one order.
    return distances, distances.mean(axis=1, keepdims=True) + _LEAST_REACH * squares.sum()


def _sharpness(squares: Floats, reach: Floats) -> Floats:
    """Return how many usual neighbourhoods fit into a typical difference in each part."""
    return np.sqrt(squares / np.exp(np.log(reach).mean(dtype=float)))


def _objective(
    settings: Floats, by_part: np.ndarray, rows: Rows, neighbours: Rows, loss: Loss
) -> tuple[float, Floats]:
    """Return the penalised loss, and its gradient by the chain rule (``by_x`` is d/dx)."""
    squares, fade = np.exp(settings[:-1]), float(np.exp(settings[-1]))
    distances, reach = _distances(squares, by_part)
    relative = distances / reach
    votes = np.exp(-fade * relative)
    votes /= votes.sum(axis=1, keepdims=True)
    value, by_vote = loss(rows, neighbours, votes)
    sharpness = _sharpness(squares, reach)
    penalty = _PENALTY * np.log1p(sharpness).sum()

    by_relative = -fade * votes * (by_vote - (by_vote * votes).sum(axis=1, keepdims=True))
    by_log_fade = (by_relative * relative).sum(axis=1, keepdims=True)
    by_own_log_square = _PENALTY * sharpness / (1 + sharpness) / 2
    by_reach = -(by_log_fade + float(by_own_log_square.sum()) / len(rows)) / reach
    by_distance = by_relative / reach + by_reach / by_part.shape[2]
    by_square = (
        np.einsum("rk,prk->pr", by_distance.astype(by_part.dtype), by_part).sum(axis=1, dtype=float)
        + _LEAST_REACH * by_reach.sum()
    )
    return value + penalty, np.append(by_square * squares + by_own_log_square, by_log_fade.sum())
