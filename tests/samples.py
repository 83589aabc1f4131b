"""Awkward data and small helpers, shared by the tests of the metrics and the searches."""

import numpy as np
from numpy.testing import assert_array_equal

from vicinal._metrics import resolve_metric
from vicinal._search import Index

SHAPES = ["normal", "ties", "duplicates", "constant", "outliers", "offset", "clusters"]


def awkward(shape, n_rows, n_columns, seed, dtype=np.float64):
    """Rows of one of the `SHAPES` that trip up a neighbour search."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n_rows, n_columns))
    if shape == "ties":
        rows = rng.integers(0, 3, rows.shape).astype(float)
    elif shape == "duplicates":
        rows = rows[rng.integers(0, min(4, n_rows), n_rows)]
    elif shape == "constant":
        rows[:, ::2] = 7
    elif shape == "outliers":
        rows[rng.random(rows.shape) < 0.02] *= 1e9
    elif shape == "offset":
        rows[:, 0] += 1.7e9 if dtype == np.float64 else 1e3
    elif shape == "clusters":
        rows = rows * 1e-6 + rng.integers(0, 2, rows.shape)
    if np.dtype(dtype).kind != "f":
        rows = (rows * 40).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return rows.astype(dtype)


def falling(n_rows, n_columns, power, seed=0):
    """Rows whose variance falls off along their principal axes, none of which is a column."""
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(n_columns, n_columns)))[0]
    scales = np.arange(1.0, n_columns + 1) ** -power
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns)) * scales @ turn + 1


def settings(name, n_columns):
    """A metric's name and parameters, for a label such as "minkowski:3" or "canberra:w"."""
    name, _, p = name.partition(":")
    rng = np.random.default_rng(n_columns)
    scales = 10 ** rng.uniform(-2, 2, n_columns)
    mixing = rng.normal(size=(n_columns + 2, n_columns)) * scales
    if p == "w":
        return name, {"w": scales * (np.arange(n_columns) != 1)}
    return {
        "minkowski": ("minkowski", {"p": float(p or 2)}),
        "weighted": ("minkowski", {"p": float(p or 2), "w": scales * (np.arange(n_columns) != 1)}),
        "seuclidean": ("seuclidean", {"V": scales}),
        "mahalanobis": ("mahalanobis", {"VI": mixing.T @ mixing}),
    }.get(name, (name, {}))


def on_the_globe(rows):
    """The first two columns, folded into latitudes and longitudes."""
    return np.arcsin(np.sin(rows[:, [0, -1]].astype(float))) * [1, 2]


def index_of(rows, metric="euclidean", algorithm="auto", leaf_size=30, **params):
    return Index.of(rows, resolve_metric(metric, 2, params, rows), algorithm, leaf_size)


def assert_within_equal(found, expected):
    """Compare a flat radius result with the lists that `reference.within` gives."""
    distances, rows = expected
    assert_array_equal(np.diff(found.offsets), [len(line) for line in rows])
    assert_array_equal(found.rows, np.concatenate(rows))
    assert_array_equal(found.distances, np.concatenate(distances))
