"""Radius searches, graphs, outliers, text and the globe, each against the peers that have it."""

from collections.abc import Iterator
from functools import partial

import faiss
import flannrust
import numpy as np
import scipy.spatial
import sklearn.neighbors
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_distances, haversine_distances

import vicinal
from benchmarks import data, peers
from benchmarks.harness import Result, Run, Sliced, case, compare
from benchmarks.workload import CHECKED, Workload

K = 10


def check_nearest(distances: np.ndarray, truth: np.ndarray) -> None:
    """Raise unless the first queries' distances are the smallest in their rows of `truth`."""
    smallest = np.sort(truth)[:, : distances.shape[1]]
    np.testing.assert_allclose(distances[: len(truth)], smallest, rtol=1e-9, atol=1e-12)


def sliced(query, queries) -> Sliced:
    """Time `query` on as many of the queries as it takes."""
    return Sliced(lambda count: query(queries[:count]), queries.shape[0])


def radius_results(label: str, rows, queries, threads: int) -> Iterator[Result]:
    """Race listing and counting, at a radius that holds about 30 rows for a typical query."""
    ours = vicinal.NearestNeighbors(n_jobs=threads).fit(rows)
    radius = float(np.median(ours.kneighbors(queries[:500], 30)[0][:, -1]))
    tree = vicinal.KDTree(rows, n_jobs=threads)
    lists = {"vicinal": partial(ours.radius_neighbors, radius=radius, return_distance=False)}
    counts = {"vicinal": partial(tree.query_radius, r=radius, count_only=True)}
    inside = scipy.spatial.distance.cdist(queries[:CHECKED], rows) <= radius
    for found, expected in zip(lists["vicinal"](queries), inside, strict=False):
        np.testing.assert_array_equal(np.sort(found), np.flatnonzero(expected))
    np.testing.assert_array_equal(counts["vicinal"](queries)[:CHECKED], inside.sum(axis=1))

    in_ball = scipy.spatial.KDTree(rows, leafsize=24, balanced_tree=False).query_ball_point
    lists["SciPy"] = partial(in_ball, r=radius, workers=threads, return_sorted=False)
    counts["SciPy"] = partial(in_ball, r=radius, workers=threads, return_length=True)
    their_tree = sklearn.neighbors.KDTree(rows)
    counts["scikit-learn"] = partial(their_tree.query_radius, r=radius, count_only=True)
    for algorithm in ("kd_tree", "brute"):
        model = sklearn.neighbors.NearestNeighbors(radius=radius, algorithm=algorithm)
        model.set_params(n_jobs=threads).fit(rows)
        lists[f"scikit-learn {algorithm}"] = partial(model.radius_neighbors, return_distance=False)
    rust = flannrust.KDTree(rows, leaf_size=16, threads=threads).query_radius
    lists["flannrust"] = partial(rust, r=radius**2, sorted=False, workers=threads)
    flat = faiss.IndexFlatL2(rows.shape[1])
    flat.add(rows)
    lists["faiss"] = lambda asked: flat.range_search(asked, radius**2)

    for work, contenders in (("radius search", lists), ("radius counts", counts)):
        mine = partial(contenders.pop("vicinal"), queries)
        theirs = {name: sliced(query, queries) for name, query in contenders.items()}
        yield compare(f"{work}, {label}", mine, theirs, at_least=2)


@case
def radius(run: Run) -> Iterator[Result]:
    for n, d, m in ((500_000, 3, 50_000), (100_000, 8, 5_000)):
        rows, queries = data.synthetic("uniform", n, d, m)
        yield from radius_results(f"{n:,} x {d}", rows, queries, run.threads)


@case
def radius_real(run: Run) -> Iterator[Result]:
    rows, queries = (part.astype(float) for part in data.real("building", run))
    yield from radius_results("building", rows, queries, run.threads)


@case
def graph(run: Run) -> Iterator[Result]:
    """The peers that have no graph are asked only for the search behind it."""
    rows = run.load("building")["X"]
    ours = partial(vicinal.kneighbors_graph, rows, K, mode="distance", n_jobs=run.threads)
    truth = np.sort(scipy.spatial.distance.cdist(rows[:CHECKED], rows))[:, 1:]
    check_nearest(ours().data.reshape(-1, K), truth)
    theirs = {
        peer.name: lambda peer=peer: peer.fit(rows, K + 1, 2, run.threads)(rows)
        for peer in peers.KD_TREES
    }
    yield compare("all-rows graph on building", ours, theirs, at_least=2)


@case
def outliers(run: Run) -> Iterator[Result]:
    rows = run.load("shuttle")["X"].astype(float)
    ours = vicinal.LocalOutlierFactor(n_jobs=run.threads)
    Workload(rows, rows, k=ours.n_neighbors).check(ours.fit(rows))
    libraries = {"scikit-learn": sklearn.neighbors, "intelex": peers.intelex}
    theirs = {
        name: partial(library.LocalOutlierFactor(algorithm="kd_tree", n_jobs=run.threads).fit, rows)
        for name, library in libraries.items()
        if library is not None
    }
    yield compare("LocalOutlierFactor on shuttle", partial(ours.fit, rows), theirs, at_least=2)


@case
def text(run: Run) -> Iterator[Result]:
    vectors = TfidfVectorizer().fit_transform(run.load("clinc150")["text"])
    held = np.arange(vectors.shape[0]) % 5 == 0
    rows, queries = vectors[~held], vectors[held]

    def search(library, asked):
        model = library.NearestNeighbors(n_neighbors=K, metric="cosine", n_jobs=run.threads)
        return model.fit(rows).kneighbors(asked)

    check_nearest(search(vicinal, queries)[0], cosine_distances(queries[:CHECKED], rows))
    theirs = {"scikit-learn": sliced(partial(search, sklearn.neighbors), queries)}
    ours = partial(search, vicinal, queries)
    yield compare("sparse cosine on the TF-IDF of clinc150: fit + query", ours, theirs, at_least=2)


@case
def haversine(run: Run) -> Iterator[Result]:
    rows, queries = (np.radians(part, dtype=float) for part in data.real("cities", run))

    def fit(library):
        model = library.NearestNeighbors(n_neighbors=K, metric="haversine", n_jobs=run.threads)
        return model.fit(rows)

    def search():
        return fit(vicinal).kneighbors(queries)

    check_nearest(search()[0], haversine_distances(queries[:CHECKED], rows))
    ours = partial(fit(vicinal).kneighbors, queries)
    theirs = {"scikit-learn": sliced(fit(sklearn.neighbors).kneighbors, queries)}
    yield compare("haversine on cities: query", ours, theirs, at_least=10)
    theirs = {"scikit-learn": lambda: fit(sklearn.neighbors).kneighbors(queries)}
    yield compare("haversine on cities: fit + query", search, theirs, at_least=10)
