"""The other compiled metrics, and the other sparse ones, against scikit-learn's best algorithm."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import sklearn.neighbors
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances

import vicinal
from benchmarks import data
from benchmarks.features.searches import K, check_nearest, sliced
from benchmarks.harness import Result, Run, case, compare
from benchmarks.workload import CHECKED


def race_metric(label: str, rows, queries, metric: str, threads: int, **params) -> Result:
    """Race queries on fitted models, under each algorithm that scikit-learn has for the metric."""
    settings = {"n_neighbors": K, "metric": metric, "metric_params": params, "n_jobs": threads}
    ours = partial(vicinal.NearestNeighbors(**settings).fit(rows).kneighbors, queries)
    check_nearest(ours()[0], pairwise_distances(queries[:CHECKED], rows, metric, **params))
    valid = sklearn.neighbors.VALID_METRICS
    theirs = {}
    for algorithm in ("ball_tree", "brute") if isinstance(rows, np.ndarray) else ("brute",):
        if metric in valid[algorithm]:
            model = sklearn.neighbors.NearestNeighbors(algorithm=algorithm, **settings).fit(rows)
            theirs[f"scikit-learn {algorithm}"] = sliced(model.kneighbors, queries)
    return compare(f"{metric}, {label}", ours, theirs, at_least=2)


@case
def continuous(run: Run) -> Iterator[Result]:
    for d in (4, 32):
        rows, queries = data.synthetic("uniform", 50_000, d, 2_000)
        race = partial(race_metric, f"50,000 x {d}", rows, queries, threads=run.threads)
        yield race("seuclidean", V=np.linspace(1, 4, d))
        yield race("mahalanobis", VI=np.eye(d) + 0.3)
        yield race("correlation")


@case
def relative(run: Run) -> Iterator[Result]:
    for d in (4, 32):
        rows, queries = map(abs, data.synthetic("uniform", 50_000, d, 1_000))
        for metric in ("braycurtis", "canberra"):
            yield race_metric(f"50,000 x {d}", rows, queries, metric, run.threads)


@case
def missing_values(run: Run) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((21_000, 32)) < 0.1, np.nan, rng.normal(size=(21_000, 32)))
    yield race_metric("20,000 x 32", rows[1000:], rows[:1000], "nan_euclidean", run.threads)


@case
def inner_product(run: Run) -> Iterator[Result]:
    import faiss

    embeddings = run.load("clinc150")["X"].astype(np.float32)
    lengths = np.random.default_rng(0).lognormal(0, 0.3, (len(embeddings), 1)).astype(np.float32)
    held = np.arange(len(embeddings)) % 5 == 0
    rows, queries = (embeddings * lengths)[~held], embeddings[held]
    model = vicinal.NearestNeighbors(n_neighbors=K, metric="inner_product", n_jobs=run.threads)
    ours, flat = partial(model.fit(rows).kneighbors, queries), faiss.IndexFlatIP(rows.shape[1])
    flat.add(rows)
    np.testing.assert_allclose(-ours()[0][:CHECKED], flat.search(queries[:CHECKED], K)[0], 1e-4)
    peers = {"faiss": partial(flat.search, queries, K)}
    yield compare("inner_product, clinc150 at uneven lengths", ours, peers, at_least=2)


@case
def discrete(run: Run) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    bits, codes = rng.random((52_000, 128)) < 0.2, rng.integers(5, size=(52_000, 24))
    for metric in ("hamming", "jaccard", "dice"):
        yield race_metric("50,000 x 128 bits", bits[2000:], bits[:2000], metric, run.threads)
    yield race_metric("50,000 x 24 codes", codes[2000:], codes[:2000], "hamming", run.threads)


@case
def text(run: Run) -> Iterator[Result]:
    vectors = TfidfVectorizer().fit_transform(run.load("clinc150")["text"])
    held = np.arange(vectors.shape[0]) % 5 == 0
    for metric in ("euclidean", "manhattan"):
        yield race_metric("TF-IDF of clinc150", vectors[~held], vectors[held], metric, run.threads)
