"""Hamming and Jaccard searches as a scan of packed bits, 64 columns to a word.

Each value is replaced by its rank among the values in use, and each binary digit of the ranks is
packed as a *plane*. Two rows differ in a column where any plane differs. The count is exact, so
there is nothing to bound: the distance is that count over

    Hamming   the number of columns
    Jaccard   the size of the union, (|row| + |query| + count) / 2
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from vicinal._jit import jittable
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import bits, count_bits, load, lowest_bit
from vicinal._metrics import Metric
from vicinal._search.found import BATCH, Answers, Found
from vicinal._search.searcher import Searcher
from vicinal._search.threads import pieces, run

_TILE = 8 * BATCH  # rows whose words lie side by side
_GROUP = 8  # queries that visit a tile while it is in the cache
_TASK_WORDS = 2**28
_BLOCK_VALUES = 2**18


class _Rows(NamedTuple):
    words: np.ndarray  # (tiles, words, planes, _TILE)
    halves: np.ndarray  # each row's part of the divisor, padded to whole tiles
    share: float  # the count's part of the divisor
    n_rows: int


class _Queries(NamedTuple):
    words: np.ndarray  # (queries, words, planes + 1): the last marks values that no row has
    halves: np.ndarray


class BitScan(Searcher):
    """The rows as bit planes."""

    def __init__(self, rows: np.ndarray, metric: Metric, threads: int) -> None:
        self._as_sets = metric.name == "jaccard"
        blocks = pieces(len(rows), _BLOCK_VALUES // rows.shape[1])
        self._values = np.array([0.0, 1.0])
        if not self._as_sets:
            each = run(lambda block: np.unique(rows[block]), blocks, threads)
            self._values = np.unique(np.concatenate(each)).astype(np.float64)
        parts = run(lambda block: self._packed(rows[block]), blocks, threads)
        words, halves = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        padding = -len(rows) % _TILE
        words = np.pad(words[:, :, :-1], [(0, padding), (0, 0), (0, 0)])
        words = words.reshape(-1, _TILE, *words.shape[1:]).transpose(0, 2, 3, 1).copy()
        self._rows = _Rows(words, np.pad(halves, (0, padding)), 0.5 * self._as_sets, len(rows))

    def answer(self, queries: Any, answers: Answers, threads: int) -> None:
        def search(block: slice) -> None:
            work = np.empty(_TILE, np.int64), np.empty(_TILE)
            found = Found.of(answers, _GROUP)
            _search(self._rows, self._packed(queries[block]), found, block.start, *work)

        most = min(_TASK_WORDS // self._rows.words.size, _BLOCK_VALUES // queries.shape[1])
        run(search, pieces(len(queries), most, threads, smallest=_GROUP), threads)

    def _packed(self, rows: np.ndarray) -> _Queries:
        n_rows, n_columns = rows.shape
        if self._as_sets:
            planes = [rows != 0]
            halves = np.count_nonzero(planes[0], axis=1) / 2
        else:
            ranks = np.searchsorted(self._values[:-1], rows)
            digits = range(max(1, (len(self._values) - 1).bit_length()))
            planes = [*(ranks & (1 << digit) != 0 for digit in digits), self._values[ranks] != rows]
            halves = np.full(n_rows, n_columns / 2)
        packed = np.zeros((n_rows, max(2, len(planes)), 8 * -(-n_columns // 64)), np.uint8)
        for place, plane in enumerate(planes):
            packed[:, place, : -(-n_columns // 8)] = np.packbits(plane, axis=1)
        return _Queries(packed.view(np.int64).transpose(0, 2, 1).copy(), halves)


@kernel
def _search(
    rows: _Rows, queries: _Queries, found: Found, offset: int, differ: Any, counts: Any
) -> None:
    for first in range(0, len(queries.words), _GROUP):
        slots = min(_GROUP, len(queries.words) - first)
        for slot in range(slots):
            found.open(slot, offset + first + slot)
        for tile in range(len(rows.words)):
            for slot in range(slots):
                _count_differences(rows.words[tile], queries.words[first + slot], differ, counts)
                _offer_tile(rows, tile, counts, queries.halves[first + slot], found, slot)
        for slot in range(slots):
            found.close(slot, offset + first + slot)


@jittable
def _count_differences(tile: np.ndarray, query: np.ndarray, differ: Any, counts: Any) -> None:
    for i in range(uint64(_TILE)):
        counts[i] = 0.0
    for word in range(len(tile)):
        foreign = query[word, -1]
        for i in range(uint64(_TILE)):
            differ[i] = foreign
        for plane in range(tile.shape[1]):
            words, target = tile[word, plane], query[word, plane]
            for i in range(uint64(_TILE)):
                differ[i] |= words[i] ^ target
        for i in range(uint64(_TILE)):
            counts[i] += count_bits(differ[i])


@jittable
def _offer_tile(rows: _Rows, tile: int, counts: Any, half: float, found: Found, slot: int) -> None:
    for start in range(0, min(_TILE, rows.n_rows - tile * _TILE), BATCH):
        first = tile * _TILE + start
        batch = load(counts, start, BATCH)
        divisors = load(rows.halves, first, BATCH) + half + batch * rows.share
        # Multiplying is far quicker than dividing, and 1e-15 more than covers how they differ.
        passed = bits(batch <= divisors * (min(found.limits[slot], 1.0) + 1e-15))
        if passed:
            passed &= (1 << min(BATCH, rows.n_rows - first)) - 1
            while passed:
                lane: Any = np.int64(lowest_bit(passed))
                passed &= passed - 1
                count = counts[start + lane]
                divisor = rows.halves[first + lane] + half + count * rows.share
                found.offer(slot, count / max(divisor, 1.0), first + lane)
            found.tighten(slot, False)
