"""The collector: what a search has found so far, for k nearest rows, a radius or a count.

An engine opens a slot for a query, offers it rows, and rules out only what lies beyond
`limits[slot]`. An offer is one branch-free append; the work of choosing is done in batches.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from vicinal._jit.simd import load, shift_up, splat, store
from vicinal._search.ordering import FEW, Scratch, keep_within, rank_few, select

BATCH = 32  # the most offers between two calls of `tighten`


class Answers(NamedTuple):
    """What is asked of each query, and the arrays that take its answer."""

    k: int  # 0 for every row within the radius
    radii: np.ndarray  # (queries,)
    counts: np.ndarray  # (queries,)
    distances: np.ndarray  # (queries, width)
    rows: np.ndarray  # (queries, width)

    @classmethod
    def of(cls, n_queries: int, k: int, width: int, radii: np.ndarray | None) -> "Answers":
        limits, shape = np.empty(n_queries), (n_queries, width)
        limits[:] = np.inf if radii is None else radii
        counts = np.empty(n_queries, np.int64)
        return cls(int(k), limits, counts, np.empty(shape), np.empty(shape, np.int64))


def capacity(width: int) -> int:
    """The entries in a slot, for answers of this width."""
    return 2 * width + 2 * BATCH + FEW


class Found(NamedTuple):
    answers: Answers
    keys: np.ndarray  # (slots, capacity): the distances offered
    rows: np.ndarray  # (slots, capacity)
    best: np.ndarray  # (slots, FEW): where k <= FEW, the least distances, in order
    limits: np.ndarray  # (slots,): no row beyond this distance belongs to the answer
    sizes: np.ndarray  # (slots,): the entries held
    marks: np.ndarray  # (slots,): entries in `best`, or the size to select at, or entries dropped
    scratch: Scratch

    @classmethod
    def of(cls, answers: Answers, slots: int) -> "Found":
        shape = slots, capacity(answers.rows.shape[1])
        return cls(
            answers,
            np.empty(shape),
            np.empty(shape, np.int32),
            np.empty((slots, FEW)),
            np.empty(slots),
            np.empty(slots, np.int64),
            np.empty(slots, np.int64),
            Scratch.of(shape[1]),
        )

    def open(self, slot: int, query: int) -> None:
        self.limits[slot], self.sizes[slot] = self.answers.radii[query], 0
        self.marks[slot] = self.answers.k if self.answers.k > FEW else 0
        store(self.best, slot * FEW, splat(np.inf, FEW))

    def offer(self, slot: int, distance: float, row: int) -> None:
        size = self.sizes[slot]
        self.keys[slot, uint64(size)], self.rows[slot, uint64(size)] = distance, row
        self.sizes[slot] = size + (distance <= self.limits[slot])

    def offer_copies(self, slot: int, distance: float, rows: np.ndarray) -> None:
        """Offer equal rows, given in ascending order. Only the first k can matter."""
        wanted = min(len(rows), self.answers.k or self.answers.rows.shape[1] + 1)
        if distance <= self.limits[slot]:
            for i in range(wanted):
                self.offer(slot, distance, rows[i])
                if i % BATCH == BATCH - 1 or i == wanted - 1:
                    self.tighten(slot, False)
            if not self.answers.k:
                self.marks[slot] += len(rows) - wanted

    def tighten(self, slot: int, fully: bool) -> None:
        """Make room for a batch of offers, and lower the limit: `fully`, or as far as is cheap."""
        k, size, mark = self.answers.k, self.sizes[slot], self.marks[slot]
        keys, rows = self.keys[slot], self.rows[slot]
        if k == 0:
            if size > self.answers.rows.shape[1]:
                self.sizes[slot], self.marks[slot] = 0, mark + size
            return
        if k <= FEW:
            best = load(self.best, slot * FEW, FEW)
            for i in range(uint64(mark), uint64(size)):
                best = np.minimum(best, np.maximum(shift_up(best), keys[i]))
            store(self.best, slot * FEW, best)
            self.limits[slot] = min(self.limits[slot], self.best[slot, uint64(k - 1)])
            self.marks[slot], mark = size, 2 * k + BATCH
        if size >= mark or (fully and FEW < k <= size and mark - size < k // 2 - k // 16):
            size = select(keys, rows, size, k, k // 8 + 1, self.scratch)
            farthest = 0.0
            for i in range(uint64(size)):
                farthest = max(farthest, keys[i])
            self.limits[slot], self.sizes[slot] = min(self.limits[slot], farthest), size
            self.marks[slot] = size if k <= FEW else size + k // 2

    def close(self, slot: int, query: int) -> None:
        """Write the query's answer: in order, with (inf, -1) in places left unfilled."""
        answers, keys, rows = self.answers, self.keys[slot], self.rows[slot]
        size, width = self.sizes[slot], answers.rows.shape[1]
        if answers.k == 0:
            answers.counts[query] = size + self.marks[slot]
        size = keep_within(keys, rows, size, self.limits[slot])
        if size <= FEW:
            rank_few(keys, rows, size, self.scratch)
            keys, rows = self.scratch.keys, self.scratch.rows
        else:
            size = select(keys, rows, size, width, np.int64(0), self.scratch)
        for i in range(uint64(width)):
            filled = np.int64(i) < size
            answers.distances[query, i] = keys[i] if filled else np.inf
            answers.rows[query, i] = rows[i] if filled else -1
