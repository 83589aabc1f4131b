"""Each method of `vicinal.spatial.KDTree`, against SciPy's tree with the same arguments."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.spatial

from benchmarks.harness import Result, Run, case, compare
from vicinal.spatial import KDTree

WITHIN = 20  # points in a radius, about


def _comparable(result: object) -> object:
    if isinstance(result, np.ndarray) and result.dtype.names:
        return np.sort(result, order=["i", "j"])[["i", "j"]]
    if isinstance(result, np.ndarray) and result.ndim == 2:
        return np.unique(result, axis=0)
    if isinstance(result, list) and isinstance(result[0], list):
        return [sorted(line) for line in result]
    return result.tocsr().sorted_indices().indices if hasattr(result, "tocsr") else result


def _methods(n: int, boxsize: float | None, threads: int, at_least: float) -> Iterator[Result]:
    points, queries = np.random.default_rng(0).random((2, n, 3))
    r = (WITHIN / max(n, 1000) / (4 / 3 * np.pi)) ** (1 / 3)
    jobs = {
        "build + query": lambda a, b: type(a)(points, boxsize=boxsize).query(
            queries, workers=threads
        )[1],
        "query, k=10": lambda a, b: a.query(queries, 10, workers=threads)[1].ravel(),
        "query_ball_point": lambda a, b: a.query_ball_point(queries, r, workers=threads),
        "query_ball_point, lengths": lambda a, b: a.query_ball_point(
            queries, r, workers=threads, return_length=True
        ),
        "query_ball_tree": lambda a, b: a.query_ball_tree(b, r),
        "query_pairs, set": lambda a, b: a.query_pairs(r),
        "query_pairs, array": lambda a, b: a.query_pairs(r, output_type="ndarray"),
        "count_neighbors": lambda a, b: a.count_neighbors(b, 2 * r),
        "count_neighbors, 10 radii": lambda a, b: a.count_neighbors(
            b, np.linspace(r / 5, 2 * r, 10)
        ),
        "sparse_distance_matrix, dok": lambda a, b: a.sparse_distance_matrix(b, r / 2),
        "sparse_distance_matrix, coo": lambda a, b: a.sparse_distance_matrix(
            b, r, output_type="coo_matrix"
        ),
    }
    if at_least == 1:
        jobs["query, 100 calls"] = lambda a, b: [a.query(x)[1] for x in queries[:100]]
        jobs["query_ball_point, 100 calls"] = lambda a, b: [
            a.query_ball_point(x, r) for x in queries[:100]
        ]
    ours, theirs = (
        [kind(each, boxsize=boxsize) for each in (points, queries)]
        for kind in (KDTree, scipy.spatial.KDTree)
    )
    for name, job in jobs.items():
        mine, expected = _comparable(job(*ours)), _comparable(job(*theirs))
        assert np.array_equal(mine, expected) if isinstance(mine, np.ndarray) else mine == expected
        label = f"{name}, {n:,} x 3{', periodic' * bool(boxsize)}"
        peers = {"SciPy": partial(job, *theirs)}
        yield compare(label, partial(job, *ours), peers, at_least=at_least)


@case
def large(run: Run) -> Iterator[Result]:
    return _methods(50_000, None, run.threads, 2)


@case
def periodic(run: Run) -> Iterator[Result]:
    return _methods(50_000, 1.0, run.threads, 2)


@case(once=True)
def small(run: Run) -> Iterator[Result]:
    for n in (100, 1000):
        yield from _methods(n, None, 1, 1)
