"""Dimension reduction for Euclidean distance: a few principal axes, and the length of the rest.

Let A project on the axes, let g be a little more than its gain, and let B^2 = g^2 I - A'A. Then
|Av|^2 + |Bv|^2 = g^2 |v|^2 for every v, and by the triangle inequality

    |Ax - Aq|^2 + (|Bx| - |Bq|)^2 <= g^2 |x - q|^2.

So the point (Ax, |Bx|) serves as `reduction` asks. Its last coordinate is the square root of
g^2 |x|^2 - |Ax|^2. The excess of g keeps that away from zero, where a root would magnify the
rounding without bound.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from vicinal._blas import matmul
from vicinal._jit import int64, jittable, uint64
from vicinal._jit.bytewise import CODE_COST
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import convert, greater, lane_sum, lesser, load, multiply_add, splat, store
from vicinal._metrics.transforms import Transform, Transformed
from vicinal._search.engines.quantised_scan.cells import subtract_origin
from vicinal._search.engines.quantised_scan.reduction import as_transform
from vicinal._search.points import frozen
from vicinal._search.profile import DataProfile, sample_points

_PANEL, _ROWS, _BLOCK = 16, 4, 64  # axes and rows multiplied at once, and rows centred at once
_DEPTH = 64  # terms in one float32 sum, whose rounding grows with their number
_EXCESS = 0.003  # of g^2 over the gain's square
_MOST_AXES = 192
_FAR = 1e3  # usual distances from the centre, to which a sample's values are clipped
_QUERIES = 32  # of the sample, on which each number of axes is tried
_AMPLE = 0.95  # where the axes hold this share of a neighbour's total, the rest would add nothing
_WORTHWHILE = 0.75  # of the cost of scanning all the axes


class Costs(NamedTuple):
    """Of a scan, for each row, in units of one 8-bit code under AVX-512."""

    scoring: float  # beyond its codes
    passing: float  # of checking a row that passes
    per_column: float  # the same, for each of its columns
    early_passes: float  # times as many rows pass as would if the final limit were known at once


RESIDUAL_COSTS, GLOBAL_COSTS = Costs(24, 10_000, 16, 2.5), Costs(16, 4000, 3, 3)


def projected(all_points: np.ndarray, profile: DataProfile, costs: Costs) -> Transform | None:
    """The projection that makes a scan cheapest, or None where all let too many rows pass."""
    # The more rows there are, the more care the choice can repay.
    size, steps = np.clip([profile.n_rows // 12, profile.n_rows // 25_000], [1536, 1], [8192, 4])
    sample = sample_points(all_points, size, seed=1)
    sample -= profile.centre
    sample /= profile.scale
    choosing, trying = np.array_split(sample.clip(-_FAR, _FAR, out=sample).astype(float32), 2)
    axes = _principal_axes(choosing, steps)
    count, keeps_rest = _cheapest(axes, trying, profile.nearer(len(trying)), costs)
    if not count:
        return None
    axes = axes[:, :count].copy()
    axes[:, count - keeps_rest :] = 0
    panels = axes.reshape(len(axes), -1, _PANEL).transpose(1, 0, 2).copy()
    # No eigenvalue exceeds the largest row sum.
    exact = axes.astype(np.float64)
    square = max(float(np.abs(matmul(exact.T, exact)).sum(axis=1).max()), 1) + 1e-9
    # Each coordinate is off by at most one rounding for each term of the sums that give it, of
    # terms that add up to no more than the point's length.
    error = (_DEPTH + len(axes) / _DEPTH + 8) * 2.0**-24 * count**0.5 * square
    if keeps_rest:
        # The rest's square is off by under 2.5 error |x|^2, and is at least _EXCESS |x|^2.
        square, error = square + _EXCESS, error * (1 + 2.5 / _EXCESS**0.5)

    def reduce(points: np.ndarray) -> Transformed:
        reduced, lengths = np.empty((len(points) + _ROWS, count), float32), np.empty(len(points))
        centred = np.zeros((_BLOCK, -(-len(axes) // 8) * 8), float32)
        frame = profile.centre, 1 / profile.scale
        _project(frozen(points), *frame, panels, square * keeps_rest, centred, reduced, lengths)
        return reduced[: len(points)], lengths * 1.01

    return as_transform(reduce, profile.scale, square**0.5, error)


@np.errstate(all="ignore")
def _cheapest(
    axes: np.ndarray, sample: np.ndarray, nearer: float, costs: Costs
) -> tuple[int, bool]:
    """How many coordinates to keep, or 0 for all; and whether the last is the rest's length.

    Each number is tried on a sample that had no part in choosing the axes.
    """
    d, most = axes.shape
    moved = matmul(sample, axes).astype(np.float64)
    squares = np.einsum("ij,ij->i", sample, sample).astype(np.float64)
    scores = squares - 2 * matmul(sample, sample[:_QUERIES].T).T
    np.fill_diagonal(scores, np.inf)
    differences = sample[:_QUERIES] - sample[scores.argmin(axis=1)]
    totals = np.einsum("ij,ij->i", differences, differences)
    along = np.cumsum(matmul(differences, axes) ** 2, axis=1, dtype=np.float64)
    # Among all the rows, neighbours are nearer than in the sample, but only along the axes kept.
    limits = np.abs(totals[:, None] - along) + along * nearer**2
    best = _WORTHWHILE * (CODE_COST * d + costs.scoring), 0, False
    bounds = np.zeros((_QUERIES, len(sample)))
    for count in range(_PANEL, most + 1, _PANEL):
        some = moved[:, count - _PANEL : count]
        lengths = np.einsum("ij,ij->i", some, some)
        bounds += lengths[:_QUERIES, None] + lengths - 2 * matmul(some[:_QUERIES], some.T)
        squares = squares - lengths
        rests, limit = np.sqrt(np.abs(squares)), limits[:, count - 1, None]
        passed = np.count_nonzero(bounds + (rests[:_QUERIES, None] - rests) ** 2 <= limit, axis=1)
        # A query's own row and its nearest would pass any bound.
        share = np.maximum(passed - 2, 0).mean() / len(sample)
        checking = costs.early_passes * share * (costs.passing + costs.per_column * d)
        cost = CODE_COST * count + costs.scoring + checking
        held = np.median(along[:, count - 1] * nearer**2 / limit[:, 0])
        best = min(best, (cost, count, bool(held < _AMPLE)))
    return best[1:]


def _principal_axes(sample: np.ndarray, steps: int) -> np.ndarray:
    """Orthonormal columns in float32, most variance first, by subspace iteration from the rows."""
    count = min(_MOST_AXES, sample.shape[1] * 2 // 3, len(sample) // 8) // _PANEL * _PANEL
    # Rows count by their direction alone, so that outliers choose no axes.
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))[:, None]
    sample = sample / np.maximum(lengths, 1e-15)
    inside = matmul(sample, sample[:count].T)
    for _ in range(steps):
        span = _orthonormal(matmul(sample.T, inside).astype(np.float64))
        inside = matmul(sample, span.astype(float32))
    # More steps within that span are cheap, and put its axes nearly in order.
    covariance, turn = matmul(inside.T, inside).astype(np.float64), np.eye(count)
    for _ in range(2 + steps):
        turn = _orthonormal(matmul(covariance, turn))
    return matmul(span, turn).astype(float32)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """Gram-Schmidt, taking the longest column left at each step. Dependent ones become zero.

    It works on the columns' dot products, as a pivoted Cholesky factorisation. LAPACK's routines
    would wake BLAS's threads.
    """
    count = columns.shape[1]
    # For each column, and then for each new axis: its dot products with the columns, and the
    # combination of them that it is.
    old = np.hstack([matmul(columns.T, columns), np.eye(count)])
    new, squares = np.zeros_like(old), old.diagonal().copy()
    negligible = 1e-11 * squares.max()
    for step in range(count):
        longest = squares.argmax()
        if not squares[longest] > negligible:
            break
        new[step] = (old[longest] - new[:step, longest] @ new[:step]) / squares[longest] ** 0.5
        squares -= new[step, :count] ** 2
    return matmul(columns, new[:, count:].T)


@kernel
def _project(
    points: np.ndarray,
    centre: np.ndarray,
    per_scale: float,
    panels: np.ndarray,
    square: float,
    centred: np.ndarray,
    reduced: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Centre, scale and multiply, a block at a time. `square` is g^2, or 0 to keep no rest."""
    width = reduced.shape[1]
    for first in range(0, len(points), _BLOCK):
        size = lesser(_BLOCK, len(points) - first)
        for i in range(size):
            subtract_origin(centre, per_scale, points[first + i], centred[i])
        for panel in range(len(panels)):
            for i in range(0, size, _ROWS):
                at = (first + i) * width + panel * _PANEL
                _multiply_four(centred[i:], panels[panel], reduced, at)
        for i in range(size):
            whole = _square(centred[i])
            lengths[first + i] = np.sqrt(whole)
            if square:
                rest = square * whole - _square(reduced[first + i])
                reduced[first + i, width - 1] = np.sqrt(greater(rest, 0.0))


@jittable
def _multiply_four(rows: np.ndarray, panel: np.ndarray, into: np.ndarray, at: int) -> None:
    e = f = g = h = zero = splat(float32(0), _PANEL)
    for begin in range(0, len(panel), _DEPTH):
        a = b = c = d = zero
        for j in range(uint64(begin), uint64(lesser(begin + _DEPTH, len(panel)))):
            axes = load(panel, int64(j) * _PANEL, _PANEL)
            a, b = multiply_add(axes, rows[0, j], a), multiply_add(axes, rows[1, j], b)
            c, d = multiply_add(axes, rows[2, j], c), multiply_add(axes, rows[3, j], d)
        e, f, g, h = e + a, f + b, g + c, h + d
    for sums in (e, f, g, h):
        store(into, at, sums)
        at += into.shape[1]


@jittable
def _square(values: np.ndarray) -> float:
    """The squared length, in float64, of a multiple of eight values."""
    squares = splat(0.0, 8)
    for axis in range(0, len(values), 8):
        some = convert(load(values, axis, 8), np.float64)
        squares = multiply_add(some, some, squares)
    return lane_sum(squares)
