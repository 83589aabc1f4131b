"""What the estimators add to a search: validation, voting and updates."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn import neighbors
from sklearn.metrics import balanced_accuracy_score

import vicinal
from benchmarks import data
from benchmarks.harness import Result, Run, case, compare, cost, duration, seconds

LIBRARIES = (vicinal, neighbors)

# Test accuracy by (p, weights) for k = 1, 5 and 9, from other implementations of exact search.
FASHION_ACCURACY = {
    (1, "distance"): (0.8518, 0.8625, 0.8593),
    (1, "uniform"): (0.8518, 0.8614, 0.8600),
    (2, "distance"): (0.8413, 0.8535, 0.8513),
    (2, "uniform"): (0.8413, 0.8533, 0.8494),
}


@case(once=True)
def one_row(run: Run) -> Iterator[Result]:
    rows, queries = data.synthetic("uniform", 100_000, 3, 200)
    ours, theirs = (home.KNeighborsRegressor().fit(rows, rows[:, 0]) for home in LIBRARIES)
    np.testing.assert_allclose(ours.predict(queries), theirs.predict(queries))
    yield compare(
        "KNeighborsRegressor.predict, 200 calls of one row, 100k x 3",
        lambda: list(map(ours.predict, queries[:, None])),
        {"scikit-learn": lambda: list(map(theirs.predict, queries[:, None]))},
        at_least=20,
    )


@case
def by_radius(run: Run) -> Iterator[Result]:
    rows, queries = data.synthetic("uniform", 100_000, 3, 10_000)
    labels = np.arange(len(rows)) % 10.0
    for name in ("RadiusNeighborsClassifier", "RadiusNeighborsRegressor"):
        ours, theirs = (
            getattr(home, name)(0.05, n_jobs=run.threads).fit(rows, labels) for home in LIBRARIES
        )
        np.testing.assert_allclose(ours.predict(queries[:500]), theirs.predict(queries[:500]))
        yield compare(
            f"{name}.predict, 100k x 3, about 50 voters",
            partial(ours.predict, queries),
            {"scikit-learn": partial(theirs.predict, queries)},
            at_least=2,
        )


@case(once=True)
def duplicates(run: Run) -> Iterator[Result]:
    rows, queries = data.synthetic("uniform", 200_000, 3, 20_000)
    distinct = vicinal.NearestNeighbors(n_jobs=run.threads).fit(rows)
    copies = vicinal.NearestNeighbors(n_jobs=run.threads).fit(np.tile(rows[:4], (50_000, 1)))
    work, search = partial(copies.kneighbors, queries), partial(distinct.kneighbors, queries)
    yield cost("copies of 4 points over distinct rows, 200k x 3", work, search, at_most=1)


@case(once=True)
def ties(run: Run) -> Iterator[Result]:
    rows, queries, labels, _ = data.customary_split(run, "letter")
    rng = np.random.default_rng(0)
    order, columns = rng.permutation(len(rows)), rng.permutation(rows.shape[1])
    model = vicinal.KNeighborsClassifier(include_ties=True, n_jobs=run.threads)
    shuffled = model.fit(rows[order][:, columns], labels[order]).predict(queries[:, columns])
    changed = np.count_nonzero(model.fit(rows, labels).predict(queries) != shuffled)
    yield Result("include_ties on letter: changed by shuffling", changed, unit="", at_most=0)
    work, search = partial(model.predict, queries), partial(model.kneighbors, queries)
    yield cost("include_ties on letter, over a plain search", work, search, at_most=2)


@case(once=True)
def rare_classes(run: Run) -> Iterator[Result]:
    rows, queries, labels, truth = data.customary_split(run, "shuttle")
    rows, queries = data.standardised(rows, queries)
    for class_weight, target in [(None, None), ("balanced", 0.99)]:
        model = vicinal.KNeighborsClassifier(class_weight=class_weight, n_jobs=run.threads)
        score = balanced_accuracy_score(truth, model.fit(rows, labels).predict(queries))
        label = f"balanced accuracy on shuttle, {class_weight=}"
        yield Result(label, score, unit="", at_least=target)


@case(once=True)
def additions(run: Run) -> Iterator[Result]:
    rows, new_rows = data.synthetic("uniform", 1_000_000, 3, 1000)
    labels = np.arange(len(rows)) % 10
    model = vicinal.KNeighborsClassifier(algorithm="kd_tree", n_jobs=run.threads)

    def refit() -> None:
        model.fit(rows, labels).predict(new_rows[:1])  # the query forces the build

    def add() -> None:
        for row in new_rows[:, None]:
            model.partial_fit(row, labels[:1]).predict(row)

    refitting, adding = np.min([(seconds(refit), seconds(add)) for _ in range(4)], axis=0)
    detail = f"additions {duration(adding)}, refit {duration(refitting)}"
    label = "1,000 additions to 1M x 3, each with a query, in refits"
    yield Result(label, adding / refitting, detail, at_most=5)


@case(once=True, slow=True)
def fashion_accuracy(run: Run) -> Iterator[Result]:
    (rows, labels), (queries, truth) = data.fashion_mnist("train"), data.fashion_mnist("t10k")
    rows, queries = data.standardised(rows, queries)
    for (p, weights), expected in FASHION_ACCURACY.items():
        model = vicinal.KNeighborsClassifier(p=p, weights=weights, n_jobs=run.threads)
        model.fit(rows, labels)
        for k, known in zip((1, 5, 9), expected, strict=True):
            score = model.set_params(n_neighbors=k).score(queries, truth)
            label = f"accuracy on Fashion-MNIST, {p=}, {weights}, {k=}"
            yield Result(label, score, unit="", at_least=known - 0.001, at_most=known + 0.001)
