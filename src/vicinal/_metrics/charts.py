"""Changes of coordinates under which a plain norm bounds a distance from below.

A chart places each row at a point such that, for a row and a query at `distance` as the formula
computes it, and with all rounding included,

    norm(point - query_point) <= stretch * distance**power + slack[query]

so that an engine may skip whatever is farther than that in the chart. Charts only ever rule rows
out; no returned distance comes from one. Below, ``u`` is the rounding unit, ``d`` the number of
columns, and ``p`` and ``q`` are the points of the row and the query.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vicinal._metrics.formulas import mean_step

_EPSILON = float(np.finfo(np.float64).eps)  # 2u
# Squares lost to underflow shorten a Euclidean length by far less than this.
_UNDERFLOW = 1e-150

Placed = tuple[np.ndarray, np.ndarray]


class Chart(NamedTuple):
    """`place` maps rows to their points and their slack as queries."""

    place: Callable[[np.ndarray], Placed]
    stretch: float
    power: float


def _rounding(n_columns: int) -> float:
    """Over twice the relative error of a sum of `n_columns` terms, each of a few operations."""
    return (n_columns + 16) * _EPSILON


def stacked(base: Chart | None, top: Chart) -> Chart:
    """`top`, whose distance is the norm between points, applied to the points of `base`."""
    if base is None:
        return top

    def place(rows: np.ndarray) -> Placed:
        points, slack = base.place(rows)
        points, more = top.place(points)
        return points, top.stretch * slack + more

    return Chart(place, top.stretch * base.stretch, base.power)


def unchanged(n_columns: int, stretch: float, power: float) -> Chart:
    """The rows themselves, for a distance that is a multiple or the square of their norm."""

    def place(rows: np.ndarray) -> Placed:
        return rows, np.full(len(rows), _UNDERFLOW)

    return Chart(place, stretch * (1 + _rounding(n_columns)), power)


def scaled(rows: np.ndarray, scales: np.ndarray) -> Chart:
    """Each axis multiplied by its scale.

    Placing moves each coordinate by at most 2u of itself, and |p| <= |q| + |p - q|, so
    |p - q| (1 - 2u) <= distance + 4u |q|. The 1-norm of q is at least any other.
    """
    origin = _middle(rows)

    def place(rows: np.ndarray) -> Placed:
        points = rows - origin
        points *= scales
        return points, 4 * _EPSILON * np.einsum("ij->i", np.abs(points)) + _UNDERFLOW

    return Chart(place, 1 + _rounding(len(scales)), 1.0)


def whitened(rows: np.ndarray, factor: np.ndarray) -> Chart:
    """Rows multiplied by the factor F of a Mahalanobis distance.

    In any order of summation, F @ v is off by at most (d + 1) u |F| @ |v|, whose length is at
    most ``(d + 1) u |v| @ lengths`` for the lengths of F's columns. That is paid for the row, for
    the query, and in the formula for their gap, which is no larger than the two together.
    """
    origin, lengths = _middle(rows), np.linalg.norm(factor, axis=0)
    rounding = _rounding(len(lengths))
    farthest = (np.abs(rows - origin) @ lengths).max()

    def place(rows: np.ndarray) -> Placed:
        centred = rows - origin
        return centred @ factor.T, rounding * (farthest + np.abs(centred) @ lengths) + _UNDERFLOW

    return Chart(place, 1 + rounding, 1.0)


def directions(n_columns: int, view: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Chart:
    """Rows, as `view` shows them, scaled to length 1; a zero row stays at the origin.

    For unit vectors |p - q|**2 = 2 (1 - cosine), and the origin is at 1 from them all. The
    formula's cosine is off by at most `_rounding`; float32 moves each point by at most 2**-24.
    """
    slack = math.sqrt(2 * _rounding(n_columns)) + 2.0**-22

    def place(rows: np.ndarray) -> Placed:
        from vicinal._metrics.lengths import normalise

        points, shown = np.empty(rows.shape, np.float32), np.ascontiguousarray(view(rows)).view()
        shown.flags.writeable = False
        normalise(shown, points)
        return points, np.full(len(rows), slack)

    return Chart(place, math.sqrt(2) * (1 + _EPSILON), 0.5)


def centred(rows: np.ndarray) -> np.ndarray:
    """Rows less their means, bit for bit as the correlation formula takes them."""
    return (rows.astype(np.float64) - rows[:, :1]) - mean_step(rows.T)[:, None]


def present(rows: np.ndarray) -> np.ndarray:
    """Rows as sets. Their cosine, |A & B| / sqrt(|A| |B|), is at least |A & B| / |A | B|."""
    return (rows != 0).view(np.uint8)


def globe() -> Chart:
    """Places on the unit sphere, where a chord is never longer than its arc.

    Angles are at most 2 pi, so each coordinate and the formula's chord are off by some tens of u.
    """

    def place(rows: np.ndarray) -> Placed:
        latitude, longitude = np.array(rows.T, dtype=np.float64, order="C")
        parallel = np.cos(latitude)
        axes = parallel * np.cos(longitude), parallel * np.sin(longitude), np.sin(latitude)
        return np.stack(axes, axis=1), np.full(len(rows), 256 * _EPSILON)

    return Chart(place, 1 + _rounding(3), 1.0)


def _middle(rows: np.ndarray) -> np.ndarray:
    """A point amid the rows. Any would be correct; a near one keeps the slack small."""
    return np.median(rows[:: 1 + len(rows) // 64].astype(np.float64), axis=0)
