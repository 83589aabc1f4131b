"""Tuning, conformal answers, explanations and prototypes: how good, and at what cost."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import kstest, spearmanr
from sklearn import neighbors
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split

import vicinal
from benchmarks import data
from benchmarks.harness import Result, Run, case, cost, describe, race, seconds

CONFIDENCES = (0.8, 0.9, 0.95, 0.99)
WEIGHTS = ["uniform", "distance"]


def _diamonds(run: Run) -> list[np.ndarray]:
    """Return the rows, queries, prices and true prices of a random split, standardised."""
    table = pd.get_dummies(pd.read_csv(run.path("diamonds.csv")), dtype=float)
    prices = table.pop("price").to_numpy()
    rows, queries, *targets = train_test_split(table.to_numpy(), prices, random_state=0)
    return [*data.standardised(rows, queries), *targets]


@case
def tuning(run: Run) -> Iterator[Result]:
    letter = run.load("letter")
    rows, labels = letter["X"].astype(float), letter["y"]
    tuner = vicinal.KNeighborsClassifierCV(weights=WEIGHTS, cv=5, n_jobs=run.threads)
    ours = min(seconds(partial(tuner.fit, rows, labels)) for _ in range(4))

    # The whole grid takes minutes. Its cost rises evenly with k, so two values around the middle
    # stand for all 50.
    grid = {"n_neighbors": [13, 38], "weights": WEIGHTS}
    peer = neighbors.KNeighborsClassifier(n_jobs=run.threads)
    search = GridSearchCV(peer, grid, cv=5, refit=False)
    theirs = 25 * seconds(partial(search.fit, rows, labels))
    detail = describe({"vicinal": ours, "GridSearchCV": theirs}) + " (from 2 of 50 values of k)"
    label = "tuning on letter, k 1-50 x 2 weightings x 5 folds"
    yield Result(label, theirs / ours, detail, at_least=100)


@case(once=True)
def tuning_cost(run: Run) -> Iterator[Result]:
    letter = run.load("letter")
    rows, labels = letter["X"], letter["y"]
    tuner = vicinal.KNeighborsClassifierCV(weights=WEIGHTS, cv=5, n_jobs=1).fit(rows, labels)
    grid = {"n_neighbors": [1, 4, 50], "weights": WEIGHTS}
    refitted = GridSearchCV(vicinal.KNeighborsClassifier(), grid, cv=5).fit(rows, labels)
    same = np.isin(tuner.cv_results_["param_n_neighbors"], grid["n_neighbors"])
    gaps = tuner.cv_results_["mean_test_score"][same] - refitted.cv_results_["mean_test_score"]
    label = "tuning on letter: largest gap from GridSearchCV's scores"
    yield Result(label, abs(gaps).max(), unit="", at_most=1e-12)

    plain = vicinal.NearestNeighbors(n_neighbors=50, n_jobs=1)
    splits = list(StratifiedKFold().split(rows, labels))
    yield cost(
        "tuning on letter, over its 5 searches",
        partial(tuner.fit, rows, labels),
        lambda: [plain.fit(rows[train]).kneighbors(rows[test]) for train, test in splits],
        at_most=3,
    )
    rows, _, prices, _ = _diamonds(run)
    yield cost(
        "leave-one-out tuning on diamonds, over its search",
        partial(vicinal.KNeighborsRegressorCV(weights=WEIGHTS, n_jobs=1).fit, rows, prices),
        lambda: plain.fit(rows).kneighbors(),
        at_most=3,
    )


@case(once=True)
def sets(run: Run) -> Iterator[Result]:
    rows, queries, labels, truth = data.customary_split(run, "letter")
    model = vicinal.KNeighborsClassifier(n_jobs=1).fit(rows, labels)
    for confidence in CONFIDENCES:
        found = model.predict_set(queries, confidence)
        coverage = found[np.arange(len(truth)), model.classes_.searchsorted(truth)].mean()
        label = f"predict_set on letter at {confidence}"
        yield Result(f"{label}: coverage", coverage, unit="", at_least=confidence - 0.02)
        yield Result(f"{label}: labels a set", found.sum(axis=1).mean(), unit="", at_most=1.3)
    work, search = partial(model.predict_set, queries), partial(model.kneighbors, queries)
    yield cost("predict_set on letter, over its search", work, search, at_most=2)


@case(once=True)
def intervals(run: Run) -> Iterator[Result]:
    rows, queries, prices, truth = _diamonds(run)
    model = vicinal.KNeighborsRegressor(n_jobs=1).fit(rows, prices)
    for confidence in CONFIDENCES:
        low, high = model.predict_interval(queries, confidence).T
        yield Result(
            f"predict_interval on diamonds at {confidence}: coverage",
            np.mean((low <= truth) & (truth <= high)),
            f"median width ${np.median(high - low):,.0f}",
            unit="",
            at_least=confidence - 0.02,
        )
    disagreement = prices[model.kneighbors(queries, return_distance=False)].std(axis=1)
    label = "predict_interval on diamonds: rank correlation of width with neighbours' spread"
    yield Result(label, spearmanr(high - low, disagreement).statistic, unit="", at_least=0.9)
    work, search = partial(model.predict_interval, queries), partial(model.kneighbors, queries)
    yield cost("predict_interval on diamonds, over its search", work, search, at_most=2)


@case(once=True)
def unusualness(run: Run) -> Iterator[Result]:
    clinc = run.load("clinc150")
    rows, known, foreign = (
        clinc["X"][clinc["split"] == name].astype(np.float32)
        for name in ("train", "test", "oos_test")
    )
    model = vicinal.NearestNeighbors(metric="cosine", n_jobs=run.threads).fit(rows)
    scores = model.unusualness(np.vstack([known, foreign]))
    auroc = roc_auc_score(np.arange(len(scores)) >= len(known), scores)
    yield Result("unusualness on clinc150: AUROC for out-of-scope", auroc, unit="", at_least=0.96)

    rows, queries, _, _ = data.customary_split(run, "letter")
    model = vicinal.NearestNeighbors(n_jobs=1).fit(rows)
    gap = kstest(model.unusualness(queries), "uniform").statistic
    yield Result("unusualness on letter: largest gap from uniform", gap, unit="", at_most=0.05)
    work, search = partial(model.unusualness, queries), partial(model.kneighbors, queries)
    yield cost("unusualness on letter, over its search", work, search, at_most=2)


@case(once=True)
def explain(run: Run) -> Iterator[Result]:
    rows, queries, labels, _ = data.customary_split(run, "letter")
    model = vicinal.KNeighborsClassifier(weights="distance", class_weight="balanced", n_jobs=1)
    table = model.fit(rows, labels).explain(queries)
    votes = table.pivot_table("vote", "query", "label", "sum", fill_value=0).to_numpy()
    gap = abs(votes - model.predict_proba(queries)).max()
    yield Result("explain on letter: largest gap from predict_proba", gap, unit="", at_most=1e-12)
    work, search = partial(model.explain, queries), partial(model.kneighbors, queries)
    yield cost("explain on letter, over its search", work, search, at_most=2)


@case(once=True)
def prototypes(run: Run) -> Iterator[Result]:
    rows, queries, labels, truth = data.customary_split(run, "letter")
    kept = vicinal.condense(rows, labels)
    before, after = (
        vicinal.KNeighborsClassifier(1).fit(rows[some], labels[some]).score(queries, truth)
        for some in (slice(None), kept)
    )
    yield Result("condense on letter: share kept", len(kept) / len(rows), unit="", at_most=0.2)
    detail = f"accuracy {before:.4f} to {after:.4f}"
    yield Result("condense on letter: points lost", 100 * (before - after), detail, "", at_most=4)
    times = race(
        {
            "condense": partial(vicinal.condense, rows, labels),
            "typical": partial(vicinal.typical, rows, labels, 5),
        }
    )
    for name, taken in times.items():
        yield Result(f"{name} on letter", taken, unit=" s", at_most=2)


@case(once=True)
def degenerate_votes(run: Run) -> Iterator[Result]:
    rows, labels = np.zeros((5000, 2)), np.arange(5000) % 3
    model = vicinal.KNeighborsClassifier(include_ties=True, n_jobs=run.threads).fit(rows, labels)
    model.predict(rows[:500])
    tracemalloc.start()
    model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    label = "include_ties where all of 5,000 rows tie for 5,000 queries: peak memory"
    yield Result(label, peak / 1e6, unit=" MB", at_most=200)

    gaps = sum(
        np.isnan(model.set_params(weights=kernel).predict_proba([[0, 0], [1, 1]])).sum()
        for kernel in ("triangular", "epanechnikov", "gaussian")
    )
    yield Result("kernel weights on zero and equal distances: NaNs", gaps, unit="", at_most=0)
