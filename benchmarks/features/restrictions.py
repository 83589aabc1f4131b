"""What restricting a search costs, beside the two ways of doing without."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import vicinal
from benchmarks import data
from benchmarks.harness import Result, Run, case, describe, race

K = 10
SHAPES = ((200_000, 3, 20_000), (50_000, 32, 2_000))


def refit(rows, queries, parts, threads: int) -> np.ndarray:
    """Answer each part's queries from a new model of the part's rows."""
    distances = np.full((len(queries), K), np.inf)
    for allowed, asking in parts():
        model = vicinal.NearestNeighbors(n_jobs=threads).fit(rows[allowed])
        k = min(K, model.n_samples_fit_)
        distances[asking, :k] = model.kneighbors(queries[asking], k)[0]
    return distances


def restrictions(n: int, m: int) -> Iterator[tuple]:
    """Yield a label, the keywords, and a function that gives the parts for `refit`."""
    rng = np.random.default_rng(0)
    for fraction in (0.001, 0.03, 0.5, 0.99):
        mask = rng.random(n) < fraction
        yield f"among {fraction:.1%}", {"among": mask}, lambda mask=mask: [(mask, slice(None))]
    for keyword, n_keys in (
        ("same", 10_000),
        ("same", 1000),
        ("same", 200),
        ("same", 30),
        ("same", 2),
        ("different", 2),
    ):
        of_rows, of_queries = np.arange(n) % n_keys, rng.integers(n_keys, size=m)
        test = np.equal if keyword == "same" else np.not_equal

        def parts(of_rows=of_rows, of_queries=of_queries, test=test):
            return ((test(of_rows, key), of_queries == key) for key in np.unique(of_queries))

        yield f"{keyword}, {n_keys} keys", {keyword: (of_rows, of_queries)}, parts


@case
def restricted(run: Run) -> Iterator[Result]:
    """The time of a restricted search, over the lesser of an unrestricted one and a refit."""
    for n, d, m in SHAPES:
        rows, queries = data.synthetic("uniform", n, d, m)
        model = vicinal.NearestNeighbors(n_neighbors=K, n_jobs=run.threads).fit(rows)
        search = partial(model.kneighbors, queries)
        limit = np.median(search()[0])
        everything = [("max_distance", {"max_distance": limit}, None), *restrictions(n, m)]
        for label, keywords, parts in everything:
            ways = {"restricted": partial(search, **keywords), "unrestricted": search}
            if parts is not None:
                ways["refit"] = partial(refit, rows, queries, parts, run.threads)
                np.testing.assert_array_equal(ways["restricted"]()[0], ways["refit"]())
            times = race(ways)
            better = min(taken for name, taken in times.items() if name != "restricted")
            ratio = times["restricted"] / better
            yield Result(f"{label}, {n:,} x {d}", ratio, describe(times), at_most=1.5)
