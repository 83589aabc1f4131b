"""The other libraries behind one interface, and a heat that picks those worth a full run.

Peers are given every benefit. Their input is converted to the type that they like, and normalised
for cosine, before the clock starts. Their answers are not checked, so an inexact one still counts.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import faiss
import flannrust
import numpy as np
import pykdtree.kdtree
import scipy.spatial
import sklearn.neighbors
from sklearn.preprocessing import normalize

from benchmarks import harness
from benchmarks.harness import Sliced, seconds

try:
    import sklearnex.neighbors as intelex
except ImportError:  # it is published for x86-64 only
    intelex = None

Query = Callable[[np.ndarray], object]
HEAT_ROWS, HEAT_VALUES = 10_000, 1_000_000  # limits on the sample that the heat runs on


@dataclass(frozen=True)
class Peer:
    """One library at one setting. ``fit(rows, k, p, threads)`` returns its query function."""

    name: str
    fit: Callable[[np.ndarray, int, float, int], Query]
    is_tree: bool
    powers: tuple[float, ...] = (1, 2, 3)
    max_columns: float = math.inf
    float32_only: bool = False

    def prepare(self, points: np.ndarray, metric: str) -> np.ndarray:
        """Return the points in the form that this peer is fastest on."""
        single = self.float32_only or points.dtype != np.float64
        points = np.ascontiguousarray(points, np.float32 if single else np.float64)
        return normalize(points) if metric == "cosine" else points

    def sliced(self, query: Query, queries: np.ndarray, metric: str) -> Sliced:
        """Return the batch as work to slice. Matrix products reach their speed only in bulk."""
        first = 128 if POWERS[metric] == 2 and not self.is_tree else 8
        queries = self.prepare(queries, metric)
        return Sliced(lambda count: query(queries[:count]), len(queries), first)


def _estimator(module: Any, algorithm: str, rows: Any, k: int, p: float, threads: int) -> Query:
    model = module.NearestNeighbors(n_neighbors=k, algorithm=algorithm, p=p, n_jobs=threads)
    return model.fit(rows).kneighbors


def _scipy(rows: np.ndarray, k: int, p: float, threads: int) -> Query:
    tree = scipy.spatial.KDTree(rows, leafsize=24, balanced_tree=False)
    return partial(tree.query, k=k, p=p, workers=threads)


def _pykdtree(rows: np.ndarray, k: int, p: float, threads: int) -> Query:
    return partial(pykdtree.kdtree.KDTree(rows).query, k=k)


def _flannrust(rows: np.ndarray, k: int, p: float, threads: int) -> Query:
    tree = flannrust.KDTree(rows, leaf_size=16, metric=f"l{p}", threads=threads)
    return partial(tree.query, k=k, workers=threads)


def _faiss(rows: np.ndarray, k: int, p: float, threads: int) -> Query:
    metric = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2}.get(p, faiss.METRIC_Lp)
    return lambda queries: faiss.knn(queries, rows, k, metric, p)


BALL_TREE = Peer(
    "scikit-learn ball tree", partial(_estimator, sklearn.neighbors, "ball_tree"), True
)
KD_TREES = [
    Peer("scikit-learn kd-tree", partial(_estimator, sklearn.neighbors, "kd_tree"), True),
    Peer("SciPy", _scipy, True),
    Peer("pykdtree", _pykdtree, True, powers=(2,), max_columns=127),
    Peer("flannrust", _flannrust, True, powers=(1, 2)),
]
SCANS = [
    Peer("scikit-learn brute", partial(_estimator, sklearn.neighbors, "brute"), False),
    Peer("faiss", _faiss, False, float32_only=True),
]
if intelex is not None:
    KD_TREES.append(Peer("intelex kd-tree", partial(_estimator, intelex, "kd_tree"), True, (2,)))
    SCANS.append(Peer("intelex brute", partial(_estimator, intelex, "brute"), False))

POWERS = {"euclidean": 2, "cosine": 2, "manhattan": 1, "p3": 3}


def shortlist(
    rows: np.ndarray, queries: np.ndarray, k: int, metric: str, threads: int
) -> list[Peer]:
    """Run every peer on a sample of the rows, and return those that could win on all of them.

    Trees are ranked against trees and scans against scans, by query time and by fit + query. Each
    winner goes through, with a runner-up that came close. Scans only fall further behind as rows
    are added, so they are left out where already hopeless. Trees gain, so they are left out only
    where hopeless even after gaining the square root of the growth in rows.
    """
    (n, d), hopeless = rows.shape, harness.TIMING.hopeless
    sample = rows[:: math.ceil(n / max(min(HEAT_ROWS, HEAT_VALUES // d), 2 * k))]
    growth = n / len(sample)
    query_time, total_time = {}, {}
    for peer in KD_TREES + SCANS:
        if POWERS[metric] in peer.powers and d <= peer.max_columns:
            fit, query = timed_fit(peer, sample, k, metric, threads)
            sliced = peer.sliced(query, queries[:2048], metric)
            query_time[peer] = sliced.estimate(enough=0.015) * len(queries) / sliced.total
            total_time[peer] = query_time[peer] + fit

    trees = [peer for peer in query_time if peer.is_tree]
    scans = [peer for peer in query_time if not peer.is_tree]

    def best(family: list[Peer], times: dict[Peer, float]) -> float:
        return min(times[peer] for peer in family)

    def leaders(family: list[Peer], times: dict[Peer, float]) -> list[Peer]:
        ranked = sorted(family, key=times.__getitem__)
        return [peer for peer in ranked[:2] if times[peer] <= hopeless * times[ranked[0]]]

    families = [trees, scans]
    if best(scans, query_time) > hopeless * best(trees, total_time):
        families = [trees]
    elif best(trees, query_time) > hopeless * math.sqrt(growth) * best(scans, total_time):
        families = [scans]
    chosen = (leaders(family, times) for family in families for times in (query_time, total_time))
    return list(dict.fromkeys(peer for peers in chosen for peer in peers))


def timed_fit(
    peer: Peer, rows: np.ndarray, k: int, metric: str, threads: int
) -> tuple[float, Query]:
    """Return a peer's seconds to fit (the better of two, if quick), and its query function."""
    fit = partial(peer.fit, peer.prepare(rows, metric), k, POWERS[metric], threads)
    fitted: list[Query] = []
    taken = seconds(lambda: fitted.append(fit()))
    if taken < 0.1:
        taken = min(taken, seconds(fit))
    return taken, fitted[0]
