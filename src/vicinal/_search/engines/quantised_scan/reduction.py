"""Dimension reduction: transforms that give points fewer axes, to prune by.

Each takes a point about a centre, in units of a scale, and maps it by a linear A that lengthens
nothing by more than `gain`, with a rounding of at most `error` times the point's length. For a row
x and a query q at distance D, |x| <= |q| + D, and so

    |Ax - Aq| <= (gain + error) D + 2 error |q|.
"""

from collections.abc import Callable

import numpy as np

from vicinal._blas import matmul
from vicinal._jit import int64, uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import lane_sum, lesser, load, multiply_add, splat, store
from vicinal._metrics.transforms import Transform, Transformed
from vicinal._search.engines.quantised_scan.cells import subtract_origin
from vicinal._search.points import frozen
from vicinal._search.profile import DataProfile, sample_points

_FLOAT32 = 2.0**-23  # twice the rounding unit
_UNDERFLOW = 1e-15
_PANEL, _ROWS, _BLOCK = 16, 4, 64
_SAMPLE, _MOST_AXES = 2048, 128
# The share of a neighbour's total that the axes kept should hold: at best, and at least. Less will
# do where refinement codes, and not true distances, judge the extra rows.
_AMPLE = 0.95
_ENOUGH, _ENOUGH_POOLED = {False: 0.68, True: 0.4}, {False: 0.76, True: 0.66}


def _transform(
    reduce: Callable[[np.ndarray], Transformed], scale: float, gain: float, error: float
) -> Transform:
    """`reduce` gives the reduced points, and the lengths of those that it was given."""

    def apply(points: np.ndarray) -> Transformed:
        reduced, lengths = reduce(points)
        return reduced, 2.1 * error * lengths + _UNDERFLOW

    return Transform(apply, (gain + error) / scale, 1.0)


