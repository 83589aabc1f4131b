"""Exact search of the large, wide sets. Run ``--against`` another release to compare with it."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import vicinal
from benchmarks import large
from benchmarks.approximate_peers import K, kth_distances
from benchmarks.data import falling_spectrum
from benchmarks.harness import Result, Run, case, describe, seconds

SELF_SEARCHED = 150_000  # rows at most, since the time grows with their square


SETS: dict[str, Callable[[], tuple[np.ndarray, np.ndarray]]] = {
    **{name: partial(large.load, name) for name in large.NAMES},
    "falling spectrum, 500,000 x 128": partial(falling_spectrum, 500_000, 128, 0.7),
    "falling spectrum, 200,000 x 384": partial(falling_spectrum, 200_000, 384, 0.6),
    "noise, 200,000 x 128": partial(falling_spectrum, 200_000, 128, 0),
}


def checked(rows: np.ndarray, queries: np.ndarray, threads: int) -> vicinal.NearestNeighbors:
    """Return a model that has built its index, and answered as faiss's full scan does."""
    model = vicinal.NearestNeighbors(n_neighbors=K, n_jobs=threads).fit(rows)
    distances = model.kneighbors(queries[:1000])[0]
    np.testing.assert_allclose(distances[:20], kth_distances(rows, queries[:20], K), rtol=1e-9)
    return model


@case(slow=True)
def queries(run: Run) -> Iterator[Result]:
    for name, load in SETS.items():
        rows, asked = load()
        search, batch = checked(rows, asked, run.threads).kneighbors, asked[:4000]
        taken = min(seconds(partial(search, batch)) for _ in range(2))
        yield Result(f"{name}, {len(batch):,} queries", taken, unit=" s")
        taken = np.mean([seconds(partial(search, query[None])) for query in asked[:200]])
        yield Result(f"{name}, one query", 1e3 * taken, unit=" ms", seconds=taken)


@case(slow=True)
def self_search(run: Run) -> Iterator[Result]:
    for name, load in SETS.items():
        rows, asked = load()
        rows = rows[:SELF_SEARCHED]
        model = checked(rows, asked, run.threads)
        own = model.kneighbors()[0][:20]
        np.testing.assert_allclose(own, kth_distances(rows, rows[:20], K + 1)[:, 1:], rtol=1e-9)
        outside = min(seconds(partial(model.kneighbors, asked)) for _ in range(2))
        times = {"own rows": seconds(model.kneighbors), "outside": outside * len(rows) / len(asked)}
        label = f"{name}, first {len(rows):,} rows: own neighbours / as many outside queries"
        yield Result(label, times["own rows"] / times["outside"], describe(times), at_most=0.65)


@case(slow=True)
def removal(run: Run) -> Iterator[Result]:
    rows, asked = large.load("tokens")
    model = checked(rows, asked, run.threads)

    def remove_and_query(row: int) -> None:
        model.remove([row])
        model.kneighbors(asked[row : row + 1])

    taken = max(seconds(partial(remove_and_query, row)) for row in range(20))
    yield Result(
        "tokens, remove a row and query: slowest of 20", 1e3 * taken, unit=" ms", at_most=25
    )
