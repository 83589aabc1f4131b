"""Compiling the common kernels ahead of their first use."""

from itertools import product

import numpy as np
from scipy import sparse

from vicinal._metrics import resolve_metric
from vicinal._search.index import Index
from vicinal._search.planner import compiling


def warm_up() -> None:
    """Fill the compile cache for Euclidean, Manhattan and cosine searches of float rows."""
    # Points on a plane. Narrow ones get a tree, and wider ones are reduced if there are enough
    # of them. The widest have refinement codes too.
    rng = np.random.default_rng(0)
    values = rng.normal(size=(8192, 2)) @ rng.normal(size=(2, 64))
    # Many rows that spread along many axes get global codes. Where the spread falls off, those too
    # are reduced.
    noise = rng.normal(size=(20_000, 128))
    spread = noise[:, :32], noise * np.where(np.arange(128) < 24, 1, 0.02)
    seconds, compiling.LOAD_SECONDS = compiling.LOAD_SECONDS, 0
    try:
        for name, dtype in product(["euclidean", "manhattan", "cosine"], [np.float64, np.float32]):
            rows = values.astype(dtype)
            metric = resolve_metric(name, None, None, rows)
            for algorithm in ("kd_tree", "ball_tree", "auto"):
                _exercise(Index.of(rows[:, :16], metric, algorithm))
            scanned = rows[:2048], rows, np.tile(rows, 4), np.tile(rows[:4096], 4)
            for wide, algorithm in product(scanned, ["auto", "brute"]):
                _exercise(Index.of(wide, metric, algorithm))
            for many, algorithm in product(spread, ["auto", "brute"]):
                _exercise(Index.of(many.astype(dtype), metric, algorithm))
                if name != "manhattan":
                    Index.of(many.astype(dtype), metric, algorithm).nearest(None, 5, 1)
            _exercise(Index.of(sparse.csr_matrix(rows[:256]), metric))
    finally:
        compiling.LOAD_SECONDS = seconds


def _exercise(index: Index) -> None:
    for count in (32, 1024):  # a few wide queries take an engine of their own
        queries = index.rows[:count]
        found = index.nearest(queries, 5, 1)
        index.within(queries, found.distances[:, -1], 1)
    if index.algorithm == "kd_tree":  # a fill value takes a kernel of its own
        index.nearest(np.full_like(queries[:2], 1e9), 5, 1)