def projected(all_points: np.ndarray, profile: DataProfile, refines: bool) -> Transform | None:
    """Euclidean points on a few principal axes, or None where neighbours differ along too many."""
    axes = _principal_axes(sample_points(all_points, _SAMPLE, seed=1) - profile.centre)
    along = np.cumsum(matmul(profile.differences, axes) ** 2, axis=1)[:, _PANEL - 1 :: _PANEL]
    across = np.einsum("ij,ij->i", profile.differences, profile.differences)[:, None] - along
    shares = _shares(along, across, profile, 2)
    if not shares[-1] >= _ENOUGH[refines]:
        return None
    count = _PANEL * (1 + int(np.argmax(shares >= min(_AMPLE, shares[-1]))))
    axes = axes[:, :count].astype(np.float32)
    panels = axes.reshape(len(axes), -1, _PANEL).transpose(1, 0, 2).copy()

    def reduce(points: np.ndarray) -> Transformed:
        reduced, lengths = np.empty((len(points) + _ROWS, count), np.float32), np.empty(len(points))
        differences = np.zeros((_BLOCK, -(-len(axes) // 8) * 8), np.float32)
        _project(
            frozen(points), profile.centre, 1 / profile.scale, panels, differences, reduced, lengths
        )
        return reduced[: len(points)], lengths * 1.01

    # No eigenvalue exceeds the largest row sum. Each of the sums that give a point is off by at
    # most one rounding per term, of terms that add up to no more than the point's length.
    exact = axes.astype(np.float64)
    gain = float(np.sqrt(np.abs(matmul(exact.T, exact)).sum(axis=1).max())) * (1 + 1e-9)
    return _transform(reduce, profile.scale, gain, (len(axes) + 4) * _FLOAT32 * count**0.5 * 0.6)


def pooled(all_points: np.ndarray, profile: DataProfile, refines: bool) -> Transform | None:
    """Manhattan points on sums of axes that rise and fall together, as |a + b| <= |a| + |b|."""
    sample = (sample_points(all_points, _SAMPLE, seed=1) - profile.centre) / profile.scale
    # Outliers are tamed, so that they choose no groups.
    sample = np.cbrt((sample - np.median(sample[:65], axis=0)).clip(-2, 2)).astype(np.float32)
    # An extra axis of zeros fills up the last group.
    sample, differences = (
        np.pad(values, [(0, 0), (0, 1)]) for values in (sample, profile.differences)
    )
    groups, best = np.arange(len(profile.centre))[:, None], None
    while len(groups) >= 2 * _PANEL:
        groups = _paired(groups, sample)
        along = np.abs(differences[:, groups].sum(axis=2)).sum(axis=1, keepdims=True)
        across = np.abs(differences).sum(axis=1, keepdims=True) - along
        if not _shares(along, across, profile, 1)[0] >= _ENOUGH_POOLED[refines]:
            break
        best = groups.astype(np.uint32)
    if best is None:
        return None

    def reduce(points: np.ndarray) -> Transformed:
        reduced, lengths = np.empty((len(points), len(best)), np.float32), np.empty(len(points))
        differences = np.zeros(len(profile.centre) // 8 * 8 + 8, np.float32)
        _pool(
            frozen(points), profile.centre, 1 / profile.scale, best, differences, reduced, lengths
        )
        return reduced, lengths * 1.01

    return _transform(reduce, profile.scale, 1.0, (best.shape[1] + 2) * _FLOAT32)


def _shares(along: np.ndarray, across: np.ndarray, profile: DataProfile, power: int) -> np.ndarray:
    """The usual share of a neighbour's total that each choice of axes holds."""
    # Among all the rows, neighbours are nearer than in the sample, but only along the axes kept.
    along = along * min(1.0, 8 * profile.share) ** (power / max(profile.dimension, 1))
    return np.median(along / (along + np.abs(across) + 1e-300), axis=0)


def _paired(groups: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Join groups of axes two by two, the most alike first."""
    if len(groups) % 2:
        groups = np.vstack([groups, np.full_like(groups[0], sample.shape[1] - 1)])
    sums = sample.T[groups].sum(axis=1)
    sums -= sums.mean(axis=1, keepdims=True)
    sums /= np.linalg.norm(sums, axis=1, keepdims=True) + 1e-30
    likeness = np.nan_to_num(matmul(sums, sums.T))
    np.fill_diagonal(likeness, -np.inf)
    pairs, taken = [], np.zeros(len(groups), bool)
    for group in np.argsort(-likeness.max(axis=1)):
        if not taken[group]:
            partner = np.where(taken, -np.inf, likeness[group]).argmax()
            taken[group] = taken[partner] = True
            pairs.append((group, partner))
    return groups[np.array(pairs)].reshape(len(pairs), -1)


@kernel
def _pool(
    points: np.ndarray,
    centre: np.ndarray,
    per_scale: float,
    groups: np.ndarray,
    differences: np.ndarray,
    reduced: np.ndarray,
    lengths: np.ndarray,
) -> None:
    for i in range(len(points)):
        subtract_origin(centre, per_scale, points[i], differences)
        sizes = splat(np.float32(0), 8)
        for axis in range(0, len(differences), 8):
            sizes = sizes + abs(load(differences, axis, 8))
        lengths[i] = lane_sum(sizes)
        for group in range(len(groups)):
            total = np.float32(0)
            for pair in range(uint64(groups.shape[1] // 2)):
                total += (
                    differences[groups[group, pair + pair]]
                    + differences[groups[group, pair + pair + uint64(1)]]
                )
            reduced[i, group] = total


def _principal_axes(sample: np.ndarray) -> np.ndarray:
    """Orthonormal columns, most variance first: one step of subspace iteration, from the rows."""
    count = min(_MOST_AXES, sample.shape[1] // 3) // _PANEL * _PANEL
    # Rows count by their direction alone, so that outliers choose no axes.
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))[:, None]
    sample = (sample / np.maximum(lengths, 1e-150)).clip(-1, 1).astype(np.float32)
    span = _orthonormal(matmul(sample.T, matmul(sample, sample[:count].T)).astype(np.float64))
    inside = matmul(sample, span.astype(np.float32))
    # More steps within that span are cheap, and put its axes nearly in order.
    covariance, turn = matmul(inside.T, inside).astype(np.float64), np.eye(count)
    for _ in range(3):
        turn = _orthonormal(matmul(covariance, turn))
    return matmul(span, turn)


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
    differences: np.ndarray,
    reduced: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Centre, scale and multiply in one pass, a block at a time."""
    width = reduced.shape[1]
    for first in range(0, len(points), _BLOCK):
        size = lesser(_BLOCK, len(points) - first)
        for i in range(size):
            subtract_origin(centre, per_scale, points[first + i], differences[i])
            squares = splat(np.float32(0), 8)
            for axis in range(0, differences.shape[1], 8):
                squares = squares + load(differences[i], axis, 8) * load(differences[i], axis, 8)
            lengths[first + i] = np.sqrt(lane_sum(squares))
        for panel in range(len(panels)):
            for i in range(0, size, _ROWS):
                a = b = c = d = splat(np.float32(0), _PANEL)
                four, columns = differences[i:], panels[panel]
                for j in range(uint64(len(centre))):
                    axes = load(columns, int64(j) * _PANEL, _PANEL)
                    a, b = multiply_add(axes, four[0, j], a), multiply_add(axes, four[1, j], b)
                    c, d = multiply_add(axes, four[2, j], c), multiply_add(axes, four[3, j], d)
                at = (first + i) * width + panel * _PANEL
                for sums in (a, b, c, d):
                    store(reduced, at, sums)
                    at += width
