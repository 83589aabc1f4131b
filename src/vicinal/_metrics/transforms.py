"""Changes of coordinates under which a plain norm bounds a distance from below.

A transform maps each row to a point such that, for a row and a query at `distance` as the formula
computes it, and with all rounding included,

    norm(point - query_point) <= transform.reach(distance, slack[query])

so that an engine may skip whatever is farther than that. Transforms only ever rule rows out; no
returned distance comes from one. Below, ``u`` is the rounding unit, ``d`` the number of columns,
and ``p`` and ``q`` are the points of the row and the query.

This module holds the transforms that several metrics share. The rest are beside their metric.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import jittable

EPSILON = float(np.finfo(np.float64).eps)  # 2u
# Squares lost to underflow shorten a Euclidean length by far less than this.
UNDERFLOW = 1e-150
# Added to a distance under a relative transform, to cover all rounding in up to 32 columns.
RELATIVE_ROOM = 2.0**-37
# The squares of float32 rows are added in float32 this many at a time, and then in float64.
_FLOAT32_RUN = 128

# The points of some rows, and their slack as queries.
Transformed = tuple[np.ndarray, np.ndarray]


class Transform(NamedTuple):
    """`apply` maps rows to their points and their slack as queries.

    The reach is ``stretch * distance**power + slack``. That of a `relative` transform is instead
    `relative_reach`, with the slack, which must be above 0, as its scale.
    """

    apply: Callable[[np.ndarray], Transformed]
    stretch: float
    power: float
    relative: bool = False
    # If known, the converse of `reach`: a norm up to which rows are surely within the distances.
    surely_within: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    @np.errstate(all="ignore")
    def reach(self, distances: Any, slack: Any) -> Any:
        """The largest norm between the points of a row and a query that are this far apart."""
        if not self.relative:
            return self.stretch * distances**self.power + slack
        return relative_reach(distances, slack)


@jittable
def relative_reach(distance: Any, scale: Any) -> Any:
    """`scale` times distance / (1 - distance), with room for rounding; infinite from 1 on."""
    widened = distance + RELATIVE_ROOM
    return scale * widened / np.maximum(1.0 - widened, 0.0)


def rounding(n_columns: int) -> float:
    """Over twice the relative error of a sum of `n_columns` terms, each of a few operations."""
    return (n_columns + 16) * EPSILON


def middle(rows: np.ndarray) -> np.ndarray:
    """A point amid the rows. Any would be correct; a near one keeps the slack small."""
    return np.median(rows[:: 1 + len(rows) // 64].astype(np.float64), axis=0)


def stacked(base: Transform | None, top: Transform) -> Transform:
    """`top`, whose distance is the norm between points, applied to the points of `base`."""
    if base is None:
        return top

    def apply(rows: np.ndarray) -> Transformed:
        points, slack = base.apply(rows)
        points, more = top.apply(points)
        return points, top.stretch * slack + more

    return Transform(apply, top.stretch * base.stretch, base.power)


def unchanged(n_columns: int, stretch: float, power: float) -> Transform:
    """The rows themselves, for a distance that is a multiple or the square of their norm."""

    def apply(rows: np.ndarray) -> Transformed:
        return rows, np.full(len(rows), UNDERFLOW)

    return Transform(apply, stretch * (1 + rounding(n_columns)), power)


def scaled(rows: np.ndarray, scales: np.ndarray, power: float = 1.0) -> Transform:
    """Each axis multiplied by its scale.

    That moves each coordinate by at most 2u of itself, and |p| <= |q| + |p - q|, so
    |p - q| (1 - 2u) <= distance + 4u |q|. The 1-norm of q is at least any other.
    """
    origin = middle(rows)

    def apply(rows: np.ndarray) -> Transformed:
        points = rows - origin
        points *= scales
        return points, 4 * EPSILON * np.einsum("ij->i", np.abs(points)) + UNDERFLOW

    return Transform(apply, 1 + rounding(len(scales)), power)


def directions(n_columns: int, view: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Transform:
    """Rows, as `view` shows them, scaled to length 1 in float32; a zero row stays at the origin.

    For unit vectors |p - q|**2 = 2 (1 - cosine), and the origin is at 1 from them all. The
    formula's cosine is off by at most `rounding`. In units of 2**-24, a length from float32 sums
    of n squares is off by at most n / 2 + 1, and the scaling moves each point by 2 more.
    """
    moved = (min(n_columns, _FLOAT32_RUN) / 2 + 4) * 2.0**-24
    slack = math.sqrt(2 * rounding(n_columns)) + 2 * moved

    def apply(rows: np.ndarray) -> Transformed:
        return _normalised(view(rows)), np.full(len(rows), slack)

    return Transform(apply, math.sqrt(2) * (1 + EPSILON), 0.5)


@np.errstate(all="ignore")
def _normalised(rows: np.ndarray) -> np.ndarray:
    """Each row over its length, in float32."""
    if rows.dtype.kind != "f":
        rows = rows.astype(np.float32)  # which holds every integer type that rows are stored in
    squares = np.zeros(len(rows))
    step = _FLOAT32_RUN if rows.dtype == np.float32 else rows.shape[1]
    for start in range(0, rows.shape[1], step):
        run = rows[:, start : start + step]
        squares += np.einsum("ij,ij->i", run, run)
    points = np.empty(rows.shape, np.float32)
    np.multiply(rows, (1 / np.sqrt(squares)).astype(rows.dtype)[:, None], out=points)
    extreme = ~((squares > 1e-30) & (squares < 1e30))
    if extreme.any():
        # These squares may have overflowed or vanished. Over its largest value, a row's cannot.
        some = rows[extreme].astype(np.float64)
        largest = np.abs(some).max(axis=1, keepdims=True)
        some /= largest + (largest == 0)
        points[extreme] = some / np.maximum(np.linalg.norm(some, axis=1, keepdims=True), 1)
    return points
