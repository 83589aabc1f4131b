"""Each public call of the estimators and trees, as a multiple of the search that it needs."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import vicinal
from benchmarks import data
from benchmarks.harness import Result, Run, case, cost

WITHIN = 20  # rows in a query's radius, about


def _costs(n: int) -> Iterator[Result]:
    """Narrow rows have the quickest searches, so they show the most of what is added to them."""
    rows, queries = data.synthetic("uniform", n, 3, n)
    values = 10 * rows[:, 0] + np.random.default_rng(0).normal(0, 0.5, n)
    labels, many = values.clip(0, 9).astype(int), np.arange(n) % 1000
    radius = (WITHIN / n / (4 / 3 * np.pi)) ** (1 / 3)
    plain = vicinal.NearestNeighbors(radius=radius, n_jobs=1).fit(rows)

    def fitted(kind, y=labels, **params):
        return kind(n_jobs=1, **params).fit(plain, y)

    classifier = partial(fitted, vicinal.KNeighborsClassifier)
    regressor = fitted(vicinal.KNeighborsRegressor, values)
    of_nearest = {
        "predict": classifier().predict,
        "predict, 1,000 classes by distance": classifier(many, weights="distance").predict,
        "predict, gaussian weights": classifier(weights="gaussian").predict,
        "predict, balanced classes": classifier(class_weight="balanced").predict,
        "predict, ties included": classifier(include_ties=True, tie_break="nearest").predict,
        "predict_proba": classifier().predict_proba,
        "predict_set": classifier().predict_set,
        "predict, a regressor": regressor.predict,
        "predict_interval": regressor.predict_interval,
        "unusualness": plain.unusualness,
        "kneighbors_graph": plain.kneighbors_graph,
        "score_samples": fitted(
            vicinal.LocalOutlierFactor, n_neighbors=5, novelty=True
        ).score_samples,
    }
    tree = vicinal.KDTree(rows, n_jobs=1)
    by_radius = fitted(vicinal.RadiusNeighborsClassifier, radius=radius, outlier_label=0)
    of_within = {
        "radius_neighbors": plain.radius_neighbors,
        "predict by radius": by_radius.predict,
        "two_point_correlation": partial(tree.two_point_correlation, r=np.linspace(0, radius, 20)),
    }

    def over(search, name, work, at_most):
        return cost(f"{name}, {n:,} x 3", work, search, at_most)

    nearest, within = (
        partial(f, queries) for f in (plain.kneighbors, plain.radius_neighbors_graph)
    )
    for search, calls in [(nearest, of_nearest), (within, of_within)]:
        for name, call in calls.items():
            yield over(search, name, partial(call, queries), 2)
    yield over(nearest, "explain", partial(classifier().explain, queries), 4)
    # A search for each round, of which there are about 25.
    yield over(nearest, "condense", partial(vicinal.condense, rows, labels, n_jobs=1), 25)
    for name, y, params in [
        ("10 classes", labels, {}),
        ("1,000 classes", many, {}),
        ("text labels", labels.astype(str).astype(object), {"scoring": "accuracy", "cv": 5}),
    ]:
        tune = partial(vicinal.KNeighborsClassifierCV(n_jobs=1, **params).fit, rows, y)
        yield over(partial(plain.kneighbors, None, 50), f"tuning, {name}", tune, 3)


@case(once=True)
def over_search(run: Run) -> Iterator[Result]:
    return _costs(50_000)


@case(once=True, slow=True)
def over_search_large(run: Run) -> Iterator[Result]:
    return _costs(500_000)
