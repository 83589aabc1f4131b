"""Scoring a strip of a cell's rows, and shortlisting those that each query cannot rule out."""

from typing import Any

import numpy as np

from vicinal._jit import int64, jittable, uint64
from vicinal._jit.arranging import store_chosen
from vicinal._jit.bytewise import QUERIES
from vicinal._jit.simd import (
    bits,
    convert,
    count_bits,
    lane_count,
    load,
    lowest_bit,
    splat,
    store,
    store_bits,
    where,
)
from vicinal._metrics.norms import Lanes
from vicinal._search.engines.quantised_scan.cells import STRIP, Workspace
from vicinal._search.engines.quantised_scan.shortlist import Shortlist, rerank
from vicinal._search.kernels.context import QueryContext
from vicinal._search.result_sets import ResultSet
from vicinal._search.result_sets.ordering import RUN, about_kth

_HOPELESS = 0.7  # the share of a first strip that passes besides its k best, if the bound fails


@jittable
def score_strip(
    lower_bound: Any, cell: int, start: int, first: int, size: int, lane: int, work: Workspace
) -> None:
    """Take QUERIES lanes through a strip. No sum leaves the registers, and nothing branches."""
    at, ceilings = 0, work.ceilings[lane:]
    while at < size:
        a, b, c, d = lower_bound.scores(cell, start, first + at, lane, work)
        _note(work, 0, at, a, ceilings[0])
        _note(work, 1, at, b, ceilings[1])
        _note(work, 2, at, c, ceilings[2])
        _note(work, 3, at, d, ceilings[3])
        at += lane_count(a)


@jittable
def _note(work: Workspace, place: int, at: int, scores: Lanes, ceiling: np.float32) -> None:
    store(work.scores, place * (STRIP + RUN) + at, scores)
    store_bits(work.hits, place * STRIP + at, scores <= ceiling)


@jittable
def screen(
    context: QueryContext,
    results: ResultSet,
    shortlist: Shortlist,
    work: Workspace,
    runs: int,
    lane: int,
    rows: np.ndarray,
    count: int,
) -> None:
    """Shortlist the rows within a lane's ceiling, from the runs of a strip that have any."""
    query, scores, k = work.queries[lane], work.scores[lane & uint64(QUERIES - 1)], results.k()
    bounds, listed = shortlist.bounds[query], shortlist.rows[query]
    ceiling, offset, unit = work.ceilings[lane], work.offsets[lane], work.units[lane]
    store(scores, count, splat(np.float32(np.inf), RUN))
    # Until there is a limit, every row would pass. So the k best go first, and set one.
    opening = shortlist.limits[query] == np.inf and 2 * k < count
    judges, wasted = opening and shortlist.is_even, -k
    if opening:
        own_row = len(results.selector.own_rows) > 0
        ceiling = _about_kth_score(scores, count, k + own_row, work.passed)
    while True:
        size = shortlist.sizes[query]
        left, passed = runs, 0
        while left:
            at, left = int64(lowest_bit(left)) * RUN, left & (left - 1)
            some, theirs = load(scores, at, RUN), load(rows, at, RUN)
            hits = results.members(query, rows[at:], theirs, bits(some <= ceiling))
            store_chosen(work.passed, passed, some, hits)
            store_chosen(listed, size + passed, theirs, hits)
            passed += count_bits(hits)
            if opening:
                store(scores, at, where(some <= ceiling, np.inf, some))
        for at in range(0, passed, 8):
            some_bounds = (convert(load(work.passed, at, 8), np.float64) + offset) * unit
            store(bounds, size + at, some_bounds)
        shortlist.sizes[query] = size = size + passed
        wasted += passed
        if judges and wasted > _HOPELESS * (count - k) > RUN:
            shortlist.give_up(query)
            work.set_ceiling(lane, shortlist.limits[query])
            return
        if opening or size >= shortlist.full:
            rerank(shortlist, context, results, query, shortlist.full // 2)
            ceiling = work.set_ceiling(lane, shortlist.limits[query])
        if not opening:
            return
        opening = False


@jittable
def _about_kth_score(scores: np.ndarray, count: int, k: int, spare: np.ndarray) -> np.float32:
    if k <= RUN // 2 and count > RUN:
        # The least score in each lane: k of those are nearly the k least of all.
        lows = load(scores, 0, RUN)
        for at in range(RUN, count, RUN):
            lows = np.minimum(lows, load(scores, at, RUN))
        store(spare, 0, lows)
        scores, count = spare, RUN
    return np.float32(about_kth(scores, count, k))
