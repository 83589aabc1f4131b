"""Dimension reduction: transforms that give points fewer axes, to prune by.

Each takes a point about a centre, in units of a scale, and maps it by a linear A that lengthens
nothing by more than `gain`, with a rounding of at most `error` times the point's length. For a row
x and a query q at distance D, |x| <= |q| + D, and so

    |Ax - Aq| <= (gain + error) D + 2 error |q|.

This module has the map for Manhattan distance, and `projection` has that for Euclidean distance.
"""

from collections.abc import Callable

import numpy as np

from vicinal._blas import matmul
from vicinal._jit import uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import lane_sum, load, splat
from vicinal._metrics.transforms import Transform, Transformed
from vicinal._search.engines.quantised_scan.cells import subtract_origin
from vicinal._search.points import frozen
from vicinal._search.profile import DataProfile, sample_points

_FLOAT32 = 2.0**-23  # twice the rounding unit
_UNDERFLOW = 1e-15
_SAMPLE = 2048  # rows
_FEWEST_GROUPS = 16
# The share of a neighbour's total that the groups must hold. Less will do where refinement codes,
# and not true distances, judge the extra rows.
_ENOUGH = {False: 0.76, True: 0.66}


def as_transform(
    reduce: Callable[[np.ndarray], Transformed], scale: float, gain: float, error: float
) -> Transform:
    """`reduce` gives the reduced points, and the lengths of those that it was given."""

    def apply(points: np.ndarray) -> Transformed:
        reduced, lengths = reduce(points)
        return reduced, 2.1 * error * lengths + _UNDERFLOW

    return Transform(apply, (gain + error) / scale, 1.0)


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
    while len(groups) >= 2 * _FEWEST_GROUPS:
        groups = _paired(groups, sample)
        along = np.abs(differences[:, groups].sum(axis=2)).sum(axis=1, keepdims=True)
        across = np.abs(differences).sum(axis=1, keepdims=True) - along
        along *= profile.nearer()
        if not np.median(along / (along + np.abs(across) + 1e-300)) >= _ENOUGH[refines]:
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

    return as_transform(reduce, profile.scale, 1.0, (best.shape[1] + 2) * _FLOAT32)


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
