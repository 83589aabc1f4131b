"""Whole calls of other packages' estimators, with `vicinal.accel` and without it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from imblearn import over_sampling, under_sampling
from sklearn import cluster, feature_selection, impute, manifold, neighbors, semi_supervised

from benchmarks.harness import Result, Run, case, compare
from vicinal import accel

# For each set, a radius that holds a few tens of rows.
RADII = {"letter": 3.0, "shuttle": 3.0, "cities": 0.3, "building": 0.15}


def gain(label: str, call: Callable[[], Any], at_least: float) -> Result:
    def accelerated() -> None:
        accel.install()
        try:
            call()
        finally:
            accel.uninstall()

    return compare(label, accelerated, {"scikit-learn": call}, at_least=at_least)


def labelled(run: Run, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a set's rows, and its ten largest classes with the rest as one more."""
    arrays = run.load(name)
    _, codes, counts = np.unique(arrays["y"], return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return arrays["X"].astype(np.float64), np.minimum(ranks[codes], 10)


def fitted(kind: Any, method: str, *data: Any, **settings: Any) -> Callable[[], Any]:
    """Return a call that makes a new estimator, so that nothing is left from the last."""
    return lambda: getattr(kind(**settings), method)(*data)


@case(once=True)
def searches_inside(run: Run) -> Iterator[Result]:
    for name, radius in RADII.items():
        X, y = labelled(run, name)
        some = np.where(np.arange(len(y)) % 10, -1, y)
        calls = {
            "DBSCAN": fitted(cluster.DBSCAN, "fit", X, eps=radius),
            "LabelSpreading": fitted(semi_supervised.LabelSpreading, "fit", X, some, kernel="knn"),
            "TomekLinks": fitted(under_sampling.TomekLinks, "fit_resample", X, y),
            "EditedNearestNeighbours": fitted(
                under_sampling.EditedNearestNeighbours, "fit_resample", X, y
            ),
        }
        for label, call in calls.items():
            yield gain(f"{label} on {name}", call, at_least=3)


def other_calls(X: np.ndarray, y: np.ndarray) -> dict[str, Callable[[], Any]]:
    few, fewer = slice(1500), slice(300)
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X)
    wide = cluster.estimate_bandwidth(X[fewer])

    def row_by_row() -> None:
        tree = neighbors.KDTree(X)
        for row in X[fewer]:
            tree.query(row[None], 5)

    return {
        "SMOTE": fitted(over_sampling.SMOTE, "fit_resample", X, y < 3),
        "NearMiss": fitted(under_sampling.NearMiss, "fit_resample", X, y < 3),
        "CondensedNearestNeighbour": fitted(
            under_sampling.CondensedNearestNeighbour, "fit_resample", X[fewer], y[fewer] < 3
        ),
        "DBSCAN, wide radius": fitted(cluster.DBSCAN, "fit", X[:6000], eps=wide),
        "MeanShift": fitted(cluster.MeanShift, "fit", X, bandwidth=wide, seeds=X[:12]),
        "OPTICS": fitted(cluster.OPTICS, "fit", X[fewer]),
        "HDBSCAN": fitted(cluster.HDBSCAN, "fit", X[few], copy=True),
        "Isomap": fitted(manifold.Isomap, "fit", X[fewer], n_neighbors=30),
        "LocalOutlierFactor": fitted(neighbors.LocalOutlierFactor, "fit", X),
        "KernelDensity": fitted(neighbors.KernelDensity, "fit", X),
        "mutual_info_regression": partial(
            feature_selection.mutual_info_regression, X[:, :2], X[:, -1]
        ),
        "KNNImputer": fitted(impute.KNNImputer, "fit_transform", gappy[few]),
        "KDTree.query, row by row": row_by_row,
    }


@case(once=True)
def none_is_slower(run: Run) -> Iterator[Result]:
    for name, n_rows in (("letter", 200), ("letter", 20_000), ("building", 20_000)):
        X, y = labelled(run, name)
        chosen = np.random.default_rng(0).permutation(len(X))[:n_rows]
        for label, call in other_calls(X[chosen], y[chosen]).items():
            # A call that is left to scikit-learn comes out at 1, give or take the noise.
            yield gain(f"{label}, up to {n_rows:,} rows of {name}", call, at_least=0.95)
