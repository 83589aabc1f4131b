"""Checking the arguments of the tree's methods."""

import os
from typing import Any

import numpy as np

from vicinal._search import thread_count

_MOST_EPS = 2.0**-44  # an eps admits the points that miss a radius by rounding, and no others


def as_points(values: Any) -> np.ndarray:
    """Real numbers as a float64 array."""
    points = np.asarray(values)
    if points.dtype.kind == "c":
        raise TypeError("KDTree does not work with complex data.")
    return points.astype(np.float64, order="C", copy=False)


def check_finite(points: np.ndarray, name: str) -> None:
    if not np.isfinite(points).all():
        raise ValueError(f"{name} must be finite: drop or fill the points with NaN or infinity.")


def check_choice(output_type: str, choices: tuple[str, ...]) -> None:
    if output_type not in choices:
        raise ValueError(f"Invalid output type {output_type!r}: choose from {', '.join(choices)}.")


def ranks_of(k: Any) -> tuple[int, np.ndarray | None]:
    """How many neighbours to find; and for a list, which of them to return, counting from 0."""
    if type(k) is int and k > 0:
        return k, None
    ranks = np.asarray(k)
    is_numeric = ranks.dtype.kind in "iuf" and ranks.ndim <= 1 and ranks.size
    if not is_numeric or not ((ranks >= 1) & (ranks == np.floor(ranks))).all():
        raise ValueError(f"k must be an integer or a sequence of integers, from 1 up; got {k!r}.")
    return int(ranks.max()), ranks.astype(np.intp) - 1 if ranks.ndim else None


def radius_of(r: Any, eps: float) -> Any:
    return r * (1 + min(eps, _MOST_EPS)) if eps > 0 else r


def threads_of(workers: int | None) -> int:
    if workers == -1 and os.cpu_count() is None:
        raise NotImplementedError("Cannot determine the number of CPUs: give workers a number.")
    if workers is not None and workers < 1 and workers != -1:
        raise ValueError(f"Invalid number of workers {workers}: give -1, or a number from 1 up.")
    return thread_count(workers)


def weights_of(weights: Any, n_points: int) -> np.ndarray | None:
    values = None if weights is None else as_points(weights)
    if values is not None and values.shape != (n_points,):
        raise ValueError(f"Give a weight for each of the {n_points} points; got {values.shape}.")
    return values


def box_sizes(boxsize: Any, rows: np.ndarray) -> np.ndarray:
    sizes = as_points(boxsize)
    if sizes.shape not in ((), (1,), rows.shape[1:]) or not ((sizes >= 0) & (sizes < np.inf)).all():
        raise ValueError(
            f"boxsize must be one size, or one for each of the {rows.shape[1]} axes, where 0 marks "
            f"an axis that does not wrap; got {boxsize!r}."
        )
    sizes = np.full(rows.shape[1], sizes)
    for axis in np.flatnonzero(sizes):
        if rows[:, axis].min(initial=0) < 0 or rows[:, axis].max(initial=0) >= sizes[axis]:
            raise ValueError(
                f"Some data lie outside the periodic box, [0, {sizes[axis]:g}) on axis {axis}. "
                "Wrap them first, with data % boxsize."
            )
    return sizes
