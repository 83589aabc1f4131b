"""Adding up a query's overlap with every row, and measuring the rows that may be near."""

from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import int64, jittable, uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import bits, count_bits, lane_min, lesser, load, lowest_bit, splat, store
from vicinal._metrics.formulas import Lanes
from vicinal._metrics.norms import TINY
from vicinal._search.engines.inverted_index.aligning import Aligner
from vicinal._search.postings import Encoded, Lists
from vicinal._search.result_sets import BATCH, ResultSet

# The one slot of each result set. As a NumPy integer, Numba does not compile for its value.
_SLOT: Any = np.int64(0)
# Padding has an infinite bound, which even an infinite radius must not admit.
_LARGEST = 1e308


class Index(NamedTuple):
    split: Any
    halves: np.ndarray  # (rows,), shrunk, and padded with infinity to whole batches
    postings: Lists  # by term
    common: np.ndarray  # (common columns, padded rows)
    of_directions: bool


class Work(NamedTuple):
    overlaps: np.ndarray  # (padded rows,)
    lows: np.ndarray  # (batches,): the least bound in each batch of rows
    common: np.ndarray  # the common columns in which the query is not 0
    is_crowded: np.ndarray  # (queries,): left unanswered, with more rows to measure than `most`
    most: int
    is_unsigned: bool  # no value is negative, so rows with no overlap share no column


@kernel
def search(
    index: Index,
    queries: Encoded,
    aligner: Aligner,
    work: Work,
    results: ResultSet,
    guess: ResultSet,
) -> None:
    """Answer each query, or mark it as crowded. The queries' halves are shrunk already."""
    for query in range(len(queries.halves)):
        _add_overlaps(index, queries, work, query)
        # The k batches with the least bounds hold k rows that are likely to be the nearest.
        # Measuring those first leaves next to nothing for the second pass.
        likely = -np.inf
        if results.k() < len(work.lows):
            guess.open(_SLOT, _SLOT)
            for batch in range(len(work.lows)):
                if work.lows[batch] < guess.limits[_SLOT]:
                    guess.offer(_SLOT, guess.sizes[_SLOT], work.lows[batch], batch)
                    guess.tighten(_SLOT, guess.sizes[_SLOT] + 1, False)
            guess.tighten(_SLOT, guess.sizes[_SLOT], True)
            likely = guess.limits[_SLOT]
        results.open(_SLOT, query)
        for above, up_to in ((-np.inf, likely), (likely, np.inf)):
            if not work.is_crowded[query]:
                _measure_between(above, up_to, index, queries, aligner, work, results, query)
        results.close(_SLOT, query)


@jittable
def _measure_between(
    above: float,
    up_to: float,
    index: Index,
    queries: Encoded,
    aligner: Aligner,
    work: Work,
    results: ResultSet,
    query: int,
) -> None:
    """Offer the rows whose bounds lie in a range, unless too many of them need measuring."""
    half = queries.halves[query]
    # Under cosine, rows that share no column are at exactly 1, so only the first k can answer.
    knows_apart = index.of_directions and (work.is_unsigned or half == 0)
    n_apart, limit = 0, _limit(up_to, index, queries, results)
    # Where k is too large for a guess, the limit is still to fall, and about this many will pass.
    n_passing = 0 if limit < _LARGEST else 4 * results.k()
    # Rows whose bounds are within rounding of the limit will have to be measured as well.
    blurred = limit + 4 * queries.error * (half + limit)
    for batch in range(len(work.lows) * (limit < _LARGEST)):
        if work.lows[batch] <= blurred and n_passing <= work.most:
            passed = _between(above, blurred, index, work, batch, half)
            n_passing += count_bits(passed & ~(_apart(work, batch) * knows_apart))
    if n_passing > work.most and not (knows_apart and half == 0):
        work.is_crowded[query] = True
        return
    for batch in range(len(work.lows)):
        if work.lows[batch] > limit:
            continue
        passed, apart = _between(above, limit, index, work, batch, half), 0
        if knows_apart:
            apart = _apart(work, batch)
            passed &= ~(apart * (n_apart >= results.k() and half > 0))
        if passed:
            place = results.sizes[_SLOT]
            while passed:
                lane, passed = int64(lowest_bit(passed)), passed & (passed - 1)
                row = batch * BATCH + lane
                if not results.is_member(query, row):
                    continue
                if apart >> lane & 1:
                    distance, n_apart = 1.0 if index.halves[row] + half else 0.0, n_apart + 1
                else:
                    distance = aligner.distance(row, query)
                results.offer(_SLOT, place, distance, row)
                place += 1
            results.tighten(_SLOT, place, False)
            limit = _limit(up_to, index, queries, results)
    results.tighten(_SLOT, results.sizes[_SLOT], True)


@jittable
def _limit(up_to: float, index: Index, queries: Encoded, results: ResultSet) -> float:
    bound = index.split.bound(results.limits[_SLOT] * (1 + queries.error)) + TINY
    return lesser(lesser(bound, up_to), _LARGEST)


@jittable
def _between(above: float, limit: float, index: Index, work: Work, batch: int, half: float) -> int:
    bounds = _bounds(index, load(work.overlaps, batch * BATCH, BATCH), batch, half)
    return bits(bounds <= limit) & ~bits(bounds <= above)


@jittable
def _apart(work: Work, batch: int) -> int:
    return bits(load(work.overlaps, batch * BATCH, BATCH) == 0.0)


@jittable
def _bounds(index: Index, overlaps: Lanes, batch: int, half: float) -> Lanes:
    return np.maximum(load(index.halves, batch * BATCH, BATCH) + half - overlaps, 0.0)


@jittable
def _add_overlaps(index: Index, queries: Encoded, work: Work, query: int) -> None:
    """Fill in the query's overlap with every row, and the least bound of each batch."""
    postings, overlaps, rare, n_common = index.postings, work.overlaps, queries.rare, 0
    for start in range(0, len(overlaps), BATCH):
        store(overlaps, start, splat(0.0, BATCH))
    for entry in range(rare.starts[query], rare.starts[query + 1]):
        term, target = rare.places[entry], rare.values[entry]
        for i in range(uint64(postings.starts[term]), uint64(postings.starts[term + 1])):
            overlaps[postings.places[i]] += index.split.overlap(postings.values[i], target)
    targets, half = queries.common[query], queries.halves[query]
    for column in range(uint64(len(targets))):
        work.common[uint64(n_common)] = column
        n_common += targets[column] != 0
    for batch in range(len(work.lows)):
        start = batch * BATCH
        sums = load(overlaps, start, BATCH)
        for i in range(uint64(n_common)):
            column = work.common[i]
            values = load(index.common, column * len(overlaps) + start, BATCH)
            sums = sums + index.split.overlap(values, targets[uint64(column)])
        store(overlaps, start, sums)
        work.lows[batch] = lane_min(_bounds(index, sums, batch, half))
