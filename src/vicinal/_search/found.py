"""The collector: what a search has found so far, for k nearest rows, a radius or a count.

An engine opens a slot for a query, and rules out only what lies beyond `limits[slot]`. It offers
rows in batches: each is put in the next free place, from `sizes[slot]` on, and then `tighten`
takes them in. So an offer is two stores, with nothing to compare and no branch.
"""

from typing import NamedTuple

import numpy as np

from vicinal._jit import int64, uint64
from vicinal._jit.simd import (
    greater,
    largest_with,
    leading_bits,
    lesser,
    load,
    prefetch,
    shift_up,
    splat,
    store,
)
from vicinal._search.memory import for_answers
from vicinal._search.ordering import (
    FEW,
    RANKED,
    Scratch,
    extent,
    keep_within,
    order_ties,
    rank,
    select,
)

BATCH = 32  # offers that always fit between two calls of `tighten`


class Answers(NamedTuple):
    """What is asked of each query, and the arrays that take its answer."""

    k: int  # 0 for every row within the radius
    radii: np.ndarray  # (queries,)
    places: np.ndarray  # (queries,): where each answer goes in the arrays below
    counts: np.ndarray  # (places,)
    distances: np.ndarray  # (places, width)
    rows: np.ndarray  # (places, width)

    @classmethod
    def of(cls, n_queries: int, k: int, width: int, radii: np.ndarray | None) -> "Answers":
        limits, shape = np.empty(n_queries), (n_queries, width)
        limits[:] = np.inf if radii is None else radii
        places, counts = np.arange(n_queries), np.empty(n_queries, np.int64)
        return cls(
            int(k),
            limits,
            places,
            counts,
            for_answers(shape, np.float64),
            for_answers(shape, np.int64),
        )


def capacity(width: int) -> int:
    """The entries in a slot, for answers of this width."""
    return 2 * width + 3 * BATCH


class Found(NamedTuple):
    answers: Answers
    keys: np.ndarray  # (slots, capacity): the distances offered
    rows: np.ndarray  # (slots, capacity)
    best: np.ndarray  # (slots, FEW): where k <= FEW, the least distances' leading bits, in order
    limits: np.ndarray  # (slots,): no row beyond this distance belongs to the answer
    sizes: np.ndarray  # (slots,): the entries held
    marks: np.ndarray  # (slots,): the size to select at; with a radius, the entries dropped
    scratch: Scratch

    @classmethod
    def of(cls, answers: Answers, slots: int) -> "Found":
        shape = slots, capacity(answers.rows.shape[1])
        return cls(
            answers,
            np.empty(shape),
            np.empty(shape, np.int32),
            np.empty((slots, FEW), np.int32),
            np.empty(slots),
            np.empty(slots, np.int64),
            np.empty(slots, np.int64),
            Scratch.of(shape[1]),
        )

    def open(self, slot: int, query: int) -> None:
        self.limits[slot], self.sizes[slot] = self.answers.radii[query], 0
        self.marks[slot] = self.answers.k if self.answers.k > FEW else 0
        store(self.best, slot * FEW, splat(leading_bits(np.inf), FEW))
        width = self.answers.rows.shape[1]
        for end in range(2):
            prefetch(self.answers.distances, (self.answers.places[query] + end) * width - end)
            prefetch(self.answers.rows, (self.answers.places[query] + end) * width - end)

    def offer(self, slot: int, place: int, distance: float, row: int) -> None:
        self.keys[slot, uint64(place)], self.rows[slot, uint64(place)] = distance, row

    def tighten(self, slot: int, size: int, fully: bool) -> None:
        """Take in the offers up to place `size`. Lower the limit: `fully`, or where it is cheap."""
        k, old, mark = self.answers.k, self.sizes[slot], self.marks[slot]
        keys, rows = self.keys[slot], self.rows[slot]
        if 0 < k <= FEW:
            best = load(self.best, slot * FEW, FEW)
            for i in range(uint64(old), uint64(size)):
                best = np.minimum(best, np.maximum(shift_up(best), leading_bits(keys[i])))
            store(self.best, slot * FEW, best)
            kth = largest_with(self.best[slot, uint64(k - 1)])
            self.limits[slot], mark = lesser(greater(1e-100, kth), self.limits[slot]), 2 * k + BATCH
        else:
            size = keep_within(keys, rows, old, size, self.limits[slot])
        if k == 0:
            if size > self.answers.rows.shape[1]:
                size, self.marks[slot] = 0, mark + size
        elif FEW < k == mark and size < 2 * k and not fully and self.limits[slot] < np.inf:
            self.marks[slot] = 2 * k  # a limit was given, so the first selection can wait
        elif size >= mark or (
            fully and FEW < k <= size and (mark == k or 16 * (mark - size) < 7 * k)
        ):
            size = select(keys, rows, size, k, k // 8 + 1, self.scratch)
            self.limits[slot] = lesser(self.limits[slot], extent(keys, size)[1])
            self.marks[slot] = size + k // 2
        self.sizes[slot] = size

    def close(self, slot: int, query: int) -> float:
        """Write the answer in order, padded with (inf, -1), and return its last distance."""
        answers, keys, rows = self.answers, self.keys[slot], self.rows[slot]
        size, width, place = self.sizes[slot], answers.rows.shape[1], uint64(answers.places[query])
        if self.limits[slot] < np.inf:
            size = keep_within(keys, rows, 0, size, self.limits[slot])
        if answers.k == 0:
            answers.counts[place] = size + self.marks[slot]
        if size > RANKED:
            size = select(keys, rows, size, width, int64(0), self.scratch)
        elif not order_ties(keys, rows, size):
            rank(keys, rows, size, self.scratch)
            keys, rows = self.scratch.keys, self.scratch.rows
        size = lesser(size, width)
        for i in range(uint64(size)):
            answers.distances[place, i], answers.rows[place, i] = keys[i], rows[i]
        last = keys[uint64(size - 1)] if 0 < size == width else np.inf
        while size < width:
            answers.distances[place, size], answers.rows[place, size] = np.inf, -1
            size += 1
        return last
