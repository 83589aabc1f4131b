"""Compiling the common kernels ahead of their first use."""

from itertools import product

import numpy as np
from scipy import sparse

from vicinal._metrics import resolve_metric
from vicinal._search import planner
from vicinal._search.corpus import Corpus


def warm_up() -> None:
    """Fill the compile cache for Euclidean, Manhattan and cosine searches of float rows."""
    values = np.random.default_rng(0).normal(size=(2048, 16))
    patience, planner.PATIENCE = planner.PATIENCE, 0
    try:
        for name, dtype in product(["euclidean", "manhattan", "cosine"], [np.float64, np.float32]):
            rows = values.astype(dtype)
            metric = resolve_metric(name, None, None, rows)
            for algorithm in ("kd_tree", "ball_tree", "brute", "auto"):
                _exercise(Corpus.of(rows, metric, algorithm), rows[:256])
            _exercise(Corpus.of(sparse.csr_matrix(rows), metric), rows[:256])
    finally:
        planner.PATIENCE = patience


def _exercise(corpus: Corpus, queries: np.ndarray) -> None:
    found = corpus.nearest(queries, 5, 1)
    corpus.within(queries, found.distances[:, -1], 1)
