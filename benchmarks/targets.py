"""Targets other than batch queries: builds, single rows, the planner, threads, growth, memory."""

import gc
import math
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.spatial
import sklearn.neighbors

import vicinal
from benchmarks import data
from benchmarks.harness import Result, Run, case, compare, describe, race
from benchmarks.peers import BALL_TREE, KD_TREES, SCANS
from benchmarks.shapes import NARROW, WIDE, Shape
from benchmarks.workload import Workload


def built(workload: Workload, threads: int, algorithm: str):
    """Fit and put one query, so that a build which ``fit`` put off is paid for."""
    model = workload.fit(threads, algorithm)
    model.kneighbors(workload.queries[:1])
    return model


def row_by_row(query: Callable[[np.ndarray], object], queries: np.ndarray) -> Callable[[], object]:
    """Return work that puts each query in a call of its own."""
    singles = np.split(queries, len(queries))
    return lambda: [query(single) for single in singles]


@case
def kd_tree_build(run: Run) -> Iterator[Result]:
    workload = NARROW.workload()
    # Both estimators take several times as long to build as the three plain trees.
    trees = [peer for peer in KD_TREES if "kd-tree" not in peer.name]
    peers = {peer.name: partial(peer.fit, workload.rows, 10, 2, run.threads) for peer in trees}
    ours = partial(built, workload, run.threads, "kd_tree")
    yield compare("kd-tree build, 1,000,000 x 3", ours, peers, at_least=2)


@case
def one_wide_query(run: Run) -> Iterator[Result]:
    points = np.random.default_rng(0).standard_normal((1_000_008, 128), np.float32)
    workload = Workload(points[8:], points[:8])
    model = workload.fit(run.threads)
    workload.check(model)
    peers = {
        peer.name: partial(peer.fit(workload.rows, 10, 2, run.threads), points[:1])
        for peer in SCANS
    }
    ours = partial(model.kneighbors, points[:1])
    yield compare("One query against 1,000,000 x 128 float32", ours, peers, at_least=2)


@case
def single_rows(run: Run) -> Iterator[Result]:
    rows, queries = data.synthetic("uniform", 100_000, 3, 200)
    labels = np.arange(len(rows)) % 3
    ours = vicinal.KNeighborsClassifier(n_jobs=run.threads).fit(rows, labels)
    theirs = sklearn.neighbors.KNeighborsClassifier().fit(rows, labels)  # threads only slow it
    np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries))
    yield compare(
        "predict, 200 calls of one row, 100,000 x 3",
        row_by_row(ours.predict, queries),
        {"scikit-learn": row_by_row(theirs.predict, queries)},
        at_least=20,
    )
    yield compare(
        "KDTree.query, 200 calls of one row, 100,000 x 3",
        row_by_row(vicinal.KDTree(rows).query, queries),
        {"SciPy": row_by_row(scipy.spatial.KDTree(rows).query, queries)},
        at_least=1,
    )


@case
def predictions(run: Run) -> Iterator[Result]:
    """The peer is spared the vote: its time is that of the search alone."""
    shape = Shape("normal", 200_000, 4, 50_000)
    workload = shape.workload()
    workload.labels = np.arange(len(workload.rows)) % 10
    yield workload.race(run.threads)[0].result(f"predict, {shape.label}", 2)
    ours = partial(workload.fit(run.threads).predict_proba, workload.queries)
    peers = {
        peer.name: partial(peer.fit(workload.rows, shape.k, 2, run.threads), workload.queries)
        for peer in workload.peers
        if peer.is_tree
    }
    yield compare(f"predict_proba, {shape.label}", ours, peers, at_least=2)
    ours = partial(vicinal.KDTree(workload.rows).query, workload.queries, shape.k)
    yield compare(f"KDTree.query, {shape.label}", ours, peers, at_least=2)


@case
def ball_tree(run: Run) -> Iterator[Result]:
    for shape in (Shape("uniform", 100_000, 3, 20_000), Shape("clusters", 30_000, 32, 5_000)):
        workload = shape.workload()
        workload.peers = [BALL_TREE]
        query, _ = workload.race(run.threads, "ball_tree")
        yield query.result(f'algorithm="ball_tree", {shape.label}', 5)


@case(once=True)
def planner(run: Run) -> Iterator[Result]:
    for shape in (
        Shape("uniform", 100_000, 3, 5_000),
        Shape("uniform", 50_000, 8, 5_000),
        Shape("normal", 50_000, 12, 2_000),
        Shape("subspace", 30_000, 64, 2_000),
        Shape("scales", 50_000, 24, 5_000),
        Shape("normal", 20_000, 64, 1_000, metric="manhattan"),
    ):
        workload = shape.workload()
        jobs = {
            algorithm: lambda w=workload, a=algorithm: w.ask(w.fit(run.threads, a))
            for algorithm in ("auto", "kd_tree", "ball_tree", "brute")
        }
        for job in jobs.values():
            job()
        chosen = list(jobs)[1:]
        times = race(jobs, rivals=chosen)
        ratio = times["auto"] / min(times[algorithm] for algorithm in chosen)
        label = f"Time of auto over our best engine, fit + query, {shape.label}"
        yield Result(label, ratio, describe(times), at_most=1.3)


@case(once=True)
def threads(run: Run) -> Iterator[Result]:
    for shape in (NARROW, WIDE):
        workload = shape.workload()
        one, two = (partial(workload.ask, workload.fit(count)) for count in (1, 2))
        one()
        label = f"Two threads against one, {shape.label}"
        yield compare(label, two, {"one thread": one}, at_least=1.8)


def held_bytes(workload: Workload, algorithm: str) -> int:
    """Return the memory that a model holds once it has answered the queries."""
    workload.ask(workload.fit(1, algorithm))  # so that loading the kernels is not counted
    tracemalloc.start()
    model = workload.fit(1, algorithm)
    workload.ask(model)
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held


@case(once=True)
def memory(run: Run) -> Iterator[Result]:
    for shape in (
        Shape("uniform", 200_000, 8, 5_000),
        Shape("uniform", 200_000, 8, 5_000, dtype="float32"),
        Shape("subspace", 50_000, 64, 5_000, dtype="float32"),
        WIDE._replace(m=1_000),
    ):
        workload = shape.workload()
        held = held_bytes(workload, "auto")
        yield Result(
            f"Memory held over the data, less 24 bytes a row, {shape.label}",
            (held - 24 * shape.n) / workload.rows.nbytes,
            f"{held / 1e6:.1f} MB for {workload.rows.nbytes / 1e6:.1f} MB",
            at_most=1.6,
        )


@case(once=True)
def growth(run: Run) -> Iterator[Result]:
    for algorithm, shape in (
        ("kd_tree", Shape("uniform", 300_000, 3, 1)),
        ("ball_tree", Shape("uniform", 100_000, 3, 1)),
        ("brute", Shape("uniform", 50_000, 64, 1, dtype="float32")),
    ):
        small, large = shape.workload(), shape._replace(n=10 * shape.n).workload()
        label = f"at ten times {shape.n:,} x {shape.d}, {algorithm}"
        ratio = held_bytes(large, algorithm) / held_bytes(small, algorithm)
        yield Result(f"Memory {label}", round(ratio, 1), at_most=10)
        sizes = {"small": small, "large": large}
        times = race({size: partial(built, sizes[size], run.threads, algorithm) for size in sizes})
        n_log_n = round(10 * math.log(10 * shape.n) / math.log(shape.n), 1)
        ratio = times["large"] / times["small"]
        yield Result(f"Fit time {label}", ratio, describe(times), at_most=n_log_n)
