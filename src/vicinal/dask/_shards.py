"""The training rows, spread over the workers, and the graph of tasks that searches them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.sizeof import sizeof
from dask.utils import parse_bytes

from vicinal._metrics import Metric
from vicinal._search import Index, Nearest, merge, storage
from vicinal._search.results import unfilled
from vicinal._search.threads import pieces
from vicinal.dask._partitions import Partition, as_rows, split
from vicinal.dask._pinning import PINNED, pin_shards
from vicinal.dask._tasks import computed, constant, each, persisted, tasks

Indexer = Callable[[Any], Index]

_BROADCAST_LIMIT = "64 MiB"
_MERGE_WIDTH = 8


class Shard(NamedTuple):
    """A lazy `Index` of the rows from `start` on, and their targets as rows x outputs."""

    indexed: Delayed
    start: int
    length: int
    targets: Delayed

    def to_state(self) -> dict[str, Any]:
        """Return the shard as plain data. What lies on a cluster stays there, as a reference."""
        index, targets = self.indexed, self.targets
        if isinstance(held := index.dask[index.key], Index):
            index, targets = held.to_state(), targets.compute(scheduler="sync")
        return {"index": index, "start": self.start, "length": self.length, "targets": targets}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Shard":
        """Undo `to_state`."""
        index, targets = state["index"], state["targets"]
        if not isinstance(index, Delayed):
            index = constant(PINNED, Index.from_state(index))
            targets = constant("targets", targets)
        return cls(index, state["start"], state["length"], targets)


class Candidates(NamedTuple):
    """Some queries' nearest rows among some shards. `targets` is queries x k x outputs."""

    distances: np.ndarray
    rows: np.ndarray
    targets: np.ndarray


def new_index(
    metric: Metric, algorithm: str, leaf_size: int, recall: float | None, rows: Any
) -> Index:
    """Index one shard. If each finds `recall` of its own nearest rows, so do they together."""
    return Index.of(rows, metric, algorithm, leaf_size).with_recall(recall, threads=1)


def indexed(X: Any, indexer: Indexer) -> list[Delayed]:
    """Return a lazy index for each partition, or None for an empty one."""
    pin_shards()
    return each(PINNED, partial(_index, indexer), as_rows(split(X)))


def settle(indexes: Sequence[Delayed], indexer: Indexer) -> list[Partition]:
    """Wait for persisted indexes. Drop the empty ones, and join the rest if they are small."""
    lengths, sizes = zip(*computed(_measure, indexes), strict=True)
    kept = [Partition(*pair) for pair in zip(indexes, lengths, strict=True) if pair[1]]
    if not kept:
        raise ValueError("X has no rows. A model needs at least one.")
    if sum(sizes) > parse_bytes(dask.config.get("vicinal.broadcast-limit", _BROADCAST_LIMIT)):
        return kept
    # This one is not pinned, so Dask copies it to each worker that has queries to answer.
    ((whole,),) = persisted(tasks("gather", [(partial(_gather, indexer), *(c for c, _ in kept))]))
    return [Partition(whole, sum(lengths))]


def attach(indexes: Sequence[Partition], targets: da.Array) -> list[Shard]:
    """Cut the targets to match the indexes, and wait until both are on the workers."""
    lengths = tuple(int(length) for _, length in indexes)
    parts = [rows for rows, _ in split(targets.rechunk({0: lengths}).persist())]
    lazy_indexes = [index for index, _ in indexes]
    computed(len, [*lazy_indexes, *parts])
    return list(map(Shard, lazy_indexes, accumulate(lengths, initial=0), lengths, parts))


def search(
    shards: Sequence[Shard], blocks: Sequence[Delayed], k: int, threads: int
) -> list[Delayed]:
    """Return the lazy `Candidates` of each block of queries, among all the shards."""
    found = tasks(
        "search",
        (
            (partial(_search, start, min(k, length), threads), index, targets, queries)
            for queries in blocks
            for index, start, length, targets in shards
        ),
    )
    while len(found) > len(blocks):
        each_block = (found[cut] for cut in pieces(len(found), len(found) // len(blocks)))
        groups = (own[cut] for own in each_block for cut in pieces(len(own), _MERGE_WIDTH))
        found = tasks("merge", [(partial(_merge, k), *group) for group in groups])
    return found


@sizeof.register(Index)
def _size_of_index(index: Index) -> int:
    return sizeof(index.rows)


def _index(indexer: Indexer, rows: Any) -> Index | None:
    return indexer(rows) if rows.shape[0] else None


def _measure(index: Index | None) -> tuple[int, int]:
    return (0, 0) if index is None else (len(index), sizeof(index))


def _gather(indexer: Indexer, *indexes: Index) -> Index:
    return indexer(storage.join([index.rows for index in indexes]))


def _search(
    start: int, k: int, threads: int, index: Index, targets: np.ndarray, queries: Any
) -> Candidates:
    distances, rows = index.nearest(queries, k, threads) if queries.shape[0] else unfilled(0, k)
    return Candidates(distances, rows + np.int64(start), targets[rows])


def _merge(k: int, *parts: Candidates) -> Candidates:
    distances, rows, targets = (np.concatenate(field, axis=1) for field in zip(*parts, strict=True))
    # The parts come in the order of their rows, so among equal distances a candidate's place
    # breaks the tie as its row would. Merging places lets the targets follow.
    places = np.broadcast_to(np.arange(rows.shape[1]), rows.shape)
    best = merge([Nearest(distances, places)], k)
    chosen = np.arange(len(rows))[:, None], best.rows
    return Candidates(best.distances, rows[chosen], targets[chosen])
