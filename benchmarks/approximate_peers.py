"""The approximate indexes of other libraries, and the recall of each of their settings.

Building them takes about a quarter of an hour in all, so each is kept beside the data, with its
build time and its recalls. ``python -m benchmarks.approximate_peers [SET:PEER]...`` builds them
ahead of a run. Everything here uses one thread.
"""

import json
import math
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import large

K = 10
GRAPH_K = 15
N_CHECKED = 2000  # the queries on which a peer's recall is measured

_HIGHEST_RECALL = 0.998  # A peer is not asked to try harder than this.
_EFFORTS = sorted({round(2 ** (step / 2)) for step in range(23)})
_KEPT_NEIGHBOURS, _ENOUGH_FOR_A_GRAPH = (GRAPH_K + 1, 22, 30, 42), 0.96

Setting = tuple[int, int]
"""How widely to search (cells, or HNSW's beam), and how many candidates to rerank."""


def true_distances(rows: np.ndarray, queries: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return the float64 distance from each query to its found rows; infinity for row -1."""
    pairs = zip(queries.astype(np.float64), found, strict=True)
    distances = np.array(
        [np.linalg.norm(rows[nearest] - query, axis=1) for query, nearest in pairs]
    )
    return np.where(found >= 0, distances, np.inf)


def kth_distances(rows: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    """Return each query's k smallest distances, by faiss's full scan with a margin for rounding."""
    return np.sort(true_distances(rows, queries, faiss.knn(queries, rows, k + 10)[1]))[:, :k]


def recall_of(rows: np.ndarray, queries: np.ndarray, found: np.ndarray, truth: np.ndarray) -> float:
    """Return the share of found rows that are no farther than the true k-th, so that ties count."""
    limits = truth[: len(found), found.shape[1] - 1, None] * (1 + 1e-9)
    return float(np.mean(true_distances(rows, queries[: len(found)], found) <= limits))


def cached(name: str, compute: Callable[[], Any]) -> Any:
    """Return an array, or for a ``.json`` name a plain value, that is computed only once."""
    path = large.folder() / "indexes" / name
    path.parent.mkdir(exist_ok=True)
    if not path.exists():
        value = compute()
        path.write_text(json.dumps(value)) if path.suffix == ".json" else np.save(path, value)
    return json.loads(path.read_text()) if path.suffix == ".json" else np.load(path)


def truth(name: str) -> np.ndarray:
    """Return the 100 smallest distances from each of a set's first queries."""
    rows, queries = large.load(name)
    return cached(f"{name}-truth.npy", lambda: kth_distances(rows, queries[:N_CHECKED], 100))


def _n_cells(rows: np.ndarray, per_root: int) -> int:
    return 2 ** round(math.log2(per_root * math.sqrt(len(rows))))


class Peer(ABC):
    """One library's index of some rows."""

    label: str
    reranked: tuple[int, ...] = (30, 80, 250)
    index: Any

    @abstractmethod
    def build(self, rows: np.ndarray) -> None: ...

    @abstractmethod
    def save(self, path: Path) -> None: ...

    @abstractmethod
    def load(self, path: Path) -> None: ...

    @abstractmethod
    def search(self, queries: np.ndarray, setting: Setting, k: int = K) -> np.ndarray: ...

    def efforts(self, rows: np.ndarray) -> Iterator[int]:
        """Yield how widely to search, in rising order."""
        return (effort for effort in _EFFORTS if effort <= _n_cells(rows, 1))


class _Faiss(Peer):
    def save(self, path: Path) -> None:
        faiss.write_index(self.index, str(path))

    def load(self, path: Path) -> None:
        self.index = faiss.read_index(str(path))


class FaissIVF(_Faiss):
    """Cells, 4-bit product codes in the fast-scan layout, and exact reranking."""

    label = "faiss IVF"

    def build(self, rows: np.ndarray) -> None:
        n_cells, width = _n_cells(rows, 2), rows.shape[1]
        self.index = faiss.index_factory(width, f"IVF{n_cells},PQ{width // 2}x4fs,RFlat")
        self.index.train(rows[: 40 * n_cells])  # the fewest that faiss accepts without a warning
        self.index.add(rows)

    def search(self, queries: np.ndarray, setting: Setting, k: int = K) -> np.ndarray:
        faiss.extract_index_ivf(self.index).nprobe, self.index.k_factor = setting[0], setting[1] / k
        return self.index.search(queries, k)[1]


class FaissHNSW(_Faiss):
    label, reranked = "faiss HNSW", (0,)

    def build(self, rows: np.ndarray) -> None:
        self.index = faiss.IndexHNSWFlat(rows.shape[1], 24)
        self.index.hnsw.efConstruction = 80
        self.index.add(rows)

    def search(self, queries: np.ndarray, setting: Setting, k: int = K) -> np.ndarray:
        self.index.hnsw.efSearch = setting[0]
        return self.index.search(queries, k)[1]

    def efforts(self, rows: np.ndarray) -> Iterator[int]:
        return (effort for effort in _EFFORTS if effort >= 8)


class ScaNN(Peer):
    label = "ScaNN"

    def build(self, rows: np.ndarray) -> None:
        import scann

        # On unit rows the inner product ranks alike, and allows ScaNN's anisotropic codes.
        is_unit = _has_unit_length(rows)
        builder = scann.scann_ops_pybind.builder(
            rows, K, "dot_product" if is_unit else "squared_l2"
        )
        n_cells = _n_cells(rows, 2)
        builder = builder.tree(n_cells, 1, training_sample_size=50 * n_cells, spherical=is_unit)
        builder = builder.score_ah(
            2, anisotropic_quantization_threshold=0.2 if is_unit else math.nan
        )
        self.index = builder.reorder(100).set_n_training_threads(1).build()

    def save(self, path: Path) -> None:
        path.mkdir(exist_ok=True)
        self.index.serialize(str(path))

    def load(self, path: Path) -> None:
        import scann

        self.index = scann.scann_ops_pybind.load_searcher(str(path))

    def search(self, queries: np.ndarray, setting: Setting, k: int = K) -> np.ndarray:
        return self.index.search_batched(queries, k, setting[1], setting[0])[0].astype(np.int64)


class LoRANN(Peer):
    label, reranked = "LoRANN", (30, 100, 400, 3200)

    def build(self, rows: np.ndarray) -> None:
        import lorann

        # Its authors suggest 128 dimensions for wide rows. Embeddings spread along all of theirs.
        is_unit = _has_unit_length(rows)
        width = None if is_unit or rows.shape[1] < 200 else 128
        distance = lorann.IP if is_unit else lorann.L2
        self.index = lorann.LorannIndex(rows, _n_cells(rows, 1), width, distance=distance)
        self.index.build(n_threads=1)

    def save(self, path: Path) -> None:
        self.index.save(str(path))

    def load(self, path: Path) -> None:
        import lorann

        self.index = lorann.LorannIndex.load(str(path))

    def search(self, queries: np.ndarray, setting: Setting, k: int = K) -> np.ndarray:
        return self.index.search(queries, k, *setting, n_threads=1)


def _has_unit_length(rows: np.ndarray) -> bool:
    return np.allclose(np.linalg.norm(rows[:1000], axis=1), 1, atol=1e-4)


PEERS: dict[str, type[Peer]] = {
    "ivf": FaissIVF,
    "hnsw": FaissHNSW,
    "scann": ScaNN,
    "lorann": LoRANN,
}


@dataclass(frozen=True)
class Prepared:
    """A peer's index, how long it took to build, and the recall of each setting."""

    peer: Peer
    build_seconds: float
    ladders: list[list[tuple[Setting, float]]]  # for each depth of reranking, by rising effort


def prepare(name: str, kind: str) -> Prepared:
    """Build a peer's index of a set, or load the one that an earlier run built."""
    peer, (rows, queries) = PEERS[kind](), large.load(name)
    path = large.folder() / "indexes" / f"{name}-{kind}.index"

    def build() -> float:
        start = time.process_time()
        peer.build(rows)
        taken = time.process_time() - start
        peer.save(path)
        return taken

    def climb(reranked: int) -> Iterator[tuple[Setting, float]]:
        last = 0.0
        for effort in peer.efforts(rows):
            found = peer.search(queries[:N_CHECKED], (effort, reranked))
            yield (effort, reranked), (recall := recall_of(rows, queries, found, truth(name)))
            if recall >= _HIGHEST_RECALL or (effort > 16 and recall - last < 0.0005):
                return
            last = recall

    build_seconds = cached(f"{name}-{kind}-build.json", build)
    peer.load(path)
    ladders = cached(f"{name}-{kind}.json", lambda: [list(climb(n)) for n in peer.reranked])
    return Prepared(peer, build_seconds, [[(tuple(s), r) for s, r in each] for each in ladders])


def graph_truth(name: str) -> np.ndarray:
    """Return the smallest distances from a set's first rows, each one's own included."""
    rows = large.load(name)[0]
    return cached(f"{name}-graph.npy", partial(kth_distances, rows, rows[:N_CHECKED], GRAPH_K + 1))


def graph_recall(name: str, found: np.ndarray) -> float:
    """Return the recall of a graph that lists each row itself first. That place does not count."""
    rows = large.load(name)[0]
    with_self = recall_of(rows, rows, found[:N_CHECKED], graph_truth(name))
    return (with_self * (GRAPH_K + 1) - 1) / GRAPH_K


def nn_descent(name: str) -> list[tuple[float, float]]:
    """Return pynndescent's seconds for a set's graph, once it is compiled, and its recall.

    The first pair is for its defaults. It finds more of the nearest if it keeps more neighbours
    than are wanted, and the other pairs are for more and more, until the recall is enough.
    """
    from pynndescent import NNDescent

    def build(kept: int) -> tuple[float, float]:
        rows = large.load(name)[0]
        NNDescent(rows[:5000], n_neighbors=kept, n_jobs=1)
        start = time.process_time()
        graph = NNDescent(rows, n_neighbors=kept, n_jobs=1, random_state=0).neighbor_graph[0]
        return time.process_time() - start, graph_recall(name, graph[:, : GRAPH_K + 1])

    ladder = []
    for kept in _KEPT_NEIGHBOURS:
        ladder.append(tuple(cached(f"{name}-pynndescent-{kept}.json", partial(build, kept))))
        if ladder[-1][1] >= _ENOUGH_FOR_A_GRAPH:
            break
    return ladder


if __name__ == "__main__":
    every = [f"{name}:{kind}" for name in large.NAMES for kind in PEERS] + ["sift:pynndescent"]
    with threadpool_limits(1):
        for job in sys.argv[1:] or every:
            name, kind = job.split(":")
            if kind == "pynndescent":
                print(job, nn_descent(name), flush=True)
            else:
                built = prepare(name, kind)
                best = max(recall for ladder in built.ladders for _, recall in ladder)
                print(
                    f"{job}: built in {built.build_seconds:.1f} s; recall to {best:.4f}", flush=True
                )
