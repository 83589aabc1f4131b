"""Distances that count columns, as a scan of packed bits, 64 columns to a word.

Each value is replaced by its rank among the values in use, and each binary digit of the ranks is
packed as a *plane*. Two rows differ in a column where any plane differs. The count is exact, so
there is nothing to bound: the metric's ratio turns it into the distance.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from vicinal._jit import int64, jittable
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import bits, convert, lesser, load, splat
from vicinal._metrics.distances.counting import CountingMetric, quotient
from vicinal._metrics.norms import Lanes
from vicinal._search.engines import Engine
from vicinal._search.kernels.in_order import InOrder
from vicinal._search.query import Query
from vicinal._search.result_sets import BATCH, ResultSet, result_set
from vicinal._search.results import Output
from vicinal._search.threads import pieces, run

_GROUP = 8  # queries that visit a batch of rows while it is in the cache
_TASK_WORDS = 2**28
_OFFER_WORDS = 16  # the cost of offering a row, which every row within a radius is
_BLOCK_VALUES = 2**18
_FARTHEST = 2.0  # no ratio exceeds this, and an infinite limit would make NaN of 0 / 0


class _Rows(NamedTuple):
    words: np.ndarray  # (batches, words, planes, BATCH)
    sizes: np.ndarray  # for sets, each row's members; padded to whole batches
    n_rows: int


class _Queries(NamedTuple):
    words: np.ndarray  # (queries, words, planes + 1): the last marks values that no row has
    sizes: np.ndarray


class BitScan(Engine):
    """The rows as bit planes."""

    def __init__(self, rows: np.ndarray, metric: CountingMetric, threads: int) -> None:
        self._as_sets = metric.as_sets
        self._ratio = metric.ratio
        blocks = pieces(len(rows), _BLOCK_VALUES // rows.shape[1])
        self._values = np.array([0.0, 1.0])
        if not self._as_sets:
            each = run(lambda block: _distinct(rows[block]), blocks, threads)
            self._values = _distinct(np.concatenate(each)).astype(np.float64)
        parts = run(lambda block: self._packed(rows[block]), blocks, threads)
        words, sizes = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        padding = -len(rows) % BATCH
        words = np.pad(words[:, :, :-1], [(0, padding), (0, 0), (0, 0)])
        words = words.reshape(-1, BATCH, *words.shape[1:]).transpose(0, 2, 3, 1).copy()
        self._rows = _Rows(words, np.pad(sizes, (0, padding)), len(rows))

    def search(self, query: Query) -> Output:
        output, queries = Output.empty(query.size, query.width), query.rows

        def search_block(block: slice) -> None:
            results = result_set(query, output, np.arange(block.start, block.stop), _GROUP)
            packed = self._packed(queries[block])
            _search(self._ratio, self._rows, packed, results, InOrder.of(_GROUP))

        work = self._rows.words.size + _OFFER_WORDS * self._rows.n_rows
        most = min(_TASK_WORDS // work, _BLOCK_VALUES // queries.shape[1])
        run(search_block, pieces(query.size, most, query.threads, smallest=_GROUP), query.threads)
        return output

    def _packed(self, rows: np.ndarray) -> _Queries:
        n_rows, n_columns = rows.shape
        if self._as_sets:
            planes = [rows != 0]
            sizes = np.count_nonzero(planes[0], axis=1).astype(np.float64)
        else:
            ranks = np.searchsorted(self._values[:-1], rows)
            digits = range(max(1, (len(self._values) - 1).bit_length()))
            planes = [*(ranks & (1 << digit) != 0 for digit in digits), self._values[ranks] != rows]
            sizes = np.zeros(n_rows)
        packed = np.zeros((n_rows, max(2, len(planes)), 8 * -(-n_columns // 64)), np.uint8)
        for place, plane in enumerate(planes):
            packed[:, place, : -(-n_columns // 8)] = np.packbits(plane, axis=1)
        return _Queries(packed.view(np.int64).transpose(0, 2, 1).copy(), sizes)


def _distinct(values: np.ndarray) -> np.ndarray:
    """`np.unique`, which is many times slower on small integers."""
    ordered = np.sort(values, axis=None, kind="stable" if values.itemsize < 4 else None)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]


@kernel
def _search(ratio: Any, rows: _Rows, queries: _Queries, results: ResultSet, order: InOrder) -> None:
    for first in range(0, len(queries.words), _GROUP):
        slots = lesser(_GROUP, len(queries.words) - first)
        for slot in range(slots):
            order.open(results, slot, first + slot)
        for batch in range(len(rows.words)):
            start = batch * BATCH
            sizes = load(rows.sizes, start, BATCH)
            for slot in range(uint64(slots)):
                query = first + int64(slot)
                counts = _differences(rows.words[batch], queries.words[uint64(query)])
                parts = ratio.parts(counts, sizes, queries.sizes[uint64(query)])
                # Multiplying is far quicker than dividing; 1e-15 more than covers how they differ.
                if bits(parts[0] <= parts[1] * (lesser(order.limits[slot], _FARTHEST) + 1e-15)):
                    used = rows.n_rows - start
                    order.offer_lanes(results, int64(slot), query, quotient(parts), start, used)
        for slot in range(slots):
            results.close(slot, first + slot)


@jittable
def _differences(batch: np.ndarray, query: np.ndarray) -> Lanes:
    """For each row of a batch, the number of columns in which it differs from the query."""
    n_words, n_planes, _ = batch.shape
    counts = splat(np.int64(0), BATCH)
    for word in range(uint64(n_words)):
        differ = splat(query[word, uint64(n_planes)], BATCH)
        for plane in range(uint64(n_planes)):
            values = load(batch, (np.int64(word) * n_planes + np.int64(plane)) * BATCH, BATCH)
            differ = differ | (values ^ query[word, plane])
        counts = counts + np.bitwise_count(differ)
    return convert(counts, np.float64)
